//! Whose headers a module was compiled with. CRCs can be copied from a table; structure layouts cannot.

mod places;
mod sides;
mod types;

use self::sides::{Below, Sides};
pub use self::types::differences;
use super::causes::stack::{in_tree, is_part_of, reached_indirectly, shows_marker};
use super::judge::{Case, Judge};
use super::rebuild::{Rebuild, changes_kernel_types};
use super::resolve::Origin;
use crate::knowledge::provider::Provider;
use crate::model::finding::{Code, Finding, Fix};
use crate::system::module_file::ModuleFile;
use crate::system::source::headers_in_cmd_files;
use crate::system::stack::Stack;
use crate::system::target::Target;

/// What one kind of evidence shows.
#[derive(Default)]
enum Evidence {
    /// Compiled with other headers than those of the modules that will load.
    Against {
        whose: Option<String>,
        details: Vec<String>,
    },
    For,
    /// It matches no headers on this machine, which proves nothing.
    Unmatched(String),
    #[default]
    Silent,
}

pub fn findings(judge: &Judge<'_>, case: &Case) -> Vec<Finding> {
    let records = judge.target.database.providers().filter(|record| record.replaces_headers());
    records.filter_map(|record| finding(judge, case, record)).collect()
}

/// The imports that carry the provider's structures. Its marker, and what the kernel's headers lack, do not.
fn typed_imports<'a>(case: &'a Case, record: &'a Provider) -> impl Iterator<Item = &'a Origin> {
    let is_typed = |position: &usize| {
        let name = &case.file.module.imports[*position].name;
        case.owner(*position).is_some_and(|owner| record.modules.matches(owner) && !record.is_marker(owner))
            && !record.own_symbols.matches(name)
    };
    (0..case.origins.len()).filter(is_typed).map(|position| &case.origins[position])
}

fn finding(judge: &Judge<'_>, case: &Case, record: &Provider) -> Option<Finding> {
    let (target, file) = (judge.target, &case.file);
    let stack: Option<&Stack> = target.stack(&record.name);
    // With CRCs, the loader has vouched for every type that one of the kernel's own modules hands over.
    if file.module.is_in_tree() && (stack.is_none() || target.kernel.modversions != Some(false)) {
        return None;
    }
    let mut origins: Vec<Origin> = typed_imports(case, record).cloned().collect();
    let is_direct = !origins.is_empty();
    if !is_direct && !file.module.is_in_tree() {
        origins.extend(reached_indirectly(case, record).into_iter().cloned().map(Origin::File));
    }
    let is_on_stock = origins.iter().all(Origin::is_stock);
    if origins.is_empty() || (!file.module.is_in_tree() && is_part_of(case, record)) {
        return None;
    }
    if file.module.is_in_tree() {
        let stack = stack.filter(|_| !is_on_stock)?;
        let finding = in_tree(judge, case, stack).detail(
            "This kernel has no symbol versions, so it will load the module over structures that it does not know.",
        );
        return Some(finding.details(differences(judge, case, record)));
    }

    let is_on_sibling = origins.iter().any(|origin| origin.file().is_some_and(|file| !file.is_installed()));
    let below = match () {
        () if is_on_sibling => is_providers_build(target, &origins, record).then_some(Below::Sibling),
        () if is_on_stock => Some(Below::Kernel),
        () => stack.map(Below::Installed),
    };
    let evidence = gather(judge, case, record, below, is_direct);
    let will_load = match below {
        Some(Below::Kernel) => format!("the kernel's own {}", record.core),
        Some(Below::Installed(stack)) => stack.title(),
        Some(Below::Sibling) => format!("the {} that comes with it", record.core),
        None => format!("another {}", record.core),
    };
    if evidence.iter().any(|kind| matches!(kind, Evidence::Against { .. })) {
        return Some(accusation(judge, case, evidence, &will_load));
    }
    let is_its_addon = record.feature_of(&file.name).is_some() && shows_marker(case, record);
    let uses_headers = is_direct || evidence.iter().any(|kind| matches!(kind, Evidence::Unmatched(_)));
    let is_in_doubt = below.is_some() && !is_on_stock && !is_its_addon && uses_headers;
    (is_in_doubt && !evidence.iter().any(|kind| matches!(kind, Evidence::For))).then(|| doubt(evidence, &will_load))
}

/// The strongest kinds of evidence, and then the weaker or dearer ones until one decides.
fn gather(
    judge: &Judge<'_>,
    case: &Case,
    record: &Provider,
    below: Option<Below<'_>>,
    is_direct: bool,
) -> Vec<Evidence> {
    let (target, file) = (judge.target, &case.file);
    let mut sides = below.map(|below| Sides::new(target, record, below, case));
    let (of_types, of_warnings) = rayon::join(
        || types::compare(judge, case, record, false),
        || sides.as_mut().map(|sides| places::of_warnings(sides, &file.warn_sites(target))),
    );
    let mut evidence = vec![of_types, of_warnings.unwrap_or_default()];
    if let Some(sides) = &sides {
        let is_decided = |evidence: &[Evidence]| {
            evidence.iter().any(|kind| matches!(kind, Evidence::Against { .. } | Evidence::For))
        };
        // A module may include a header for the sake of the one that it uses, and touch nothing in it.
        let of_paths = |paths: &[String], witness: &str| match places::of_paths(sides, paths, witness) {
            Evidence::Against { details, .. } if !is_direct => Evidence::Unmatched(details.concat()),
            evidence => evidence,
        };
        if !is_decided(&evidence) {
            evidence.push(of_paths(&file.headers_in_dwarf(target), "Its debug information"));
        }
        // These files may be from a later build than the module, so they come last.
        if !is_decided(&evidence) {
            evidence.push(of_paths(&headers_in_cmd_files(file), "The .cmd file beside it"));
        }
        if !is_decided(&evidence) && !matches!(below, Some(Below::Kernel)) {
            evidence.push(types::compare(judge, case, record, true));
        }
    }
    evidence
}

/// Whether the files that provide for a module are the provider's. A mere rebuild of the kernel's has its structures.
fn is_providers_build(target: &Target, origins: &[Origin], record: &Provider) -> bool {
    let is_foreign = |file: &ModuleFile| {
        let needs_marker = file.module.depends().any(|name| record.is_marker(&name));
        !file.module.is_in_tree() && (needs_marker || changes_kernel_types(target, file))
    };
    origins.iter().filter_map(Origin::file).any(|file| is_foreign(file))
}

fn accusation(judge: &Judge<'_>, case: &Case, evidence: Vec<Evidence>, will_load: &str) -> Finding {
    let (mut owner, mut details) = (None, Vec::new());
    for kind in evidence {
        if let Evidence::Against { whose, details: more } = kind {
            owner = owner.or(whose);
            details.extend(more);
        }
    }
    let message = match owner {
        Some(whose) => format!("compiled with {whose}, but it will run on {will_load}"),
        None => format!("compiled with other structure layouts than those of {will_load}"),
    };
    let consequence = match judge.target.kernel.modversions {
        Some(false) => "This kernel has no symbol versions to stop it, so it will load and then corrupt memory.",
        _ => "Its symbol versions agree, so it will load and then corrupt memory.",
    };
    Rebuild::of_case(judge, case).mend(Finding::error(Code::HeaderMix, message).details(details).detail(consequence))
}

fn doubt(evidence: Vec<Evidence>, will_load: &str) -> Finding {
    let unmatched = evidence.into_iter().filter_map(|kind| match kind {
        Evidence::Unmatched(detail) => Some(detail),
        _ => None,
    });
    Finding::warning(
        Code::EvidenceMissing,
        format!("nothing shows whether it was compiled with the headers of {will_load}"),
    )
    .details(unmatched)
    .detail("If it was given only the symbol versions, it will load and then corrupt memory.")
    .fix(Fix::new("check the module in its build folder, before it is stripped and while its .cmd files are beside it"))
    .fix(Fix::new("rebuild it from source with `modcheck build`"))
}
