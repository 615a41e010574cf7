//! A module's DWARF sections, decompressed, with relocations applied as they are read.

use std::borrow::Cow;
use std::io::Read;

use gimli::{DwarfSections, EndianSlice, RelocateReader, RunTimeEndian, SectionId};
use object::{CompressionFormat, Object, ObjectSection};

use crate::formats::compression::Codec;
use crate::formats::sections::{Elf, Relocations};
use crate::model::error::ParseError;

const LARGEST_SECTION: u64 = 1 << 30;

pub type Reader<'a> = RelocateReader<EndianSlice<'a, RunTimeEndian>, &'a Section<'a>>;

pub struct Section<'a> {
    elf: &'a Elf<'a>,
    bytes: Cow<'a, [u8]>,
    relocations: Relocations<'a>,
    /// The positions of the relocations by offset, unless they are in that order already.
    order: Option<Vec<u32>>,
}

impl std::fmt::Debug for Section<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Section").finish_non_exhaustive()
    }
}

/// The sections that types and file names are in. The others read as empty.
pub fn load<'a>(elf: &'a Elf<'a>) -> Result<DwarfSections<Section<'a>>, ParseError> {
    use SectionId::*;
    DwarfSections::load(|id| {
        let is_needed =
            matches!(id, DebugInfo | DebugAbbrev | DebugStr | DebugStrOffsets | DebugLine | DebugLineStr | DebugAddr);
        let name = if is_needed { id.name() } else { ".unread" };
        let relocations = elf.relocations(name);
        let positions = 0..relocations.count() as u32;
        let offset = |position: &u32| relocations.offset(*position as usize);
        let order = (!positions.clone().is_sorted_by_key(|position| offset(&position))).then(|| {
            let mut order: Vec<u32> = positions.collect();
            order.sort_by_key(offset);
            order
        });
        Ok(Section { elf, bytes: contents(elf, name)?, relocations, order })
    })
}

fn contents<'a>(elf: &Elf<'a>, name: &str) -> Result<Cow<'a, [u8]>, ParseError> {
    let Some(section) = elf.file.section_by_name(name) else { return Ok(Cow::default()) };
    let damaged = |reason: &dyn std::fmt::Display| ParseError::new(format!("{name} is damaged: {reason}"));
    let stored = section.compressed_data().map_err(|error| damaged(&error))?;
    match stored.format {
        CompressionFormat::None => Ok(stored.data.into()),
        _ if stored.uncompressed_size > LARGEST_SECTION => {
            Err(ParseError::new(format!("{name} is over the limit of {} MiB", LARGEST_SECTION >> 20)))
        }
        CompressionFormat::Zstandard => Ok(Codec::Zstd.decode(stored.data, stored.uncompressed_size)?.into()),
        _ => {
            let mut bytes = Vec::new();
            let mut stream = flate2::bufread::ZlibDecoder::new(stored.data).take(stored.uncompressed_size);
            stream.read_to_end(&mut bytes).map_err(|error| damaged(&error))?;
            Ok(bytes.into())
        }
    }
}

impl<'a> Section<'a> {
    pub fn reader(&'a self) -> Reader<'a> {
        let endian = if self.elf.order.big { RunTimeEndian::Big } else { RunTimeEndian::Little };
        RelocateReader::new(EndianSlice::new(&self.bytes, endian), self)
    }

    fn relocated(&self, offset: u64, stored: u64) -> Option<u64> {
        let position = |rank: usize| self.order.as_ref().map_or(rank, |order| order[rank] as usize);
        let (mut low, mut high) = (0, self.relocations.count());
        while low < high {
            let middle = low.midpoint(high);
            if self.relocations.offset(position(middle)) < offset { low = middle + 1 } else { high = middle }
        }
        let found = (low < self.relocations.count()).then(|| self.relocations.get(position(low)));
        let relocation = found.filter(|relocation| relocation.offset == offset)?;
        Some(self.elf.symbol_value(relocation.symbol)?.wrapping_add(relocation.addend.unwrap_or(stored)))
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
