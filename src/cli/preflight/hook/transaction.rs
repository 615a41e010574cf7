//! `modcheck preflight hook`, which the hook's script runs under a time limit.

use std::io::Write;
use std::time::{Duration, Instant};

use super::check::Check;
use super::{RootOption, outcome};
use crate::cli::output;
use crate::diagnose::policy::{Outcome, Response};
use crate::hooks::caller::Caller;
use crate::hooks::{self, Manager, kept_back};
use crate::model::error::{Error, Result};
use crate::model::report::Status;

// Scripts on disk hold these options, so every later release must take them.
/// What the package manager runs before a transaction
#[derive(clap::Args)]
pub struct Arguments {
    /// The package manager, which names the transaction's packages on standard input
    manager: Manager,
    /// Make trial builds too
    #[arg(long)]
    build: bool,
    /// Give status 10 for a certain loss of something that the machine needs
    #[arg(long)]
    block: bool,
    /// How long the script waits for the whole run
    #[arg(long, value_name = "SECONDS")]
    timeout: u32,
    #[command(flatten)]
    root: RootOption,
}

pub fn run(arguments: Arguments) -> Result<Status> {
    let (start, caller, manager) = (Instant::now(), Caller::find(), arguments.manager);
    let transaction = manager.transaction(&caller)?;
    if transaction.files.is_empty() && transaction.removed.is_empty() {
        return Ok(Status::Passed);
    }
    let verbose = std::env::var_os("MODCHECK_PREFLIGHT").is_some_and(|value| value == "verbose");
    let limit = Duration::from_secs(arguments.timeout.into());
    let check =
        Check { transaction: &transaction, root: &arguments.root.root, builds: arguments.build, verbose, start, limit };
    let report = check.run()?;
    let (outcome, has_kernel) = (Outcome::of(&report), report.targets.iter().any(|target| target.source.is_some()));
    if !has_kernel && report.results.is_empty() && outcome == Outcome::Passes {
        return Ok(Status::Passed);
    }
    let can_ask = !transaction.assumes_yes && std::env::var_os(hooks::CAN_ASK).is_some();
    let terminal = caller.terminal().filter(|_| can_ask);
    let response = outcome.response(arguments.block, terminal.is_some());
    let failing = report.results.iter().filter(|result| Outcome::of_result(result) < Outcome::AtRisk);
    let failing: Vec<&str> = failing.filter_map(|result| Some(&*result.package.as_ref()?.name)).collect();
    let list = arguments.root.open().and_then(|root| match response {
        Response::Stops if caller.is_unattended() => kept_back::add(&root, manager, &transaction, &failing),
        // This may be the change that what was kept back has been waiting for.
        Response::GoesOn if outcome >= Outcome::Unbuilt => kept_back::clear(&root).map(|()| None),
        _ => Ok(None),
    });
    let list = list.inspect_err(|error| output::error(&error.to_string())).unwrap_or_default();
    let text = outcome::text(&report, response, manager, list, verbose);
    let printed = match (terminal.filter(|_| response == Response::Asks), manager) {
        // dnf and pacman would pass it on only after the question.
        (Some(terminal), _) => anstream::AutoStream::auto(terminal).write_all(text.as_bytes()).map_err(Error::new),
        // Standard output carries the requests to dnf5.
        (None, Manager::Dnf5) => anstream::stderr().write_all(text.as_bytes()).map_err(Error::new),
        (None, _) => output::print(&text),
    };
    std::process::exit(match response {
        Response::Stops => hooks::STOP.into(),
        Response::Asks => hooks::ASK.into(),
        Response::GoesOn => printed.map(|()| 0)?,
    })
}
