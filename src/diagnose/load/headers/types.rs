//! The strongest evidence: the module's structures against those of the modules that will load.

use rayon::prelude::*;

use super::Match;
use crate::diagnose::evidence::Evidence;
use crate::diagnose::load::analysis::Analysis;
use crate::diagnose::load::context::Context;
use crate::diagnose::load::uses::reached_indirectly;
use crate::knowledge::provider::Provider;
use crate::model::Name;
use crate::model::types::{Difference, Layouts};
use crate::system::kernel::module_file::ModuleFile;

/// The kernel's image is unpacked for its types only if it may `unpack`.
pub(super) fn compare(context: &Context<'_>, analysis: &Analysis, record: &Provider, unpack: bool) -> Match {
    let (release, mut providers): (&str, Vec<&ModuleFile>) = (&context.target.name, Vec::new());
    for file in analysis.dependencies.iter().map(|below| &below.file).chain(reached_indirectly(analysis, record)) {
        if record.modules.matches(&file.name)
            && file.has_types()
            && providers.iter().all(|known| known.name != file.name)
        {
            providers.push(file);
        }
    }
    if providers.is_empty() || !analysis.file.has_types() {
        return Match::Silent;
    }
    let has_btf = analysis.file.module.has_btf || providers.iter().any(|file| file.module.has_btf);
    let base = has_btf.then(|| context.kernel_types(unpack)).flatten();
    let ours = analysis.file.layouts(release, record, base);
    if ours.is_empty() {
        return Match::Silent;
    }

    // A structure is credited to the first provider that has it, so the core comes first.
    providers.sort_by_key(|file| file.name != record.core);
    let each: Vec<Layouts> = providers.par_iter().map(|file| file.layouts(release, record, base)).collect();
    let mut theirs = Layouts::default();
    each.iter().cloned().for_each(|layouts| theirs.merge(layouts));
    let mut differences = ours.differences(&theirs);
    if differences.is_empty() {
        return if ours.shared(&theirs) > 0 { Match::Expected } else { Match::Silent };
    }
    differences.sort_by_key(|difference| difference.size_here == difference.size_there);
    let with_provider = |difference: Difference| {
        let provider = each.iter().position(|layouts| layouts.contains(&difference.name)).unwrap_or(0);
        (difference, providers[provider].name.clone())
    };
    Match::Other(None, Evidence::Structs(differences.into_iter().map(with_provider).collect()))
}

pub fn differences(context: &Context<'_>, analysis: &Analysis, record: &Provider) -> Option<Evidence> {
    let Match::Other(_, evidence) = compare(context, analysis, record, context.options.explain_types) else {
        return None;
    };
    Some(evidence)
}

/// For -v, where other evidence shows a mix and the structures cannot.
pub(super) fn why_not_compared(analysis: &Analysis, record: &Provider) -> Option<Evidence> {
    let below = analysis.dependencies.iter().map(|below| &below.file).filter(|file| record.modules.matches(&file.name));
    let (typed, untyped): (Vec<_>, Vec<_>) = below.partition(|file| file.has_types());
    let untyped =
        untyped.into_iter().filter(|_| typed.is_empty()).chain(Some(&analysis.file).filter(|file| !file.has_types()));
    let names: Vec<Name> = untyped.map(|file| file.name.clone()).collect();
    (!names.is_empty()).then_some(Evidence::NoTypes(names))
}
