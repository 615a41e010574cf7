//! The exports of an ELF `vmlinux`, from its sections.

use super::records::{self, Form, MOST_RECORDS, Record, Region};
use crate::formats::elf::{EXPORT_TABLES, Elf};
use crate::model::symbol_table::SymbolTable;

pub fn exports(elf: &Elf<'_>) -> Option<SymbolTable> {
    let strings = region(elf, "__ksymtab_strings")?;
    let ordinary = region(elf, "__ksymtab")?;
    let form = Form::all(elf.order).find(|form| read_records(*form, ordinary, strings).is_some())?;
    let has_crcs = elf.contents("__kcrctab").is_some();
    let mut exports = SymbolTable::with_capacity(2 * ordinary.bytes.len() / form.size());
    for (suffix, gpl_only) in EXPORT_TABLES {
        let Some(table) = region(elf, &format!("__ksymtab{suffix}")) else { continue };
        let records = read_records(form, table, strings)?;
        let crcs = if has_crcs { read_crcs(elf, suffix, records.len())? } else { Vec::new() };
        let flags = elf.contents("__kflagstab").filter(|_| suffix.is_empty());
        for (index, record) in records.iter().enumerate() {
            let gpl_only = match flags {
                Some(flags) => records::is_gpl_only(*flags.get(index)?),
                None => gpl_only,
            };
            exports.push(record.row(crcs.get(index).copied(), gpl_only));
        }
    }
    // Every kernel has GPL-only exports. To find none is to have missed how this one marks them.
    let is_marked = exports.rows().any(|row| row.gpl_only);
    is_marked.then_some(exports)
}

fn region<'a>(elf: &Elf<'a>, name: &str) -> Option<Region<'a>> {
    Some(Region { bytes: elf.contents(name)?, address: elf.section(name)?.address })
}

/// Every record of a table, if all of it has this form.
pub(super) fn read_records<'a>(form: Form, table: Region<'_>, strings: Region<'a>) -> Option<Vec<Record<'a>>> {
    let starts = (0..table.bytes.len()).step_by(form.size());
    if starts.len() > MOST_RECORDS {
        return None;
    }
    let records: Vec<_> = starts.map(|at| Record::read(form, table, at, strings)).collect::<Option<_>>()?;
    records.is_sorted_by_key(|record| record.name.text).then_some(records)
}

fn read_crcs(elf: &Elf<'_>, suffix: &str, count: usize) -> Option<Vec<u32>> {
    let table = region(elf, &format!("__kcrctab{suffix}"))?;
    let slots = records::crcs(table.bytes, count, elf.order)?;
    // With CONFIG_MODULE_REL_CRCS every slot holds the distance to a CRC in .rodata, as no row of real CRCs could.
    let rodata = region(elf, ".rodata");
    let follow = |(index, slot): (usize, &u32)| {
        let address = table.address.wrapping_add(4 * index as u64).wrapping_add_signed((*slot as i32).into());
        elf.order.u32(rodata?.bytes, usize::try_from(address.wrapping_sub(rodata?.address)).ok()?)
    };
    let followed: Option<Vec<u32>> = slots.iter().enumerate().map(follow).collect();
    Some(followed.unwrap_or(slots))
}
