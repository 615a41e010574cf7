//! What keeps a kernel from booting, and the ways back.

use super::text::{About, Text, few, say};
use crate::diagnose::boot::causes::{Boot, Need, Room, Stuck};
use crate::diagnose::cause::Effect;
use crate::model::prose::list;
use crate::remedy::kinds::Recovery;

pub(super) fn text(cause: &Boot, about: About<'_>) -> Text {
    let kernel = about.kernel();
    match cause {
        Boot::Stuck(stuck) => of_stuck(stuck, about),
        Boot::NoImage(_) => say("the kernel's image is gone from /boot, or is empty"),
        Boot::NoInitramfs(modules) => say("the kernel has no initramfs")
            .detail(match modules.is_empty() {
                true => "This machine's other kernels boot with one.".to_owned(),
                false => format!("Without one, it cannot load {} for the root file system.", few(modules)),
            })
            .when(about.is(Effect::Undecided), |text| text.note("The boot loader may give it one of another name."))
            .instruct("make the initramfs"),
        Boot::CutInitramfs(path) => say("the kernel's initramfs is cut short")
            .detail(format!("{path} ends before its archive does, as when /boot was full.")),
        Boot::InitramfsLacks { image, modules, is_stale } => say(format!(
            "the initramfs lacks {}, which the root file system needs",
            few(modules)
        ))
        .detail(format!("{image} was made {}.", if *is_stale { "before that was installed" } else { "without it" })),
        Boot::Unreadable(error) => {
            say("it is not known whether the kernel's files in /boot are sound").detail(format!("{error}."))
        }
        Boot::NoRoom(room) => say("/boot has no room for this kernel and its initramfs").detail(sizes(room)),
        Boot::Fallback(Some(other)) => say(format!("{other} remains to fall back on")),
        Boot::Fallback(None) => say("no other kernel here is fit to fall back on")
            .advise(format!("do not reboot until `modcheck scan --in-use -k {kernel}` passes")),
        Boot::LastRemoved { brings_another, .. } => say(format!(
            "the transaction removes {kernel}, the last kernel that is known to boot"
        ))
        .detail(match brings_another {
            true => "If the new kernel fails, there will be none to fall back on.",
            false => "It brings no other.",
        }),
    }
}

fn sizes(Room { free, needed, .. }: &Room) -> String {
    format!("/boot has {} MiB free, and about {} MiB are needed.", free >> 20, needed.div_ceil(1 << 20))
}

fn of_stuck(stuck: &Stuck, about: About<'_>) -> Text {
    let kernel = &stuck.kernel;
    let failing = stuck.failing().map(|package| {
        let need = match package.need {
            Need::Unused => ", which nothing here uses,",
            Need::Unknown => "",
            Need::InUse => ", which is in use,",
            Need::Vital => ", which the root file system needs,",
        };
        format!("DKMS fails on {} {}{need} for {kernel}.", package.id.name, package.id.version)
    });
    let state = if stuck.has_failed { "is stuck on" } else { "has not finished installing" };
    say(format!("dpkg {state} {}", few(&stuck.packages)))
        .details(failing)
        .details(stuck.no_room.as_ref().map(sizes))
        .when(stuck.has_failed, |text| text.detail("Until that is over, every run of apt ends in an error."))
        .when(about.is(Effect::Refuses), |text| {
            text.detail("A kernel gets its initramfs and its place in the boot menu only when it is configured.")
        })
        .when(!about.is(Effect::Refuses) && stuck.failing().next().is_some(), |text| {
            text.note(format!("`modcheck scan -k {kernel}` says why the build fails."))
        })
}

pub(super) fn recovery(recovery: &Recovery, kernel: &str) -> String {
    match recovery {
        Recovery::Finish => "let dpkg finish".into(),
        Recovery::FinishWithout(names) => format!(
            "let dpkg finish with DKMS turned off for that one run; {kernel} will lack {}, and the next kernel may fail in the same way",
            list(names)
        ),
        Recovery::Discard(names) => format!("remove {} from every kernel, and let dpkg finish", list(names)),
        Recovery::GoBack(way) if way.meta_packages.is_empty() => format!("remove {kernel}, and stay on {}", way.to),
        Recovery::GoBack(way) => format!(
            "remove {kernel}, and stay on {}; no new kernel comes until you install {} again",
            way.to,
            list(&way.meta_packages)
        ),
        Recovery::Mend(names) if names.is_empty() => {
            "fix the error at the end of /var/log/apt/term.log, and only then run `dpkg --configure -a`".into()
        }
        Recovery::Mend(names) => {
            format!("get {} to build for {kernel}, and only then run `dpkg --configure -a`", list(names))
        }
        Recovery::Reinstall => "install the package again".into(),
        Recovery::ListModules => "add that to the modules of the initramfs, and regenerate it".into(),
        Recovery::MakeRoom => {
            "make room in /boot, as by removing the kernels that are older than the running one".into()
        }
        Recovery::Keep => "leave it out of the removal until another kernel has booted".into(),
    }
}
