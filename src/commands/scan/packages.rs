//! The DKMS and akmods packages that a scanned kernel has no modules of.

use super::Scope;
use crate::diagnose::build::missing;
use crate::diagnose::cause::{Cause, Installation};
use crate::diagnose::diagnosis::Diagnosis;
use crate::diagnose::policy::{self, Exemption};
use crate::model::{Map, Name};
use crate::system::kernel::target::Target;

/// Says why each missing module is missing and, outside `--in-use`, adds a diagnosis for each such package. Returns the
/// names of those that do not count, each with the reason.
pub fn add_missing<'t>(
    target: &'t Target,
    scope: Scope,
    is_in_use: &dyn Fn(&str) -> bool,
    diagnoses: &mut Vec<Diagnosis<'t>>,
) -> Map<Name, Exemption> {
    let is_missing = |diagnosis: &Diagnosis<'_>| {
        matches!(
            diagnosis.problems.first().map(|it| &it.cause),
            Some(Cause::Installation(Installation::Missing { .. }))
        )
    };
    let mut exempt = Map::default();
    if scope == Scope::InUse && !diagnoses.iter().any(is_missing) {
        return exempt;
    }
    for (package, outlook) in missing::all(target) {
        if scope == Scope::InUse {
            let own = diagnoses
                .iter_mut()
                .filter(|it| is_missing(it) && package.modules.iter().any(|name| name == it.name()));
            own.for_each(|diagnosis| missing::explain(diagnosis, &package, &outlook));
            continue;
        }
        let diagnosis = missing::diagnosis(target, &package, &outlook);
        // A dangling link has a result already, and an in-tree module of the same name stands in for the package's.
        if diagnoses.iter().all(|known| known.module != diagnosis.module) {
            exempt.extend(
                policy::of_missing(&package, &outlook, target, is_in_use)
                    .map(|reason| (diagnosis.name().into(), reason)),
            );
            diagnoses.push(diagnosis);
        }
    }
    exempt
}
