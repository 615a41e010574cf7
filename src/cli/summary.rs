//! `modcheck summary`.

use std::path::PathBuf;

use super::options::PlainFormat;
use super::output;
use crate::commands::summary::sum_up;
use crate::model::error::Result;
use crate::model::report::Status;
use crate::report;
use crate::system::io::reports;

/// Sum up many machines' JSON reports, by kernel and by cause
#[derive(clap::Args)]
#[command(
    before_help = "Example:\n  modcheck summary reports/",
    after_help = "For reports from `preflight`, it also says which nodes are safe to upgrade.\n\n\
                  The exit status is the worst of the reports' own, and 2 if one cannot be read."
)]
pub struct Arguments {
    /// Reports that are named after their machines, as NODE.json, or directories of them
    #[arg(value_name = "REPORT", required = true)]
    reports: Vec<PathBuf>,
    /// The form of the summary
    #[arg(long, value_enum, default_value_t)]
    format: PlainFormat,
    /// Name every node and module
    #[arg(short, long)]
    verbose: bool,
}

pub fn run(arguments: Arguments) -> Result<Status> {
    let (summary, status) = sum_up(reports::read(&arguments.reports)?);
    output::print(&match arguments.format {
        PlainFormat::Text => report::summary(&summary, arguments.verbose),
        PlainFormat::Json => report::json(&summary),
    })?;
    for error in &summary.errors {
        output::error(&format!("{}: {}", error.input.as_deref().unwrap_or_default(), error.message));
    }
    Ok(status)
}
