//! The result for a kernel itself, which `scan`, `preflight` and `explain` put before those of its modules.

use std::sync::Arc;

use crate::build::upgrade::Upgrade;
use crate::diagnose::boot::causes::Boot;
use crate::diagnose::boot::{kernel, stuck, upgrade};
use crate::diagnose::build::missing;
use crate::diagnose::cause::{Effect, Problem};
use crate::diagnose::diagnosis::Diagnosis;
use crate::knowledge::Database;
use crate::model::error::Result;
use crate::model::export::VMLINUX;
use crate::model::package::PackageId;
use crate::model::release::Release;
use crate::model::report::{ModuleResult, NeededBy};
use crate::system::kernel::target::Target;
use crate::system::machine::{Machine, settings};
use crate::wording;

fn diagnosis(target: &Target, problems: Vec<Problem>) -> Diagnosis<'_> {
    let package = Some(PackageId { name: "kernel".into(), version: target.name.as_str().into() });
    Diagnosis { package, ..Diagnosis::new(target, VMLINUX, problems) }
}

fn result(target: &Target, problem: Problem) -> ModuleResult {
    wording::result(&diagnosis(target, vec![problem]), &target.database, false)
}

fn open(machine: &Arc<Machine>, release: Release, database: &Arc<Database>) -> Option<Target> {
    Target::open(Arc::clone(machine), Some(release), None, Arc::clone(database), Arc::default()).ok()
}

/// Adds that dpkg is stuck on an installed kernel, with the packages that are the cause. With `is_to_boot`, also what
/// keeps it from booting and, if that or a module fails, what there is to fall back on.
pub fn add<'t>(target: &'t Target, is_to_boot: bool, has_failure: bool, diagnoses: &mut Vec<Diagnosis<'t>>) {
    let is_stuck =
        target.source.is_none() && stuck::kernels(&target.machine).iter().any(|it| it.as_str() == target.name);
    let mut problems: Vec<Problem> = Vec::new();
    if let Some(stuck) = is_stuck.then(|| stuck::of(target)) {
        for (package, outlook) in missing::all(target) {
            let is_told = diagnoses.iter().any(|known| known.package.as_ref() == Some(&package.id));
            if !is_told && stuck::lacks_setup(&stuck) && stuck.failing().any(|it| it.id == package.id) {
                diagnoses.push(missing::diagnosis(target, &package, &outlook));
            }
        }
        let effect = if stuck::lacks_setup(&stuck) { Effect::Refuses } else { Effect::Warns };
        problems.push(Problem::new(effect, Boot::Stuck(Box::new(stuck))));
    }
    let refuses = |problems: &[Problem]| problems.iter().any(|problem| problem.effect == Effect::Refuses);
    // The package's set-up is what makes the initramfs.
    if is_to_boot && !refuses(&problems) {
        problems.extend(kernel::problem(target));
    }
    if refuses(&problems) || (is_to_boot && has_failure && !target.is_running()) {
        problems.extend(kernel::fallback(target));
    }
    diagnoses.extend((!problems.is_empty()).then(|| diagnosis(target, problems)));
}

/// A warning for each kernel that dpkg is stuck on, but for those that are `checked` themselves.
pub fn stuck_elsewhere(machine: &Arc<Machine>, database: &Arc<Database>, checked: &[Target]) -> Vec<ModuleResult> {
    let is_other = |release: &Release| checked.iter().all(|it| it.source.is_some() || it.name != release.as_str());
    let kernels = stuck::kernels(machine).into_iter().filter(is_other).filter_map(|it| open(machine, it, database));
    kernels.map(|it| result(&it, Problem::new(Effect::Warns, Boot::Stuck(Box::new(stuck::of(&it)))))).collect()
}

/// For `preflight`, whose own results say which packages fail.
pub fn before_upgrade<'t>(
    upgrade: &Upgrade,
    target: &'t Target,
    present: Option<&Target>,
    has_failure: bool,
) -> Option<Diagnosis<'t>> {
    if target.source.is_some() {
        return Some(diagnosis(target, vec![upgrade::room(upgrade, target, present?)?]));
    }
    let mut diagnoses = Vec::new();
    // A transaction may be the very one that mends it.
    if !upgrade.is_whole {
        add(target, true, has_failure, &mut diagnoses);
    }
    diagnoses.pop()
}

/// The result for a transaction that removes the last kernel that boots.
pub fn last_removed(upgrade: &Upgrade) -> Result<Option<ModuleResult>> {
    let removed = upgrade::removed(upgrade);
    if removed.is_empty() {
        return Ok(None);
    }
    let database = Arc::new(settings::database(&upgrade.now.root, &[])?);
    let mut kernels = removed.into_iter().rev().filter_map(|release| open(&upgrade.now, release, &database));
    Ok(kernels.find_map(|gone| Some(needed(result(&gone, upgrade::last_removed(upgrade, &gone)?)))))
}

/// No machine does without its kernel.
pub fn needed(result: ModuleResult) -> ModuleResult {
    ModuleResult { in_use: Some(true), needed_by: Some(NeededBy::Boot), ..result }
}
