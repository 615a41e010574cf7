//! Whether a module came with the kernel. Its `intree` tag is only its own claim, which any source can make.

use super::analysis::{Analysis, Binding, Provenance};
use crate::model::export::Crc;
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::target::Target;

/// The CRC that the in-tree build of a module gives a symbol.
pub fn in_tree_crc(target: &Target, module: &str, symbol: &str) -> Option<Option<Crc>> {
    let in_table = target.exports.get(symbol).map(|row| row.crc);
    in_table.or_else(|| Some(target.inventory.in_tree_copy(module)?.export(symbol)?.crc))
}

/// Whether a module gives another CRC to something that the kernel's headers declare.
pub fn changes_kernel_types(target: &Target, provider: &ModuleFile) -> bool {
    let mut exports = provider.module.exports.iter();
    exports.any(|export| in_tree_crc(target, &provider.name, &export.name).is_some_and(|own| own != export.crc))
}

/// It is in-tree if it has the tag, the kernel has such a module, and it was built against nothing but the kernel.
pub(super) fn of(target: &Target, analysis: &Analysis) -> Provenance {
    let (file, inventory) = (&analysis.file, &target.inventory);
    let has_namesake =
        || inventory.in_tree_copy(&file.name).is_some_and(|own| own.module.version() == file.module.version());
    // What the kernel proper exports tells only which kernel it was built for.
    let is_foreign = |binding: Binding<'_>| {
        let Some(owner) = binding.owner().filter(|_| binding.origin.is_module()) else { return false };
        let (recorded, own) = (binding.import.recorded.either(), in_tree_crc(target, owner, &binding.import.name));
        binding.export.crc() == recorded
            && own.map_or(inventory.has_in_tree() && !binding.origin.is_in_tree(), |own| own != recorded)
    };
    let is_known = || file.is_in_tree() || !inventory.has_in_tree() || has_namesake();
    match file.module.has_intree_tag() && is_known() && !analysis.bindings().any(is_foreign) {
        true => Provenance::InTree,
        false => Provenance::OutOfTree,
    }
}
