//! Writes small archives for the tests of their readers.

use crate::model::package::{Content, Member};

pub const FILE: u32 = 0o100644;
pub const LINK: u32 = 0o120777;

/// A newc archive of names, modes, inodes and data. Entries with an inode other than zero are hard links.
pub fn cpio(entries: &[(&str, u32, u32, &str)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (name, mode, inode, data) in entries.iter().chain(&[("TRAILER!!!", 0, 0, "")]) {
        let names = if *inode == 0 { 1 } else { 2 };
        let fields = [*inode, *mode, 0, 0, names, 0, data.len() as u32, 0, 0, 0, 0, name.len() as u32 + 1, 0];
        for part in [&format!("070701{}{name}\0", fields.map(|field| format!("{field:08X}")).concat()), *data] {
            bytes.extend(part.bytes());
            bytes.resize(bytes.len().next_multiple_of(4), 0);
        }
    }
    bytes
}

pub fn file(path: &str, text: &str) -> Member {
    Member { path: path.into(), content: Content::File(text.into()) }
}

pub fn link(path: &str, target: &str) -> Member {
    Member { path: path.into(), content: Content::Link(target.into()) }
}

pub fn is_module(path: &str) -> bool {
    path.ends_with(".ko")
}
