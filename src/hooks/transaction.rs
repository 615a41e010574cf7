//! What a package manager is about to do.

use std::ffi::OsStr;
use std::io::{self, BufRead};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Transaction {
    pub files: Vec<PathBuf>,
    /// Names. rpm's have their versions, since it keeps several kernels under one name.
    pub removed: Vec<String>,
    /// The user has told it to ask nothing.
    pub assumes_yes: bool,
}

impl Transaction {
    /// Each line is a file, `-NAME` or `assumeyes`.
    pub(super) fn of_lines(lines: &[Vec<u8>]) -> Transaction {
        let mut transaction = Transaction::default();
        for line in lines {
            match &line[..] {
                [] => {}
                b"assumeyes" => transaction.assumes_yes = true,
                [b'-', name @ ..] => transaction.removed.push(String::from_utf8_lossy(name).into_owned()),
                file => transaction.files.push(OsStr::from_bytes(file).into()),
            }
        }
        transaction
    }
}

pub(super) fn input() -> io::Result<Vec<Vec<u8>>> {
    io::stdin().lock().split(b'\n').collect()
}

pub(super) fn is_true(value: &str) -> bool {
    ["1", "true", "yes", "on"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

pub(super) fn file_name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// By the name of a package's file. The headers for user space and the tools share a kernel's version, and are not.
pub(super) fn is_part_of_kernel(file: &str) -> bool {
    let parts = ["image", "headers", "modules", "objects", "signatures", "kbuild", "base", "binary", "kernel"];
    match file.split(['-', '_']).collect::<Vec<_>>()[..] {
        ["linux" | "proxmox" | "pve", part, ..] => parts.contains(&part),
        [first, part, ..] => first.starts_with("kernel") && !["headers", "tools", "doc"].contains(&part),
        _ => false,
    }
}
