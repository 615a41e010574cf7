//! Built against another stack than the one that will load: the in-tree one, another release, or one that is absent.

use std::sync::Arc;

use super::analysis::Analysis;
use super::context::Context;
use super::failure::{Failure, Failures};
use super::headers;
use super::resolve::Origin;
use super::uses::shows_marker;
use crate::diagnose::cause::{BuiltAgainst, Mismatch, Problem};
use crate::diagnose::evidence::Evidence;
use crate::knowledge::provider::Provider;
use crate::system::kernel::stack::Stack;
use crate::system::kernel::target::Target;

pub fn problems(
    context: &Context<'_>,
    analysis: &Analysis,
    failed: &mut Failures<'_>,
    other_kernel: bool,
) -> Vec<Problem> {
    let (target, mut problems) = (context.target, Vec::new());
    for record in target.database.providers() {
        let concerns_it = |failure: &Failure<'_>| concerns(analysis, record, failure);
        let candidates: Vec<&Failure<'_>> = failed.0.iter().filter(|failure| concerns_it(failure)).collect();
        match candidates.first().map(|_| target.stack(&record.name)) {
            None => {}
            // Another kernel's CRCs differ everywhere, and the one rebuild covers the stack too.
            Some(Some(_)) if other_kernel && !candidates.iter().any(|failure| failure.wants_in_tree()) => {}
            Some(Some(stack)) => problems.push(mismatch(context, analysis, stack, &failed.take(concerns_it))),
            Some(None) => {
                let evidence = built_for_it(target, analysis, record, &candidates, other_kernel);
                problems.extend(
                    evidence
                        .map(|evidence| missing(target, analysis, record, &failed.take(concerns_it)).with([evidence])),
                );
            }
        }
    }
    problems
}

fn concerns(analysis: &Analysis, record: &Provider, failure: &Failure<'_>) -> bool {
    let is_from_sibling = failure.binding.origin.file().is_some_and(|file| !file.is_installed());
    let is_its = match &failure.owner {
        Some(owner) => record.modules.matches(owner),
        None => record.exports_to(&analysis.file.module, failure.name()),
    };
    is_its && !is_from_sibling && (failure.differs() || failure.is_absent())
}

fn mismatch(context: &Context<'_>, analysis: &Analysis, stack: &Stack, failures: &Failures<'_>) -> Problem {
    let (target, record, file) = (context.target, &stack.record, &analysis.file);
    let structs = context.options.explain_types.then(|| headers::differences(context, analysis, record)).flatten();
    if analysis.is_in_tree() {
        return failures.counted(analysis, in_tree(analysis, stack)).with(structs);
    }
    let problem = if record.replaces.is_some() && failures.0.iter().all(Failure::wants_in_tree) {
        let mut owners = failures.owners();
        owners.sort();
        failures.refused(Mismatch::Provider(stack.release(), BuiltAgainst::InTree)).with(failures.tally(
            analysis,
            Vec::new(),
            owners,
        ))
    } else {
        let earlier = matching_tree(target, record, &failures.0.iter().collect::<Vec<_>>());
        let is_known =
            earlier.is_some() || record.replaces.is_none() || shows_marker(&target.exports, analysis, record);
        let built_against = if is_known { BuiltAgainst::OtherBuild } else { BuiltAgainst::Unknown };
        failures.counted(analysis, Mismatch::Provider(stack.release(), built_against)).with(earlier)
    };
    let is_part = record.modules.matches(&file.name) && file.is_installed();
    problem.with(structs).with(is_part.then(|| Evidence::PartOf(Arc::clone(record))))
}

pub fn in_tree(analysis: &Analysis, stack: &Stack) -> Mismatch {
    Mismatch::InTreeOnReplaced(stack.release(), stack.record.feature_of(&analysis.file.name).cloned())
}

/// The stack that has taken over the exports of an in-tree module, into a module that this one needs.
pub fn moved_exports<'t>(target: &'t Target, analysis: &Analysis) -> Option<&'t Stack> {
    let is_in = |stack: &&Stack| analysis.duplicates.iter().all(|(_, owner)| stack.record.modules.matches(owner));
    (!analysis.duplicates.is_empty() && analysis.is_in_tree()).then(|| target.stacks().iter().find(is_in))?
}

/// A tree of headers on this machine that has every CRC that the module wants.
fn matching_tree(target: &Target, record: &Provider, failures: &[&Failure<'_>]) -> Option<Evidence> {
    let tree = target.trees.of_provider(record).into_iter().find(|tree| {
        let Ok(Some(table)) = tree.table() else { return false };
        failures.iter().all(|failure| {
            failure.wanted.is_some() && table.symbols.get(failure.name()).and_then(|row| row.crc) == failure.wanted
        })
    });
    Some(Evidence::CrcsOf(tree?.path))
}

/// Why to think that a module was built for a provider that will not load.
fn built_for_it(
    target: &Target,
    analysis: &Analysis,
    record: &Arc<Provider>,
    failures: &[&Failure<'_>],
    other_kernel: bool,
) -> Option<Evidence> {
    let module = &analysis.file.module;
    // With another out-of-tree core in place, the mismatch is with that one.
    let is_foreign =
        |failure: &&Failure<'_>| !failure.is_from_in_tree() && !matches!(failure.binding.origin, Origin::Nowhere);
    // Ubuntu's in-tree ib_uverbs has what is elsewhere OFED's alone.
    let is_only_uninstalled = failures.iter().all(|failure| failure.is_absent() && target.exports.has(failure.name()));
    if analysis.is_in_tree() || is_only_uninstalled || failures.iter().any(is_foreign) {
        return None;
    }
    let needs_core = record.replaces.is_none() && module.depends().any(|name| name == record.core);
    let is_alone_in_differing =
        !other_kernel && module.built_for() == Some(&target.name) && failures.iter().any(|failure| failure.differs());
    matching_tree(target, record, failures)
        .or_else(|| {
            (needs_core || shows_marker(&target.exports, analysis, record))
                .then(|| Evidence::OnlyExportedBy(Arc::clone(record)))
        })
        .or_else(|| {
            (is_alone_in_differing && record.replaces.is_some()).then(|| Evidence::FitsButFor(Arc::clone(record)))
        })
}

fn missing(target: &Target, analysis: &Analysis, record: &Arc<Provider>, failures: &Failures<'_>) -> Problem {
    // The in-tree stack will do, unless the module exists to use what only the provider has.
    let is_its_alone = |name: &str| {
        record.own_symbols.matches(name) && !record.marker_symbols.matches(name) && !target.exports.has(name)
    };
    let dummy = target.database.project_of_module(&analysis.file.name).and_then(|project| project.dummy.as_ref());
    let needs_it = failures.0.iter().any(|failure| is_its_alone(failure.name()))
        || dummy.is_some_and(|dummy| dummy.provider == record.name && !target.exports.has(&dummy.without_import));
    let is_optional = record.replaces.is_some() && !needs_it;
    failures.counted(analysis, Mismatch::ProviderMissing { record: Arc::clone(record), is_optional })
}
