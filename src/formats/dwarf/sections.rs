//! A module's DWARF sections, decompressed, with relocations applied as they are read.

use std::borrow::Cow;
use std::io::Read;

use gimli::{DwarfSections, EndianSlice, RelocateReader, RunTimeEndian, SectionId};
use object::elf::{ELFCOMPRESS_ZSTD, SHF_COMPRESSED};

use crate::formats::compression::Codec;
use crate::formats::elf::{self, Elf, Relocations, Symbols};
use crate::model::error::ParseError;

const LARGEST_SECTION: u64 = 1 << 30;

pub type Reader<'a> = RelocateReader<EndianSlice<'a, RunTimeEndian>, &'a Section<'a>>;

pub struct Section<'a> {
    bytes: Cow<'a, [u8]>,
    endian: RunTimeEndian,
    symbols: Symbols<'a>,
    relocations: Relocations<'a>,
    /// The positions of the relocations by offset, unless they are in that order already.
    by_offset: Option<Vec<u32>>,
}

impl std::fmt::Debug for Section<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Section").finish_non_exhaustive()
    }
}

/// The sections that types and file names are in. The others read as empty.
pub fn load<'a>(elf: &Elf<'a>) -> Result<DwarfSections<Section<'a>>, ParseError> {
    use SectionId::*;
    let endian = if elf.order.big { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let symbols = elf.symbols()?;
    DwarfSections::load(|id| {
        let is_needed =
            matches!(id, DebugInfo | DebugAbbrev | DebugStr | DebugStrOffsets | DebugLine | DebugLineStr | DebugAddr);
        let section = elf.section(id.name()).filter(|_| is_needed);
        let relocations = section.map(|section| elf.relocations_of(section)).unwrap_or_default();
        let by_offset = (!relocations.iter().is_sorted_by_key(|relocation| relocation.offset)).then(|| {
            let mut positions: Vec<u32> = (0..relocations.count() as u32).collect();
            positions.sort_by_key(|position| relocations.get(*position as usize).map(|relocation| relocation.offset));
            positions
        });
        let bytes = section.map(|section| contents(elf, section, id.name())).transpose()?.unwrap_or_default();
        Ok(Section { bytes, endian, symbols, relocations, by_offset })
    })
}

fn contents<'a>(elf: &Elf<'a>, section: &elf::Section<'a>, name: &str) -> Result<Cow<'a, [u8]>, ParseError> {
    if section.flags & SHF_COMPRESSED.0 == 0 {
        return Ok(section.data.into());
    }
    let damaged = |reason: &dyn std::fmt::Display| ParseError::new(format!("{name} is damaged: {reason}"));
    // Three words come first: the codec, the size and an alignment.
    let word = elf.word_size();
    let (header, stored) = section.data.split_at_checked(3 * word).ok_or_else(|| damaged(&"it is cut short"))?;
    let size = elf.order.read(header, word, word).filter(|size| *size <= LARGEST_SECTION);
    let size =
        size.ok_or_else(|| ParseError::new(format!("{name} is over the limit of {} MiB", LARGEST_SECTION >> 20)))?;
    if elf.order.u32(header, 0) == Some(ELFCOMPRESS_ZSTD.0) {
        return Ok(Codec::Zstd.decode(stored, size)?.into());
    }
    let mut bytes = Vec::new();
    flate2::bufread::ZlibDecoder::new(stored).take(size).read_to_end(&mut bytes).map_err(|error| damaged(&error))?;
    Ok(bytes.into())
}

impl<'a> Section<'a> {
    pub fn reader(&'a self) -> Reader<'a> {
        RelocateReader::new(EndianSlice::new(&self.bytes, self.endian), self)
    }

    fn relocated(&self, offset: u64, stored: u64) -> Option<u64> {
        let ranked = |rank: usize| match &self.by_offset {
            Some(positions) => self.relocations.get(*positions.get(rank)? as usize),
            None => self.relocations.get(rank),
        };
        let (mut low, mut high) = (0, self.relocations.count());
        while low < high {
            let middle = low.midpoint(high);
            if ranked(middle)?.offset < offset { low = middle + 1 } else { high = middle }
        }
        let relocation = ranked(low).filter(|relocation| relocation.offset == offset)?;
        let addend = relocation.addend.map_or(stored, i64::cast_unsigned);
        Some(self.symbols.get(relocation.symbol)?.value.wrapping_add(addend))
    }
}

impl gimli::Relocate for &Section<'_> {
    /// No address is ever looked at.
    fn relocate_address(&self, _offset: usize, value: u64) -> gimli::Result<u64> {
        Ok(value)
    }

    fn relocate_offset(&self, offset: usize, value: usize) -> gimli::Result<usize> {
        Ok(self.relocated(offset as u64, value as u64).map_or(value, |value| value as usize))
    }
}
