//! `modcheck preflight hook`, which the hook's script runs under a time limit.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use super::RootOption;
use super::outcome;
use crate::cli::output;
use crate::diagnose::policy::Outcome;
use crate::hooks::{self, Manager, transaction};
use crate::model::error::{Error, Result};
use crate::model::prose::list;
use crate::model::report::{Report, Status};
use crate::report::{self, TextOptions};
use crate::system::io::file::unreadable;
use crate::system::io::process::{self, Running};

/// How long preflight gets to remove its scratch directory. The script waits 10 seconds.
const GRACE: Duration = Duration::from_secs(8);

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
    let ending = if stops {
        outcome::stopped(&outcome, &kernels, arguments.manager)
    } else {
        outcome::goes_on(&outcome, &kernels)
    };
    let has_findings = !report.results.is_empty() || !report.warnings.is_empty();
    let text = if has_findings { report::text(&report, TextOptions::default()) + "\n" + &ending } else { ending };
    match arguments.manager {
        // Standard output carries the requests to dnf5.
        Manager::Dnf5 => anstream::stderr().write_all(text.as_bytes()).map_err(Error::new)?,
        Manager::Apt | Manager::Dnf => output::print(&text)?,
    }
    if stops {
        std::process::exit(hooks::STOP.into());
    }
    Ok(Status::Passed)
}

/// It runs as a child, which can be stopped with its builds wherever it hangs. It prints its own progress and errors.
fn preflight(arguments: &Arguments, packages: &[PathBuf]) -> Result<Report> {
    let mut command = process::supervised(process::own_program(), GRACE);
    command.args(["preflight", "--format", "json", "--root"]).arg(&arguments.root.root);
    if arguments.build {
        // One build that hangs must leave time for the others, and all must leave time for the report.
        let for_builds = arguments.timeout.saturating_sub((arguments.timeout / 10).clamp(2, 60));
        command.args(["--build", "--timeout", &arguments.timeout.div_ceil(2).to_string()]);
        command.args(["--total-timeout", &for_builds.to_string()]);
    }
    for package in packages {
        command.arg("--transaction").arg(std::path::absolute(package).map_err(|error| unreadable(package, &error))?);
    }
    let (mut json, mut never) = (Vec::new(), || false);
    let ended = Running::start(command, false, &mut never)
        .and_then(|mut running| running.read_to_end(&mut json).and(running.finish()));
    let status = ended.map_err(|error| unreadable("preflight", &error))?.unwrap_or_default();
    serde_json::from_slice(&json).map_err(|_| Error::new(format!("preflight gave no report ({status})")))
}
