//! What a machine loses with one of the running kernel's own modules that another kernel lacks.
//!
//! Kernels rename, merge and build in their modules, so an absent name alone is no loss.

use crate::formats::kmod;
use crate::model::{Map, Name, Set};
use crate::system::kernel::inventory::Inventory;
use crate::system::kernel::target::Target;
use crate::system::machine::hardware::{self, Devices};

/// The aliases by which the kernel asks for a file system, a block device, a protocol or a kind of network link.
const SERVICES: [&str; 4] = ["fs-", "block-major-", "net-pf-", "rtnl-link-"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    /// Another module answers to its aliases, or it only serves modules that are checked themselves.
    Nothing,
    Unknown,
    /// A device is left without a driver, or a service without a module.
    Certain,
}

pub struct Dropped<'a> {
    target: &'a Target,
    orphans: Set<Name>,
    by_aliases: Map<Name, Loss>,
}

impl<'a> Dropped<'a> {
    /// `then` is the target's `modules.alias`.
    pub fn new(target: &'a Target, running: &Inventory, then: &str, devices: &Devices) -> Dropped<'a> {
        let now = running.index("modules.alias");
        let built_in = target.inventory.index("modules.builtin.modinfo");
        let served: Set<&str> =
            kmod::aliases(then).chain(kmod::built_in_aliases(&built_in)).map(|(alias, _)| alias).collect();
        let mut by_aliases: Map<Name, Loss> = Map::default();
        for (alias, module) in kmod::aliases(&now) {
            if served.contains(alias) {
                by_aliases.insert(module.into(), Loss::Nothing);
            } else if SERVICES.iter().any(|service| alias.starts_with(service)) {
                by_aliases.entry(module.into()).or_insert(Loss::Certain);
            }
        }
        Dropped { target, orphans: hardware::orphaned_drivers(&now, then, devices), by_aliases }
    }

    pub fn loss(&self, module: &str) -> Loss {
        let has_users = self.target.machine.live.loaded.get(module).is_some_and(|users| !users.is_empty());
        match self.by_aliases.get(module) {
            _ if self.orphans.contains(module) => Loss::Certain,
            Some(loss) => *loss,
            None if has_users => Loss::Nothing,
            None => Loss::Unknown,
        }
    }
}
