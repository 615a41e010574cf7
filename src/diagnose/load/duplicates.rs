//! Exports that two modules claim. The kernel refuses whichever comes second.

use std::sync::Arc;

use super::analysis::{Analysis, with_all_below};
use super::context::{Context, LoadTime};
use crate::model::Name;
use crate::model::export::VMLINUX;
use crate::system::kernel::module_file::ModuleFile;

/// The exports that are sure to be taken when the module loads, each with its owner.
pub fn taken(
    context: &Context<'_>,
    file: &ModuleFile,
    dependencies: &[Arc<Analysis>],
    is_all_in_tree: bool,
) -> Vec<(Name, Name)> {
    let (target, time, order) = (context.target, context.options.time, &context.boot_order);
    let comes_first = |name: &Name| match time {
        LoadTime::Now => target.is_running() && target.machine.live.loaded.contains_key(name),
        LoadTime::NextBoot => order.get(name).zip(order.get(&file.name)).is_some_and(|(its, own)| its < own),
        LoadTime::AsInstalled | LoadTime::OnDisk => false,
    };
    let has_others = !order.is_empty() || (time == LoadTime::Now && target.is_running());
    // The kernel's build has ruled out duplicates among its own modules.
    let meets_only_in_tree = || !has_others || !target.inventory.added().any(|copy| comes_first(&copy.name));
    if file.module.exports.is_empty() || (is_all_in_tree && file.came_with_kernel(&target.name) && meets_only_in_tree())
    {
        return Vec::new();
    }
    let below = with_all_below(dependencies);
    let owner = |symbol: &Name| -> Option<Name> {
        if target.exports.get(symbol).is_some_and(|row| row.owner == VMLINUX) {
            return Some(VMLINUX.into());
        }
        let dependency = below.iter().find(|other| other.file.name != file.name && other.file.export(symbol).is_some());
        dependency
            .map(|other| other.file.name.clone())
            .or_else(|| has_others.then(|| other_exporters(context, file, symbol).find(comes_first))?)
    };
    file.module.exports.iter().filter_map(|export| Some((export.name.clone(), owner(&export.name)?))).collect()
}

/// The other installed modules that export the same symbol.
pub fn other_exporters(context: &Context<'_>, file: &ModuleFile, symbol: &str) -> impl Iterator<Item = Name> {
    let in_tree = context.target.exports.get(symbol).map(|row| row.module());
    let owners = context.target.exporters.added().of(symbol).iter().cloned().chain(in_tree);
    owners.filter(|name| {
        *name != file.name && context.resolver.module(name).is_some_and(|other| other.export(symbol).is_some())
    })
}
