//! The packages that DKMS or akmods has not installed for an installed kernel, as a scan reports them.

use super::outlook::{BuildEvidence, Outlook};
use crate::build::order;
use crate::build::package::{self, ModulePackage};
use crate::diagnose::cause::{Cause, Effect, Installation, Problem, Unproven};
use crate::diagnose::diagnosis::Diagnosis;
use crate::diagnose::evidence::Evidence;
use crate::failures::{BuildFailure, DkmsState, Headers};
use crate::model::module_name;
use crate::system::kernel::target::Target;

pub fn all(target: &Target) -> Vec<(ModulePackage, Outlook)> {
    let packages = order::providers_first(package::installed(target), &target.database);
    let outlooks = BuildEvidence::new(target, None, None).outlooks(&packages, None);
    packages.into_iter().zip(outlooks).filter(|(_, outlook)| !outlook.has_modules()).collect()
}

/// Says why in the diagnosis of one of its modules, whose first cause is that the module is missing.
pub fn explain(diagnosis: &mut Diagnosis<'_>, package: &ModulePackage, outlook: &Outlook) {
    (diagnosis.package, diagnosis.is_by_akmods) = (Some(package.id.clone()), package.is_akmod());
    let Some(first) = diagnosis.problems.first_mut() else { return };
    let problems = outlook.problems.iter().filter(|it| it.effect != Effect::Warns || it.is_logged());
    let blockers: Vec<Problem> =
        problems.clone().filter(|it| not_started(it).is_none()).map(|it| it.clone().if_error(first.effect)).collect();
    first
        .evidence
        .extend(problems.filter_map(not_started).take(usize::from(blockers.is_empty())).map(Evidence::NotBuilt));
    diagnosis.problems.splice(1..1, blockers);
}

/// The package as a whole, under the name of its first module.
pub fn diagnosis<'t>(target: &'t Target, package: &ModulePackage, outlook: &Outlook) -> Diagnosis<'t> {
    let cause = Installation::Missing { package: Some(package.id.name.to_string()), record: None, running_copy: None };
    let own_name = module_name(&package.id.name);
    let name = package.modules.iter().min().filter(|_| !package.modules.contains(&own_name)).unwrap_or(&own_name);
    let mut diagnosis = Diagnosis::new(target, name, vec![Problem::new(Effect::Refuses, cause)]);
    explain(&mut diagnosis, package, outlook);
    diagnosis
}

/// A cause that the usual fix, to install the headers and have the package built, gets past.
fn not_started(problem: &Problem) -> Option<BuildFailure> {
    use DkmsState::{AutoinstallDisabled, NoAutoinstall, NotInstalled};
    match &problem.cause {
        Cause::Unproven(Unproven::NotBuilt) => Some(NotInstalled { is_built: false }.into()),
        Cause::Build(BuildFailure::DkmsState(NoAutoinstall { .. })) => {
            Some(NoAutoinstall { can_override: true }.into())
        }
        Cause::Build(
            failure @ (BuildFailure::Headers(Headers::Absent)
            | BuildFailure::DkmsState(NotInstalled { .. } | AutoinstallDisabled)),
        ) => Some(failure.clone()),
        _ => None,
    }
}
