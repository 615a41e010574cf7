//! Which causes count: the one rule for `scan` and for the gate.

use super::cause::{BadSignature, Blocked, Cause, Dependency, Problem};
use super::diagnosis::Diagnosis;
use crate::model::finding::{Code, Severity};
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
pub enum Excuse {
    /// The position of an `[[accept]]` entry.
    Entry(usize),
    UnusedDummy,
    Disabled,
}

pub struct Decision {
    pub action: Action,
    /// If there are any, the module is accepted.
    pub excuses: Vec<Excuse>,
}

pub struct Policy<'a> {
    pub accepted: &'a [Acceptance],
    /// Whether the machine uses a module. With this, what a healthy host has in plenty is excused: dummies that nothing
    /// uses, and modules that are disabled on purpose.
    pub is_in_use: Option<&'a (dyn Fn(&str) -> bool + Sync)>,
}

impl Policy<'_> {
    /// A module is accepted if each of its gravest causes is excused.
    pub fn decide(&self, diagnosis: &Diagnosis<'_>) -> Decision {
        let problems = || diagnosis.problems.iter().filter(|problem| problem.severity() != Severity::Note);
        let gravest = problems().map(Problem::severity).min();
        let excuses = problems().filter(|problem| Some(problem.severity()) == gravest);
        match excuses.map(|problem| self.excuse(diagnosis, problem, false)).collect::<Option<Vec<Excuse>>>() {
            Some(excuses) => Decision { action: Action::Allow, excuses },
            None => {
                let actions = problems().map(|problem| self.action(diagnosis, problem, false));
                Decision { action: actions.max().unwrap_or(Action::Block), excuses: Vec::new() }
            }
        }
    }

    fn action(&self, diagnosis: &Diagnosis<'_>, problem: &Problem, is_below: bool) -> Action {
        match &problem.cause {
            _ if self.excuse(diagnosis, problem, is_below).is_some() => Action::Allow,
            _ if problem.severity() != Severity::Error => Action::Warn,
            // A module is signed again, or its key enrolled, where it is installed, so the install has to come first.
            Cause::BadSignature(BadSignature::Untrusted { .. } | BadSignature::Algorithm(_)) => Action::Warn,
            Cause::Dependency(Dependency::Failed(failed)) => {
                failed.errors.iter().map(|error| self.action(diagnosis, error, true)).max().unwrap_or(Action::Block)
            }
            _ => Action::Block,
        }
    }

    fn excuse(&self, diagnosis: &Diagnosis<'_>, problem: &Problem, is_below: bool) -> Option<Excuse> {
        let (module, kernel, code) = (diagnosis.name(), diagnosis.kernel.as_deref()?, problem.code());
        if let Some(entry) = self.accepted.iter().position(|entry| entry.covers(module, kernel, code)) {
            return Some(Excuse::Entry(entry));
        }
        let is_unused = || self.is_in_use.is_some_and(|is_in_use| !is_in_use(module));
        let is_in_tree = diagnosis.file.as_ref().is_some_and(|file| file.is_in_tree());
        match &problem.cause {
            _ if code == Code::DummyModule => is_unused().then_some(Excuse::UnusedDummy),
            // An entry's code also covers a module that fails only because its dependencies fail with that code.
            Cause::Dependency(Dependency::Failed(failed)) => {
                let errors =
                    if failed.errors.is_empty() { std::slice::from_ref(&failed.problem) } else { &failed.errors };
                let excuses: Option<Vec<Excuse>> =
                    errors.iter().map(|error| self.excuse(diagnosis, error, true)).collect();
                excuses?.first().copied()
            }
            // SUSE refuses an unsupported module by default, which is nobody's intention for one that was added.
            Cause::Blocked(Blocked::Unsupported(_)) if !is_in_tree => None,
            Cause::Blocked(_) if is_below => is_unused().then_some(Excuse::Disabled),
            Cause::Blocked(_) => self.is_in_use.map(|_| Excuse::Disabled),
            _ => None,
        }
    }
}
