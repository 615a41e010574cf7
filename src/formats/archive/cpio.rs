//! cpio's "newc" form, and the stripped one in which RPM leaves everything but the contents to its own header.

use std::io::{self, Read};
use std::time::Duration;

use super::{Collector, FileId, LONGEST_PATH, normalise};
use crate::model::package::Attributes;

pub const KIND: u32 = 0o170000;
const DIRECTORY: u32 = 0o040000;
pub const REGULAR: u32 = 0o100000;
pub const SYMBOLIC_LINK: u32 = 0o120000;

/// What is known of a member before its data.
#[derive(Clone)]
pub struct Entry {
    pub name: Vec<u8>,
    pub mode: u32,
    pub modified: u64,
    /// The bytes that follow in the archive. Of the names of one file, only one has any.
    pub size: u64,
    /// The device's two numbers and the inode, for a file with several names.
    pub shared: Option<[u32; 3]>,
}

/// Reads one archive, up to its trailer. `described` gives the entries of a stripped one by their numbers.
pub fn walk(
    stream: &mut dyn Read,
    described: &mut dyn FnMut(u32) -> Option<Entry>,
    collector: &mut Collector<'_>,
) -> io::Result<()> {
    collector.archives += 1;
    loop {
        let entry = match &read_array(stream)? {
            b"070701" | b"070702" => read_entry(stream)?,
            b"07070X" => {
                let number = read_number(stream)?;
                read_array::<2>(stream)?;
                described(number).ok_or_else(damaged)?
            }
            _ => return Err(io::Error::other("it is not cpio in the newc form")),
        };
        collector.admit(entry.size)?;
        if entry.name == b"TRAILER!!!" {
            return Ok(());
        }
        let mut data = stream.take(entry.size);
        keep(&entry, &mut data, collector)?;
        let unread = data.limit();
        skip(stream, unread + padding(entry.size))?;
    }
}

fn keep(entry: &Entry, data: &mut dyn Read, collector: &mut Collector<'_>) -> io::Result<()> {
    let path = normalise(&entry.name)?;
    let attributes = Attributes::new(entry.mode, Duration::from_secs(entry.modified));
    match (entry.mode & KIND, entry.shared) {
        (REGULAR, Some([major, minor, inode])) => {
            let id = FileId::Inode([collector.archives, major, minor, inode]);
            collector.name(path, &id, attributes)?;
            if entry.size > 0 {
                collector.contents(id, entry.size, data)?;
            }
        }
        (REGULAR, None) => {
            let id = FileId::Path(path.clone());
            collector.name(path, &id, attributes)?;
            collector.contents(id, entry.size, data)?;
        }
        (DIRECTORY, _) => collector.dir(path)?,
        (SYMBOLIC_LINK, _) => collector.link(path, &read_path(data, entry.size)?)?,
        _ => {}
    }
    Ok(())
}

fn read_entry(stream: &mut dyn Read) -> io::Result<Entry> {
    const HEADER: u64 = 110;
    let mut fields = [0; 13];
    for field in &mut fields {
        *field = read_number(stream)?;
    }
    let [inode, mode, _, _, names, modified, size, major, minor, _, _, name_size, _] = fields;
    let name = read_path(stream, name_size.into())?;
    skip(stream, padding(HEADER + u64::from(name_size)))?;
    Ok(Entry {
        name,
        mode,
        modified: modified.into(),
        size: size.into(),
        shared: (names > 1).then_some([major, minor, inode]),
    })
}

/// Reads `size` bytes, and keeps those before any NUL.
fn read_path(stream: &mut dyn Read, size: u64) -> io::Result<Vec<u8>> {
    // A name may be padded, to align the data after it to a block.
    if size > 4 * LONGEST_PATH {
        return Err(damaged());
    }
    let mut path = vec![0; size as usize];
    stream.read_exact(&mut path)?;
    path.truncate(memchr::memchr(0, &path).unwrap_or(path.len()));
    Ok(path)
}

fn read_number(stream: &mut dyn Read) -> io::Result<u32> {
    let digits = read_array::<8>(stream)?;
    str::from_utf8(&digits).ok().and_then(|digits| u32::from_str_radix(digits, 16).ok()).ok_or_else(damaged)
}

fn read_array<const N: usize>(stream: &mut dyn Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn skip(stream: &mut dyn Read, count: u64) -> io::Result<()> {
    if io::copy(&mut stream.take(count), &mut io::sink())? == count {
        Ok(())
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

fn padding(size: u64) -> u64 {
    size.wrapping_neg() % 4
}

fn damaged() -> io::Error {
    io::Error::other("a member's header is damaged")
}
