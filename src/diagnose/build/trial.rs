//! Why a trial build failed, and whether the real one is certain to fail too.

use crate::build::trial::FailedTrial;
use crate::build::upgrade::Upgrade;
use crate::diagnose::cause::{Effect, Problem, Unproven};
use crate::diagnose::log;
use crate::failures::{BuildFailure, KernelApi, Recipe, Toolchain, Unrecognized};
use crate::log::messages::{BuildMessage, Message};
use crate::model::finding::{Code, Reason, Severity};
use crate::system::kernel::target::Target;

pub fn problems(trial: &FailedTrial, target: &Target, upgrade: Option<&Upgrade>) -> Vec<Problem> {
    let mut problems = log::of_build(&trial.log, target);
    if trial.stopped_by.is_none() && problems.iter().all(|problem| problem.code() != Code::BuildFailed) {
        let failure: BuildFailure = match problems.first().and_then(Problem::reason) {
            Some(Reason::KernelApi) => KernelApi::Modpost.into(),
            Some(Reason::Recipe) => Recipe::Modpost.into(),
            _ => Unrecognized::Unexplained { holds_make_log: true, make_log: None }.into(),
        };
        problems.push(Problem::new(Effect::Fails, failure));
    }
    let holds_anywhere = |problem: &Problem| {
        matches!(problem.reason(), Some(Reason::KernelApi | Reason::UnsupportedKernel))
            || matches!(problem.build_failure(), Some(BuildFailure::Recipe(Recipe::BadConf(_) | Recipe::Patch(_))))
    };
    let is_of_trial = |problem: &Problem| match problem.build_failure() {
        _ if trial.stopped_by.is_some() || !trial.has_mount_namespace => !holds_anywhere(problem),
        Some(BuildFailure::Toolchain(Toolchain::NoSpace | Toolchain::NoMemory | Toolchain::NoAccess)) => true,
        // The kernel's packages may depend on a newer C library or compiler, which was not given.
        Some(BuildFailure::Toolchain(Toolchain::OldLibc | Toolchain::NoLibrary { .. })) => target.source.is_some(),
        Some(BuildFailure::Toolchain(Toolchain::NotFound(program))) => {
            upgrade.is_some_and(|it| it.brings_program(program, target))
        }
        Some(BuildFailure::Toolchain(Toolchain::OtherCompiler(_) | Toolchain::UnknownOption { .. })) => {
            upgrade.is_some_and(|it| it.brings("gcc"))
        }
        _ => false,
    };
    // An error in a build that was stopped may be a feature probe's, unless make has given up at it.
    let messages =
        || trial.log.messages().filter_map(|(_, it, _)| if let Message::Build(it) = it { Some(it) } else { None });
    let has_failed = trial.stopped_by.is_none()
        || (messages().any(|it| *it == BuildMessage::Failed) && !messages().any(BuildMessage::may_be_probe));
    let is_certain = has_failed
        && !trial.was_denied
        && problems.iter().any(|it| it.severity() == Severity::Error && !is_of_trial(it));
    let doubt = match trial.stopped_by {
        _ if is_certain => return problems.into_iter().map(|problem| problem.if_error(Effect::Refuses)).collect(),
        Some(limit) => return vec![Problem::new(Effect::Undecided, Unproven::Stopped(limit))],
        None => Problem::new(Effect::Unbuilt, Unproven::Inconclusive),
    };
    problems.into_iter().map(|problem| problem.if_error(Effect::Undecided)).chain([doubt]).collect()
}
