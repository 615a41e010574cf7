//! The installed modules that a new provider would break.

use std::path::Path;
use std::sync::Arc;

use crate::commands::scan::{self, Scope};
use crate::diagnose::load::analyzer::Analyzer;
use crate::diagnose::load::context::{LoadTime, Options};
use crate::model::error::Result;
use crate::model::report::Verdict;
use crate::system::io::root::Node;
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::target::Target;
use crate::system::machine::Machine;

/// The names of those that work now and would fail once these files are installed.
pub fn broken_by(target: &Target, files: &[Arc<ModuleFile>]) -> Result<Vec<String>> {
    let replaces_exports = |file: &ModuleFile| {
        target.inventory.module(&file.name).is_some_and(|old| old.is_ok_and(|old| !old.module.exports.is_empty()))
    };
    if files.iter().all(|file| file.module.exports.is_empty() && !replaces_exports(file)) {
        return Ok(Vec::new());
    }
    let afterwards = with_installed(target, files)?;
    let report = scan::scan(target.root(), &[afterwards], Scope::Affected, Options::default(), &())?;
    let now = Analyzer::new(target, Options { time: LoadTime::OnDisk, ..Options::default() }, Vec::new());
    let works_now = |name: &String| {
        let file = target.inventory.module(name).and_then(Result::ok);
        file.is_some_and(|file| now.analyze(&file).verdict > Verdict::Defective)
    };
    let failing = report.results.into_iter().filter(|result| result.verdict <= Verdict::Defective && !result.accepted);
    let others = failing.filter_map(|result| result.module).filter(|name| files.iter().all(|file| file.name != name));
    Ok(others.filter(works_now).collect())
}

/// The same kernel, with these files laid over its directory in memory.
fn with_installed(target: &Target, files: &[Arc<ModuleFile>]) -> Result<Target> {
    let (mut root, inventory) = (target.root().clone(), &target.inventory);
    for file in files {
        let replaced = inventory.selected(&file.name).filter(|copy| !copy.is_in_tree_path);
        let relative = replaced.map_or(format!("updates/dkms/{}.ko", file.name), |copy| copy.relative.clone());
        if let Some(bytes) = file.contents() {
            root.insert(Path::new(&inventory.path_of(&relative)), Node::File(bytes));
        }
    }
    let (database, overrides) = (Arc::clone(&target.database), Arc::clone(&target.overrides));
    Target::open(Arc::new(Machine::new(root)), target.kernel.release.clone(), None, database, overrides)
}
