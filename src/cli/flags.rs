//! `modcheck flags`.

use std::ffi::OsString;

use clap::ValueEnum;

use super::options::KernelOptions;
use super::output;
use crate::diagnose::rebuild::{Form, Rebuild};
use crate::model::error::Result;
use crate::model::report::Status;

/// Print the arguments for make that build a module against what will load, or nothing if none are needed
#[derive(clap::Args)]
#[command(before_help = "\
Examples:
  make $(modcheck flags ./my_module.ko)
  make -C drbd $(modcheck flags .)
  ./configure $(modcheck flags --for configure lustre)
  modcheck flags --for dkms drbd >> /etc/dkms/drbd.conf")]
pub struct Arguments {
    /// A module's file or name, a source folder, or the name of a project such as drbd
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<OsString>,
    /// The tool that the settings are for
    #[arg(long = "for", value_name = "TOOL", value_enum, default_value_t = Tool::Make)]
    tool: Tool,
    #[command(flatten)]
    kernel: KernelOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Tool {
    /// Words that need no quoting
    Make,
    /// A line for /etc/dkms/NAME.conf
    Dkms,
    /// Arguments, quoted for a shell
    Rpmbuild,
    /// Words that need no quoting
    Configure,
}

pub fn run(arguments: Arguments) -> Result<Status> {
    let form = match arguments.tool {
        Tool::Make => Form::Make,
        Tool::Dkms => Form::Dkms,
        Tool::Rpmbuild => Form::Rpmbuild,
        Tool::Configure => Form::Configure,
    };
    let target = arguments.kernel.choice().only_target("flags")?;
    let line = Rebuild::of_inputs(&target, &arguments.inputs)?.flags(form)?;
    output::print(&if line.is_empty() { line } else { line + "\n" })?;
    Ok(Status::Passed)
}
