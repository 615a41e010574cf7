//! Which modules weak-modules links into a new kernel from the other kernels' directories.

use std::cell::LazyCell;

use crate::build::package::{ModulePackage, Origin};
use crate::build::upgrade::Upgrade;
use crate::diagnose::cause::{Cause, Effect, Lost, Problem, Unproven};
use crate::diagnose::load::analyzer::Analyzer;
use crate::diagnose::load::context::Options;
use crate::knowledge::family::Packaging;
use crate::model::error::Result;
use crate::model::release::Release;
use crate::model::{Map, Name, Set};
use crate::system::io::file::BINARY_LIMIT;
use crate::system::io::root::Node;
use crate::system::kernel::inventory::{Inventory, Walk};
use crate::system::kernel::target::Target;
use crate::system::packages::archives::Unpacked;
use crate::system::packages::database;

#[derive(Default)]
pub struct WeakUpdates {
    pub files: Vec<(String, Node)>,
    /// Why each of the others gets no link.
    pub left: Map<Name, Problem>,
}

struct Candidate {
    link: (String, Node),
    /// On SUSE, the name and version of its KMP, which is linked whole or not at all.
    kmp: Option<(String, String)>,
}

pub fn carry_over(upgrade: &Upgrade, target: &Target, all: &[ModulePackage], options: Options) -> Result<WeakUpdates> {
    let mut updates = WeakUpdates::default();
    let mut candidates = candidates(upgrade, target, all, &mut updates.left);
    // Each module is tried in its newest build first, and what fails may take its users with it.
    while !candidates.is_empty() {
        updates.files = candidates.values().filter_map(|builds| Some(builds.last()?.link.clone())).collect();
        let linked = target.with_files(&updates.files)?;
        let analyzer = Analyzer::new(&linked, options, Vec::new());
        let kabi_mismatch = |name: &Name| {
            let analysis = analyzer.analyze(&linked.inventory.module(name)?.ok()?);
            let own = analysis.problems.iter().filter(|it| {
                it.effect == Effect::Refuses && matches!(it.cause, Cause::Mismatch(_) | Cause::Linking(_))
            });
            let own: Vec<&Problem> = own.collect();
            let symbols = own.iter().flat_map(|problem| problem.symbols.clone());
            (!own.is_empty())
                .then(|| (name.clone(), Problem::new(Effect::Refuses, Lost::NotCarriedOver).symbols(symbols)))
        };
        let kabi_mismatches: Vec<(Name, Problem)> = candidates.keys().filter_map(kabi_mismatch).collect();
        if kabi_mismatches.is_empty() {
            break;
        }
        let mut kmps = Vec::new();
        for (name, problem) in kabi_mismatches {
            kmps.extend(candidates.entry(name.clone()).or_default().pop().and_then(|it| it.kmp));
            updates.left.entry(name).or_insert(problem);
        }
        for (name, builds) in &mut candidates {
            builds.retain(|it| it.kmp.as_ref().is_none_or(|kmp| !kmps.contains(kmp)));
            updates.left.entry(name.clone()).or_insert_with(|| Problem::new(Effect::Refuses, Lost::NotCarriedOver));
        }
        candidates.retain(|_, builds| !builds.is_empty());
        updates.files.clear();
    }
    updates.left.retain(|name, _| !candidates.contains_key(name));
    if target.source.is_none() {
        updates.files.clear();
        updates.left.extend(candidates.into_keys().map(|name| (name, Problem::new(Effect::Refuses, Lost::NotLinked))));
    }
    Ok(updates)
}

/// The links that each module could get, with the newest kernel's build last. Adds to `left` those that are in doubt.
fn candidates(
    upgrade: &Upgrade,
    target: &Target,
    all: &[ModulePackage],
    left: &mut Map<Name, Problem>,
) -> Map<Name, Vec<Candidate>> {
    let (machine, mut found): (_, Map<Name, Vec<Candidate>>) = (&target.machine, Map::default());
    let machine = if machine.saved.is_some() { &upgrade.now } else { machine };
    let opts_out = |package: &&ModulePackage| {
        package.origin != Origin::Installed
            || package.conf.no_weak_modules.known().is_some_and(|it| !it.eq_ignore_ascii_case("no"))
    };
    let opted_out: Set<&Name> = all.iter().filter(opts_out).flat_map(|package| &package.modules).collect();
    let is_wanted = |name: &Name| {
        target.inventory.selected(name).is_none_or(|copy| copy.is_in_tree_path) && !opted_out.contains(name)
    };
    let needs_kmp = target.family.packaging() == Some(Packaging::Suse);
    let installed = LazyCell::new(|| database::read(&upgrade.now.root, Some(Packaging::Suse)));
    let suffix = format!("-kmp-{}", target.values.get("flavor").unwrap_or_default());
    let kmp_of = |path: &str| {
        let has_it = |it: &&Unpacked| it.modules().any(|(own, ..)| own.ends_with(path));
        let incoming = upgrade.incoming.iter().find(has_it).map(|it| (&it.name, &it.version));
        let owner =
            || installed.iter().flatten().find(|it| it.has(path)).map(|it| (&it.package.name, &it.package.version));
        let (name, version) = incoming.or_else(owner)?;
        name.ends_with(&suffix).then(|| (name.clone(), version.clone()))
    };
    // A kmod package's own kernel need not be installed.
    let mut releases = machine.root.names("/lib/modules");
    releases.retain(|release| *release != target.name && !target.family.weak_modules().is_empty());
    releases.sort_by_key(|release| Release::new(release));
    for release in releases {
        let inventory = Inventory::read(&machine.root, machine.modules_dir(&release), &release, Walk::All);
        for copy in
            inventory.all_selected().flat_map(|copy| inventory.copies(&copy.name)).filter(|copy| is_wanted(&copy.name))
        {
            let below = copy
                .relative
                .split_once('/')
                .filter(|(top, _)| target.family.weak_modules().iter().any(|dir| dir == top));
            let bytes = below.and_then(|_| machine.root.read(inventory.path_of(&copy.relative), BINARY_LIMIT).ok());
            if let Some(((_, below), bytes)) = below.zip(bytes) {
                let link = (target.inventory.path_of(&format!("weak-updates/{below}")), Node::File(bytes));
                let kmp = needs_kmp.then(|| kmp_of(&format!("/lib/modules/{release}/{}", copy.relative))).flatten();
                if kmp.is_some() || !needs_kmp {
                    found.entry(copy.name.clone()).or_default().push(Candidate { link, kmp });
                } else if installed.is_none() {
                    left.insert(copy.name.clone(), Problem::new(Effect::Undecided, Unproven::OwnerUnknown));
                }
            }
        }
    }
    found
}
