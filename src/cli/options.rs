//! The options that several commands share.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::diagnose::load::context::Options;
use crate::system::kernel::target_options::TargetOptions;

#[derive(Args)]
#[command(next_help_heading = "Choosing the kernel")]
pub struct KernelOptions {
    /// Take DIR as / for all discovery, proc and sys included
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// A release, `all`, a snapshot, a kernel package or a directory of them; repeatable [default: the running kernel]
    #[arg(short, long, value_name = "KERNEL")]
    kernel: Vec<PathBuf>,
    /// A provider's package, such as OFED's, to take as installed; repeatable
    #[arg(long, value_name = "PACKAGE")]
    with: Vec<PathBuf>,
    /// The kernel's Module.symvers; with it, no kernel need be installed
    #[arg(long, value_name = "FILE")]
    symvers: Option<PathBuf>,
    /// A provider's Module.symvers, which overrides the kernel's; repeatable
    #[arg(long, value_name = "FILE")]
    extra_symvers: Vec<PathBuf>,
    /// OFED's headers directory, in place of the one that would be found
    #[arg(long, value_name = "DIR")]
    ofed: Option<PathBuf>,
    /// More records, beside the built-in ones and those in /etc/modcheck; repeatable
    #[arg(long, value_name = "DIR")]
    db: Vec<PathBuf>,
    /// A certificate that the kernel trusts, in DER or PEM; repeatable
    #[arg(long, value_name = "FILE")]
    cert: Vec<PathBuf>,
    /// Warn of imports from the kernel that this kABI stablelist lacks
    #[arg(long, value_name = "FILE")]
    stablelist: Option<PathBuf>,
}

impl KernelOptions {
    pub fn target_options(&self) -> TargetOptions {
        TargetOptions {
            root: self.root.clone(),
            kernels: self.kernel.clone(),
            packages: self.with.clone(),
            stablelist: self.stablelist.clone(),
            symvers: self.symvers.clone(),
            extra_symvers: self.extra_symvers.clone(),
            tree: self.ofed.clone(),
            record_dirs: self.db.clone(),
            certificates: self.cert.clone(),
            ..TargetOptions::default()
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Junit,
}

/// For what is not a list of verdicts, and so has no JUnit form.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum PlainFormat {
    #[default]
    Text,
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "The report")]
pub struct ReportOptions {
    /// The form of the report, which goes to standard output
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Give status 1 for warnings and for `unknown` too
    #[arg(long)]
    pub strict: bool,
    /// Print no text report; the status tells
    #[arg(short, long, conflicts_with = "verbose")]
    pub quiet: bool,
    /// List every symbol, the kernel's log lines, and the structures that differ
    #[arg(short, long)]
    pub verbose: bool,
    /// Also verify the signatures of the kernel's own modules, where it does not require them
    #[arg(long)]
    pub verify_signatures: bool,
}

impl ReportOptions {
    pub fn options(&self) -> Options {
        Options { verify_signatures: self.verify_signatures, explain_types: self.verbose, ..Options::default() }
    }
}
