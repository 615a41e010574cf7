//! The library's way in: the same checks as the command line's, with the report as a value.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::commands::check;
use crate::commands::scan::{self, Scope};
use crate::diagnose::load::context::Options;
use crate::model::error::Error;
use crate::model::report::Report;
use crate::system::kernel::target_options::TargetOptions;

/// Checks modules. Each method that chooses something does what the option of the same name does.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Checker {
    choice: TargetOptions,
    options: Options,
}

impl Checker {
    /// A checker for this machine's running kernel.
    pub fn new() -> Checker {
        Checker::default()
    }

    /// Takes a directory as `/` for all discovery.
    pub fn root(mut self, dir: impl Into<PathBuf>) -> Checker {
        self.choice.root = Some(dir.into());
        self
    }

    /// Adds a kernel: a release, `all`, a snapshot file or a kernel package.
    pub fn kernel(mut self, kernel: impl Into<PathBuf>) -> Checker {
        self.choice.kernels.push(kernel.into());
        self
    }

    /// Uses this table for the kernel, which then need not be installed.
    pub fn symvers(mut self, file: impl Into<PathBuf>) -> Checker {
        self.choice.symvers = Some(file.into());
        self
    }

    /// Adds a provider's table, which overrides the kernel's.
    pub fn extra_symvers(mut self, file: impl Into<PathBuf>) -> Checker {
        self.choice.extra_symvers.push(file.into());
        self
    }

    /// Checks module files, directories, packages and names. An input that cannot be read is an entry of [`Report::errors`].
    pub fn check(&self, inputs: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Report, Error> {
        let inputs: Vec<OsString> = inputs.into_iter().map(Into::into).collect();
        let (targets, errors) = self.choice.readable_targets()?;
        Ok(check::check(&targets, &check::read_inputs(&inputs), self.options).with_errors(errors))
    }

    /// Checks what is installed.
    pub fn scan(&self, scope: Scope) -> Result<Report, Error> {
        let (targets, errors) = self.choice.readable_targets()?;
        Ok(scan::scan(&self.choice.root()?, &targets, scope, self.options, &())?.with_errors(errors))
    }
}
