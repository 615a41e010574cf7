//! Which findings stop an install, which only warn, and which a healthy package has too.

use std::sync::Arc;

use crate::diagnose::judge::{Case, Judge, with_all_below};
use crate::model::finding::{Code, Finding, Severity};
use crate::model::report::{ModuleResult, Verdict};
use crate::model::signature::SignatureStatus;
use crate::system::module_file::ModuleFile;
use crate::system::settings::Config;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    Nothing,
    /// A dummy, a module that is banned on purpose, or a failure that the administrator has accepted.
    Accepted,
    /// Stops only a strict gate.
    Warns,
    Stops,
}

pub fn of(judge: &Judge<'_>, config: &Config, file: &Arc<ModuleFile>) -> (ModuleResult, Weight) {
    let (mut result, case) = (judge.result(file), judge.case(file));
    let acceptance = |finding: &Finding| {
        config.accepted.iter().find(|entry| entry.covers(&file.name, &judge.target.name, finding.code))
    };
    let below = refusals_below(judge, &case);
    // An entry's code also covers a module that fails only because its dependency fails with that code.
    let weigh_below = |(finding, weight): &(Finding, Weight)| acceptance(finding).map_or(*weight, |_| Weight::Accepted);
    let weigh = |finding: &Finding| match (finding.severity, finding.code) {
        (Severity::Note, _) => Weight::Nothing,
        _ if acceptance(finding).is_some() => Weight::Accepted,
        // The finding names one culprit, whose mere key could hide a real refusal further down.
        (Severity::Error, Code::DependencyRefused) if finding.caused_by.is_some() => {
            below.iter().map(weigh_below).max().unwrap_or(Weight::Stops)
        }
        _ => of_own(&case, finding),
    };
    // The development tree matters only to a fix.
    let findings = result.findings.iter().filter(|finding| finding.code != Code::DevelMissing);
    let weight = findings.map(weigh).max().unwrap_or(Weight::Nothing);
    if weight == Weight::Accepted && result.verdict != Verdict::Loads {
        let mut causes = result.findings.iter().chain(below.iter().map(|(finding, _)| finding));
        let reason = causes.find_map(acceptance).map(|entry| entry.reason.as_str());
        let is_dummy = result.findings.iter().any(|finding| finding.code == Code::DummyModule);
        result.accept(reason.unwrap_or(if is_dummy { "a dummy" } else { "banned by this machine's configuration" }));
    }
    (result, weight)
}

fn of_own(case: &Case, finding: &Finding) -> Weight {
    match (finding.severity, finding.code) {
        (_, Code::DummyModule | Code::Blacklisted) => Weight::Accepted,
        // A key is enrolled at the next boot, so the install has to come first.
        (_, Code::Signature) if matches!(case.signature, SignatureStatus::UnknownKey { .. }) => Weight::Warns,
        (Severity::Error, _) => Weight::Stops,
        (Severity::Warning, _) => Weight::Warns,
        (Severity::Note, _) => Weight::Nothing,
    }
}

/// Why the modules that it needs, directly or not, are refused.
fn refusals_below(judge: &Judge<'_>, case: &Case) -> Vec<(Finding, Weight)> {
    if case.dependencies.iter().all(|standing| standing.verdict != Verdict::Refused) {
        return Vec::new();
    }
    let mut refusals: Vec<(Finding, Weight)> = Vec::new();
    for file in with_all_below(&case.dependencies) {
        let case = judge.case(file);
        if let (Verdict::Refused, findings) = judge.own_findings(&case) {
            refusals.extend(findings.into_iter().map(|finding| {
                let weight = of_own(&case, &finding);
                (finding, weight)
            }));
        }
    }
    refusals.retain(|(_, weight)| *weight != Weight::Nothing);
    refusals
}
