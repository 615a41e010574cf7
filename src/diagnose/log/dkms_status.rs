//! What `dkms status` shows to be left undone.

use super::candidates::candidates;
use super::module_log::ModuleLog;
use crate::diagnose::cause::{Effect, Problem};
use crate::failures::DkmsState;
use crate::log::messages::{Fact, Message, Subject};
use crate::model::Name;
use crate::model::release::Release;
use crate::model::version::dkms_order;

pub fn explain(log: &ModuleLog<'_>) -> Vec<Problem> {
    let Subject::Dkms(package) = log.subject else { return Vec::new() };
    let installed = log.facts.installed(&package.name);
    let is_later = |version: &Name| dkms_order(version) > dkms_order(&package.version);
    let later = installed.iter().map(|(_, version)| *version).find(|version| is_later(version));
    let lacks = |kernel: &Name| installed.iter().all(|(with, _)| *with != kernel);
    let lacks_running = log.facts.log.running.as_ref().is_some_and(lacks);
    let newest = installed.iter().map(|(kernel, _)| Release::new(&***kernel)).max();
    let of_state = |fact: &Fact| match (fact, later) {
        (Fact::Added | Fact::Built(_), Some(later)) => Some((Effect::Warns, DkmsState::Superseded(later.clone()))),
        (Fact::Added, None) => Some((Effect::Fails, DkmsState::NotInstalled { is_built: false })),
        (Fact::Built(kernel), None) => {
            let is_old = newest.as_ref().is_some_and(|newest| Release::new(&**kernel).is_older_than(newest));
            let matters = !is_old || log.facts.log.running.as_ref() == Some(kernel);
            Some((if matters { Effect::Fails } else { Effect::Warns }, DkmsState::NotInstalled { is_built: true }))
        }
        (Fact::Installed(_), None) if lacks_running => {
            Some((Effect::Fails, DkmsState::NotInstalled { is_built: false }))
        }
        _ => None,
    };
    // A failed build says better why.
    let has_failed = log.messages.iter().any(|(message, _)| matches!(message, Message::Build(_)));
    let found = log.messages.iter().filter(|_| !has_failed).filter_map(|(message, seen)| match message {
        Message::Fact(fact) => Some((of_state(fact)?, *seen)),
        _ => None,
    });
    let first = found.min_by_key(|((_, cause), _)| !matches!(cause, DkmsState::NotInstalled { is_built: true }));
    first.map_or(Vec::new(), |((effect, cause), seen)| candidates(vec![Problem::new(effect, cause)], Some(seen), None))
}
