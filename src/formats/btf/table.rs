//! One blob of BTF, and a module's blob on top of the one that it continues.

use super::BtfRejection;
use crate::formats::bytes::{ByteOrder, c_string};

pub const HEADER: usize = 24;
const LARGEST_ID: u32 = 0xf_ffff;
/// The kernel's limit is 512 today.
const LONGEST_NAME: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::FromRepr)]
#[repr(u8)]
pub enum Kind {
    Int = 1,
    Pointer,
    Array,
    Struct,
    Union,
    Enum,
    Forward,
    Typedef,
    Volatile,
    Const,
    Restrict,
    Function,
    Prototype,
    Variable,
    DataSection,
    Float,
    DeclarationTag,
    TypeTag,
    Enum64,
}

impl Kind {
    /// The words that follow a type's first three: once, and for each of its items.
    fn extra_words(self) -> (usize, usize) {
        match self {
            Kind::Int | Kind::Variable | Kind::DeclarationTag => (1, 0),
            Kind::Array => (3, 0),
            Kind::Enum | Kind::Prototype => (0, 2),
            Kind::Struct | Kind::Union | Kind::DataSection | Kind::Enum64 => (0, 3),
            _ => (0, 0),
        }
    }

    /// Whether it is another type under a name or a qualifier.
    pub fn is_alias(self) -> bool {
        matches!(self, Kind::Typedef | Kind::Volatile | Kind::Const | Kind::Restrict | Kind::TypeTag)
    }

    pub fn has_members(self) -> bool {
        matches!(self, Kind::Struct | Kind::Union)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Type<'a> {
    pub name: u32,
    pub kind: Kind,
    pub flag: bool,
    pub count: usize,
    /// A size or another type, by kind.
    pub value: u32,
    extra: &'a [u8],
    order: ByteOrder,
}

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub name: u32,
    pub id: u32,
    pub bit_offset: u32,
    pub is_bit_field: bool,
}

impl<'a> Type<'a> {
    #[inline]
    fn read(bytes: &'a [u8], order: ByteOrder) -> Option<Type<'a>> {
        let info = order.u32(bytes, 4)?;
        let kind = Kind::from_repr((info >> 24) as u8 & 0x7f)?;
        let count = (info & 0xff_ffff) as usize;
        let (once, each) = kind.extra_words();
        let extra = bytes.get(12..12 + 4 * (once + each * count))?;
        Some(Type {
            name: order.u32(bytes, 0)?,
            kind,
            flag: info >> 31 == 1,
            count,
            value: order.u32(bytes, 8)?,
            extra,
            order,
        })
    }

    /// One of the words after the first three.
    pub fn word(self, index: usize) -> u32 {
        self.order.u32(self.extra, 4 * index).unwrap_or(0)
    }

    /// One column of its members, values, parameters or variables.
    pub fn column(self, column: usize) -> impl Iterator<Item = u32> {
        let (_, each) = self.kind.extra_words();
        (0..if each == 0 { 0 } else { self.count }).map(move |item| self.word(item * each + column))
    }

    pub fn members(self) -> impl Iterator<Item = Member> {
        (0..if self.kind.has_members() { self.count } else { 0 }).map(move |item| {
            let place = self.word(3 * item + 2);
            let (bit_offset, width) = if self.flag { (place & 0xff_ffff, place >> 24) } else { (place, 0) };
            Member { name: self.word(3 * item), id: self.word(3 * item + 1), bit_offset, is_bit_field: width != 0 }
        })
    }

    /// The offsets of its own name and of its items' names.
    pub fn names(self) -> impl Iterator<Item = u32> {
        [self.name].into_iter().chain(self.column(0).filter(move |_| self.kind != Kind::DataSection))
    }

    /// The types that it refers to. Zero is `void`.
    pub fn references(self) -> impl Iterator<Item = u32> {
        use Kind::*;
        let (own, column) = match self.kind {
            Int | Enum | Enum64 | Forward | Float => (None, None),
            Array => (Some(self.word(0)), None),
            Struct | Union => (None, Some(1)),
            Prototype => (Some(self.value), Some(1)),
            DataSection => (None, Some(0)),
            _ => (Some(self.value), None),
        };
        own.into_iter().chain(column.into_iter().flat_map(move |column| self.column(column)))
    }
}

pub struct Table<'a> {
    pub header: &'a [u8],
    /// The bytes after the header.
    pub body: &'a [u8],
    pub types: &'a [u8],
    pub strings: &'a [u8],
    pub order: ByteOrder,
    starts: Vec<u32>,
    /// The positions of the named structures, which are a tenth of all types.
    structures: Vec<u32>,
}

impl<'a> Table<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Table<'a>, BtfRejection> {
        let order = match bytes {
            [0x9f, 0xeb, ..] => ByteOrder { big: false },
            [0xeb, 0x9f, ..] => ByteOrder { big: true },
            _ => return Err(BtfRejection::invalid("it does not begin as BTF does")),
        };
        let mut table = Table::split(bytes, order).ok_or_else(|| BtfRejection::invalid("it is cut short"))?;
        if table.header[2..4] != [1, 0] {
            return Err(BtfRejection::unsupported("it has an unknown version or flags"));
        }
        table.starts.reserve(table.types.len() / 16);
        let mut at = 0;
        while at < table.types.len() {
            let found = Type::read(&table.types[at..], order).filter(|_| table.starts.len() < LARGEST_ID as usize);
            let found = found.ok_or_else(|| BtfRejection::invalid("a type is cut short, or of an unknown kind"))?;
            if found.kind == Kind::Struct && found.name != 0 {
                table.structures.push(table.count());
            }
            table.starts.push(at as u32);
            at += 12 + found.extra.len();
        }
        Ok(table)
    }

    fn split(bytes: &'a [u8], order: ByteOrder) -> Option<Table<'a>> {
        let field = |at| order.u32(bytes, at).map(|value| value as usize);
        let (header, body) = bytes.split_at_checked(field(4).filter(|length| *length >= HEADER)?)?;
        let part = |at| body.get(field(at)?..)?.get(..field(at + 4)?);
        Some(Table {
            header,
            body,
            types: part(8)?,
            strings: part(16)?,
            order,
            starts: Vec::new(),
            structures: Vec::new(),
        })
    }

    pub fn count(&self) -> u32 {
        self.starts.len() as u32
    }

    fn nth(&self, index: u32) -> Option<Type<'a>> {
        Type::read(&self.types[*self.starts.get(index as usize)? as usize..], self.order)
    }

    pub fn iter(&self) -> impl Iterator<Item = Type<'a>> {
        (0..self.count()).filter_map(|index| self.nth(index))
    }

    pub fn named_structures(&self) -> impl Iterator<Item = Type<'a>> {
        self.structures.iter().filter_map(|index| self.nth(*index))
    }

    /// A name of a table that continues no other.
    pub fn name(&self, offset: u32) -> Option<&'a [u8]> {
        c_string(self.strings, offset as usize, LONGEST_NAME)
    }

    /// Whether a name could have been put here by a BTF writer, which never shares the tail of another.
    fn starts_name(&self, offset: u32) -> bool {
        (offset as usize) < self.strings.len() && (offset == 0 || self.strings[offset as usize - 1] == 0)
    }
}

/// A module's types, whose identifiers and string offsets go on from those of its base.
#[derive(Clone, Copy)]
pub struct Types<'a> {
    pub base: Option<&'a Table<'a>>,
    pub own: &'a Table<'a>,
}

impl<'a> Types<'a> {
    pub fn alone(own: &'a Table<'a>) -> Types<'a> {
        Types { base: None, own }
    }

    pub fn first_own(self) -> u32 {
        1 + self.base.map_or(0, Table::count)
    }

    pub fn own_types(self) -> impl Iterator<Item = (u32, Type<'a>)> {
        (self.first_own()..).zip(self.own.iter())
    }

    pub fn get(self, id: u32) -> Option<Type<'a>> {
        match id.checked_sub(self.first_own()) {
            Some(index) => self.own.nth(index),
            None => self.base?.nth(id.checked_sub(1)?),
        }
    }

    /// The type under any typedefs and qualifiers, and its identifier.
    pub fn resolve(self, mut id: u32) -> Option<(u32, Type<'a>)> {
        for _ in 0..64 {
            match self.get(id)? {
                alias if alias.kind.is_alias() => id = alias.value,
                found => return Some((id, found)),
            }
        }
        None
    }

    /// The struct or union that a member of this type embeds, alone or in an array.
    pub fn embedded(self, mut id: u32) -> Option<u32> {
        for _ in 0..64 {
            match self.resolve(id)? {
                (_, array) if array.kind == Kind::Array => id = array.word(0),
                (id, found) => return found.kind.has_members().then_some(id),
            }
        }
        None
    }

    fn locate(self, offset: u32) -> (&'a Table<'a>, u32) {
        match self.base {
            Some(base) if (offset as usize) < base.strings.len() => (base, offset),
            Some(base) => (self.own, offset - base.strings.len() as u32),
            None => (self.own, offset),
        }
    }

    pub fn name(self, offset: u32) -> Option<&'a [u8]> {
        let (table, offset) = self.locate(offset);
        table.name(offset)
    }

    pub fn starts_name(self, offset: u32) -> bool {
        let (table, offset) = self.locate(offset);
        table.starts_name(offset)
    }
}

pub fn is_valid_id(id: u32) -> bool {
    id <= LARGEST_ID
}
