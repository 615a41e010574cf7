//! What a new kernel will do to what is installed.

use super::api_change::{kernels, other_release};
use super::text::{About, Text, say};
use crate::diagnose::cause::Effect;
use crate::diagnose::upgrade::cause::Upgrade;
use crate::model::command::Command;
use crate::model::finding::Fix;
use crate::remedy::hold::Hold;

pub(super) fn text(cause: &Upgrade, about: About<'_>) -> Text {
    let (kernel, builder) = (about.kernel(), if about.diagnosis.is_by_akmods { "akmods" } else { "DKMS" });
    let is_installed = about.diagnosis.target.is_some_and(|target| target.source.is_none());
    let own_build = format!("install a build of it for {kernel}, or have DKMS build it for each kernel");
    match cause {
        Upgrade::Unbuilt => {
            say(format!("{builder} has yet to build it for this kernel, so there is no module to check"))
                .note("With --build, preflight builds it in a scratch directory and checks the result.")
        }
        Upgrade::Awaits(provider) => say(format!("it needs {provider}, which has not been built for this kernel")),
        Upgrade::NoAutoinstall => say(format!(
            "DKMS {} not build it, because AUTOINSTALL is not on",
            if about.is(Effect::Refuses) { "will" } else { "may" }
        ))
        .when(!is_installed, |text| {
            text.advise("run `dkms install` for it once the kernel is installed, before you reboot")
        })
        .advise(format!(
            "set AUTOINSTALL=yes in /etc/dkms/{}.conf",
            about.diagnosis.package().map_or("NAME", |it| &it.name)
        )),
        Upgrade::StoppedBy(stale) => say(format!(
            "this dkms will build nothing, because it still lists {} {}, whose source is gone",
            stale.name, stale.version
        )),
        Upgrade::InstallHook => say("its PRE_INSTALL script was not run, and is assumed to allow the install"),
        Upgrade::NotRebuilt => say("nothing will rebuild it: it is in neither DKMS nor akmods").advise(own_build),
        Upgrade::NotCarriedOver => say("weak-modules will not carry it over, because this kernel's symbols differ")
            .advise(format!("install the release of its kmod package for {kernel}"))
            .note("Only the symbols on the kABI stablelist keep their versions between updates."),
        Upgrade::NotLinked => say("it fits this kernel, but weak-modules has not linked it")
            .note("weak-modules is run by a kmod package's scripts, and by each new kernel's."),
        Upgrade::PackagePerKernel(package) => {
            say(format!("it comes in a package for each kernel, and {package} is not among these"))
                .when(about.is(Effect::Undecided), |text| {
                    text.advise("if that comes with the kernel, give it with --with")
                })
        }
        Upgrade::NoLongerBuilt => {
            say("its package leaves it out of the build for this kernel").advise(other_release(about))
        }
        Upgrade::InTreeLost { is_built: true } => say(
            "this kernel has it in another package, which is not among these",
        )
        .advise("add the kernel's package of extra modules, such as linux-modules-extra or kernel-modules-extra"),
        Upgrade::InTreeLost { .. } if about.is(Effect::Refuses) => {
            say("it is in use, and this kernel's packages lack it")
                .advise("use a flavor of this kernel that has it, or find the module that replaces it")
        }
        Upgrade::InTreeLost { .. } => say("it is in use, and this kernel has no module of its name")
            .detail("It may have been renamed, merged into another or dropped.")
            .advise("see in the kernel's changelog what became of it"),
        Upgrade::BuiltTooEarly(provider) => say(format!("DKMS will build it before {provider}, which it needs"))
            .detail("DKMS goes by the alphabet, and its dkms.conf has no BUILD_DEPENDS.")
            .advise_with(
                "once the kernel is installed and before you reboot, get the command that rebuilds it",
                [Command::new(["modcheck", "scan", "-k", kernel])],
            ),
        Upgrade::ToolComes(program) => {
            say(format!("the build needs {program}, which comes with this kernel's packages and is not installed yet"))
        }
        Upgrade::OutOfRange(stated) => {
            say(format!("it may not build: this release states kernels {}", kernels(stated)))
                .advise(other_release(about))
        }
        Upgrade::TimedOut(seconds) => {
            say(format!("its trial build was stopped after {seconds} seconds")).advise("give it longer with --timeout")
        }
        Upgrade::NotTried(error) => say("its trial build could not be run").detail(format!("{error}.")),
        Upgrade::Inconclusive => say("the real build may not meet what stopped this trial").detail(
            "A trial has no privileges, sees the machine read-only, and uses the tools that are installed now.",
        ),
        Upgrade::Signing => {
            say("this kernel requires signed modules, and no build on this machine shows that it will be signed")
                .advise_with(
                    "once it is installed, check its signature",
                    [Command::new(["modcheck", "scan", "-k", kernel])],
                )
        }
    }
}

pub fn hold(hold: &Hold) -> Fix {
    let (summary, command) = match hold {
        Hold::Back(command) => ("hold the kernel back, and let the other updates through".to_owned(), command),
        Hold::Present(kernel, command) => (format!("go on booting {kernel}, and keep it installed"), command),
    };
    Fix { summary, cwd: None, commands: command.iter().map(Command::to_string).collect() }
}
