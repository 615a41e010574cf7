//! How a module stands to a provider: as a part of it, a user of it, or a user of one of its users.

use std::sync::Arc;

use super::analysis::Analysis;
use crate::knowledge::provider::Provider;
use crate::system::kernel::exports::Exports;
use crate::system::kernel::module_file::ModuleFile;

/// Whether the module imports something that only this provider has.
pub fn shows_marker(in_tree: &Exports, analysis: &Analysis, record: &Provider) -> bool {
    let module = &analysis.file.module;
    let is_its_alone =
        |name: &str| record.own_symbols.matches(name) && record.exports_to(module, name) && !in_tree.has(name);
    module.depends().any(|name| record.is_marker(&name))
        || module.imports.iter().any(|import| is_its_alone(&import.name))
}

/// Whether a module is one of the provider's own. Its name is no proof: an in-tree one may have been rebuilt, and then
/// lacks the marker that the provider's have.
pub fn is_part_of(in_tree: &Exports, analysis: &Analysis, record: &Provider) -> bool {
    record.modules.matches(&analysis.file.name)
        && (shows_marker(in_tree, analysis, record)
            || !analysis.files_below().iter().any(|file| record.is_marker(&file.name)))
}

/// The provider's modules that are under another out-of-tree module, which can hand their structures on.
pub fn reached_indirectly<'a>(analysis: &'a Analysis, record: &Provider) -> Vec<&'a Arc<ModuleFile>> {
    let between = analysis
        .dependencies
        .iter()
        .filter(|below| !below.file.is_in_tree() && !record.modules.matches(&below.file.name));
    let files: Vec<_> =
        between.flat_map(|below| below.files_below()).filter(|file| record.modules.matches(&file.name)).collect();
    if files.iter().any(|file| file.name == record.core) { files } else { Vec::new() }
}
