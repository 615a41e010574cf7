//! Sums up many machines' reports, so that the odd one stands out.

use std::cmp::Reverse;

use crate::model::distinct;
use crate::model::error::Result;
use crate::model::finding::Severity;
use crate::model::report::{InputError, PREFLIGHT, Status, TargetSummary, Verdict};
use crate::model::summary::{Cause, NodeFinding, NodeReport, NodeResult, Setup, Summary, Upgrade};

/// The status is the worst of the nodes' own.
pub fn sum_up(reports: Vec<(String, Result<NodeReport>)>) -> (Summary, Status) {
    let (mut summary, mut status) = (Summary { schema: 1, ..Summary::default() }, Status::Passed);
    summary.upgrade = upgrade(&reports);
    for (node, report) in reports {
        let error = |message: String| InputError { input: Some(node.clone()), message };
        match report {
            Err(reason) => summary.errors.push(error(reason.to_string())),
            Ok(mut report) => {
                if is_preflight(&report) {
                    // Each node has the same kernel's packages in a place of its own.
                    report.targets.iter_mut().for_each(|target| target.source = None);
                }
                summary.errors.extend(report.errors.iter().map(|failure| error(failure.message.clone())));
                for warning in distinct(&report.warnings) {
                    summary.warnings.entry(warning.clone()).or_default().push(node.clone());
                }
                add_setups(&mut summary, &node, &report);
                for result in report.results.iter().filter(|result| !result.accepted) {
                    status = status.min(status_of(result));
                    add_causes(&mut summary, &node, &report, result);
                }
            }
        }
        summary.nodes.push(node);
    }
    for cause in &mut summary.causes {
        cause.nodes.dedup();
        cause.modules = distinct(std::mem::take(&mut cause.modules));
    }
    summary.setups.sort_by_key(|setup| Reverse(setup.nodes.len()));
    summary.causes.sort_by_key(|cause| (cause.severity, cause.nodes.len()));
    if summary.upgrade.as_ref().is_some_and(|upgrade| !upgrade.not_known.is_empty()) {
        status = status.min(Status::Unknown);
    }
    let status = if summary.errors.is_empty() { status } else { Status::CouldNotRun };
    (summary, status)
}

fn is_preflight(report: &NodeReport) -> bool {
    report.command.as_deref() == Some(PREFLIGHT)
}

fn upgrade(reports: &[(String, Result<NodeReport>)]) -> Option<Upgrade> {
    reports.iter().find(|(_, report)| report.as_ref().is_ok_and(is_preflight))?;
    let mut upgrade = Upgrade::default();
    for (node, report) in reports {
        // Any other report is about a kernel that the node already has.
        let report = report.as_ref().ok().filter(|report| is_preflight(report));
        let worst = report.and_then(|report| report.results.iter().map(status_of).min()).unwrap_or(Status::Passed);
        let is_whole = report.is_some_and(|report| report.errors.is_empty() && !report.targets.is_empty());
        let nodes = match worst {
            Status::Failed => &mut upgrade.not_safe,
            Status::Passed if is_whole => &mut upgrade.safe,
            _ => &mut upgrade.not_known,
        };
        nodes.push(node.clone());
    }
    Some(upgrade)
}

fn status_of(result: &NodeResult) -> Status {
    match result.verdict {
        _ if result.accepted => Status::Passed,
        Verdict::Refused | Verdict::Defective => Status::Failed,
        Verdict::Unknown => Status::Unknown,
        Verdict::Loads => Status::Passed,
    }
}

/// The reports of an earlier modcheck have no titles.
fn is_same_setup(a: &TargetSummary, b: &TargetSummary) -> bool {
    let providers = |target: &TargetSummary| -> Vec<(String, Option<String>)> {
        target.providers.iter().map(|provider| (provider.name.clone(), provider.version.clone())).collect()
    };
    (&a.kernel, &a.source) == (&b.kernel, &b.source) && providers(a) == providers(b)
}

fn add_setups(summary: &mut Summary, node: &str, report: &NodeReport) {
    for (position, target) in report.targets.iter().enumerate() {
        let at = summary.setups.iter().position(|setup| is_same_setup(&setup.target, target)).unwrap_or_else(|| {
            summary.setups.push(Setup { target: target.clone(), nodes: Vec::new(), failing: Vec::new() });
            summary.setups.len() - 1
        });
        let fails = |result: &NodeResult| result.target == Some(position) && status_of(result) == Status::Failed;
        summary.setups[at].nodes.push(node.to_owned());
        summary.setups[at].failing.extend(report.results.iter().any(fails).then(|| node.to_owned()));
    }
}

fn add_causes(summary: &mut Summary, node: &str, report: &NodeReport, result: &NodeResult) {
    // A module that fails for its dependency's sake is counted with that one.
    let root_cause = |finding: &NodeFinding| {
        let is_it = |other: &&NodeResult| other.module == finding.caused_by && other.target == result.target;
        let culprit = finding.caused_by.as_ref().and(report.results.iter().find(is_it))?;
        culprit.findings.first().filter(|cause| !culprit.accepted && cause.severity <= finding.severity)
    };
    for own in result.findings.iter().filter(|finding| finding.severity != Severity::Note) {
        let NodeFinding { code, reason, severity, message, fixes, .. } = root_cause(own).unwrap_or(own);
        let is_it = |cause: &Cause| {
            (&cause.code, &cause.reason, cause.severity, &cause.message) == (code, reason, *severity, message)
        };
        let at = summary.causes.iter().position(is_it).unwrap_or_else(|| {
            let (code, message, fix) = (code.clone(), message.clone(), fixes.first().cloned());
            summary.causes.push(Cause {
                code,
                reason: reason.clone(),
                severity: *severity,
                message,
                modules: Vec::new(),
                nodes: Vec::new(),
                fix,
            });
            summary.causes.len() - 1
        });
        let cause = &mut summary.causes[at];
        cause.fix.take_if(|fix| Some(&*fix) != fixes.first());
        cause.modules.extend(result.module.clone().or_else(|| Some(result.package.as_ref()?.name.clone())));
        cause.nodes.push(node.to_owned());
    }
}
