//! The DKMS and akmods packages that a scanned kernel has no modules of.

use super::Scope;
use crate::diagnose::cause::{Cause, Installation};
use crate::diagnose::diagnosis::Diagnosis;
use crate::diagnose::evidence::Lapse;
use crate::diagnose::package::missing::{self, Missing};
use crate::model::{Map, Name};
use crate::system::kernel::target::Target;

/// Says why each missing module is missing and, outside `--in-use`, adds a diagnosis for each such package. Returns the
/// names of those that do not count, each with the reason.
pub fn add_missing<'t>(
    target: &'t Target,
    scope: Scope,
    is_in_use: &dyn Fn(&str) -> bool,
    diagnoses: &mut Vec<Diagnosis<'t>>,
) -> Map<Name, &'static str> {
    let is_missing = |diagnosis: &Diagnosis<'_>| {
        matches!(
            diagnosis.problems.first().map(|it| &it.cause),
            Some(Cause::Installation(Installation::Missing { .. }))
        )
    };
    let mut excused = Map::default();
    if scope == Scope::InUse && !diagnoses.iter().any(is_missing) {
        return excused;
    }
    for package in missing::all(target) {
        if scope == Scope::InUse {
            let own = diagnoses
                .iter_mut()
                .filter(|it| is_missing(it) && package.modules.iter().any(|name| name == it.name()));
            own.for_each(|diagnosis| package.explain(diagnosis));
            continue;
        }
        let diagnosis = package.diagnosis(target);
        // A dangling link has a result already, and an in-tree module of the same name stands in for the package's.
        if diagnoses.iter().all(|known| known.module != diagnosis.module) {
            let is_needed = package.modules.iter().any(|name| is_in_use(name));
            excused.extend(excuse(target, &package, is_needed).map(|reason| (diagnosis.name().into(), reason)));
            diagnoses.push(diagnosis);
        }
    }
    excused
}

fn excuse(target: &Target, package: &Missing, is_needed: bool) -> Option<&'static str> {
    let is_old = target.machine.live.release > target.kernel.release;
    let is_in_tree = !package.modules.is_empty() && package.modules.iter().all(|name| target.inventory.has(name));
    match () {
        () if package.is_excluded() && (is_in_tree || !is_needed) => Some("its dkms.conf excludes this kernel"),
        () if is_old => Some("not built for a kernel that is older than the running one"),
        () if package.lapse == Lapse::NoAutoinstall && !is_needed => Some("not in use, and built only on request"),
        () => None,
    }
}
