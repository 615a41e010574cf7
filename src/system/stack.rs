//! Recognising the provider stacks that will load.

use std::sync::{Arc, OnceLock};

use super::devel::{self, Devel};
use super::dkms::Package;
use super::kernel_files::Table;
use super::module_file::ModuleFile;
use super::target::Target;
use crate::knowledge::provider::Provider;
use crate::model::release::{Release, ReleaseRange};

/// A compressed module larger than this is not decoded merely for its version.
const WORTH_DECODING: u64 = 2 << 20;

pub struct Stack {
    pub record: Arc<Provider>,
    pub version: Option<String>,
    devel: OnceLock<Devel>,
}

impl Stack {
    /// "MLNX_OFED 23.10".
    pub fn title(&self) -> String {
        [Some(self.record.title.as_str()), self.version.as_deref()].into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    pub fn devel(&self, target: &Target) -> &Devel {
        self.devel.get_or_init(|| devel::find(target, self))
    }

    pub fn is_in(&self, releases: &ReleaseRange) -> bool {
        self.version.as_ref().is_some_and(|version| releases.contains(&Release::new(version)))
    }

    /// Its DKMS package, if DKMS has built it for this kernel.
    pub fn dkms_package<'t>(&self, target: &'t Target) -> Option<&'t Package> {
        let packages = target.machine.dkms().packages.iter().filter(|package| self.record.dkms.contains(&package.name));
        let built = packages.filter_map(|package| Some((package, package.build_for(&target.name)?)));
        built.max_by_key(|(_, build)| build.is_installed).map(|(package, _)| package)
    }

    /// The table that was given in place of its files.
    pub fn given_table<'t>(&self, target: &'t Target) -> Option<&'t Table> {
        target.provider_tables().rfind(|table| lists(table, &self.record.core))
    }

    pub fn core(&self, target: &Target) -> Option<Arc<ModuleFile>> {
        target.winner(&self.record.core)?.ok()
    }
}

pub(super) fn lists(table: &Table, module: &str) -> bool {
    table.symbols.rows().any(|row| row.module() == module)
}

pub(super) fn detect(target: &Target) -> Vec<Stack> {
    target
        .database
        .providers()
        .filter_map(|record| from_table(target, record).or_else(|| installed(target, record)))
        .collect()
}

fn from_table(target: &Target, record: &Arc<Provider>) -> Option<Stack> {
    let mut stack = Stack { record: Arc::clone(record), version: None, devel: OnceLock::new() };
    let table = stack.given_table(target)?;
    // The module column of an external build is its build path, which often names the release.
    let folders = || table.symbols.rows().flat_map(|row| row.owner.split('/')).chain(table.path.split('/'));
    stack.version = folders().find_map(|folder| record.version_in_folder(folder)).map(str::to_owned);
    let is_named = folders().any(|folder| record.names_folder(folder));
    let has_marker = record.markers.is_empty() || record.markers.iter().any(|marker| lists(table, marker));
    (has_marker || is_named || target.extras.tree.is_some()).then_some(stack)
}

fn installed(target: &Target, record: &Arc<Provider>) -> Option<Stack> {
    let core = target.inventory.winner(&record.core)?;
    let has_marker = record.markers.iter().any(|marker| target.inventory.winner(marker).is_some());
    // Only a marker makes it worth looking whether the kernel's own file was overwritten.
    if core.is_stock_path && !(has_marker && target.read(core).is_ok_and(|file| !file.is_stock())) {
        return None;
    }
    let mut stack = Stack { record: Arc::clone(record), version: None, devel: OnceLock::new() };
    stack.version = version(target, &stack);
    (has_marker || record.markers.is_empty() || stack.devel(target).table.is_some()).then_some(stack)
}

/// DKMS's word, then a module's own, then the name of the only source folder.
fn version(target: &Target, stack: &Stack) -> Option<String> {
    let record = &stack.record;
    let from_module = |name: &String| {
        let copy = target.inventory.winner(name).filter(|copy| !copy.is_stock_path)?;
        let size = target.root().stat(target.inventory.path_of(&copy.relative))?.size;
        let file = (copy.relative.ends_with(".ko") || size <= WORTH_DECODING).then(|| target.read(copy).ok())??;
        file.module.version().map(str::to_owned)
    };
    let from_folder = || {
        let folders = target.root().names("/usr/src");
        let mut versions = folders.iter().filter_map(|folder| record.version_in_folder(folder));
        let first = versions.next()?;
        versions.all(|other| other == first).then(|| first.to_owned())
    };
    let package = stack.dkms_package(target);
    let is_active = |package: &&Package| package.build_for(&target.name).is_some_and(|build| build.is_installed);
    (package.filter(is_active).map(|package| package.version.clone()))
        .or_else(|| record.version_from.iter().find_map(from_module))
        .or_else(|| package.map(|package| package.version.clone()))
        .or_else(from_folder)
}
