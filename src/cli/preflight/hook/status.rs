//! `modcheck preflight status`.

use serde::Serialize;

use super::{RootOption, describe};
use crate::cli::options::PlainFormat;
use crate::cli::output;
use crate::hooks::{self, Manager, Part, Settings, kept_back};
use crate::model::error::Result;
use crate::model::report::Status;
use crate::report::{self, Page, Style};

/// Show whether apt, dnf and pacman will run preflight, and with which settings
#[derive(clap::Args)]
#[command(after_help = "Exit status: 1 if the hook is disabled or broken.")]
pub struct Arguments {
    /// The form of the answer
    #[arg(long, value_enum, default_value_t)]
    format: PlainFormat,
    #[command(flatten)]
    root: RootOption,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum State {
    Broken,
    Enabled,
    Disabled,
}

#[derive(Serialize)]
struct Row {
    manager: Manager,
    hook: State,
    file: String,
    problem: Option<String>,
}

pub fn no_program(settings: &Settings) -> String {
    format!("{} is not there to run; install modcheck, or enable the hook again", settings.program)
}

pub fn run(arguments: Arguments) -> Result<Status> {
    let root = arguments.root.open()?;
    let (settings, problem_of_all) = match hooks::settings(&root) {
        Ok(Some(settings)) if hooks::program(&root, &settings).is_none() => {
            (Some(settings.clone()), Some(no_program(&settings)))
        }
        Ok(settings) => (settings, None),
        Err(error) => (None, Some(error.to_string())),
    };
    let row = |Part { manager, file, problem }| {
        let problem = problem_of_all.clone().or(problem.filter(|_| settings.is_some()));
        let working = if settings.is_some() { State::Enabled } else { State::Disabled };
        Row { manager, hook: if problem.is_some() { State::Broken } else { working }, file, problem }
    };
    let rows: Vec<Row> = hooks::parts(&root).into_iter().map(row).collect();
    let state = rows.iter().map(|row| row.hook).min().unwrap_or(State::Disabled);
    let settings = settings.as_ref();
    let (is_outdated, kept_back) = (settings.is_some_and(|it| hooks::is_outdated(&root, it)), kept_back::files(&root));
    output::print(&match arguments.format {
        PlainFormat::Text => text(&rows, settings, is_outdated, &kept_back),
        PlainFormat::Json => report::json(&serde_json::json!({
            "schema": 1,
            "hook": state,
            "build": settings.is_some_and(|settings| settings.build),
            "block": settings.is_some_and(|settings| settings.block),
            "timeout": settings.map(|settings| settings.timeout),
            "outdated": is_outdated,
            "kept_back": kept_back,
            "managers": rows,
        })),
    })?;
    Ok(if state == State::Enabled { Status::Passed } else { Status::Failed })
}

fn text(rows: &[Row], settings: Option<&Settings>, is_outdated: bool, kept_back: &[&str]) -> String {
    let mut page = Page::new(false);
    for row in rows {
        let (style, remark) = match &row.problem {
            Some(problem) => (Style::Error, format!(": {problem}")),
            None if row.hook == State::Enabled => (Style::Good, format!(" in {}", row.file)),
            None => (Style::Plain, String::new()),
        };
        let (manager, state) = (row.manager.to_string(), row.hook.to_string());
        page.styled(&[(Style::Heading, &manager), (Style::Plain, ": "), (style, &state), (Style::Plain, &remark)]);
    }
    match settings {
        _ if rows.is_empty() => _ = page.line("disabled: none of apt, dnf and pacman is installed"),
        Some(settings) => _ = page.line(describe(settings)),
        None => {}
    }
    if is_outdated {
        let text = "an earlier release wrote its files, which see no removals and never ask; enable it again, with the same options";
        page.labelled(Style::Note, "note", text);
    }
    for file in kept_back {
        page.labelled(Style::Warning, "warning", &format!("unattended upgrades leave out the packages in {file}"));
    }
    page.finish()
}
