//! `modcheck preflight enable` and `disable`.

use super::{RootOption, describe, status};
use crate::cli::output;
use crate::hooks::{self, Settings};
use crate::model::error::Result;
use crate::model::report::Status;
use crate::report::{Page, Style};

const TIMEOUT: u32 = 120;
const TIMEOUT_WITH_BUILDS: u32 = 3600;

/// Have apt, dnf and pacman run preflight before they install a kernel
#[derive(clap::Args)]
#[command(after_help = "Each run replaces the settings of the last.")]
pub struct Enable {
    /// Make trial builds too
    #[arg(long)]
    build: bool,
    /// Stop the transaction for a certain loss of something that the machine needs
    #[arg(long)]
    block: bool,
    /// Go by what has been proved after this long [default: 120, or 3600 with --build]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    #[command(flatten)]
    root: RootOption,
}

/// Take the hook out of apt, dnf and pacman
#[derive(clap::Args)]
pub struct Disable {
    #[command(flatten)]
    root: RootOption,
}

pub fn enable(Enable { build, block, timeout, root }: Enable) -> Result<Status> {
    let root = root.open()?;
    let timeout = timeout.unwrap_or(if build { TIMEOUT_WITH_BUILDS } else { TIMEOUT });
    let settings = Settings { program: hooks::program_for(&root)?, build, block, timeout };
    let already = if hooks::enable(&root, &settings)? { "" } else { "already " };
    let mut page = Page::new(false);
    for part in hooks::parts(&root) {
        match part.problem {
            None => page.line(format!("{}: the hook is {already}enabled in {}", part.manager, part.file)),
            Some(problem) => page.labelled(
                Style::Warning,
                "warning",
                &format!("{} will not run the hook yet: {problem}", part.manager),
            ),
        };
    }
    page.line(describe(&settings));
    let warning = match hooks::program(&root, &settings) {
        None => Some(status::no_program(&settings)),
        Some(program) => (root.is_host() && hooks::others_can_replace(&program)).then(|| {
            let program = program.display();
            format!("root will run {program}, which another user can replace; install modcheck in /usr/local/bin, and enable the hook from there")
        }),
    };
    if let Some(warning) = warning {
        page.labelled(Style::Warning, "warning", &warning);
    }
    output::print(&page.finish()).map(|()| Status::Passed)
}

pub fn disable(Disable { root }: Disable) -> Result<Status> {
    let disabled = hooks::disable(&root.open()?)?;
    let mut page = Page::new(false);
    page.line(if disabled.was_enabled { "the hook is disabled" } else { "the hook was not enabled" });
    if let Some(saved) = disabled.saved {
        page.labelled(Style::Note, "note", &format!("{} had been changed, and is kept as {saved}", hooks::SCRIPT));
    }
    for file in disabled.left {
        page.labelled(Style::Note, "note", &format!("{file} is not as modcheck wrote it, and is left in place"));
    }
    output::print(&page.finish()).map(|()| Status::Passed)
}
