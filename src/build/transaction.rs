//! What a transaction does to the packages of modules that a machine has.

use super::package::{Kind, ModulePackage, Origin, Removal};
use super::upgrade::Upgrade;
use crate::formats::kmod::module_stem;
use crate::model::{Name, Set, module_name};
use crate::system::kernel::target::Target;

/// Marks the packages that it removes, and those that it leaves alone on a kernel that it leaves alone.
pub fn apply(
    mut packages: Vec<ModulePackage>,
    upgrade: &Upgrade,
    target: &Target,
    present: Option<&Target>,
) -> Vec<ModulePackage> {
    let files = upgrade.incoming.iter().flat_map(|it| it.modules()).filter(|(_, release, _)| *release == target.name);
    let prebuilt: Set<Name> = files.filter_map(|(path, ..)| module_stem(path)).map(module_name).collect();
    let incoming = || packages.iter().filter(|it| it.origin == Origin::Incoming);
    let rebuilt: Set<Name> = incoming().flat_map(|it| it.modules.clone()).collect();
    let may_be_replaced = incoming().any(|it| upgrade.now.dkms().versions(&it.id.name).is_empty());
    for package in packages.iter_mut().filter(|it| it.origin == Origin::Installed) {
        let is_brought = package.modules.iter().any(|name| prebuilt.contains(name));
        let Some(owner) = removed_with(package, upgrade, target, present) else {
            package.is_unchanged = upgrade.keeps_kernel(target) && !is_brought;
            continue;
        };
        package.kind = Kind::Prebuilt;
        if !is_brought {
            package.modules.retain(|name| !rebuilt.contains(name));
            package.removal = Some(Removal { package: owner.clone(), may_be_replaced });
        }
    }
    packages.retain(|package| !package.modules.is_empty());
    packages
}

fn removed_with<'u>(
    package: &ModulePackage,
    upgrade: &'u Upgrade,
    target: &Target,
    present: Option<&Target>,
) -> Option<&'u String> {
    upgrade.removed.first()?;
    let owner = |path: &str| upgrade.removed_files.owner(&upgrade.now.root, path);
    let file_in = |kernel: &Target, name: &Name| {
        let copy = kernel.inventory.selected(name).filter(|copy| !copy.is_in_tree_path)?;
        Some(kernel.inventory.path_of(&copy.relative))
    };
    match &package.kind {
        Kind::Dkms(dkms) => owner(&dkms.source.conf_file()),
        Kind::Akmod(akmod) => owner(&akmod.source_rpm),
        Kind::PerKernel(_) => package.modules.iter().find_map(|name| owner(&file_in(target, name)?)),
        Kind::Prebuilt => {
            package.modules.iter().find_map(|name| owner(&file_in(target, name).or_else(|| file_in(present?, name))?))
        }
    }
}
