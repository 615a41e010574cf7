//! `modcheck preflight enable`, `disable` and `status`, and the `hook` that the package manager runs.

mod check;
mod outcome;
mod status;
mod switch;
mod transaction;

use std::path::PathBuf;

use crate::hooks::Settings;
use crate::model::error::Result;
use crate::model::report::Status;
use crate::system::io::root::Root;

#[derive(clap::Subcommand)]
pub enum Command {
    Enable(switch::Enable),
    Disable(switch::Disable),
    Status(status::Arguments),
    #[command(hide = true)]
    Hook(transaction::Arguments),
}

#[derive(clap::Args)]
struct RootOption {
    /// Take DIR as /
    #[arg(long, value_name = "DIR", default_value = "/", hide_default_value = true)]
    root: PathBuf,
}

impl RootOption {
    fn open(&self) -> Result<Root> {
        Root::on_disk(&self.root)
    }
}

pub fn run(command: Command) -> Result<Status> {
    match command {
        Command::Enable(arguments) => switch::enable(arguments),
        Command::Disable(arguments) => switch::disable(arguments),
        Command::Status(arguments) => status::run(arguments),
        Command::Hook(arguments) => transaction::run(arguments),
    }
}

fn describe(settings: &Settings) -> String {
    let builds = if settings.build { "makes trial builds" } else { "builds nothing" };
    let acts = match settings.block {
        true => "stops the transaction for a certain loss of something that the machine needs",
        false => "asks at a terminal before a loss of something that the machine needs, and elsewhere only warns",
    };
    format!(
        "Before a kernel or a module's package changes, preflight {builds}, and {acts}. It gives up after {} seconds.",
        settings.timeout
    )
}
