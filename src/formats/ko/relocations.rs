//! Relocations: where they point, and those that an x86-64 kernel refuses to apply.

use object::Endianness;
use object::elf::{self, SHT_REL, SHT_RELA};
use object::read::elf::{FileHeader, Rel, Rela, Sym};

use super::sections::{Elf, Section};
use super::symbols::Symbols;
use crate::model::arch::Arch;
use crate::model::module::Fault;

/// A livepatch's relocations, which are applied later and by other code.
const SHF_RELA_LIVEPATCH: u64 = 0x0010_0000;

/// A field of one section that will point into another.
pub struct Reference {
    pub field: u64,
    pub section: u32,
    pub offset: u64,
}

/// The references that `from` makes, whether absolute or relative, in the order of its fields.
pub fn references<E: FileHeader<Endian = Endianness>>(
    elf: &Elf<'_, E>,
    symbols: &Symbols<'_, '_, E>,
    from: &Section<'_>,
) -> Vec<Reference> {
    let endian = elf.endian;
    let reference = |field: u64, symbol: u32, addend: i64| {
        let symbol = symbols.entries.get(symbol as usize)?;
        let value: u64 = symbol.st_value(endian).into();
        Some(Reference { field, section: symbol.st_shndx(endian).0.into(), offset: value.wrapping_add_signed(addend) })
    };
    let Some(table) =
        elf.sections.iter().find(|table| matches!(table.kind, SHT_REL | SHT_RELA) && table.info == from.index)
    else {
        return Vec::new();
    };
    let explicit = |entry: &E::Rela| {
        reference(entry.r_offset(endian).into(), entry.r_sym(endian, false), entry.r_addend(endian).into())
    };
    let in_field = |entry: &E::Rel| {
        let field: u64 = entry.r_offset(endian).into();
        reference(field, entry.r_sym(endian), (elf.number(from.data, field as usize, 4)? as i32).into())
    };
    let mut references: Vec<Reference> = match table.kind {
        SHT_RELA => table.records().iter().filter_map(explicit).collect(),
        _ => table.records().iter().filter_map(in_field).collect(),
    };
    references.sort_by_key(|reference| reference.field);
    references
}

pub fn first_fault<E: FileHeader<Endian = Endianness>>(
    elf: &Elf<'_, E>,
    symbols: &Symbols<'_, '_, E>,
) -> Option<Fault> {
    if elf.arch != Arch::X86_64 {
        return None;
    }
    let endian = Endianness::Little;
    for table in elf.sections.iter().filter(|table| table.kind == SHT_RELA && table.flags & SHF_RELA_LIVEPATCH == 0) {
        let Some(target) = elf.sections.get(table.info as usize).filter(|target| target.is_allocated()) else {
            continue;
        };
        for entry in table.records::<E::Rela>() {
            let kind = entry.r_type(endian, false);
            let width = match kind {
                elf::R_X86_64_NONE => continue,
                elf::R_X86_64_64 | elf::R_X86_64_PC64 => 8,
                elf::R_X86_64_32 | elf::R_X86_64_32S | elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => 4,
                _ => return Some(Fault::UnknownRelocation { kind: kind.0 }),
            };
            let offset: u64 = entry.r_offset(endian).into();
            match elf.number(target.data, offset as usize, width) {
                Some(0) if (entry.r_sym(endian, false) as usize) < symbols.entries.len() => {}
                Some(1..) => return Some(Fault::RelocationTarget { kind: kind.0 }),
                _ => return Some(Fault::DamagedTable(super::name(table.name).into())),
            }
        }
    }
    None
}
