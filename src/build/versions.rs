//! DKMS's comparison of a built module with the installed one. It goes by version alone, and so misses a rebuild.

use std::sync::Arc;

use crate::model::version::dkms_order;
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::target::Target;

fn installed(target: &Target, built: &ModuleFile) -> Option<Arc<ModuleFile>> {
    target.inventory.module(&built.name)?.ok()
}

pub fn is_older(target: &Target, built: &ModuleFile) -> bool {
    let version = |file: &ModuleFile| file.module.version().map(dkms_order);
    let installed = installed(target, built).and_then(|file| version(&file));
    version(built).zip(installed).is_some_and(|(built, installed)| built < installed)
}

/// Whether an install that is not forced keeps the installed module.
pub fn is_left_out(target: &Target, built: &ModuleFile) -> bool {
    let marks = |file: &ModuleFile| ["version", "srcversion"].map(|key| file.module.tag(key).map(str::to_owned));
    let is_marked = marks(built).iter().any(Option::is_some);
    is_older(target, built) || (is_marked && installed(target, built).is_some_and(|file| marks(&file) == marks(built)))
}
