//! Whose headers a module was compiled with. CRCs can be copied from a table; structure layouts cannot.

mod places;
mod trees;
mod types;

use std::sync::Arc;

use self::trees::HeaderTrees;
pub use self::types::differences;
use super::analysis::{Analysis, Binding};
use super::context::Context;
use super::provenance::{changes_kernel_types, in_tree_crc};
use super::resolve::Origin;
use super::uses::{is_part_of, reached_indirectly, shows_marker};
use crate::diagnose::cause::{Below, Defect, Effect, Mismatch, Problem, Unknown};
use crate::diagnose::evidence::{Evidence, Headers, PathSource};
use crate::knowledge::provider::Provider;
use crate::model::distinct;
use crate::system::kernel::built_from::BuiltFrom;
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::target::Target;
use crate::system::source::headers_in_cmd_files;

/// What one kind of evidence shows.
#[derive(Default)]
enum Match {
    /// Compiled with other headers than those of the modules that will load.
    Other(Option<Headers>, Evidence),
    Expected,
    /// It matches no headers on this machine, which proves nothing.
    Neither(Evidence),
    #[default]
    Silent,
}

pub fn problems(context: &Context<'_>, analysis: &Analysis) -> Vec<Problem> {
    let records = context.target.database.providers().filter(|record| record.replaces_headers());
    let unrecorded = unrecorded_replacement(context.target, analysis);
    records.map(|record| &**record).chain(&unrecorded).filter_map(|record| problem(context, analysis, record)).collect()
}

/// The in-tree modules that it uses, and that a build with other types and no record of its headers has replaced.
fn unrecorded_replacement(target: &Target, analysis: &Analysis) -> Option<Provider> {
    let is_recorded = |name: &str| {
        target.database.providers().any(|record| record.replaces_headers() && record.modules.matches(name))
    };
    let replaced = |binding: Binding<'_>| {
        let file = binding.origin.file().filter(|file| !file.is_in_tree())?;
        let is_changed =
            in_tree_crc(target, &file.name, &binding.import.name)? != binding.export.crc() && !is_recorded(&file.name);
        (is_changed && !BuiltFrom::of(target, &analysis.file).builds(&analysis.file, file))
            .then(|| file.name.to_string())
    };
    let modules = distinct(analysis.bindings().filter_map(replaced));
    Some(Provider::of_replaced(&modules.first()?.clone(), modules))
}

fn problem(context: &Context<'_>, analysis: &Analysis, record: &Provider) -> Option<Problem> {
    let (target, file) = (context.target, &analysis.file);
    // These imports carry the provider's structures. Its marker, and what the kernel's headers lack, do not.
    let is_typed = |binding: &Binding<'_>| {
        !matches!(binding.origin, Origin::Kernel)
            && binding.owner().is_some_and(|owner| record.modules.matches(owner) && !record.is_marker(owner))
            && !record.own_symbols.matches(&binding.import.name)
    };
    let mut origins: Vec<Origin> = analysis.bindings().filter(is_typed).map(|binding| binding.origin.clone()).collect();
    let is_direct = !origins.is_empty();
    if !is_direct {
        origins.extend(reached_indirectly(analysis, record).into_iter().cloned().map(Origin::File));
    }
    let (stack, has_crcs) =
        (origins.first().map(|_| target.stack(&record.name))?, target.kernel.modversions != Some(false));
    // With CRCs, the loader has vouched for every type that an in-tree module hands over.
    let is_vouched_for = analysis.is_in_tree() && (stack.is_none() || !is_direct || has_crcs);
    if is_vouched_for || (!analysis.is_in_tree() && is_part_of(&target.exports, analysis, record)) {
        return None;
    }
    origins.dedup_by(|a, b| {
        a.file().map(|file| &file.name) == b.file().map(|file| &file.name) && a.is_in_tree() == b.is_in_tree()
    });
    // A file in the in-tree place may have been overwritten by a build that has the tag too.
    let is_on_in_tree = origins
        .iter()
        .all(|origin| origin.is_in_tree() && !origin.file().is_some_and(|file| changes_kernel_types(target, file)));
    let no_crcs = (!has_crcs).then_some(Evidence::NoModversions);
    if analysis.is_in_tree() {
        let cause = Mismatch::InTreeOnReplaced(
            stack.filter(|_| !is_on_in_tree)?.release(),
            record.feature_of(&file.name).cloned(),
        );
        return Some(Problem::new(Effect::Breaks, cause).with(no_crcs).with(differences(context, analysis, record)));
    }

    // A mere rebuild of the in-tree modules has the kernel's structures.
    let is_foreign = |file: &ModuleFile| {
        file.module.depends().any(|name| record.is_marker(&name)) || changes_kernel_types(target, file)
    };
    let (mut files, core) = (origins.iter().filter_map(Origin::file), record.core.clone());
    let below = match (files.clone().any(|file| !file.is_installed()), stack) {
        (false, _) if is_on_in_tree => Below::InTree(core),
        (false, Some(stack)) => Below::Installed(stack.release()),
        _ if !files.any(|file| is_foreign(file)) => Below::Other(core),
        (true, _) => Below::Sibling(core),
        (false, None) => Below::Unrecognized(core),
    };
    let (mut whose, mut against, mut unmatched, mut is_expected) = (None, Vec::new(), Vec::new(), false);
    for found in gather(context, analysis, record, &below, is_direct) {
        match found {
            Match::Other(headers, evidence) => {
                whose = whose.or(headers);
                against.push(evidence);
            }
            Match::Neither(evidence) => unmatched.push(evidence),
            Match::Expected => is_expected = true,
            Match::Silent => {}
        }
    }
    if !against.is_empty() {
        let untyped = context.options.explain_types.then(|| types::why_not_compared(analysis, record)).flatten();
        return Some(
            Problem::new(Effect::Breaks, Defect::HeaderMix(whose, below)).with(against).with(untyped).with(no_crcs),
        );
    }
    let is_in_doubt = !matches!(below, Below::InTree(_) | Below::Other(_))
        && !is_expected
        && !came_with_provider(target, analysis, record)
        && match is_direct {
            true => analysis.bindings().filter(is_typed).any(|binding| may_differ(target, record, binding)),
            false => !unmatched.is_empty(),
        };
    let lacks_kernel_headers = !unmatched.is_empty() && target.values.get("kernel_build").is_none();
    is_in_doubt.then(|| {
        let mut imports = analysis.bindings().filter(is_typed).map(|binding| binding.import.name.clone());
        // A snapshot has too few of the kernel's headers to tell.
        let is_replaced = target.machine.saved.is_some()
            || !record.name.is_empty()
            || !unmatched.is_empty()
            || imports.any(|name| is_in_kernel_headers(target, &name));
        let effect = if is_replaced { Effect::Undecided } else { Effect::Warns };
        Problem::new(effect, Unknown::Headers { below, lacks_kernel_headers }).with(unmatched)
    })
}

/// Many in-tree modules keep their headers to themselves. With no record, only this shows that the kernel has others
/// to compile against.
fn is_in_kernel_headers(target: &Target, symbol: &str) -> bool {
    let mut files = target.headers_with_older().first().into_iter().flat_map(|headers| headers.read().files());
    files.any(|(_, text)| memchr::memmem::find(text, symbol.as_bytes()).is_some())
}

/// Whether an import may carry other structures than the kernel's headers give it. Equal CRCs show that it does not.
fn may_differ(target: &Target, record: &Provider, binding: Binding<'_>) -> bool {
    let (symbol, crc) = (&binding.import.name, binding.export.crc());
    let in_tree = binding.owner().and_then(|owner| in_tree_crc(target, owner, symbol));
    // A provider may bring a module that the kernel lacks, and that has no part in the headers which it replaces.
    let is_apart = in_tree.is_none() && record.symbols.iter().next().is_some() && !record.symbols.matches(symbol);
    !is_apart && (crc.is_none() || in_tree != Some(crc))
}

/// Whether the provider's own build made it, though the record may not list it.
fn came_with_provider(target: &Target, analysis: &Analysis, record: &Provider) -> bool {
    let file = &analysis.file;
    if record.name.is_empty() {
        // Such a provider is a set of the kernel's modules in a later version, installed together.
        let top = |file: &ModuleFile| Some(target.inventory.copy_of(file)?.relative.split('/').next()?.to_owned());
        let is_beside = |below: &&Arc<ModuleFile>| record.modules.matches(&below.name) && top(below) == top(file);
        return top(file).is_some()
            && target.inventory.copies(&file.name).iter().any(|copy| copy.is_in_tree_path)
            && analysis.files_below().iter().any(is_beside);
    }
    let package = BuiltFrom::of(target, file).dkms;
    let is_in_its_dir = file.is_installed() && file.display.split('/').any(|part| record.names_dir(part));
    package.is_some_and(|package| record.dkms.contains(&package.name))
        || ((is_in_its_dir || record.feature_of(&file.name).is_some())
            && shows_marker(&target.exports, analysis, record))
}

/// The strongest kinds of evidence, and then the weaker or dearer ones until one decides.
fn gather(context: &Context<'_>, analysis: &Analysis, record: &Provider, below: &Below, is_direct: bool) -> Vec<Match> {
    let file = &analysis.file;
    let mut trees =
        (!matches!(below, Below::Other(_))).then(|| HeaderTrees::new(context.target, record, below, analysis));
    let (of_types, of_warnings) = rayon::join(
        || types::compare(context, analysis, record, false),
        || trees.as_mut().map(|trees| places::of_warnings(trees, &file.warn_sites())),
    );
    let mut found = vec![of_types, of_warnings.unwrap_or_default()];
    let Some(trees) = trees.filter(|trees| !trees.is_unrecorded()) else { return found };
    // A module may include a header for the sake of the one that it uses, and touch nothing in it.
    let of_paths = |paths: Vec<String>, source: PathSource| match places::of_paths(&trees, &paths, source) {
        Match::Other(_, evidence) if !is_direct => Match::Neither(evidence),
        found => found,
    };
    // A warning or a tag vouches for one object, and the debug information may show another with the kernel's headers.
    if matches!(found[0], Match::Silent) && !matches!(found[1], Match::Other(..)) {
        found.push(of_paths(file.headers_in_dwarf(), PathSource::Dwarf));
        found.push(of_paths(file.headers_in_tags(record), PathSource::Tag));
    }
    // The `.cmd` files may be from a later build than the module.
    let weaker: [&dyn Fn() -> Match; 2] = [&|| of_paths(headers_in_cmd_files(file), PathSource::CmdFile), &|| {
        if matches!(below, Below::InTree(_)) { Match::Silent } else { types::compare(context, analysis, record, true) }
    }];
    for kind in weaker {
        if !found.iter().any(|found| matches!(found, Match::Other(..) | Match::Expected)) {
            found.push(kind());
        }
    }
    found
}
