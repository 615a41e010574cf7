//! Results go to standard output, and errors to standard error.

use std::io::{self, BufWriter, ErrorKind, Write};

use super::options::{Format, ReportOptions};
use crate::model::error::{Error, Result};
use crate::model::report::{Report, Status};
use crate::report::{self, TextOptions, safe};
use crate::system::io::file::unreadable;

pub fn print(text: &str) -> Result<()> {
    print_with(anstream::stdout().lock(), |out| out.write_all(text.as_bytes()))
}

/// A reader that has seen enough, such as `head`, is no error.
fn print_with(mut out: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(unreadable("standard output", &error)),
        _ => Ok(()),
    }
}

pub fn error(message: &str) {
    progress(&format!("modcheck: {message}"));
}

/// There is nowhere left to report a failure to write this.
pub fn progress(line: &str) {
    let _ = writeln!(io::stderr(), "{}", safe(line));
}

impl ReportOptions {
    /// Prints a report, and gives its status. A run that could not start still gives a whole JSON document.
    pub fn finish(&self, report: Result<Report>, grouped: bool) -> Result<Status> {
        let report = report.unwrap_or_else(|error: Error| {
            let mut report = Report::default();
            report.add_error(None, error);
            report
        });
        let printed = match self.format {
            Format::Text if self.quiet => Ok(()),
            Format::Text => print(&report::text(&report, TextOptions { verbose: self.verbose, grouped })),
            Format::Json => print_with(BufWriter::new(io::stdout().lock()), |out| report::write_json(out, &report)),
            Format::Junit => print(&report::junit(&report, self.strict)),
        };
        report.errors.iter().for_each(|failure| error(&failure.message));
        printed.map(|()| report.status(self.strict))
    }
}

/// A mapped file that shrinks raises SIGBUS at the next access, from which there is no going on.
pub fn report_shrinking_files() {
    extern "C" fn handle(_signal: libc::c_int) {
        const MESSAGE: &[u8] = b"modcheck: a file shrank or became unreadable while it was being read\n";
        // SAFETY: both calls are safe in a signal handler, and the buffer is static.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(Status::CouldNotRun.code().into());
        }
    }
    // SAFETY: the handler touches no state of the program.
    unsafe { libc::signal(libc::SIGBUS, handle as extern "C" fn(libc::c_int) as libc::sighandler_t) };
}
