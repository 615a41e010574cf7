//! Which modules weak-modules links into a new kernel from the other kernels' directories.

use crate::build::package::{ModulePackage, Origin};
use crate::build::upgrade::Upgrade;
use crate::diagnose::cause::{Cause, Effect, Lost, Problem};
use crate::diagnose::load::analyzer::Analyzer;
use crate::diagnose::load::context::Options;
use crate::model::error::Result;
use crate::model::release::Release;
use crate::model::{Map, Name, Set};
use crate::system::io::file::BINARY_LIMIT;
use crate::system::io::root::Node;
use crate::system::kernel::inventory::{Inventory, Walk};
use crate::system::kernel::target::Target;

#[derive(Default)]
pub struct WeakUpdates {
    pub files: Vec<(String, Node)>,
    /// Why each of the others gets no link.
    pub left: Map<Name, Problem>,
}

pub fn carry_over(upgrade: &Upgrade, target: &Target, all: &[ModulePackage], options: Options) -> Result<WeakUpdates> {
    let mut candidates = candidates(upgrade, target, all);
    let mut updates = WeakUpdates::default();
    // Each module is tried in its newest build first, and what fails may take its users with it.
    while !candidates.is_empty() {
        updates.files = candidates.values().filter_map(|builds| builds.last().cloned()).collect();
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
        for (name, problem) in kabi_mismatches {
            candidates.entry(name.clone()).or_default().pop();
            updates.left.entry(name).or_insert(problem);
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

/// The links that each module could get, with the newest kernel's build last.
fn candidates(upgrade: &Upgrade, target: &Target, all: &[ModulePackage]) -> Map<Name, Vec<(String, Node)>> {
    let (machine, mut found): (_, Map<Name, Vec<(String, Node)>>) = (&target.machine, Map::default());
    let machine = if machine.saved.is_some() { &upgrade.now } else { machine };
    let opts_out = |package: &&ModulePackage| {
        package.origin != Origin::Installed
            || package.conf.no_weak_modules.known().is_some_and(|it| !it.eq_ignore_ascii_case("no"))
    };
    let opted_out: Set<&Name> = all.iter().filter(opts_out).flat_map(|package| &package.modules).collect();
    let is_wanted = |name: &Name| {
        target.inventory.selected(name).is_none_or(|copy| copy.is_in_tree_path) && !opted_out.contains(name)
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
                let link = target.inventory.path_of(&format!("weak-updates/{below}"));
                found.entry(copy.name.clone()).or_default().push((link, Node::File(bytes)));
            }
        }
    }
    found
}
