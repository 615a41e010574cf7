//! `modcheck dkms`.

mod hook;
mod status;
mod switch;

use std::path::PathBuf;

use crate::hooks::gate;
use crate::model::error::{Error, Result};
use crate::model::prose::list;
use crate::model::report::Status;
use crate::system::kernel::target_options::TargetOptions;

/// Manage the gate that keeps DKMS from installing a build that will not load or work
#[derive(clap::Args)]
#[command(before_help = "\
Examples:
  modcheck dkms enable drbd           Have DKMS check each build of drbd before it installs it
  modcheck dkms enable --all --strict
  modcheck dkms status                Which packages have a gate, and can DKMS reach it?
  modcheck dkms check drbd/9.2.3      Would the gate let this build through?")]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Take DIR as /
    #[arg(long, value_name = "DIR", global = true)]
    root: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    Enable(switch::Enable),
    Disable(switch::Disable),
    Status(status::Arguments),
    Check(hook::Check),
    #[command(hide = true)]
    Hook(hook::Hook),
}

pub fn run(arguments: Arguments) -> Result<Status> {
    let choice = TargetOptions { root: arguments.root, ..TargetOptions::default() };
    match arguments.command {
        Command::Enable(arguments) => switch::enable(&choice.root()?, arguments),
        Command::Disable(arguments) => switch::disable(&choice.root()?, arguments),
        Command::Status(arguments) => status::run(choice, arguments),
        Command::Check(arguments) => hook::check(choice, arguments),
        Command::Hook(arguments) => hook::run(choice, arguments),
    }
}

fn ensure_is_name(name: &str) -> Result<()> {
    match name.split_once('/') {
        _ if gate::is_package_name(name) => Ok(()),
        Some((package, _)) if gate::is_package_name(package) => {
            Err(Error::new(format!("a gate is for every version of a package, so write {package}, not {name}")))
        }
        _ => Err(Error::new(format!("`{name}` cannot be the name of a DKMS package"))),
    }
}

fn no_such_package(name: &str, known: &[String]) -> String {
    match known {
        [] => format!("DKMS has no package {name}, nor any other"),
        _ => format!("DKMS has no package {name}; it has {}", list(known)),
    }
}
