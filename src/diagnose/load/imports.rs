//! The faults of single imports: absent, unversioned, GPL-only, or in a namespace.

use super::analysis::{Analysis, Binding};
use super::context::Context;
use super::failure::{Failure, Failures};
use crate::diagnose::cause::{Effect, Linking, Problem};
use crate::diagnose::evidence::Evidence;
use crate::loader::{ImportFault, Lookup, Refusal, VersionFault};
use crate::model::export::MODULE_LAYOUT;
use crate::model::finding::Symbol;
use crate::model::kernel::Trait;
use crate::model::{Name, distinct};
use crate::system::kernel::target::Target;

pub fn problems(context: &Context<'_>, analysis: &Analysis, mut failed: Failures<'_>) -> Vec<Problem> {
    let absent = failed.take(Failure::is_absent);
    let unversioned = failed.take(|failure| matches!(failure.fault, ImportFault::Version(_)));
    let in_namespace = failed.take(|failure| failure.fault == ImportFault::Namespace);
    let lacks_layout = analysis.outcome.refusals.contains(&Refusal::Layout(VersionFault::NotListed));
    let no_version = || {
        let problem = Problem::new(Effect::Refuses, Linking::NoVersion { lacks_layout });
        problem.symbols(lacks_layout.then(|| Symbol::named(MODULE_LAYOUT))).symbols(unversioned.symbols())
    };
    let bindings = in_namespace.0.iter().map(|failure| failure.binding);
    let problems = [
        (!absent.0.is_empty()).then(|| missing(context, analysis, &absent)),
        (!unversioned.0.is_empty() || lacks_layout).then(no_version),
        (!failed.0.is_empty()).then(|| failed.refused(gpl_only(analysis))),
        (!in_namespace.0.is_empty()).then(|| in_namespace.refused(namespace(context.target, bindings))),
    ];
    problems.into_iter().flatten().collect()
}

/// The modules that it was built against, and that none of its imports come from now.
pub fn absent_dependencies(target: &Target, analysis: &Analysis) -> Vec<Name> {
    let provides = |name: &Name| analysis.bindings().any(|binding| binding.owner() == Some(name));
    let is_absent =
        |name: &Name| !provides(name) && !target.inventory.built_in.contains(name) && !target.database.is_stub(name);
    analysis.file.module.depends().filter(is_absent).collect()
}

fn missing(context: &Context<'_>, analysis: &Analysis, failures: &Failures<'_>) -> Problem {
    let (target, file, owners) = (context.target, &analysis.file, failures.owners());
    if !owners.is_empty() && owners.iter().all(|owner| target.inventory.selected(owner).is_none()) {
        return failures.counted(analysis, Linking::InTreeMissing(owners));
    }
    let dependencies = absent_dependencies(target, analysis);
    if dependencies.is_empty() {
        let is_for_this_kernel = file.module.built_for() == Some(&target.name) && !file.is_in_tree();
        return failures.counted(analysis, Linking::Unexported { is_for_this_kernel });
    }
    let files = dependencies.iter().filter_map(|name| context.resolver.module(name));
    let dangling = target.inventory.dangling.iter().filter(|link| dependencies.contains(&link.name));
    let (other_builds, absent) = dependencies.iter().cloned().partition(|name| context.resolver.module(name).is_some());
    (failures.counted(analysis, Linking::DependencyMissing { other_builds, absent }))
        .with(files.map(|file| Evidence::NotExportedBy(file.display.clone())))
        .with(dangling.map(|link| Evidence::DanglingLink(link.path.clone())))
}

fn gpl_only(analysis: &Analysis) -> Linking {
    let module = &analysis.file.module;
    let closed =
        analysis.bindings().filter(|binding| matches!(binding.export, Lookup::Found { proprietary: true, .. }));
    match module.is_proprietary() {
        true => Linking::GplOnly { license: Some(module.license().to_owned()) },
        false => Linking::ProprietaryProvider(distinct(closed.filter_map(|binding| binding.owner().cloned()))),
    }
}

pub fn namespace<'a>(target: &Target, bindings: impl Iterator<Item = Binding<'a>>) -> Linking {
    let namespace_of = |binding: Binding<'_>| match binding.export {
        Lookup::Found { export, .. } => export.namespace.clone(),
        _ => None,
    };
    let is_reserved = |name: &Name| name.starts_with("module:") && target.kernel.has(Trait::ModuleNamespaces);
    let (reserved, missing) = distinct(bindings.filter_map(namespace_of)).into_iter().partition(is_reserved);
    Linking::Namespace { missing, reserved }
}
