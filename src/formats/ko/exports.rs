//! A module's exports, from absolute `__crc_` symbols through to `__kflagstab`.

use object::Endianness;
use object::elf::{SHN_ABS, SHN_UNDEF};
use object::read::elf::{FileHeader, Sym};

use super::relocations::{Reference, references};
use super::sections::{Elf, Section};
use super::symbols::Symbols;
use super::{name, string_at};
use crate::model::Map;
use crate::model::export::{Crc, Export};
use crate::model::module::Fault;

/// The suffix of each pair of `__ksymtab` and `__kcrctab`, and whether it is for GPL modules only.
const TABLES: [(&str, bool); 5] =
    [("", false), ("_gpl", true), ("_gpl_future", false), ("_unused", false), ("_unused_gpl", true)];

pub fn read<E: FileHeader<Endian = Endianness>>(
    elf: &Elf<'_, E>,
    symbols: &Symbols<'_, '_, E>,
) -> Result<Vec<Export>, Fault> {
    let mut exports = Vec::new();
    for (suffix, gpl_table) in TABLES {
        let table_name = format!("__ksymtab{suffix}");
        let Some(table) = elf.loaded_section(&table_name).filter(|table| table.size > 0) else { continue };
        let damaged = || Fault::DamagedTable(table_name.clone());
        let records = records(elf, symbols, table).ok_or_else(damaged)?;
        let crc_table = elf.loaded_section(&format!("__kcrctab{suffix}"));
        let crcs = crc_table.map(|table| Crcs::locate(elf, symbols, table));
        let flags = elf.section("__kflagstab").filter(|_| suffix.is_empty()).map_or(&[][..], |flags| flags.data);
        for (position, (symbol, namespace)) in records.into_iter().enumerate() {
            exports.push(Export {
                name: name(symbol),
                crc: crcs.as_ref().map(|crcs| crcs.of(elf, position, symbol).ok_or_else(damaged)).transpose()?,
                gpl_only: gpl_table || flags.get(position).is_some_and(|flags| flags & 1 != 0),
                namespace: (!namespace.is_empty()).then(|| name(namespace)),
            });
        }
    }
    Ok(exports)
}

/// The name and namespace of each record. They are read through the relocations, since labels can be stripped.
fn records<'a, E: FileHeader<Endian = Endianness>>(
    elf: &Elf<'a, E>,
    symbols: &Symbols<'_, 'a, E>,
    table: &Section<'a>,
) -> Option<Vec<(&'a [u8], &'a [u8])>> {
    let strings = elf.section("__ksymtab_strings")?;
    let (to_strings, to_values): (Vec<Reference>, Vec<Reference>) =
        references(elf, symbols, table).into_iter().partition(|reference| reference.section == strings.index);
    let string = |field: u64| {
        let found = to_strings.binary_search_by_key(&field, |reference| reference.field).ok()?;
        Some(string_at(strings.data, to_strings[found].offset as usize))
    };
    // A record is a value, a name and, from 5.4, a namespace: offsets of 4 bytes, or pointers.
    let width = to_strings.first().map(|name| name.field).filter(|width| matches!(width, 4 | 8))?;
    let third_is_a_value = string(2 * width).is_none() && to_values.iter().any(|value| value.field == 2 * width);
    let has_namespace = table.size > 2 * width && !third_is_a_value;
    let stride = width * if has_namespace { 3 } else { 2 };
    let record = |position: u64| {
        let start = position * stride;
        Some((string(start + width)?, string(start + 2 * width).filter(|_| has_namespace).unwrap_or_default()))
    };
    (0..table.size / stride).map(record).collect()
}

enum Crcs<'a> {
    /// From 5.19: the table holds them, parallel to the records.
    Literal(&'a [u8]),
    /// Before: the table is unrelocated, and each is the value of a symbol `__crc_NAME` or stands where that points.
    BySymbol(Map<&'a [u8], Option<u64>>),
}

impl<'a> Crcs<'a> {
    fn locate<E: FileHeader<Endian = Endianness>>(
        elf: &Elf<'a, E>,
        symbols: &Symbols<'_, 'a, E>,
        table: &Section<'a>,
    ) -> Crcs<'a> {
        if references(elf, symbols, table).is_empty() && table.data.iter().any(|byte| *byte != 0) {
            return Crcs::Literal(table.data);
        }
        let crc = |symbol: &'a E::Sym| {
            let export = symbols.name(symbol).strip_prefix(b"__crc_")?;
            let value: u64 = symbol.st_value(elf.endian).into();
            let crc = match symbol.st_shndx(elf.endian) {
                SHN_ABS | SHN_UNDEF => Some(value & u64::from(u32::MAX)),
                section => {
                    elf.sections.get(usize::from(section.0)).and_then(|at| elf.number(at.data, value as usize, 4))
                }
            };
            Some((export, crc))
        };
        let by_symbol: Map<_, _> = symbols.entries.iter().filter_map(crc).collect();
        if by_symbol.is_empty() { Crcs::Literal(table.data) } else { Crcs::BySymbol(by_symbol) }
    }

    fn of<E: FileHeader<Endian = Endianness>>(&self, elf: &Elf<'a, E>, position: usize, symbol: &[u8]) -> Option<Crc> {
        match self {
            Crcs::Literal(table) => elf.number(table, position * 4, 4).map(Crc),
            Crcs::BySymbol(crcs) => crcs.get(symbol).copied().flatten().map(Crc),
        }
    }
}
