//! The package managers: where each takes its part of the hook, and how it tells of a transaction.

mod apt;
mod dnf;
mod dnf5;
mod pacman;

use std::io;

use serde::Serialize;

use super::caller::Caller;
use super::transaction::Transaction;
use crate::model::error::Result;
use crate::system::io::file::unreadable;
use crate::system::io::root::Root;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Manager {
    Apt,
    /// Version 4, which is also RHEL's `yum` from release 8.
    Dnf,
    Dnf5,
    Pacman,
}

pub(super) trait Hook {
    /// Where its files are, or may have been left.
    fn places(&self, root: &Root) -> Vec<String>;

    /// Whether it is installed, and would read one of those.
    fn reads(&self, root: &Root, file: &str) -> bool;

    /// A file's text in each format, the present one first.
    fn texts(&self, file: &str) -> &'static [&'static str];

    /// Whether its file could do harm.
    fn is_too_old(&self, _root: &Root) -> bool {
        false
    }

    /// What keeps it from running its file, with the remedy.
    fn blocker(&self, _root: &Root, _file: &str) -> Option<String> {
        None
    }

    /// Reads standard input, and may write requests to standard output.
    fn transaction(&self, caller: &Caller) -> io::Result<Transaction>;

    /// The file that lists what its unattended upgrader is to leave out.
    fn kept_back(&self) -> Option<KeptBack> {
        None
    }
}

pub(super) struct KeptBack {
    pub file: &'static str,
    pub comment: &'static str,
    /// The line for a package's file.
    pub line: fn(&str) -> String,
}

impl Manager {
    pub const ALL: [Manager; 4] = [Manager::Apt, Manager::Dnf, Manager::Dnf5, Manager::Pacman];

    pub(super) fn hook(self) -> &'static dyn Hook {
        match self {
            Manager::Apt => &apt::Apt,
            Manager::Dnf => &dnf::Dnf,
            Manager::Dnf5 => &dnf5::Dnf5,
            Manager::Pacman => &pacman::Pacman,
        }
    }

    pub fn transaction(self, caller: &Caller) -> Result<Transaction> {
        self.hook().transaction(caller).map_err(|error| unreadable(format!("{self}'s list of packages"), &error))
    }
}
