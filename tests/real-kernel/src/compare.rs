//! Holds modcheck's result of a case to the booted kernel's.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::case::{Intent, Trial};
use crate::check::{Check, same};
use crate::guest::Outcome;
use crate::kernel::Kernel;
use crate::modcheck::{self, ModuleResult, Report};

/// One check for each way of showing modcheck the case's machine.
pub fn checks<'a>(kernel: &'a Kernel, trial: Trial) -> Vec<Check<'a>> {
    let mut views = vec![("", trial.root.clone())];
    // A header mix is proved by a match with headers, so it may go unseen without them.
    if trial.case.intent != Intent::HeaderMix {
        views.push(("/no-headers", trial.root_without_headers.clone()));
    }
    let trial = Arc::new(trial);
    let check = |(view, root): (&str, PathBuf)| {
        let name = format!("{}/{}{view}", kernel.series, trial.case.name);
        let trial = Arc::clone(&trial);
        Check::new(name, move || report_of(&trial, modcheck::command(kernel.bench, "check", &root)))
    };
    let mut checks: Vec<Check> = views.into_iter().map(check).collect();
    if let Some(snapshot) = trial.snapshot.clone() {
        let name = format!("{}/{}/snapshot", kernel.series, trial.case.name);
        checks.push(Check::new(name, move || check_from_snapshot(kernel, &trial, &snapshot)));
    }
    checks
}

/// A snapshot must agree with the booted kernel, and give the findings and fixes of the root that it was taken of.
fn check_from_snapshot(kernel: &Kernel, trial: &Trial, snapshot: &PathBuf) -> Result<String> {
    let from_snapshot = || modcheck::check_against(kernel.bench, [snapshot]);
    let seen = report_of(trial, from_snapshot())?;
    let of_root = report_on(trial, modcheck::command(kernel.bench, "check", &trial.root))?;
    same("findings", of_root.causes_and_fixes(), report_on(trial, from_snapshot())?.causes_and_fixes())?;
    Ok(seen)
}

fn report_on(trial: &Trial, mut check: Command) -> Result<Report> {
    Report::of(check.args(trial.case.options).args(trial.loads.iter().map(|(file, _)| file)))
}

/// Gives the case's inputs to `check`, a command that already names the target.
pub fn report_of(trial: &Trial, check: Command) -> Result<String> {
    trial.confirm_intent()?;
    let files: Vec<&Path> = trial.loads.iter().map(|(file, _)| &**file).collect();
    let report = report_on(trial, check)?;

    for (index, (file, outcome)) in trial.loads.iter().enumerate() {
        let result = report.about(file)?;
        same("verdict", trial.verdict(index), &result.verdict)
            .and_then(|()| same_refusal(outcome, result))
            .with_context(|| result.summary() + "\n")?;
    }

    let last = files.len() - 1;
    let code = match trial.case.intent {
        Intent::Loads => None,
        Intent::Refused(code) => Some(code),
        Intent::HeaderMix => Some("header-mix"),
        Intent::HiddenMix => Some("evidence-missing"),
    };
    let is_hidden = trial.case.intent == Intent::HiddenMix;
    if let Some(code) = code {
        let finding = report.about(files[last])?.finding(code)?;
        same("severity", if is_hidden { "warning" } else { "error" }, &finding.severity)?;
        // The fix for a refused dependency is with that module's own finding.
        let needs_fix = code != "dependency-refused";
        ensure!(!needs_fix || !finding.fixes.is_empty(), "{code} has no fix");
    }
    let all_load = (0..files.len()).all(|index| trial.verdict(index) == "loads");
    same("exit status", if is_hidden { 3 } else { i32::from(!all_load) }, report.status)?;
    Ok(match code {
        Some(code) => format!("{}, {code}", trial.verdict(last)),
        None => "loads".to_owned(),
    })
}

pub fn same_refusal(outcome: &Outcome, result: &ModuleResult) -> Result<()> {
    let mut predicted = result.kernel_log.clone();
    predicted.retain(|line| !outcome.spent.contains(line));
    same("kernel_log", outcome.refusal(), &predicted)?;
    // Findings go on past the step at which the kernel stops, so the symbols are comparable
    // only where it got as far as the imports.
    let unresolved = outcome.unresolved();
    if outcome.succeeded() || !unresolved.is_empty() {
        same("symbols", unresolved, result.blamed_symbols())?;
    }
    Ok(())
}
