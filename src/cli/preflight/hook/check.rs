//! Runs preflight as a child, which can be stopped with its builds wherever it hangs.

use std::io::BufReader;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::cli::output;
use crate::hooks::transaction::Transaction;
use crate::model::error::{Error, Result};
use crate::model::report::{Report, Verdict};
use crate::system::io::file::unreadable;
use crate::system::io::process::{self, Running};

/// How long preflight gets to remove its scratch directory.
const GRACE: Duration = Duration::from_secs(8);
/// How long before the script's limit the hook must answer.
const MARGIN: Duration = Duration::from_millis(500);
const FIRST_PROGRESS: Duration = Duration::from_secs(15);
const NEXT_PROGRESS: Duration = Duration::from_secs(60);

pub struct Check<'a> {
    pub transaction: &'a Transaction,
    pub root: &'a Path,
    pub builds: bool,
    pub verbose: bool,
    pub start: Instant,
    pub limit: Duration,
}

impl Check<'_> {
    /// The child prints its own errors, and a line for each build.
    pub fn run(&self) -> Result<Report> {
        let (command, (sender, receiver)) = (self.command()?, mpsc::channel());
        // At the limit nothing waits for the child. Its supervisor stops it when this process ends.
        let reader = thread::spawn(move || {
            let mut never = || false;
            let mut running = Running::start(command, false, &mut never)?;
            let reports = serde_json::Deserializer::from_reader(BufReader::new(&mut running)).into_iter::<Report>();
            reports.map_while(|report| report.ok()).for_each(|report| _ = sender.send(report));
            running.finish()
        });
        let (mut reports, mut next_progress, end) = (Vec::new(), FIRST_PROGRESS, self.limit.saturating_sub(MARGIN));
        let is_over = loop {
            match receiver.recv_timeout(next_progress.min(end).saturating_sub(self.start.elapsed())) {
                Ok(report) => reports.push(report),
                Err(RecvTimeoutError::Disconnected) => break false,
                Err(RecvTimeoutError::Timeout) if next_progress >= end => break true,
                Err(RecvTimeoutError::Timeout) => {
                    let (done, most) = (next_progress.as_secs(), self.limit.as_secs());
                    output::progress(&format!("modcheck: still checking, after {done} of at most {most} seconds"));
                    next_progress += NEXT_PROGRESS;
                }
            }
        };
        // With builds, it first reports what needs none.
        let is_whole = reports.len() > usize::from(self.builds) || reports.iter().any(|it| !it.errors.is_empty());
        match reports.pop() {
            Some(report) if is_whole => Ok(report),
            Some(mut report) if is_over => {
                let unbuilt =
                    report.results.iter_mut().filter(|it| it.verdict == Verdict::Unknown && it.path.is_none());
                unbuilt.for_each(|result| result.timed_out = true);
                Ok(report)
            }
            None if is_over => Err(Error::new("preflight had proved nothing when its time ran out")),
            _ => {
                let status = reader.join().unwrap_or(Ok(None)).map_err(|error| unreadable("preflight", &error))?;
                Err(Error::new(format!("preflight gave no report ({})", status.unwrap_or_default())))
            }
        }
    }

    fn command(&self) -> Result<Command> {
        let mut command = process::supervised(process::own_program(), GRACE);
        command.args(["preflight", "--format", "json", "--root"]).arg(self.root).args(self.verbose.then_some("-v"));
        if self.builds {
            // One build that hangs must leave time for the others, and all must leave time for the report.
            let seconds = self.limit.as_secs();
            command.args(["--build", "--timeout", &seconds.div_ceil(2).to_string()]);
            command.args(["--total-timeout", &seconds.saturating_sub((seconds / 10).clamp(2, 60)).to_string()]);
        }
        for file in &self.transaction.files {
            command.arg("--transaction").arg(std::path::absolute(file).map_err(|error| unreadable(file, &error))?);
        }
        command.args(self.transaction.removed.iter().map(|name| format!("--removed={name}")));
        Ok(command)
    }
}
