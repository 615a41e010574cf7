//! Everything out of tree that a machine has or is about to get, by package.

use std::cell::LazyCell;
use std::sync::Arc;

use super::recipe::Recipe;
use super::upgrade::Upgrade;
use crate::knowledge::Database;
use crate::model::log::DkmsPackage;
use crate::model::package::Package;
use crate::model::release::Release;
use crate::model::{Name, distinct, module_name};
use crate::system::dkms::akmods;
use crate::system::kernel::inventory::Installed;
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::target::Target;
use crate::system::packages::archives::Unpacked;
use crate::system::packages::dpkg;

const UNKNOWN_VERSION: &str = "unknown";

pub struct Added {
    pub id: DkmsPackage,
    pub maker: Maker,
    /// Whether the user named it or it comes with the kernel, so that no build on the machine is of it.
    pub is_new: bool,
    pub is_given: bool,
    pub modules: Vec<Name>,
    /// Its modules on the present kernel.
    pub present: Vec<Arc<ModuleFile>>,
}

/// What makes its modules for a new kernel.
pub enum Maker {
    Dkms(Recipe),
    Akmods(akmods::Package),
    /// A package of that name, of which the distribution has one for each kernel.
    PackagePerKernel(String),
    Nothing,
}

impl Added {
    fn new(id: DkmsPackage, maker: Maker, modules: Vec<Name>) -> Added {
        Added { id, maker, is_new: false, is_given: false, modules, present: Vec::new() }
    }

    fn of_recipe(recipe: Recipe) -> Added {
        Added {
            is_new: true,
            modules: recipe.modules(),
            ..Added::new(recipe.id.clone(), Maker::Dkms(recipe), Vec::new())
        }
    }

    pub fn recipe(&self) -> Option<&Recipe> {
        if let Maker::Dkms(recipe) = &self.maker { Some(recipe) } else { None }
    }

    pub fn is_rebuilt(&self) -> bool {
        matches!(self.maker, Maker::Dkms(_) | Maker::Akmods(_))
    }

    /// Whether its `dkms.conf`, its present modules or its record show that it is built on another.
    pub fn needs(&self, other: &Added, database: &Database) -> bool {
        let is_named = |names: &[String], added: &Added| names.iter().any(|name| *name == added.id.name);
        let projects = database.projects().filter(|project| is_named(&project.dkms, self));
        let mut records =
            projects.flat_map(|project| project.provider_names()).filter_map(|name| database.provider(name));
        let mut below = self.present.iter().flat_map(|file| file.module.depends());
        self.id.name != other.id.name
            && (self.recipe().is_some_and(|recipe| recipe.build_depends().any(|name| name == other.id.name))
                || below.any(|name| other.modules.contains(&name))
                || records
                    .any(|record| is_named(&record.dkms, other) || other.modules.iter().any(|it| *it == record.core)))
    }
}

/// Providers come before their consumers. With sources given, it is those and the providers that they need.
pub fn all(upgrade: &Upgrade, target: &Target, present: Option<&Target>) -> Vec<Added> {
    let mut all = rebuilt(upgrade, target);
    // A snapshot's modules are another machine's.
    let kernels = present.into_iter().chain(target.machine.saved.is_none().then_some(target));
    let owners = LazyCell::new(|| dpkg::with_modules(&upgrade.now.root));
    for kernel in kernels {
        for copy in kernel.inventory.added() {
            let file = kernel.inventory.open(copy).ok();
            let position = owner_among(&all, kernel, copy, file.as_deref()).unwrap_or_else(|| {
                let new = prebuilt(upgrade, &owners, kernel, copy, file.as_deref());
                all.iter().position(|known| !known.is_rebuilt() && known.id.name == new.id.name).unwrap_or_else(|| {
                    all.push(new);
                    all.len() - 1
                })
            });
            let added = &mut all[position];
            added.modules = distinct(added.modules.drain(..).chain([copy.name.clone()]));
            added.present.extend(file.filter(|_| !std::ptr::eq(kernel, target)));
        }
    }
    for added in all.iter_mut().filter(|added| added.modules.is_empty()) {
        added.modules.push(module_name(&added.id.name));
    }
    let wanted = (0..all.len()).filter(|at| upgrade.given.is_empty() || all[*at].is_given);
    let mut order: Vec<usize> = Vec::new();
    wanted.for_each(|position| visit(position, &all, &target.database, &mut Vec::new(), &mut order));
    let mut all: Vec<Option<Added>> = all.into_iter().map(Some).collect();
    order.into_iter().filter_map(|position| all[position].take()).collect()
}

fn visit(position: usize, all: &[Added], database: &Database, waiting: &mut Vec<usize>, order: &mut Vec<usize>) {
    if !order.contains(&position) && !waiting.contains(&position) {
        waiting.push(position);
        let needed = (0..all.len()).filter(|other| all[position].needs(&all[*other], database));
        needed.for_each(|other| visit(other, all, database, waiting, order));
        order.push(position);
    }
}

/// The packages of DKMS and akmods, each in the version that will be built.
fn rebuilt(upgrade: &Upgrade, target: &Target) -> Vec<Added> {
    let root = &upgrade.now.root;
    let registered = upgrade.now.dkms().newest_of_each().map(|package| {
        let has_builds = package.builds.iter().any(|build| !build.modules.is_empty());
        let recipe = Recipe::registered(root, package);
        let modules = if has_builds { package.modules() } else { recipe.modules() };
        Added::new(package.name_and_version(), Maker::Dkms(recipe), modules)
    });
    let mut all: Vec<Added> = registered.collect();
    let incoming = upgrade.incoming.iter().flat_map(|package| Recipe::in_package(package, root)).map(Added::of_recipe);
    let given = upgrade.given.iter().cloned().map(|recipe| Added { is_given: true, ..Added::of_recipe(recipe) });
    for new in incoming.chain(given) {
        // A cache can hold older packages, which nothing will install.
        let is_later = |known: &Added| Release::new(&*new.id.version) >= Release::new(&*known.id.version);
        match all.iter_mut().find(|known| known.id.name == new.id.name && !known.is_given) {
            Some(known) if new.is_given || upgrade.is_whole || is_later(known) => *known = new,
            Some(_) => {}
            None => all.push(new),
        }
    }
    let after = if target.machine.saved.is_none() { target.root() } else { root };
    let of_akmods = |package: akmods::Package| {
        let is_new = akmods::packages(root).iter().all(|known| known.id != package.id);
        Added {
            is_new,
            modules: package.modules(root, "*"),
            ..Added::new(package.id.clone(), Maker::Akmods(package), Vec::new())
        }
    };
    all.extend(akmods::packages(after).into_iter().map(of_akmods));
    all
}

fn owner_among(all: &[Added], kernel: &Target, copy: &Installed, file: Option<&ModuleFile>) -> Option<usize> {
    let built_for = file.and_then(|file| file.module.built_for()).unwrap_or(&kernel.name);
    let path = kernel.inventory.path_of(&copy.relative);
    let of_dkms =
        kernel.machine.dkms().owner(&copy.name, built_for, path.as_ref(), true).map(|package| package.name.as_str());
    let name = of_dkms.or_else(|| akmods::owner(kernel.root(), &copy.relative));
    let by_name = all.iter().position(|added| added.is_rebuilt() && Some(added.id.name.as_str()) == name);
    by_name.or_else(|| all.iter().position(|added| added.modules.contains(&copy.name)))
}

/// The package of a module that nothing rebuilds: by the package that has its file, its directory, its record or itself.
fn prebuilt(
    upgrade: &Upgrade,
    owners: &[(Package, String)],
    kernel: &Target,
    copy: &Installed,
    file: Option<&ModuleFile>,
) -> Added {
    let path = format!("/lib/modules/{}/{}", kernel.name, copy.relative);
    let added = |name: &str, version: &str, maker: Maker| {
        Added::new(DkmsPackage { name: name.into(), version: version.into() }, maker, Vec::new())
    };
    let has_it = |package: &&Unpacked| package.modules().any(|(own, ..)| own.ends_with(&path));
    if let Some(package) = upgrade.incoming.iter().find(has_it).filter(|_| kernel.source.is_some()) {
        return added(&package.name, &package.version, Maker::Nothing);
    }
    if let Some((package, _)) = owners.iter().find(|(_, files)| files.lines().any(|line| line.ends_with(&path))) {
        let is_per_kernel = package.name.contains(&kernel.name);
        let maker = if is_per_kernel { Maker::PackagePerKernel(package.name.clone()) } else { Maker::Nothing };
        return added(package.name.replace(&kernel.name, "").trim_end_matches('-'), &package.version, maker);
    }
    let below = ["extra/", "weak-updates/"].iter().find_map(|top| copy.relative.strip_prefix(top));
    let dir = below.and_then(|below| Some(below.split_once('/')?.0));
    let stack = kernel.stacks().iter().find(|stack| stack.record.modules.matches(&copy.name));
    let version = stack.and_then(|stack| stack.version.as_deref()).or(file.and_then(|file| file.module.version()));
    let name = dir.or(stack.map(|stack| stack.record.name.as_str())).unwrap_or(&copy.name);
    added(name, version.unwrap_or(UNKNOWN_VERSION), Maker::Nothing)
}
