//! `modcheck diff`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::options::PlainFormat;
use super::output;
use crate::commands::{check, diff};
use crate::model::diff::Kind;
use crate::model::error::{Error, Result};
use crate::model::report::Status;
use crate::report;
use crate::system::kernel::modprobe::Named;
use crate::system::kernel::target::Target;
use crate::system::kernel::target_options::TargetOptions;

/// Compare the exports of two kernels, snapshots or symbol tables
#[derive(clap::Args)]
#[command(
    before_help = "\
Examples:
  modcheck diff node1.snapshot node2.snapshot
  modcheck diff 6.1.0-46-amd64 6.1.0-47-amd64 drbd.ko
  modcheck diff old/Module.symvers new/Module.symvers",
    after_help = "Exit status: 0 nothing was removed or changed, 1 something was, 2 the comparison could not run."
)]
pub struct Arguments {
    /// An installed release, a snapshot, a kernel package or a Module.symvers
    a: PathBuf,
    /// The same, for the other side
    b: PathBuf,
    /// Show only the changes that reach these modules. A name is looked up in A
    #[arg(value_name = "INPUT")]
    inputs: Vec<OsString>,
    /// Take DIR as / for finding installed kernels
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// More records, beside the built-in ones and those in /etc/modcheck; repeatable
    #[arg(long, value_name = "DIR")]
    db: Vec<PathBuf>,
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: PlainFormat,
    /// Print no text report; the status tells
    #[arg(short, long, conflicts_with = "verbose")]
    quiet: bool,
    /// List every change
    #[arg(short, long)]
    verbose: bool,
}

pub fn run(arguments: Arguments) -> Result<Status> {
    let choice = TargetOptions { root: arguments.root, record_dirs: arguments.db, ..TargetOptions::default() };
    let side = |word: &Path| -> Result<Target> { choice.kernel_or_table(word) };
    let (a, b) = rayon::join(|| side(&arguments.a), || side(&arguments.b));
    let (a, b) = (a?, b?);
    let file = |(input, module): (&str, Result<Named>)| {
        module?.file().cloned().ok_or_else(|| Error::new(format!("{input} has no file to read")))
    };
    let modules: Vec<_> =
        check::modules(&a, &check::read_inputs(&arguments.inputs)).into_iter().map(file).collect::<Result<_>>()?;
    let diff = diff::diff(&a, &b, &modules)?;
    match arguments.format {
        PlainFormat::Text if arguments.quiet => {}
        PlainFormat::Text => output::print(&report::diff(&diff, arguments.verbose))?,
        PlainFormat::Json => output::print(&report::json(&diff))?,
    }
    Ok(if diff.changes.iter().all(|change| change.kind == Kind::Added) { Status::Passed } else { Status::Failed })
}
