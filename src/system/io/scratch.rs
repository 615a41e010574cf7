//! A temporary directory that is removed even if the program is interrupted.

use std::path::Path;

use tempfile::TempDir;

use super::file::unreadable;
use super::interrupt::{self, Deferral};
use crate::model::error::{Error, Result};

pub struct Scratch {
    directory: TempDir,
    /// Dropped after the directory.
    _deferral: Deferral,
}

impl Scratch {
    pub fn new() -> Result<Scratch> {
        Scratch::inside(&std::env::temp_dir())
    }

    pub fn inside(parent: &Path) -> Result<Scratch> {
        let deferral = interrupt::defer();
        let directory = tempfile::Builder::new().prefix("modcheck-").tempdir_in(parent).map_err(|error| {
            let cause = unreadable(parent, &error);
            Error::new(format!("cannot make a temporary directory in {cause}; set TMPDIR to a writable directory"))
        })?;
        Ok(Scratch { directory, _deferral: deferral })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }
}
