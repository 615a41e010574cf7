//! tar archives.

use std::cell::Cell;
use std::io::{self, Read};
use std::time::Duration;

use tar::{Archive, EntryType};

use super::{Collector, FileId, normalise};
use crate::model::package::Attributes;

/// The most that may describe one member. The crate holds a long name in memory, however long it claims to be.
const LARGEST_HEADERS: u64 = 1 << 20;

struct Rationed<'a> {
    stream: &'a mut dyn Read,
    ration: &'a Cell<u64>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(out)?;
        // The crate would take the end of the stream for that of the archive, and lose members in silence.
        if count == 0 && !out.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let left = self.ration.get().checked_sub(count as u64);
        self.ration.set(left.ok_or_else(|| io::Error::other("a member's header is too long"))?);
        Ok(count)
    }
}

pub fn walk(stream: &mut dyn Read, collector: &mut Collector<'_>) -> io::Result<()> {
    let ration = Cell::new(LARGEST_HEADERS);
    for entry in Archive::new(Rationed { stream, ration: &ration }).entries()? {
        let mut entry = entry?;
        let size = entry.size();
        collector.admit(size)?;
        collector.count(LARGEST_HEADERS - ration.get())?;
        ration.set(u64::MAX);
        let path = normalise(&entry.path_bytes())?;
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        let modified = Duration::from_secs(entry.header().mtime().unwrap_or(0));
        let attributes = Attributes::new(entry.header().mode().unwrap_or(0), modified);
        match entry.header().entry_type() {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let id = FileId::Path(path.clone());
                collector.name(path, &id, attributes)?;
                collector.contents(id, size, &mut entry)?;
            }
            EntryType::Link => collector.name(path, &FileId::Path(normalise(&target)?), attributes)?,
            EntryType::Directory => collector.dir(path)?,
            EntryType::Symlink => collector.link(path, &target)?,
            _ => {}
        }
        io::copy(&mut entry, &mut io::sink())?;
        ration.set(LARGEST_HEADERS);
    }
    Ok(())
}
