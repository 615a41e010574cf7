//! The failures that the administrator has accepted.

use crate::model::finding::Finding;
use crate::model::report::{ModuleResult, Report, Verdict};
use crate::system::settings::{Acceptance, CONFIG, Config};

/// Marks the accepted results. Returns a warning for each entry that accepted none.
pub fn accept(config: &Config, report: &mut Report) -> Vec<String> {
    let mut is_used: Vec<bool> = vec![false; config.accepted.len()];
    let entries_for = |result: &ModuleResult| -> Option<Vec<usize>> {
        let entry = |finding: &Finding| {
            entry_for(config, result, finding)
                .or_else(|| entry_for(config, result, root_cause(report, result, finding)?))
        };
        reasons_to_fail(result).filter(|_| result.verdict != Verdict::Loads).map(entry).collect()
    };
    let entries: Vec<Option<Vec<usize>>> = report.results.iter().map(entries_for).collect();
    for (result, entries) in report.results.iter_mut().zip(entries) {
        let Some(entries) = entries.filter(|entries| !entries.is_empty()) else { continue };
        result.accept(&config.accepted[entries[0]].reason);
        entries.into_iter().for_each(|entry| is_used[entry] = true);
    }
    let was_in_play = |entry: &Acceptance| report.targets.iter().any(|target| entry.is_for_kernel(&target.kernel));
    let unused = config.accepted.iter().zip(is_used).filter(|(entry, is_used)| !is_used && was_in_play(entry));
    unused.map(|(entry, _)| format!("{CONFIG} accepts a failure of {}, but none was found", entry.module)).collect()
}

fn reasons_to_fail(result: &ModuleResult) -> impl Iterator<Item = &Finding> {
    let gravest = result.findings.iter().map(|finding| finding.severity).min();
    result.findings.iter().filter(move |finding| Some(finding.severity) == gravest)
}

/// An entry's code also covers a module that fails only because its dependency fails with that code.
fn root_cause<'r>(report: &'r Report, result: &ModuleResult, finding: &Finding) -> Option<&'r Finding> {
    let culprit = finding.caused_by.as_ref()?;
    let is_it = |other: &&ModuleResult| other.module.as_ref() == Some(culprit) && other.target == result.target;
    report.results.iter().find(is_it)?.findings.first()
}

fn entry_for(config: &Config, result: &ModuleResult, finding: &Finding) -> Option<usize> {
    let (module, kernel) = (result.module.as_deref()?, result.kernel.as_deref()?);
    config.accepted.iter().position(|entry| entry.covers(module, kernel, finding.code))
}
