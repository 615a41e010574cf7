//! An `.rpm`: a lead, two tables of tags and a cpio archive.

use super::{Wanted, walk_payload};
use crate::formats::archive::{self, cpio};
use crate::formats::bytes::ByteOrder;
use crate::model::Map;
use crate::model::error::ParseError;
use crate::model::package::{Holds, Package};
use crate::model::version::PackageFormat;

pub const MAGIC: &[u8] = b"\xed\xab\xee\xdb";
const LEAD: usize = 96;
/// RPM's own limit.
const LARGEST_STORE: usize = 256 << 20;
const BIG: ByteOrder = ByteOrder { big: true };

pub const NAME: u32 = 1000;
pub const VERSION: u32 = 1001;
pub const RELEASE: u32 = 1002;
const EPOCH: u32 = 1003;
pub const FILE_MODES: u32 = 1030;
const FILE_TIMES: u32 = 1034;
pub const FILE_FLAGS: u32 = 1037;
const REQUIRE_NAMES: u32 = 1049;
pub const FILE_INODES: u32 = 1096;
pub const DIR_INDEXES: u32 = 1116;
pub const BASE_NAMES: u32 = 1117;
pub const DIR_NAMES: u32 = 1118;
pub const LONG_FILE_SIZES: u32 = 5008;

pub fn read(bytes: &[u8], wanted: Option<Wanted<'_>>) -> Result<Package, ParseError> {
    let damaged = || ParseError::new("the package's header is damaged or cut short");
    let (_signatures, end) = Header::parse(bytes, LEAD).ok_or_else(damaged)?;
    let (header, end) = Header::parse(bytes, end.next_multiple_of(8)).ok_or_else(damaged)?;
    let text = |tag| header.strings(tag).next().map(String::from_utf8_lossy).ok_or_else(damaged);
    let epoch =
        header.numbers(EPOCH, 4).pop().filter(|epoch| *epoch > 0).map_or(String::new(), |epoch| format!("{epoch}:"));
    let (name, version) = (text(NAME)?.into_owned(), format!("{epoch}{}-{}", text(VERSION)?, text(RELEASE)?));
    let depends = header.strings(REQUIRE_NAMES).map(|name| String::from_utf8_lossy(name).into_owned()).collect();
    let package = Package { format: PackageFormat::Rpm, name, version, depends, ..Package::default() };
    let files = Files::new(&header);
    let Some(wanted) = wanted else { return Ok(Package { holds: files.holds(), ..package }) };
    let contents = archive::collect_contents(wanted, |collector| {
        let mut names_left = files.names_by_inode();
        let mut described = |number: u32| files.entry(number as usize, &mut names_left);
        walk_payload(&bytes[end..], |stream| cpio::walk(stream, &mut described, collector))
    })?;
    Ok(Package { contents, ..package })
}

struct Header<'a> {
    index: &'a [u8],
    store: &'a [u8],
}

impl<'a> Header<'a> {
    /// The header at an offset, and where it ends.
    fn parse(bytes: &'a [u8], at: usize) -> Option<(Header<'a>, usize)> {
        let (start, rest) =
            bytes.get(at..)?.split_at_checked(16).filter(|(start, _)| start.starts_with(b"\x8e\xad\xe8"))?;
        let (index, rest) = rest.split_at_checked((BIG.u32(start, 8)? as usize).checked_mul(16)?)?;
        let (store, rest) =
            rest.split_at_checked(BIG.u32(start, 12)? as usize).filter(|(store, _)| store.len() <= LARGEST_STORE)?;
        Some((Header { index, store }, bytes.len() - rest.len()))
    }

    /// Where a tag's values begin, and their number.
    fn values(&self, tag: u32) -> (&'a [u8], usize) {
        let find = || {
            let entry = self.index.chunks(16).find(|entry| BIG.u32(entry, 0) == Some(tag))?;
            Some((self.store.get(BIG.u32(entry, 8)? as usize..)?, BIG.u32(entry, 12)? as usize))
        };
        find().map_or((&[], 0), |(bytes, count)| (bytes, count.min(archive::MOST_MEMBERS as usize)))
    }

    fn strings(&self, tag: u32) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let (bytes, count) = self.values(tag);
        bytes.split(|byte| *byte == 0).take(count)
    }

    fn numbers(&self, tag: u32, width: usize) -> Vec<u64> {
        let (bytes, count) = self.values(tag);
        (0..count).map_while(|index| BIG.read(bytes, index * width, width)).collect()
    }
}

/// The header's list of files. The payload relies on it in format 6, and wherever a file is over 4 GiB.
struct Files<'a> {
    names: Vec<&'a [u8]>,
    dirs: Vec<&'a [u8]>,
    dir_indexes: Vec<u64>,
    modes: Vec<u64>,
    times: Vec<u64>,
    flags: Vec<u64>,
    inodes: Vec<u64>,
    sizes: Vec<u64>,
}

impl<'a> Files<'a> {
    fn new(header: &Header<'a>) -> Files<'a> {
        Files {
            names: header.strings(BASE_NAMES).collect(),
            dirs: header.strings(DIR_NAMES).collect(),
            dir_indexes: header.numbers(DIR_INDEXES, 4),
            modes: header.numbers(FILE_MODES, 2),
            times: header.numbers(FILE_TIMES, 4),
            flags: header.numbers(FILE_FLAGS, 4),
            inodes: header.numbers(FILE_INODES, 4),
            sizes: header.numbers(LONG_FILE_SIZES, 8),
        }
    }

    fn holds(&self) -> Holds {
        // No path is longer, and a damaged header could otherwise have a long directory copied for each name.
        let dir = |index: &u64| self.dirs.get(*index as usize).filter(|dir| dir.len() <= libc::PATH_MAX as usize);
        let paths =
            self.names.iter().zip(&self.dir_indexes).filter_map(|(name, index)| Some([*dir(index)?, name].concat()));
        paths.fold(Holds::default(), |holds, path| holds.with(&String::from_utf8_lossy(&path)))
    }

    /// How many names each file has in the payload, where ghosts do not appear.
    fn names_by_inode(&self) -> Map<u64, u32> {
        const GHOST: u64 = 1 << 6;
        let mut counts = Map::default();
        for (inode, _) in self.inodes.iter().zip(&self.flags).filter(|(_, flags)| *flags & GHOST == 0) {
            *counts.entry(*inode).or_default() += 1;
        }
        counts
    }

    /// A file's contents come with the last of its names.
    fn entry(&self, number: usize, names_left: &mut Map<u64, u32>) -> Option<cpio::Entry> {
        let dir = self.dirs.get(*self.dir_indexes.get(number)? as usize)?;
        let (mode, inode) = (*self.modes.get(number)? as u32, *self.inodes.get(number)?);
        let left = names_left.get_mut(&inode)?;
        *left = left.checked_sub(1)?;
        let has_data = match mode & cpio::KIND {
            cpio::REGULAR => *left == 0,
            kind => kind == cpio::SYMBOLIC_LINK,
        };
        let size = if has_data { *self.sizes.get(number)? } else { 0 };
        Some(cpio::Entry {
            name: [*dir, self.names.get(number)?].concat(),
            mode,
            modified: self.times.get(number).copied().unwrap_or(0),
            size,
            shared: Some([0, 0, inode as u32]),
        })
    }
}
