//! Which causes count: the one rule for `scan`, `preflight`, its hook and the gate.

use std::time::Instant;

use super::build::outlook::{Outlook, SkipReason, State};
use super::cause::{BadSignature, Blocked, Cause, Dependency, Effect, Problem, Unproven};
use super::diagnosis::Diagnosis;
use crate::build::package::ModulePackage;
use crate::build::trial::{Limit, TimeLimit};
use crate::model::Name;
use crate::model::finding::{Code, Reason, Severity};
use crate::model::report::{ModuleResult, Report, Status};
use crate::system::kernel::target::Target;
use crate::system::machine::settings::Acceptance;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Allow,
    /// Stops only a strict gate.
    Warn,
    Block,
}

/// Why a cause does not count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exemption {
    /// The position of an `[[accept]]` entry.
    Entry(usize),
    UnusedDummy,
    Disabled,
    Excluded,
    /// The same, for a kernel that is yet to be booted.
    ExcludedAndUnneeded,
    OlderKernel,
    OnRequest,
}

pub struct Decision {
    pub action: Action,
    /// If there are any, the module is accepted.
    pub exemptions: Vec<Exemption>,
}

pub struct Policy<'a> {
    pub accepted: &'a [Acceptance],
    /// Whether the machine uses a module. With this, what a healthy host has in plenty is exempt: dummies that nothing
    /// uses, and modules that are disabled on purpose.
    pub is_in_use: Option<&'a (dyn Fn(&str) -> bool + Sync)>,
}

impl Policy<'_> {
    /// A module is accepted if each of its gravest causes is exempt.
    pub fn decide(&self, diagnosis: &Diagnosis<'_>) -> Decision {
        if diagnosis.problems.iter().any(|problem| problem.effect == Effect::Skipped) {
            return Decision { action: Action::Allow, exemptions: vec![Exemption::ExcludedAndUnneeded] };
        }
        let problems = || diagnosis.problems.iter().filter(|problem| problem.severity() != Severity::Note);
        let gravest = problems().map(Problem::severity).min();
        let exemptions = problems().filter(|problem| Some(problem.severity()) == gravest);
        match exemptions.map(|problem| self.exemption(diagnosis, problem, false)).collect::<Option<Vec<Exemption>>>() {
            Some(exemptions) => Decision { action: Action::Allow, exemptions },
            None => {
                let actions = problems().map(|problem| self.action(diagnosis, problem, false));
                Decision { action: actions.max().unwrap_or(Action::Block), exemptions: Vec::new() }
            }
        }
    }

    fn action(&self, diagnosis: &Diagnosis<'_>, problem: &Problem, is_below: bool) -> Action {
        match &problem.cause {
            _ if self.exemption(diagnosis, problem, is_below).is_some() => Action::Allow,
            _ if problem.severity() != Severity::Error => Action::Warn,
            // A module is signed again, or its key enrolled, where it is installed, so the install has to come first.
            Cause::BadSignature(BadSignature::Untrusted { .. } | BadSignature::Algorithm(_)) => Action::Warn,
            Cause::Dependency(Dependency::Failed(failed)) => {
                failed.errors.iter().map(|error| self.action(diagnosis, error, true)).max().unwrap_or(Action::Block)
            }
            _ => Action::Block,
        }
    }

    fn exemption(&self, diagnosis: &Diagnosis<'_>, problem: &Problem, is_below: bool) -> Option<Exemption> {
        let (module, kernel, code) = (diagnosis.name(), diagnosis.kernel.as_deref()?, problem.code());
        if let Some(entry) = self.accepted.iter().position(|entry| entry.covers(module, kernel, code)) {
            return Some(Exemption::Entry(entry));
        }
        let is_unused = || self.is_in_use.is_some_and(|is_in_use| !is_in_use(module));
        let is_in_tree = diagnosis.file.as_ref().is_some_and(|file| file.is_in_tree());
        match &problem.cause {
            _ if code == Code::DummyModule => is_unused().then_some(Exemption::UnusedDummy),
            // An entry's code also covers a module that fails only because its dependencies fail with that code.
            Cause::Dependency(Dependency::Failed(failed)) => {
                let errors =
                    if failed.errors.is_empty() { std::slice::from_ref(&failed.problem) } else { &failed.errors };
                let exemptions: Option<Vec<Exemption>> =
                    errors.iter().map(|error| self.exemption(diagnosis, error, true)).collect();
                exemptions?.first().copied()
            }
            // SUSE refuses an unsupported module by default, which is nobody's intention for one that was added.
            Cause::Blocked(Blocked::Unsupported(_)) if !is_in_tree => None,
            Cause::Blocked(_) if is_below => is_unused().then_some(Exemption::Disabled),
            Cause::Blocked(_) => self.is_in_use.map(|_| Exemption::Disabled),
            _ => None,
        }
    }
}

/// Why a package that a kernel has no modules of does not count.
pub fn of_missing(
    package: &ModulePackage,
    outlook: &Outlook,
    target: &Target,
    is_in_use: &dyn Fn(&str) -> bool,
) -> Option<Exemption> {
    let is_needed = |name: &Name| is_in_use(name) && !target.inventory.has(name);
    match outlook.state {
        State::Skipped(SkipReason::Excluded) if !package.modules.iter().any(is_needed) => Some(Exemption::Excluded),
        _ if target.is_older_than(target.machine.live.release.as_ref()) => Some(Exemption::OlderKernel),
        State::Skipped(SkipReason::NoAutoinstall) if !package.modules.iter().any(|name| is_in_use(name)) => {
            Some(Exemption::OnRequest)
        }
        _ => None,
    }
}

/// Whether only the lack of time left a module unknown.
pub fn is_out_of_time(diagnosis: &Diagnosis<'_>, limit: Option<TimeLimit>) -> bool {
    let is_over = limit.and_then(|limit| limit.end).is_some_and(|end| end <= Instant::now());
    diagnosis.problems.iter().any(|problem| match problem.cause {
        Cause::Unproven(Unproven::Stopped(Limit::Time(_))) => true,
        Cause::Unproven(Unproven::NotTried(_)) => is_over,
        _ => false,
    })
}

/// What a report means for a transaction: the first of these that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// It comes first, because what could not be read may be the very package that fixes a failure.
    Incomplete,
    /// The machine is certain to lose a module that it needs.
    FailsInUse,
    /// Nothing needs the module, but its failure leaves the package manager stuck.
    FailsSetup,
    /// The build of something in use was asked for, and did not end.
    OutOfTime,
    /// It is likely to lose a module that it needs, or to be left stuck.
    AtRisk,
    Fails,
    Warns,
    /// No risk was found, but there is no module to check yet.
    Unbuilt,
    Passes,
}

/// What the hook does about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Response {
    GoesOn,
    Asks,
    Stops,
}

impl Outcome {
    pub fn of(report: &Report) -> Outcome {
        let of_run = [(!report.errors.is_empty(), Outcome::Incomplete), (!report.warnings.is_empty(), Outcome::Warns)];
        let of_run = of_run.into_iter().filter_map(|(holds, outcome)| holds.then_some(outcome));
        report.results.iter().map(Outcome::of_result).chain(of_run).min().unwrap_or(Outcome::Passes)
    }

    pub fn of_result(result: &ModuleResult) -> Outcome {
        let is_in_use = result.in_use == Some(true);
        let warnings =
            || result.findings.iter().filter(|it| it.severity == Severity::Warning && it.code != Code::Assumed);
        // A doubt about the compiler or the headers comes back at every update.
        let is_risk = |code: Code, reason: Option<Reason>| match (code, reason) {
            (Code::SetupFails, _) => true,
            (Code::BuildFailed, Some(Reason::KernelApi | Reason::UnsupportedKernel)) => is_in_use,
            (Code::ModuleMissing, _) => result.is_vital(),
            _ => false,
        };
        let first_error = result.errors().next().map(|it| (it.code, it.reason));
        match result.status(false) {
            _ if result.accepted => Outcome::Passes,
            Status::Failed if is_in_use => Outcome::FailsInUse,
            Status::Failed if result.errors().any(|it| it.code == Code::SetupFails) => Outcome::FailsSetup,
            // DKMS has been told not to build it.
            Status::Failed if first_error == Some((Code::ModuleMissing, Some(Reason::DkmsState))) => Outcome::Passes,
            Status::Failed => Outcome::Fails,
            Status::Unknown if is_in_use && result.timed_out => Outcome::OutOfTime,
            _ if warnings().any(|it| is_risk(it.code, it.reason)) => Outcome::AtRisk,
            _ if result.timed_out || warnings().next().is_some() => Outcome::Warns,
            Status::Unknown => Outcome::Unbuilt,
            _ => Outcome::Passes,
        }
    }

    pub fn response(self, blocks: bool, can_ask: bool) -> Response {
        use Outcome::*;
        match self {
            FailsInUse | FailsSetup | OutOfTime if blocks => Response::Stops,
            FailsInUse | FailsSetup | OutOfTime | AtRisk if can_ask => Response::Asks,
            _ => Response::GoesOn,
        }
    }
}
