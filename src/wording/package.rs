//! Why a DKMS or akmods package has no modules for a kernel.

use super::api_change::{other_release, stay};
use super::text::{About, Text, say};
use crate::diagnose::cause::Effect;
use crate::diagnose::package::cause::{Doubt, Exclusion, HeadersFault, Package, Setting};
use crate::model::log::DkmsPackage;
use crate::system::machine::toolchain::{Role, Tool};

pub fn text(cause: &Package, about: About<'_>, has_remedy: bool) -> Text {
    match cause {
        Package::Excluded(exclusion) => excluded(exclusion, about),
        Package::Headers(fault) => headers(fault, about),
        Package::NoTool(tool) => no_tool(tool, has_remedy),
        Package::NotInstalled { is_built: true } => say("DKMS has built it, but has not installed that build"),
        Package::NotInstalled { .. } => say("DKMS has its source, but has not built it for this kernel")
            .note("If that build fails, `modcheck explain` says why. DKMS skips a kernel that has no headers."),
        Package::Superseded(later) => say(format!("DKMS still lists this version, though {later} is installed"))
            .advise(format!(
                "if it is no longer wanted, run `dkms remove {} --all`, and then `dkms autoinstall`",
                about.diagnosis.package().map(DkmsPackage::id).unwrap_or_default()
            )),
        Package::OtherCompiler { installed, of_kernel } => say(format!(
            "gcc {of_kernel} built this kernel, and gcc {installed} will build its modules"
        ))
        .when(installed < of_kernel, |text| {
            text.detail("An older compiler may not know the options that the kernel's build passes.")
                .advise(format!("install gcc {of_kernel}, and have the build use it with CC="))
        }),
    }
}

fn excluded(Exclusion { setting, value, doubt }: &Exclusion, about: About<'_>) -> Text {
    let (name, kernel): (&str, _) = (setting.into(), about.kernel());
    let message = match (setting, doubt) {
        (_, Some(Doubt::NeedsRun)) => "its dkms.conf may exclude this kernel",
        (_, Some(Doubt::OldDkms)) => "its dkms.conf excludes this kernel, but this dkms will try to build it anyway",
        (Setting::ObsoleteBy, None) => {
            "DKMS does not install it, because its dkms.conf says that this kernel replaces it"
        }
        (_, None) => "DKMS does not build it, because its dkms.conf excludes this kernel",
    };
    let detail = match (setting, value.strip_prefix('!')) {
        (Setting::Config, Some(option)) => format!("{name} rules out {option}, which {kernel} has."),
        (Setting::Config, None) => format!("{name} asks for {value}, which {kernel} lacks."),
        (Setting::Kernel, _) => format!("{name} is `{value}`, which {kernel} does not match."),
        (Setting::Arch, _) => format!("{name} is `{value}`, which this kernel's architecture does not match."),
        (Setting::KernelMin, _) => format!("{name} is {value}, and {kernel} is below that."),
        (Setting::KernelMax, _) => format!("{name} is {value}, and dkms counts {kernel} as above that."),
        (Setting::ObsoleteBy, _) => format!("{name} is {value}."),
    };
    let text = say(message).detail(detail).when(*doubt == Some(Doubt::NeedsRun), |text| {
        text.detail("Whether that holds is decided only when DKMS runs the file.")
    });
    text.when(!about.is(Effect::Skipped), |text| match setting {
        Setting::ObsoleteBy => text.advise("use the kernel's own driver, which may have another name"),
        Setting::Config => text.advise("use a kernel whose configuration meets that"),
        Setting::Arch => text.advise("use a release of it for this architecture"),
        _ => stay(text.advise(other_release(about)), about),
    })
}

fn headers(fault: &HeadersFault, about: About<'_>) -> Text {
    match fault {
        HeadersFault::Absent => say("no module can be built for this kernel, because its headers are not installed")
            .instruct("install them"),
        HeadersFault::NotGiven => {
            let package = about.diagnosis.target.and_then(|target| target.family.headers_package(target.release()?));
            let package = package.as_deref().unwrap_or("the package of its headers");
            say("this kernel's headers, or a part of them, are not among the packages given")
                .advise(format!("give {package} too, with the packages of headers and of Kbuild that it depends on"))
        }
        HeadersFault::Lacks(file) => say("no module can be built for this kernel, because its headers are incomplete")
            .detail(format!("{file} is missing."))
            .note("If that file is in a package that the headers depend on, reinstall that one too."),
        HeadersFault::OtherRelease(other) => say(format!("the headers installed for this kernel are those of {other}")),
        HeadersFault::OtherBuild(table) => say("the headers installed for this kernel are of another build of it")
            .detail(format!("{table} disagrees with the kernel's own modules.")),
    }
}

fn no_tool(Tool { role, program, is_certain }: &Tool, has_remedy: bool) -> Text {
    let calls = if *is_certain { "calls" } else { "most likely calls" };
    say(format!("this kernel's build {calls} {program}, which is not installed"))
        .when(*role == Role::Btf, |text| text.detail("Its headers have vmlinux, so each module is given BTF."))
        .when(!has_remedy, |text| text.advise(format!("install the package that has {program}")))
}
