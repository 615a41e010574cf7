//! The records of `__ksymtab`, in each of their forms.

use crate::formats::bytes::{ByteOrder, c_string};
use crate::model::export::{Crc, VMLINUX};
use crate::model::symbol_table::Row;

const LONGEST_NAME: usize = 512;
/// In one table. Records can share a name, so the size of the image does not bound their memory.
pub const MOST_RECORDS: usize = 65_536;

/// A record is the symbol's address, its name and, from 5.4, its namespace.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub order: ByteOrder,
    /// The bytes in a field.
    pub width: usize,
    /// Whether a field is a distance from itself, and not a pointer.
    pub relative: bool,
    pub fields: usize,
}

impl Form {
    pub fn all(order: ByteOrder) -> impl Iterator<Item = Form> {
        let forms = move |(width, relative)| [3, 2].map(|fields| Form { order, width, relative, fields });
        [(4, true), (8, false), (4, false)].into_iter().flat_map(forms)
    }

    pub fn size(self) -> usize {
        self.width * self.fields
    }
}

/// Bytes of the kernel, and the address that they are linked at.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub bytes: &'a [u8],
    pub address: u64,
}

/// A string, and its offset in its region.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub text: &'a str,
    pub at: usize,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub name: Text<'a>,
    pub namespace: Option<Text<'a>>,
}

impl<'a> Record<'a> {
    /// The record at an offset in `table`, if its strings are in `strings` and could be a name and a namespace.
    pub fn read(form: Form, table: Region<'_>, at: usize, strings: Region<'a>) -> Option<Record<'a>> {
        // The outer option is for a field that leads nowhere, the inner for a null one.
        let follow = |field: usize| -> Option<Option<Text<'a>>> {
            let at = at + field * form.width;
            let address = match form.order.read(table.bytes, at, form.width)? {
                0 => return Some(None),
                distance if form.relative => {
                    table.address.wrapping_add(at as u64).wrapping_add_signed((distance as i32).into())
                }
                pointer => pointer,
            };
            let at = usize::try_from(address.wrapping_sub(strings.address)).ok()?;
            let text =
                c_string(strings.bytes, at, LONGEST_NAME).filter(|text| text.iter().all(u8::is_ascii_graphic))?;
            Some(Some(Text { text: str::from_utf8(text).ok()?, at }))
        };
        let name = follow(1)?.filter(|name| !name.text.is_empty())?;
        Some(Record { name, namespace: if form.fields == 3 { follow(2)? } else { None } })
    }

    pub fn texts(&self) -> impl Iterator<Item = Text<'a>> {
        [Some(self.name), self.namespace].into_iter().flatten()
    }

    pub fn row(&self, crc: Option<u32>, gpl_only: bool) -> Row<'a> {
        let namespace = self.namespace.map_or("", |namespace| namespace.text);
        Row { name: self.name.text, owner: VMLINUX, namespace, crc: crc.map(Crc::from), gpl_only }
    }
}

/// Whether a byte of `__kflagstab` marks a GPL-only export.
pub fn is_gpl_only(flags: u8) -> bool {
    flags & 1 == 1
}

/// A table of `count` CRCs, which were whole words before 4.10. Fails on slots that are filled in at boot.
pub fn crcs(table: &[u8], count: usize, order: ByteOrder) -> Option<Vec<u32>> {
    let width = [4, 8].into_iter().find(|width| table.len() == count * width)?;
    let read = |index| u32::try_from(order.read(table, index * width, width)?).ok();
    let crcs: Vec<u32> = (0..count).map(read).collect::<Option<_>>()?;
    (crcs.iter().filter(|crc| **crc == 0).count() <= count / 2).then_some(crcs)
}
