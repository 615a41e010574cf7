//! Compares what two kernels, with their providers, export.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::diff::{Change, Diff, Exported, Kind};
use crate::model::distinct;
use crate::model::error::{Error, Result};
use crate::model::export::{Export, MODULE_LAYOUT, VMLINUX};
use crate::model::{Name, Set};
use crate::system::kernel::exports::Coverage;
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::target::Target;
use crate::wording::unknown::missing_exports;

struct Side<'t> {
    target: &'t Target,
    exports: BTreeMap<Name, Exported>,
    has_crcs: bool,
}

impl<'t> Side<'t> {
    fn read(target: &'t Target) -> Result<Side<'t>> {
        let inventory = &target.inventory;
        let table = target
            .exports
            .symbols()
            .ok_or_else(|| Error::at(&target.name, missing_exports(&target.exports.missing_exports(inventory))))?;
        let lists_modules = target.exports.coverage() != Coverage::Vmlinux;
        let is_a_stacks = |name: &str| target.stacks().iter().any(|stack| stack.record.modules.matches(name));
        let mut copies: Vec<_> = inventory
            .all_selected()
            .filter(|copy| !lists_modules || !copy.is_in_tree_path || is_a_stacks(&copy.name))
            .collect();
        // Of two exporters of one symbol, the added one comes last and counts.
        copies.sort_by_key(|copy| !copy.is_in_tree_path);
        inventory.open_all(copies.iter().copied());
        let files: Vec<Arc<ModuleFile>> =
            copies.iter().map(|copy| target.inventory.open(copy)).collect::<Result<_>>()?;

        let read: Set<&Name> = copies.iter().map(|copy| &copy.name).collect();
        let rows = table.rows().filter(|row| row.owner == VMLINUX || !read.contains(&row.module()));
        let of_files =
            files.iter().flat_map(|file| file.module.exports.iter().map(|export| (export.clone(), file.name.clone())));
        let entry = |(export, provider): (Export, Name)| {
            let (crc, namespace) = (export.crc.map(|crc| crc.to_string()), export.namespace.map(String::from));
            (export.name, Exported { provider: provider.into(), crc, gpl_only: export.gpl_only, namespace })
        };
        let exports = rows.map(|row| (row.export(), row.module())).chain(of_files).map(entry).collect();
        Ok(Side { target, exports, has_crcs: table.has_crcs() })
    }

    /// Beside a whole kernel, what a partial table lacks is unknown. Two partial ones are two releases of one list.
    fn may_omit(&self, other: &Side<'_>) -> bool {
        self.target.exports.coverage() == Coverage::Partial && other.target.exports.coverage() != Coverage::Partial
    }
}

/// With modules, only the changes to what they import.
pub fn diff(a: &Target, b: &Target, modules: &[Arc<ModuleFile>]) -> Result<Diff> {
    let (old, new) = (Side::read(a)?, Side::read(b)?);
    let mut notes: Vec<String> = Vec::new();
    for (side, other) in [(&old, &new), (&new, &old)] {
        let name = &side.target.name;
        notes.extend((!side.has_crcs).then(|| format!("{name} has no symbol versions, so no type could be compared")));
        notes.extend(
            side.may_omit(other).then(|| format!("{name} lists only some exports, so the others are left out")),
        );
    }
    let unlisted = modules.iter().filter(|file| file.imports("").is_none());
    notes.extend(
        unlisted
            .map(|file| format!("that snapshot does not list the imports of {}, so every change is shown", file.name)),
    );
    // What the modules export to each other is theirs to bring.
    let is_theirs = |symbol: &str| modules.iter().any(|file| file.export(symbol).is_some());
    let importers = |symbol: &str| {
        let imports = |file: &&Arc<ModuleFile>| symbol == MODULE_LAYOUT || file.imports(symbol) != Some(false);
        distinct(modules.iter().filter(imports).map(|file| file.name.to_string()))
    };
    let change = |symbol: &Name| {
        let (a, b) = (old.exports.get(symbol), new.exports.get(symbol));
        let differs = a.zip(b).map_or(Vec::new(), |(a, b)| differences(a, b));
        let kind = match (a, b) {
            (Some(_), Some(_)) => (!differs.is_empty()).then_some(Kind::Changed),
            (Some(_), None) => (!new.may_omit(&old)).then_some(Kind::Removed),
            (None, _) => (!old.may_omit(&new)).then_some(Kind::Added),
        }?;
        let reached = importers(symbol);
        (modules.is_empty() || (!reached.is_empty() && !is_theirs(symbol))).then(|| Change {
            symbol: symbol.to_string(),
            kind,
            differs,
            a: a.cloned(),
            b: b.cloned(),
            modules: reached,
        })
    };
    let symbols = old.exports.keys().chain(new.exports.keys().filter(|symbol| !old.exports.contains_key(*symbol)));
    let mut changes: Vec<Change> = symbols.filter_map(change).collect();
    changes.sort_by(|x, y| (x.provider(), &x.symbol).cmp(&(y.provider(), &y.symbol)));
    Ok(Diff { schema: 1, a: a.summary(), b: b.summary(), notes: distinct(notes), changes })
}

fn differences(a: &Exported, b: &Exported) -> Vec<&'static str> {
    let parts = [
        ("crc", a.crc.is_some() && b.crc.is_some() && a.crc != b.crc),
        ("licence", a.gpl_only != b.gpl_only),
        ("namespace", a.namespace != b.namespace),
        ("provider", a.provider != b.provider),
    ];
    parts.into_iter().filter(|(_, differs)| *differs).map(|(part, _)| part).collect()
}
