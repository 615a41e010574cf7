//! `modcheck preflight hook`, which the hook's script runs under a time limit.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{self, Stdio};

use super::RootOption;
use super::outcome::Outcome;
use crate::cli::output;
use crate::hooks::{self, Manager, transaction};
use crate::model::error::{Error, Result};
use crate::model::prose::list;
use crate::model::report::{Report, Status};
use crate::report::{self, TextOptions};
use crate::system::io::file::unreadable;

// Scripts on disk hold these options, so every later release must take them.
/// What the package manager runs before a transaction
#[derive(clap::Args)]
pub struct Arguments {
    /// The package manager, which names the transaction's packages on standard input
    manager: Manager,
    /// Make trial builds too
    #[arg(long)]
    build: bool,
    /// Give status 10 for a certain failure of something in use
    #[arg(long)]
    block: bool,
    /// How long the script waits for the whole run
    #[arg(long, value_name = "SECONDS")]
    timeout: u32,
    #[command(flatten)]
    root: RootOption,
}

pub fn run(arguments: Arguments) -> Result<Status> {
    let packages = transaction::packages(arguments.manager, io::stdin().lock(), io::stdout())?;
    if packages.is_empty() {
        return Ok(Status::Passed);
    }
    let report = preflight(&arguments, &packages)?;
    if report.targets.is_empty() && report.errors.is_empty() {
        return Ok(Status::Passed);
    }
    let outcome = Outcome::of(&report);
    let stops = arguments.block && matches!(outcome, Outcome::FailsInUse(_));
    let kernels = list(report.targets.iter().map(|target| &target.kernel));
    let ending = if stops { outcome.stopped(&kernels, arguments.manager) } else { outcome.goes_on(&kernels) };
    let has_findings = !report.results.is_empty() || !report.warnings.is_empty();
    let text = if has_findings { report::text(&report, TextOptions::default()) + "\n" + &ending } else { ending };
    match arguments.manager {
        // Standard output carries the requests to dnf5.
        Manager::Dnf5 => anstream::stderr().write_all(text.as_bytes()).map_err(Error::new)?,
        Manager::Apt | Manager::Dnf => output::print(&text)?,
    }
    if stops {
        process::exit(hooks::STOP.into());
    }
    Ok(Status::Passed)
}

/// It runs as a child, which can be stopped with its builds wherever it hangs. It prints its own progress and errors.
fn preflight(arguments: &Arguments, packages: &[PathBuf]) -> Result<Report> {
    // A chroot may have no /proc. The script runs modcheck by its whole path.
    let program = std::env::current_exe().unwrap_or_else(|_| std::env::args_os().next().unwrap_or_default().into());
    let mut command = process::Command::new(&program);
    command.args(["preflight", "--format", "json", "--root"]).arg(&arguments.root.root);
    if arguments.build {
        // One build that hangs must leave time to report the others.
        command.args(["--build", "--timeout", &arguments.timeout.div_ceil(2).to_string()]);
    }
    for package in packages {
        command.arg("--transaction").arg(std::path::absolute(package).map_err(|error| unreadable(package, &error))?);
    }
    let ended = crate::system::io::process::run(command.stdin(Stdio::null()).stdout(Stdio::piped()));
    let ended = ended.map_err(|error| unreadable(&program, &error))?;
    serde_json::from_slice(&ended.stdout)
        .map_err(|_| Error::new(format!("preflight gave no report ({})", ended.status)))
}
