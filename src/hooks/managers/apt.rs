//! apt, and unattended-upgrades.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Hook, KeptBack};
use crate::hooks::caller::Caller;
use crate::hooks::transaction::{self, Transaction, file_name, is_part_of_kernel};
use crate::model::distinct;
use crate::system::io::root::Root;

const DIR: &str = "/etc/apt/apt.conf.d";

pub struct Apt;

impl Hook for Apt {
    fn places(&self, _: &Root) -> Vec<String> {
        vec![format!("{DIR}/05modcheck-preflight")]
    }

    fn reads(&self, root: &Root, _: &str) -> bool {
        root.is_dir(DIR) || root.exists("/usr/bin/apt-get")
    }

    fn texts(&self, _: &str) -> &'static [&'static str] {
        &[include_str!("../format-2/apt.conf"), include_str!("../format-1/apt.conf")]
    }

    fn transaction(&self, caller: &Caller) -> io::Result<Transaction> {
        let lines = transaction::input()?;
        let mut transaction = match lines.split_first() {
            Some((first, rest)) if first.starts_with(b"VERSION ") => of_version_3(rest),
            _ => Transaction::of_lines(&lines),
        };
        if caller.is_unattended() {
            let others = transaction.files.iter().flat_map(|file| rest_of_kernel(file));
            transaction.files = distinct(transaction.files.iter().cloned().chain(others));
        }
        Ok(transaction)
    }

    fn kept_back(&self) -> Option<KeptBack> {
        // Python's patterns, which match from the start of a name.
        let line = |file: &str| {
            let name = file.split('_').next().unwrap_or(file).replace('.', "[.]").replace('+', "[+]");
            format!("Unattended-Upgrade::Package-Blacklist:: \"{name}$\";")
        };
        Some(KeptBack { file: "/etc/apt/apt.conf.d/95modcheck-kept-back", comment: "//", line })
    }
}

/// apt's settings, an empty line, and a line of nine fields for each step, which ends in a file or an action.
fn of_version_3(lines: &[Vec<u8>]) -> Transaction {
    let (settings, steps) = lines.split_at(lines.iter().position(Vec::is_empty).unwrap_or(lines.len()));
    let is_on = |line: &Vec<u8>| {
        let line = String::from_utf8_lossy(line).to_lowercase();
        line.strip_prefix("apt::get::assume-yes=").is_some_and(transaction::is_true)
            || line.strip_prefix("quiet=").and_then(|level| level.parse::<u32>().ok()) >= Some(2)
    };
    let mut transaction = Transaction { assumes_yes: settings.iter().any(is_on), ..Transaction::default() };
    for step in steps {
        match step.splitn(9, |byte| *byte == b' ').collect::<Vec<_>>()[..] {
            [name, .., b"**REMOVE**"] => transaction.removed.push(String::from_utf8_lossy(name).into_owned()),
            [_, .., file] if !file.starts_with(b"**") => transaction.files.push(OsStr::from_bytes(file).into()),
            _ => {}
        }
    }
    transaction
}

/// unattended-upgrades downloads everything, and then installs a kernel's image and its headers in separate transactions.
fn rest_of_kernel(file: &Path) -> Vec<PathBuf> {
    let version = |file: &Path| {
        let name = file_name(file);
        name.split('_').nth(1).filter(|_| is_part_of_kernel(name) && name.ends_with(".deb")).map(str::to_owned)
    };
    let Some((own, dir)) = version(file).zip(file.parent()) else { return Vec::new() };
    // Ubuntu's packages of modules add to the kernel's version.
    let is_same = |other: String| other.split('+').next() == own.split('+').next();
    let entries = dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<PathBuf> = entries.filter(|other| version(other).is_some_and(is_same)).collect();
    files.sort();
    files
}
