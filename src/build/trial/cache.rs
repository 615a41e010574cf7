//! The outcomes of earlier trials, so that none is repeated while all that it read stays the same.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use crate::formats::archive::{self, tar};
use crate::model::Set;
use crate::model::package::{Attributes, Content};
use crate::system::io::file::{self, BINARY_LIMIT};
use crate::system::io::places::cache_dirs;
use crate::system::io::root::{Node, Root};

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
/// A source may have a link to a whole kernel tree, or to `/`. Such a one is built each time.
const MOST_FILES: usize = 200_000;
const MOST_BYTES: usize = 4 << 30;
const LOG: &str = "/log";
const TREE: &str = "/tree";
const PACKAGED: &str = "/packaged";

/// What a build left.
pub enum Outcome {
    Files(Files),
    /// It failed, and printed this.
    Log(Vec<u8>),
}

#[derive(Default)]
pub struct Files {
    /// In DKMS's tree and in /usr/src.
    pub tree: Vec<(String, Node)>,
    /// The modules in the RPMs that it made.
    pub packaged: Vec<(String, Node)>,
}

/// A hash of a build's inputs.
#[derive(Clone, Default)]
pub struct Key {
    hash: Sha256,
    files: usize,
    bytes: usize,
}

impl Key {
    pub fn add(&mut self, bytes: impl AsRef<[u8]>) {
        self.hash.update((bytes.as_ref().len() as u64).to_le_bytes());
        self.hash.update(bytes.as_ref());
        self.bytes += bytes.as_ref().len();
    }

    /// A file, or all below a directory. Links are followed, and it does not count where the top is.
    pub fn add_tree(&mut self, root: &Root, top: &str) {
        self.add_tree_with(root, top, &|_| None);
    }

    /// The same, with what else make minds of each file.
    pub fn add_tree_with(&mut self, root: &Root, top: &str, attributes: &dyn Fn(&Path) -> Option<Attributes>) {
        let (mut pending, mut seen): (Vec<String>, Set<PathBuf>) = (vec![String::new()], Set::default());
        while let Some(relative) = pending.pop().filter(|_| self.is_whole()) {
            self.files += 1;
            self.add(&relative);
            let Ok(path) = root.resolve(format!("{top}{relative}")) else { continue };
            if !root.is_dir(&path) {
                self.add(format!("{:?}", attributes(&path)));
                self.add(root.read_resolved(&path, BINARY_LIMIT).as_deref().unwrap_or(b"unreadable"));
            } else if seen.insert(path.clone()) {
                pending.extend(root.names(&path).iter().map(|name| format!("{relative}/{name}")));
            }
        }
    }

    fn is_whole(&self) -> bool {
        self.files <= MOST_FILES && self.bytes <= MOST_BYTES
    }

    pub fn finish(self) -> Option<String> {
        self.is_whole().then(|| self.hash.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

pub struct Cache {
    pub dir: PathBuf,
}

impl Cache {
    /// What is in it decides verdicts, so nobody else may write there.
    pub fn open() -> Option<Cache> {
        let is_own = |found: fs::Metadata| {
            found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o022 == 0
        };
        let is_usable = |dir: &PathBuf| {
            let _ = dir.parent().map(fs::create_dir_all);
            let _ = DirBuilder::new().mode(0o700).create(dir);
            dir.symlink_metadata().is_ok_and(is_own)
        };
        cache_dirs().map(|dir| dir.join("modcheck/trials")).find(is_usable).map(|dir| Cache { dir })
    }

    /// Nothing if the entry is damaged.
    pub fn read(&self, slot: &str, key: &str) -> Option<Outcome> {
        let path = self.dir.join(format!("{slot}.{key}.tar.zst"));
        let bytes = file::read(&path, BINARY_LIMIT).ok()?;
        let members = archive::collect(&|_| true, |collector| {
            let mut stream = zstd::Decoder::with_buffer(&bytes[..])?;
            tar::walk(&mut stream, collector).and_then(|()| archive::drain(&mut stream))
        });
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        let mut files = Files::default();
        for member in members.ok()? {
            let node = match member.content {
                Content::File(log) if member.path == LOG => return Some(Outcome::Log(log)),
                Content::File(bytes) => Node::File(bytes.into()),
                Content::Link(target) => Node::Link(target.into()),
            };
            match member.path.strip_prefix(TREE) {
                Some(path) => files.tree.push((path.to_owned(), node)),
                None => files.packaged.push((member.path.strip_prefix(PACKAGED)?.to_owned(), node)),
            }
        }
        Some(Outcome::Files(files))
    }

    /// Takes the place of the slot's last entry, and removes those that have long been unused.
    pub fn write(&self, slot: &str, key: &str, outcome: &Outcome) -> io::Result<()> {
        for entry in fs::read_dir(&self.dir)?.flatten() {
            let is_old = entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR);
            let name = entry.file_name().to_string_lossy().into_owned();
            if is_old || name.rsplitn(4, '.').last() == Some(slot) {
                fs::remove_file(entry.path())?;
            }
        }
        let mut stream = zstd::Encoder::new(tempfile::NamedTempFile::new_in(&self.dir)?, 1)?;
        stream.include_checksum(true)?;
        let mut archive = ::tar::Builder::new(stream);
        match outcome {
            Outcome::Log(log) => append(&mut archive, LOG, &Node::File(log.clone().into()))?,
            Outcome::Files(files) => {
                for (dir, nodes) in [(TREE, &files.tree), (PACKAGED, &files.packaged)] {
                    nodes.iter().try_for_each(|(path, node)| append(&mut archive, &format!("{dir}{path}"), node))?;
                }
            }
        }
        archive.into_inner()?.finish()?.persist(self.dir.join(format!("{slot}.{key}.tar.zst")))?;
        Ok(())
    }
}

fn append(archive: &mut ::tar::Builder<impl io::Write>, path: &str, node: &Node) -> io::Result<()> {
    let (mut header, path) = (::tar::Header::new_gnu(), Path::new(path.trim_start_matches('/')));
    match node {
        Node::File(bytes) => {
            header.set_size(bytes.len() as u64);
            archive.append_data(&mut header, path, &bytes[..])
        }
        Node::Link(target) => {
            header.set_size(0);
            header.set_entry_type(::tar::EntryType::Symlink);
            archive.append_link(&mut header, path, target)
        }
        Node::Dir | Node::Module(_) => Ok(()),
    }
}
