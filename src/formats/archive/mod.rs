//! Keeps the wanted members of cpio and tar archives as they stream past.

pub mod cpio;
pub mod tar;
#[cfg(test)]
pub mod testing;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::ops::Range;

use super::compression::RESERVED_ON_TRUST;
use crate::model::error::ParseError;
use crate::model::package::{Attributes, Content, Contents, Member};
use crate::model::{Map, Set};

pub const LARGEST_MEMBER: u64 = 2 << 30;
/// The most that the wanted members may come to, and all members. A kernel's debug package unpacks to about 6 GiB.
const MOST_KEPT: u64 = 4 << 30;
const MOST_READ: u64 = 16 << 30;
pub const MOST_MEMBERS: u64 = 1_000_000;
const SPOOL_BUFFER: usize = 256 << 10;
const LONGEST_PATH: u64 = 4096;
/// For the wanted members: the parts of one path, and the bytes of all paths and link targets.
const DEEPEST_PATH: usize = 64;
const MOST_PATH_BYTES: u64 = 32 << 20;

/// What the names of one file have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
enum FileId {
    Path(String),
    /// The number of the archive, the device's two numbers and the inode.
    Inode([u32; 4]),
}

enum Kept {
    File(FileId),
    Link(String),
}

/// Which members to keep, by their absolute paths, and where.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub is_wanted: &'a dyn Fn(&str) -> bool,
    /// An empty file, for contents that would take too much memory.
    pub spool: Option<&'a File>,
}

impl<'a> Wanted<'a> {
    pub fn in_memory(is_wanted: &'a dyn Fn(&str) -> bool) -> Wanted<'a> {
        Wanted { is_wanted, spool: None }
    }
}

pub struct Collector<'a> {
    wanted: &'a dyn Fn(&str) -> bool,
    spool: Option<BufWriter<&'a File>>,
    spooled: Map<FileId, Range<usize>>,
    /// Files that have a wanted name, which need not be the one that their contents are stored under.
    needed: Set<FileId>,
    contents: Map<FileId, Vec<u8>>,
    members: BTreeMap<String, Kept>,
    attributes: Vec<(String, Attributes)>,
    dirs: Vec<String>,
    pub largest_member: u64,
    archives: u32,
    entries: u64,
    read: u64,
    kept: u64,
    path_bytes: u64,
}

/// Runs `walk` over some archives, and gives their wanted members by path. Of two with one path the later counts.
pub fn collect(
    wanted: &dyn Fn(&str) -> bool,
    walk: impl Fn(&mut Collector<'_>) -> io::Result<()>,
) -> Result<Vec<Member>, ParseError> {
    Ok(collect_contents(Wanted::in_memory(wanted), walk)?.members)
}

/// The same, with what it takes to unpack them.
pub fn collect_contents(
    wanted: Wanted<'_>,
    walk: impl Fn(&mut Collector<'_>) -> io::Result<()>,
) -> Result<Contents, ParseError> {
    let run = || {
        let mut collector = Collector::new(wanted, Set::default());
        walk(&mut collector)?;
        // A hard link may come after the contents, which were then skipped.
        if collector.needed.iter().any(|id| !collector.contents.contains_key(id) && !collector.spooled.contains_key(id))
        {
            collector.spool.take().map(|mut spool| spool.rewind()).transpose()?;
            collector = Collector::new(wanted, collector.needed);
            walk(&mut collector)?;
        }
        collector.finish()
    };
    run().map_err(explain)
}

fn explain(error: io::Error) -> ParseError {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => ParseError::new("the archive is cut short"),
        _ => ParseError::new(format!("the archive cannot be read: {error}")),
    }
}

impl<'a> Collector<'a> {
    fn new(wanted: Wanted<'a>, needed: Set<FileId>) -> Collector<'a> {
        let (contents, members, spooled) = Default::default();
        Collector {
            wanted: wanted.is_wanted,
            spool: wanted.spool.map(|file| BufWriter::with_capacity(SPOOL_BUFFER, file)),
            spooled,
            needed,
            contents,
            members,
            attributes: Vec::new(),
            dirs: Vec::new(),
            largest_member: LARGEST_MEMBER,
            archives: 0,
            entries: 0,
            read: 0,
            kept: 0,
            path_bytes: 0,
        }
    }

    /// Counts an entry of any kind against the limits, before its data is read.
    fn admit(&mut self, size: u64) -> io::Result<()> {
        self.entries += 1;
        if self.entries > MOST_MEMBERS {
            return Err(io::Error::other(format!("it has more than the limit of {MOST_MEMBERS} members")));
        }
        self.count(size)
    }

    /// Counts bytes that are unpacked, whether of data, of headers or of padding.
    pub fn count(&mut self, size: u64) -> io::Result<()> {
        self.read = self.read.saturating_add(size);
        within(self.read, MOST_READ, "it unpacks to")
    }

    fn count_kept(&mut self, size: u64) -> io::Result<()> {
        within(size, self.largest_member, "one member has")?;
        self.kept += size;
        within(self.kept, MOST_KEPT, "the members to read come to")
    }

    fn reserve(&mut self, size: u64) -> io::Result<Vec<u8>> {
        self.count_kept(size)?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size.min(RESERVED_ON_TRUST) as usize)?;
        Ok(bytes)
    }

    /// Notes one name of a file.
    fn name(&mut self, path: String, id: &FileId, attributes: Attributes) -> io::Result<()> {
        if (self.wanted)(&path) {
            self.attributes.push((path.clone(), attributes));
            self.needed.insert(id.clone());
            self.keep(path, Kept::File(id.clone()))?;
        }
        Ok(())
    }

    fn keep(&mut self, path: String, kept: Kept) -> io::Result<()> {
        if path.matches('/').count() > DEEPEST_PATH {
            return Err(io::Error::other(format!("a path has more than the limit of {DEEPEST_PATH} parts")));
        }
        let target = match &kept {
            Kept::Link(target) | Kept::File(FileId::Path(target)) => target.len(),
            Kept::File(FileId::Inode(_)) => 0,
        };
        self.path_bytes += (path.len() + target) as u64;
        self.members.insert(path, kept);
        within(self.path_bytes, MOST_PATH_BYTES, "its paths come to")
    }

    /// Reads a file's contents, if any of its names so far is wanted.
    fn contents(&mut self, id: FileId, size: u64, data: &mut dyn Read) -> io::Result<()> {
        if self.needed.contains(&id) && self.spool.is_some() {
            let start = self.kept as usize;
            self.count_kept(size)?;
            if self.spool.as_mut().map(|spool| io::copy(data, spool)).transpose()? != Some(size) {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.spooled.insert(id, start..self.kept as usize);
        } else if self.needed.contains(&id) {
            let mut bytes = self.reserve(size)?;
            if data.read_to_end(&mut bytes)? as u64 != size {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            bytes.shrink_to_fit();
            self.contents.insert(id, bytes);
        }
        Ok(())
    }

    fn link(&mut self, path: String, target: &[u8]) -> io::Result<()> {
        if (self.wanted)(&path) {
            self.keep(path, Kept::Link(String::from_utf8_lossy(target).into_owned()))?;
        }
        Ok(())
    }

    fn dir(&mut self, path: String) -> io::Result<()> {
        if (self.wanted)(&path) {
            self.path_bytes += path.len() as u64;
            self.dirs.push(path);
        }
        within(self.path_bytes, MOST_PATH_BYTES, "its paths come to")
    }

    fn finish(mut self) -> io::Result<Contents> {
        self.spool.iter_mut().try_for_each(Write::flush)?;
        let (mut members, mut spooled): (Vec<Member>, Vec<(String, Range<usize>)>) = Default::default();
        let mut first_names: Map<FileId, usize> = Map::default();
        for (path, kept) in std::mem::take(&mut self.members) {
            let content = match kept {
                Kept::Link(target) => Content::Link(target),
                Kept::File(id) if self.spooled.contains_key(&id) => {
                    spooled.push((path, self.spooled[&id].clone()));
                    continue;
                }
                Kept::File(id) => Content::File(match first_names.get(&id).map(|at| &members[*at].content) {
                    Some(Content::File(bytes)) => {
                        let mut copy = self.reserve(bytes.len() as u64)?;
                        copy.try_reserve_exact(bytes.len())?;
                        copy.extend(bytes);
                        copy
                    }
                    _ => {
                        // No name of an empty cpio file has contents.
                        let empty = matches!(id, FileId::Inode(_)).then(Vec::new);
                        let bytes = self.contents.remove(&id).or(empty);
                        first_names.insert(id, members.len());
                        bytes.ok_or_else(|| io::Error::other("a hard link leads to no file"))?
                    }
                }),
            };
            members.push(Member { path, content });
        }
        Ok(Contents { members, spooled, attributes: self.attributes, dirs: self.dirs })
    }
}

fn within(size: u64, limit: u64, what: &str) -> io::Result<()> {
    if size <= limit {
        return Ok(());
    }
    let (number, unit) = if limit >> 30 > 0 { (limit >> 30, "GiB") } else { (limit >> 20, "MiB") };
    Err(io::Error::other(format!("{what} more than the limit of {number} {unit}")))
}

/// A member's name as an absolute path, which cannot climb above the root.
fn normalise(name: &[u8]) -> io::Result<String> {
    if name.len() as u64 > LONGEST_PATH {
        return Err(io::Error::other("a member's name is longer than any path"));
    }
    let name = String::from_utf8_lossy(name);
    let mut parts = Vec::new();
    for part in name.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    Ok(format!("/{}", parts.join("/")))
}

/// Reads to the end, where a compressed stream has its checksum. Only padding is expected on the way.
pub fn drain(stream: &mut dyn Read) -> io::Result<()> {
    const MOST_PADDING: u64 = 16 << 20;
    match io::copy(&mut stream.take(MOST_PADDING), &mut io::sink())? {
        MOST_PADDING => Err(io::Error::other("it goes on after its last member")),
        _ => Ok(()),
    }
}
