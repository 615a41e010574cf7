//! Why DKMS or akmods has not installed a package for an installed kernel: by its log, its settings and the machine.

use super::cause::{HeadersFault, Package};
use super::{exclusion, headers, toolchain};
use crate::diagnose::cause::{Build, Cause, Effect, Installation, Problem};
use crate::diagnose::diagnosis::Diagnosis;
use crate::diagnose::evidence::{Evidence, Lapse};
use crate::diagnose::log;
use crate::model::Name;
use crate::model::finding::Reason;
use crate::model::log::{BuildFault, DkmsPackage, Log};
use crate::model::release::Release;
use crate::system::dkms::{akmods, logs};
use crate::system::kernel::target::Target;
use crate::system::{self, dkms};

/// A package that a kernel has no modules of.
pub struct Missing {
    pub package: DkmsPackage,
    pub is_by_akmods: bool,
    pub modules: Vec<Name>,
    /// What keeps it from building. With none, the lapse says why it is missing all the same.
    pub obstacles: Vec<Problem>,
    pub lapse: Lapse,
}

/// Every such package of the target's machine.
pub fn all(target: &Target) -> Vec<Missing> {
    let (machine, kernel) = (&target.machine, target.name.as_str());
    let is_installed = |newest: &&dkms::Package| {
        let mut versions = machine.dkms().packages.iter().filter(|package| package.name == newest.name);
        let has_files =
            newest.modules().iter().any(|name| target.inventory.selected(name).is_some_and(|it| !it.is_in_tree_path));
        has_files || versions.any(|package| package.build_for(kernel).is_some_and(|build| build.is_installed))
    };
    let of_dkms = machine.dkms().newest_of_each().filter(|package| !is_installed(package));
    let of_akmods =
        akmods::packages(&machine.root).into_iter().filter(|it| it.modules(&machine.root, kernel).is_empty());
    of_dkms.map(|package| dkms(target, package)).chain(of_akmods.map(|package| akmods(target, &package))).collect()
}

fn dkms(target: &Target, package: &dkms::Package) -> Missing {
    let (root, id) = (&target.machine.root, package.name_and_version());
    let is_built = package.build_for(&target.name).is_some();
    let excluded = || exclusion(&package.script(), target).filter(|problem| problem.effect == Effect::Refuses);
    let mut obstacles = match () {
        () if is_built => Vec::new(),
        () if package.lacks_source() => vec![Problem::new(Effect::Refuses, Build::Fault(BuildFault::NoSource))],
        () => excluded().map_or_else(|| obstacles(target, logs::of_dkms(root, package, &target.name)), |it| vec![it]),
    };
    let is_logged = |problem: &Problem| problem.evidence.iter().any(|it| matches!(it, Evidence::Logged(_)));
    if obstacles.iter().any(is_logged) && logs::is_outdated(root, package) {
        obstacles = obstacles.into_iter().map(|it| it.if_error(Effect::Warns).with([Evidence::EditedSince])).collect();
    }
    let lapse = match () {
        () if is_built => Lapse::NotInstalled,
        () if lacks_headers(target) => Lapse::NoHeaders,
        () if !package.is_autoinstalled() => Lapse::NoAutoinstall,
        () => Lapse::NotBuilt,
    };
    let obstacles = obstacles.into_iter().map(|problem| with_ways_out(problem, &id, &target.name, target)).collect();
    Missing { package: id, is_by_akmods: false, modules: package.modules(), obstacles, lapse }
}

fn akmods(target: &Target, package: &akmods::Package) -> Missing {
    let root = &target.machine.root;
    Missing {
        package: package.id.clone(),
        is_by_akmods: true,
        modules: package.modules(root, "*"),
        obstacles: obstacles(target, logs::of_akmods(root, package, &target.name)),
        lapse: if lacks_headers(target) { Lapse::NoHeaders } else { Lapse::NotBuilt },
    }
}

fn lacks_headers(target: &Target) -> bool {
    headers(target).is_some_and(|problem| is_absence(&problem))
}

fn is_absence(problem: &Problem) -> bool {
    matches!(problem.cause, Cause::Package(Package::Headers(HeadersFault::Absent)))
}

fn obstacles(target: &Target, log: Option<Log>) -> Vec<Problem> {
    let mut logged = log.map(|log| log::of_build(&log, target)).unwrap_or_default();
    // What the build lacked may have been installed since.
    logged.retain(|problem| match &problem.cause {
        Cause::Build(Build::Fault(BuildFault::NoKernelHeaders | BuildFault::SkippedKernel)) => false,
        Cause::Build(Build::Fault(BuildFault::NoTool(program))) => {
            system::machine::toolchain::find(&target.machine.root, program).found().is_none()
        }
        _ => true,
    });
    if !logged.is_empty() || lacks_headers(target) {
        return logged.into_iter().map(|problem| problem.if_error(Effect::Refuses)).collect();
    }
    let found = headers(target).into_iter().chain(toolchain(target, &target.machine));
    found.filter(|problem| problem.effect == Effect::Refuses).collect()
}

/// Adds, where the package does not fit the kernel, the release that does and the kernel that it was built for.
pub fn with_ways_out(problem: Problem, package: &DkmsPackage, kernel: &str, target: &Target) -> Problem {
    let is_known =
        problem.evidence.iter().any(|evidence| matches!(evidence, Evidence::Support(_) | Evidence::BuiltFor(_)));
    if is_known
        || !matches!(problem.reason(), Some(Reason::KernelApi | Reason::UnsupportedKernel | Reason::Unrecognized))
    {
        return problem;
    }
    let support = target.database.kernel_support(&package.name, &package.version, kernel);
    problem.with(support.map(|it| Evidence::Support(Box::new(it)))).with(built_for(package, kernel, target))
}

pub fn built_for(package: &DkmsPackage, failing: &str, target: &Target) -> Option<Evidence> {
    let machine = &target.machine;
    let versions = machine.dkms().packages.iter().filter(|known| package.name == known.name);
    let kernels =
        versions.flat_map(|known| &known.builds).filter(|build| build.is_installed).map(|build| &build.kernel);
    let installed = kernels.filter(|kernel| *kernel != failing && machine.has_kernel(kernel));
    installed.max_by_key(|kernel| Release::new(*kernel)).cloned().map(Evidence::BuiltFor)
}

impl Missing {
    pub fn is_excluded(&self) -> bool {
        self.obstacles.iter().any(|problem| matches!(problem.cause, Cause::Package(Package::Excluded(_))))
    }

    /// Says why in the diagnosis of one of its modules, whose first cause is that the module is missing.
    pub fn explain(&self, diagnosis: &mut Diagnosis<'_>) {
        (diagnosis.package, diagnosis.is_by_akmods) = (Some(self.package.clone()), self.is_by_akmods);
        if let Some(first) = diagnosis.problems.first_mut().filter(|_| self.obstacles.is_empty()) {
            first.evidence.push(Evidence::Lapse(self.lapse));
        }
        let effect = diagnosis.problems.first().map_or(Effect::Refuses, |first| first.effect);
        diagnosis.problems.splice(1..1, self.obstacles.iter().map(|it| it.clone().if_error(effect)));
    }

    /// The package as a whole, under the name of its first module.
    pub fn diagnosis<'t>(&self, target: &'t Target) -> Diagnosis<'t> {
        let cause =
            Installation::Missing { package: Some(self.package.name.to_string()), record: None, running_copy: None };
        let own_name = crate::model::module_name(&self.package.name);
        let name = self.modules.first().filter(|_| !self.modules.contains(&own_name)).unwrap_or(&own_name);
        let mut diagnosis = Diagnosis::new(target, name, vec![Problem::new(Effect::Refuses, cause)]);
        self.explain(&mut diagnosis);
        diagnosis
    }
}
