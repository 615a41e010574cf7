//! Which causes count: the one rule for `scan`, `preflight`, its hook and the gate.

use super::build::outlook::{Outlook, SkipReason, State};
use super::cause::{BadSignature, Blocked, Cause, Dependency, Effect, Problem};
use super::diagnosis::Diagnosis;
use crate::build::package::ModulePackage;
use crate::model::Name;
use crate::model::finding::{Code, Severity};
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

/// What a report means for a transaction: the first of these that applies, with the results that it is about.
pub enum Outcome<'r> {
    /// It comes first, because what could not be read may be the very package that fixes a failure.
    Incomplete,
    /// Only this stops a transaction.
    FailsInUse(Vec<&'r ModuleResult>),
    Fails(Vec<&'r ModuleResult>),
    Unknown(Vec<&'r ModuleResult>),
    Passes,
}

impl Outcome<'_> {
    pub fn of(report: &Report) -> Outcome<'_> {
        let with = |status: Status, needs_use: bool| {
            let counts = |it: &&ModuleResult| it.status(false) == status && (!needs_use || it.in_use == Some(true));
            Some(report.results.iter().filter(counts).collect::<Vec<_>>()).filter(|results| !results.is_empty())
        };
        (!report.errors.is_empty())
            .then_some(Outcome::Incomplete)
            .or_else(|| with(Status::Failed, true).map(Outcome::FailsInUse))
            .or_else(|| with(Status::Failed, false).map(Outcome::Fails))
            .or_else(|| with(Status::Unknown, false).map(Outcome::Unknown))
            .unwrap_or(Outcome::Passes)
    }
}
