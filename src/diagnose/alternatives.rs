//! What else there is for a package that does not fit a kernel: another release of it, or another kernel.

use super::evidence::Evidence;
use crate::knowledge::Database;
use crate::knowledge::support::KernelSupport;
use crate::model::package::PackageId;
use crate::model::release::Release;
use crate::system::machine::Machine;

pub fn of(package: &PackageId, kernel: Option<&str>, database: &Database, machine: Option<&Machine>) -> Vec<Evidence> {
    // With no kernel named, only what the releases state can be said.
    let support = database.kernel_support(&package.name, &package.version, kernel.unwrap_or_default());
    let support = support.map(|it| KernelSupport { supporting: it.supporting.filter(|_| kernel.is_some()), ..it });
    let built_for = machine.and_then(|machine| {
        let builds = machine.dkms().versions(&package.name).iter().flat_map(|known| &known.builds);
        let others = builds.filter(|build| build.is_installed && Some(build.kernel.as_str()) != kernel);
        others.map(|build| &build.kernel).filter(|it| machine.has_kernel(it)).max_by_key(|it| Release::new(*it))
    });
    let support = support.map(|it| Evidence::Support(Box::new(it)));
    support.into_iter().chain(built_for.cloned().map(Evidence::BuiltFor)).collect()
}
