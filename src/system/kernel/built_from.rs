//! What a module was built from, as far as the machine shows.

use std::sync::Arc;

use super::kernel_files::Table;
use super::module_file::ModuleFile;
use super::target::Target;
use crate::knowledge::project::Project;
use crate::system::dkms::Package;
use crate::system::source::Source;

#[derive(Default)]
pub struct BuiltFrom<'t> {
    pub project: Option<Arc<Project>>,
    pub dkms: Option<&'t Package>,
    pub source: Option<Source>,
}

impl<'t> BuiltFrom<'t> {
    pub fn of(target: &'t Target, file: &ModuleFile) -> BuiltFrom<'t> {
        let project = target.database.project_of_module(&file.name).cloned();
        BuiltFrom { dkms: dkms_owner(target, file), source: Source::around(file, project.as_ref()), project }
    }

    /// Whether a provider comes out of the same build as the module.
    pub fn builds(&self, file: &ModuleFile, provider: &ModuleFile) -> bool {
        let in_project = self.project.as_ref().is_some_and(|project| project.modules.matches(&provider.name));
        let in_package = self.dkms.is_some_and(|package| package.modules().contains(&provider.name));
        let in_source = self.source.as_ref().is_some_and(|source| {
            source.builds_provider(&provider.name) || provider.dir().is_some_and(|dir| dir.starts_with(&source.dir))
        });
        in_project || in_package || in_source || provider.came_with(file)
    }
}

fn dkms_owner<'t>(target: &'t Target, file: &ModuleFile) -> Option<&'t Package> {
    let path = file.command_path(target.root())?;
    target.machine.dkms().owner(&file.name, &target.name, &path, file.is_installed() && !file.is_in_tree())
}

/// The path of the table that was made with a module, if it is still beside it or with its DKMS build.
pub fn table_of(target: &Target, provider: &ModuleFile) -> Option<String> {
    let beside = provider.dir().into_iter().flat_map(|dir| dir.ancestors().take(3));
    let beside = beside.filter_map(|dir| Table::given(&dir.join("Module.symvers"), target.root()).ok());
    let saved = dkms_owner(target, provider).and_then(|package| package.build_for(&target.name));
    let saved = saved.and_then(|build| Table::in_root(target.root(), &format!("{}/Module.symvers", build.dir)).ok()?);
    beside.chain(saved).find(|table| table.describes(&provider.module)).map(|table| table.path)
}
