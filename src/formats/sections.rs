//! An ELF file's sections and their relocations, for the readers of its tables and debug information.

use object::{Object, ObjectSection, ObjectSymbol, SymbolIndex};

use crate::model::arch::Arch;
use crate::model::error::ParseError;

/// The order of the bytes in a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteOrder {
    pub big: bool,
}

impl ByteOrder {
    /// The unsigned number of `width` bytes, at most eight, at an offset.
    #[inline]
    pub fn read(self, bytes: &[u8], at: usize, width: usize) -> Option<u64> {
        let field = bytes.get(at..)?.get(..width)?;
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        Some(if self.big { field.iter().fold(0, append) } else { field.iter().rev().fold(0, append) })
    }

    #[inline]
    pub fn u32(self, bytes: &[u8], at: usize) -> Option<u32> {
        let field = *bytes.get(at..)?.first_chunk()?;
        Some(if self.big { u32::from_be_bytes(field) } else { u32::from_le_bytes(field) })
    }
}

/// The bytes from an offset up to the next NUL, if there is one within `longest` bytes.
pub fn c_string(bytes: &[u8], at: usize, longest: usize) -> Option<&[u8]> {
    let tail = bytes.get(at..)?;
    Some(&tail[..memchr::memchr(0, &tail[..tail.len().min(longest + 1)])?])
}

pub struct Elf<'a> {
    pub file: object::File<'a>,
    pub arch: Arch,
    pub order: ByteOrder,
}

impl<'a> Elf<'a> {
    /// Reads the headers only, so that the rest of a mapped file stays on disk.
    pub fn parse(bytes: &'a [u8]) -> Result<Elf<'a>, ParseError> {
        let file = object::File::parse(bytes).map_err(|error| ParseError::new(format!("damaged ELF file: {error}")))?;
        let order = ByteOrder { big: !file.is_little_endian() };
        let machine = order.read(bytes, 18, 2).unwrap_or(0) as u16;
        Ok(Elf { arch: Arch { machine, is_64: file.is_64(), big_endian: order.big }, file, order })
    }

    /// The contents of a section, unless it is absent or empty.
    pub fn section(&self, name: &str) -> Option<&'a [u8]> {
        self.file.section_by_name(name)?.data().ok().filter(|data| !data.is_empty())
    }

    pub fn relocations(&self, section: &str) -> Relocations<'a> {
        let with_addends = self.section(&format!(".rela{section}"));
        Relocations {
            table: with_addends.or_else(|| self.section(&format!(".rel{section}"))).unwrap_or_default(),
            has_addends: with_addends.is_some(),
            word: if self.arch.is_64 { 8 } else { 4 },
            order: self.order,
        }
    }

    /// The value of a symbol, which in a module is an offset in its section.
    pub fn symbol_value(&self, symbol: usize) -> Option<u64> {
        Some(self.file.symbol_by_index(SymbolIndex(symbol)).ok()?.address())
    }

    /// The contents of the section that holds a symbol.
    pub fn symbol_section(&self, symbol: usize) -> Option<&'a [u8]> {
        let index = self.file.symbol_by_index(SymbolIndex(symbol)).ok()?.section_index()?;
        self.file.section_by_index(index).ok()?.data().ok()
    }
}

/// A table of relocations, read in place and by position: debug information has millions.
#[derive(Clone, Copy, Debug)]
pub struct Relocations<'a> {
    table: &'a [u8],
    has_addends: bool,
    word: usize,
    order: ByteOrder,
}

#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub offset: u64,
    pub symbol: usize,
    pub kind: u32,
    /// Absent where the field itself holds it.
    pub addend: Option<u64>,
}

impl Relocations<'_> {
    fn entry_size(&self) -> usize {
        self.word * if self.has_addends { 3 } else { 2 }
    }

    pub fn count(&self) -> usize {
        self.table.len() / self.entry_size()
    }

    pub fn offset(&self, position: usize) -> u64 {
        self.field(position, 0)
    }

    pub fn get(&self, position: usize) -> Relocation {
        let (info, kind_bits) = (self.field(position, 1), if self.word == 8 { 32 } else { 8 });
        Relocation {
            offset: self.offset(position),
            symbol: (info >> kind_bits) as usize,
            kind: (info & ((1 << kind_bits) - 1)) as u32,
            addend: self.has_addends.then(|| self.field(position, 2)),
        }
    }

    fn field(&self, position: usize, field: usize) -> u64 {
        self.order.read(self.table, position * self.entry_size() + field * self.word, self.word).unwrap_or(0)
    }
}
