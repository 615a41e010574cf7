//! Causes as a log gives them: often several, of which only one holds.

use crate::diagnose::cause::{Cause, Certainty, Check, Effect, Problem};
use crate::diagnose::evidence::Evidence;
use crate::log::messages::Seen;
use crate::model::Name;
use crate::model::finding::Symbol;

pub fn fails(cause: impl Into<Cause>) -> Problem {
    Problem::new(Effect::Fails, cause)
}

/// For what some kernels and some builds only warn of.
pub fn fails_if(is_failure: bool, cause: impl Into<Cause>) -> Problem {
    Problem::new(if is_failure { Effect::Fails } else { Effect::Warns }, cause)
}

/// Ranks causes that are given likeliest first. The first carries the log's line, and the way to tell them apart.
pub fn candidates(mut problems: Vec<Problem>, seen: Option<&Seen>, check: Option<Check>) -> Vec<Problem> {
    if let [first, others @ ..] = &mut problems[..] {
        first.evidence.splice(0..0, seen.cloned().map(Evidence::Logged));
        first.settled_by = check.or(first.settled_by.take());
        for other in others {
            (first.certainty, first.effect) = (Certainty::Likely, Effect::Fails);
            (other.certainty, other.effect) = (Certainty::Possible, Effect::Warns);
        }
    }
    problems
}

pub fn symbols(names: &[&str]) -> Vec<Symbol> {
    names.iter().map(|name| Symbol::named(*name)).collect()
}

pub fn sorted(names: impl IntoIterator<Item = impl Into<Name>>) -> Vec<Name> {
    names.into_iter().map(Into::into).collect::<std::collections::BTreeSet<Name>>().into_iter().collect()
}
