//! How to build a module again so that it fits: what it needs, the settings that give it that, and the commands.

mod dkms;
mod header_tag;
mod needs;
mod own_files;
mod own_settings;
mod remedies;
mod replace;
mod settings;

pub use self::header_tag::TAG_DIR;
use self::needs::Need;
pub use self::settings::{Blocker, Settings};
use crate::model::evidence::WarnSite;
use crate::system::kernel::built_from::BuiltFrom;
use crate::system::kernel::target::Target;

/// What is to be built, for which kernel, and against what.
pub struct Rebuild<'t> {
    target: &'t Target,
    pub from: BuiltFrom<'t>,
    version: Option<String>,
    is_proprietary: bool,
    /// An in-tree module, which is reinstalled and not rebuilt.
    is_in_tree: bool,
    /// The installed copy that is to be replaced, as `modules.dep` writes it.
    installed: Option<String>,
    needs: Vec<Need<'t>>,
    /// Whether the needs come from the imports of a built module, and not from a source or a record alone.
    knows_imports: bool,
    /// The inlined warnings of each module that is to be built. Nothing if not all the modules are known.
    warnings: Option<Vec<Vec<WarnSite>>>,
}
