//! `modcheck generate`: the files that describe the program, made from its own definitions.

use clap::Subcommand;
use clap_complete::Shell;

use super::output;
use crate::model::error::{Error, Result};
use crate::model::report::{Report, Status};
use crate::report;

/// Print a shell's completions, a manual page, or the JSON Schema of the report
#[derive(clap::Args)]
#[command(before_help = "\
Examples:
  modcheck generate completions bash > /etc/bash_completion.d/modcheck
  modcheck generate man scan | man -l -")]
pub struct Arguments {
    #[command(subcommand)]
    file: File,
}

#[derive(Subcommand)]
enum File {
    /// Completions for a shell
    Completions { shell: Shell },
    /// The manual page of modcheck, or of one of its commands
    Man { command: Vec<String> },
    /// The JSON Schema of what check, scan, build and explain print with --format json
    Schema,
}

pub fn run(arguments: Arguments, mut program: clap::Command) -> Result<Status> {
    let mut text: Vec<u8> = Vec::new();
    match arguments.file {
        File::Completions { shell } => clap_complete::generate(shell, &mut program, "modcheck", &mut text),
        File::Man { command } => {
            program = program.disable_help_subcommand(true);
            program.build();
            let found = command.iter().try_fold(&program, |parent, name| parent.find_subcommand(name));
            let found = found.ok_or_else(|| Error::new(format!("there is no command `{}`", command.join(" "))))?;
            // The examples lead the help, but follow the options in a manual.
            let extra: Vec<String> = [found.get_before_help(), found.get_after_help()]
                .into_iter()
                .flatten()
                .map(ToString::to_string)
                .collect();
            let page = found.clone().before_help(None).after_help(extra.join("\n\n"));
            clap_mangen::Man::new(page).render(&mut text).map_err(Error::new)?;
        }
        File::Schema => text = report::json(&schemars::schema_for!(Report)).into_bytes(),
    }
    output::print(&String::from_utf8_lossy(&text))?;
    Ok(Status::Passed)
}
