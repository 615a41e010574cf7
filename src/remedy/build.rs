//! Remedies for what keeps a build from running: its tools, its headers and DKMS's state.

use super::install::Site;
use super::kinds::{Action, Remedy};
use crate::diagnose::cause::{Build, Cause, Problem};
use crate::diagnose::diagnosis::Diagnosis;
use crate::diagnose::package::cause::{HeadersFault, Package};
use crate::diagnose::upgrade::cause::Upgrade;
use crate::knowledge::family::Packaging;
use crate::model::command::Command;
use crate::model::log::{BuildFault, DkmsPackage};
use crate::system::kernel::target::Target;
use crate::system::machine::toolchain;

pub fn remedy(problem: &Problem, diagnosis: &Diagnosis<'_>, site: Site<'_>) -> Option<Remedy> {
    let (again, package) = (build_again(diagnosis, site), diagnosis.package());
    let then_build = |action: Action, first: Option<Command>| {
        Remedy::new(action).run_all(first.into_iter().flat_map(|first| [Some(first), again.clone()]).flatten())
    };
    let install = |names: Vec<String>| {
        let command = site.command(|commands| &commands.install).map(|run| run.args(&names));
        then_build(Action::InstallPackages(names), command)
    };
    let tool = |program: &str| Some(install(vec![toolchain::package_of(program, site.packaging())?.to_owned()]));
    Some(match &problem.cause {
        Cause::Build(Build::Fault(BuildFault::NoTool(program))) => tool(program)?,
        Cause::Package(Package::NoTool(wanted)) => tool(&wanted.program)?,
        Cause::Build(Build::Fault(BuildFault::NoPackages(names))) => {
            install(names.iter().map(|it| it.to_string()).collect())
        }
        Cause::Build(Build::Fault(BuildFault::NoLibelf)) => install(vec![libelf(site.packaging()?).to_owned()]),
        Cause::Build(Build::Fault(BuildFault::NoKernelHeaders))
        | Cause::Package(Package::Headers(HeadersFault::Absent)) => then_build(Action::InstallHeaders, site.headers()),
        Cause::Build(Build::Fault(BuildFault::SkippedKernel)) => Remedy::new(Action::InstallHeaders).run_all(
            site.headers().into_iter().flat_map(|headers| [headers, site.with_kernel(["dkms", "autoinstall"])]),
        ),
        Cause::Package(Package::Headers(HeadersFault::NotGiven)) => return None,
        Cause::Build(Build::Fault(BuildFault::IncompleteHeaders)) | Cause::Package(Package::Headers(_)) => {
            then_build(Action::ReinstallHeaders, site.reinstall_headers())
        }
        Cause::Build(Build::Fault(BuildFault::NoSource)) => forget(package?).run(Command::new(["dkms", "autoinstall"])),
        Cause::Upgrade(Upgrade::StoppedBy(stale)) => forget(stale).run_all(again),
        Cause::Package(Package::NotInstalled { .. }) => Remedy::new(Action::DkmsInstall(package?.name.to_string()))
            .run(site.with_kernel(["dkms", "install", &package?.id()])),
        Cause::Upgrade(Upgrade::Unbuilt | Upgrade::NoAutoinstall) => {
            let name = package?.name.to_string();
            Remedy::new(if diagnosis.is_by_akmods { Action::Akmods(name) } else { Action::DkmsInstall(name) })
                .run(again?)
        }
        Cause::Upgrade(Upgrade::NotRebuilt) => site.provider(
            site.target?
                .database
                .providers()
                .find(|record| record.install_hint.is_some() && record.modules.matches(diagnosis.name()))?,
        ),
        Cause::Upgrade(Upgrade::ToolComes(program)) => tool(program)?,
        Cause::Upgrade(Upgrade::PackagePerKernel(name)) => Remedy::new(Action::InstallWithKernel(name.clone()))
            .run_all(site.command(|commands| &commands.install).map(|run| run.arg(name))),
        Cause::Upgrade(Upgrade::NotLinked) => Remedy::new(Action::WeakModules).run(Command::new([
            "weak-modules",
            "--add-kernel",
            diagnosis.kernel.as_deref()?,
        ])),
        _ => return None,
    })
}

/// Nothing for a kernel or a package that is not installed, whose own installation will start the build.
pub fn build_again(diagnosis: &Diagnosis<'_>, site: Site<'_>) -> Option<Command> {
    let (package, kernel) = (diagnosis.package()?, diagnosis.kernel.as_deref()?);
    let is_registered = |target: &Target| {
        diagnosis.is_by_akmods
            || target.machine.dkms().packages.iter().any(|known| known.name_and_version() == *package)
    };
    site.target.is_none_or(|target| target.source.is_none() && is_registered(target)).then(|| {
        match diagnosis.is_by_akmods {
            true => Command::new(["akmods", "--force", "--kernels", kernel, "--akmod", &package.name]),
            false => Command::new(["dkms", "install", &package.id(), "-k", kernel]),
        }
    })
}

/// Its directory may hold the only copy of a build, so it is moved and not deleted.
fn forget(package: &DkmsPackage) -> Remedy {
    let (dir, kept) = (package.usual_dir(), format!("/var/lib/dkms-{}-{}.removed", package.name, package.version));
    Remedy::new(Action::ForgetVersion)
        .run(Command::new(["mv", "--backup=numbered", "-T", &dir, &kept]).only_if(Command::exists(&dir)))
}

fn libelf(packaging: Packaging) -> &'static str {
    match packaging {
        Packaging::Deb => "libelf-dev",
        Packaging::Rhel => "elfutils-libelf-devel",
        Packaging::Suse => "libelf-devel",
        Packaging::Arch => "libelf",
    }
}
