//! What does not change the verdict but should be known: what the kernel lets pass, and what was assumed.

use std::sync::Arc;

use super::analysis::{Analysis, Binding};
use super::context::Context;
use super::{duplicates, file, imports, modprobe};
use crate::diagnose::cause::{Assumption, BadFile, Effect, Linking, Problem, Unknown};
use crate::loader::Tolerated;
use crate::model::Name;
use crate::model::export::MODULE_LAYOUT;
use crate::model::finding::Symbol;
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::target::Target;

pub fn problems(context: &Context<'_>, analysis: &Analysis) -> Vec<Problem> {
    let mut problems: Vec<Problem> = modprobe::caution(context, &analysis.file).into_iter().collect();
    if analysis.outcome.refusals.is_empty() {
        problems.extend(tolerated(context.target, analysis));
    }
    if !analysis.file.is_in_tree() {
        let checks = [unversioned_kernel, beside, tie, shadowed, other_exporter];
        problems.extend(checks.iter().filter_map(|check| check(context, analysis)));
    }
    let xz_check = file::xz_check(context.target, &analysis.file).filter(|effect| *effect == Effect::Warns);
    problems.extend(xz_check.map(|effect| Problem::new(effect, BadFile::XzCheck)));
    problems.extend(outside_stablelist(context.target, analysis));
    problems
}

fn tolerated(target: &Target, analysis: &Analysis) -> impl Iterator<Item = Problem> {
    let (mut forced, mut unlisted, mut in_namespace) = (Vec::new(), Vec::new(), Vec::new());
    for tolerated in &analysis.outcome.tolerated {
        match tolerated {
            Tolerated::Forced(lacking) => forced.push(*lacking),
            Tolerated::LayoutNotListed => unlisted.push(Symbol::named(MODULE_LAYOUT)),
            Tolerated::NotListed(position) => {
                unlisted.push(analysis.symbol(&target.kernel, analysis.binding(*position)))
            }
            Tolerated::Namespace(position) => in_namespace.push(analysis.binding(*position)),
            Tolerated::StructSize => {}
        }
    }
    let (warning, lacks_layout) = (|cause: Linking| Problem::new(Effect::Warns, cause), false);
    let symbols = in_namespace.iter().map(|binding| analysis.symbol(&target.kernel, *binding));
    let problems = [
        (!forced.is_empty()).then(|| warning(Linking::Forced(forced))),
        (!unlisted.is_empty()).then(|| warning(Linking::NoVersion { lacks_layout }).symbols(unlisted)),
        (!in_namespace.is_empty())
            .then(|| warning(imports::namespace(target, in_namespace.iter().copied())).symbols(symbols)),
    ];
    problems.into_iter().flatten()
}

fn unversioned_kernel(context: &Context<'_>, analysis: &Analysis) -> Option<Problem> {
    let applies = context.target.kernel.modversions == Some(false) && analysis.outcome.refusals.is_empty();
    applies.then(|| Problem::new(Effect::Notes, Unknown::NoModversions))
}

fn beside(context: &Context<'_>, analysis: &Analysis) -> Option<Problem> {
    let files = with_direct_dependencies(analysis)
        .skip(1)
        .filter(|file| !file.is_installed() && !context.resolver.is_in_set(file));
    let names: Vec<Name> = files.map(|file| file.name.clone()).collect();
    (!names.is_empty()).then(|| Problem::new(Effect::Notes, Assumption::Beside(names)))
}

fn with_direct_dependencies(analysis: &Analysis) -> impl Iterator<Item = &Arc<ModuleFile>> {
    [&analysis.file].into_iter().chain(analysis.dependencies.iter().map(|below| &below.file))
}

/// depmod settles a tie by the order in which it happens to list a directory.
fn tie(context: &Context<'_>, analysis: &Analysis) -> Option<Problem> {
    let inventory = &context.target.inventory;
    let other = with_direct_dependencies(analysis)
        .filter(|file| file.is_installed())
        .find_map(|file| inventory.tied_with(&file.name))?;
    let paths = [inventory.selected(&other.name)?, other].map(|copy| inventory.path_of(&copy.relative));
    Some(Problem::new(Effect::Warns, Assumption::Tie { name: other.name.clone(), paths }))
}

fn shadowed(context: &Context<'_>, Analysis { file, .. }: &Analysis) -> Option<Problem> {
    let inventory = &context.target.inventory;
    let path = inventory.path_of(&inventory.selected(&file.name).filter(|_| file.is_installed())?.relative);
    (path != file.display).then(|| Problem::new(Effect::Notes, Assumption::Shadowed(path)))
}

fn other_exporter(context: &Context<'_>, Analysis { file, duplicates, .. }: &Analysis) -> Option<Problem> {
    file.module.exports.iter().filter(|_| duplicates.is_empty()).find_map(|export| {
        let other = duplicates::other_exporters(context, file, &export.name).next()?;
        Some(Problem::new(Effect::Notes, Linking::Exclusive { other, symbol: export.name.clone() }))
    })
}

/// Only what the kernel provides can be promised: a sibling's or a provider's exports do not count.
fn outside_stablelist(target: &Target, analysis: &Analysis) -> Option<Problem> {
    let listed = target.overrides.stablelist.as_ref().filter(|_| !analysis.is_in_tree())?;
    let outside =
        analysis.bindings().filter(|binding| binding.origin.is_in_tree() && !listed.contains(&binding.import.name));
    let symbol = |binding: Binding<'_>| Symbol {
        provider: binding.owner().map(Name::to_string),
        ..Symbol::named(&*binding.import.name)
    };
    let mut symbols: Vec<Symbol> = outside.map(symbol).collect();
    symbols.sort_by(|a, b| a.name.cmp(&b.name));
    let cause = Linking::OutsideStablelist { imports: analysis.origins.len() };
    (!symbols.is_empty()).then(|| Problem::new(Effect::Warns, cause).symbols(symbols))
}
