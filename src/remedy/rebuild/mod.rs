//! How to build a module again so that it fits: what it needs, the settings that give it that, and the commands.

mod dkms;
mod needs;
mod own_files;
mod remedies;
mod replace;
mod settings;

use self::needs::Need;
pub use self::settings::{Blocker, Settings};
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
}
