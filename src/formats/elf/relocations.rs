//! Tables of relocations, read in place and by position: debug information has millions.

use object::elf::{Rel32, Rel64, Rela32, Rela64, RelocationType, SHT_RELA};
use object::read::elf::{Rel, Rela};
use object::{Endianness, LittleEndian};

use super::{Elf, Section, endianness};

#[derive(Clone, Copy, Default)]
pub struct Relocations<'a> {
    entries: Entries<'a>,
    endian: Endianness,
}

#[derive(Clone, Copy, Default)]
enum Entries<'a> {
    #[default]
    None,
    Rel32(&'a [Rel32<Endianness>]),
    Rel64(&'a [Rel64<Endianness>]),
    Rela32(&'a [Rela32<Endianness>]),
    Rela64(&'a [Rela64<Endianness>]),
}

#[derive(Clone, Copy)]
pub struct Relocation {
    pub offset: u64,
    pub symbol: usize,
    pub kind: RelocationType,
    /// Absent where the field itself holds it.
    pub addend: Option<i64>,
}

impl<'a> Elf<'a> {
    /// The relocations that apply to a section.
    pub fn relocations_of(&self, section: &Section<'_>) -> Relocations<'a> {
        let table = self.sections.iter().find(|table| table.is_relocations() && table.info == section.index);
        table.map(|table| self.relocations_in(table)).unwrap_or_default()
    }

    pub fn relocations_in(&self, table: &Section<'a>) -> Relocations<'a> {
        let entries = match (table.kind == SHT_RELA, self.arch.is_64) {
            (false, false) => Entries::Rel32(table.records()),
            (false, true) => Entries::Rel64(table.records()),
            (true, false) => Entries::Rela32(table.records()),
            (true, true) => Entries::Rela64(table.records()),
        };
        Relocations { entries, endian: endianness(self.order.big) }
    }
}

impl<'a> Section<'a> {
    /// The entries of an x86-64 table. A scan reads millions, so their form is not asked for each.
    pub fn x86_64_relocations(&self) -> impl Iterator<Item = Relocation> + use<'a> {
        self.records::<Rela64<LittleEndian>>().iter().map(|entry| explicit(entry, LittleEndian))
    }
}

impl Relocations<'_> {
    pub fn count(&self) -> usize {
        match self.entries {
            Entries::None => 0,
            Entries::Rel32(entries) => entries.len(),
            Entries::Rel64(entries) => entries.len(),
            Entries::Rela32(entries) => entries.len(),
            Entries::Rela64(entries) => entries.len(),
        }
    }

    #[inline]
    pub fn get(&self, position: usize) -> Option<Relocation> {
        Some(match self.entries {
            Entries::None => return None,
            Entries::Rel32(entries) => self.implicit(entries.get(position)?),
            Entries::Rel64(entries) => self.implicit(entries.get(position)?),
            Entries::Rela32(entries) => explicit(entries.get(position)?, self.endian),
            Entries::Rela64(entries) => explicit(entries.get(position)?, self.endian),
        })
    }

    pub fn iter(self) -> impl Iterator<Item = Relocation> {
        (0..).map_while(move |position| self.get(position))
    }

    fn implicit(&self, entry: &impl Rel<Endian = Endianness>) -> Relocation {
        let (offset, symbol) = (entry.r_offset(self.endian).into(), entry.r_sym(self.endian) as usize);
        Relocation { offset, symbol, kind: entry.r_type(self.endian), addend: None }
    }
}

#[inline]
fn explicit<R: Rela>(entry: &R, endian: R::Endian) -> Relocation {
    Relocation {
        offset: entry.r_offset(endian).into(),
        symbol: entry.r_sym(endian, false) as usize,
        kind: entry.r_type(endian, false),
        addend: Some(entry.r_addend(endian).into()),
    }
}
