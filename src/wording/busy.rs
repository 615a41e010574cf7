//! A module or a device that something else holds.

use super::text::{About, Text, few, say};
use crate::diagnose::cause::Busy;
use crate::model::command::Command;
use crate::model::prose::list;
use crate::system::machine::holders::{self, Holders};

pub fn text(cause: &Busy, about: About<'_>) -> Text {
    match cause {
        Busy::InUse(users, here) => {
            let above = here.as_ref().map_or(&users[..], |here| &here.modules[..here.modules.len() - 1]);
            let text = match if users.is_empty() { above } else { users } {
                [] => say("it cannot be unloaded, because a program, a mount or a device holds it"),
                users => say(format!("it cannot be unloaded, because it is used by {}", list(users))),
            };
            match here.as_ref().filter(|here| !here.processes.is_empty() || !here.mounts.is_empty()) {
                Some(here) => held_here(text, here),
                None if above.is_empty() => find_holder(text, about.name()),
                None if here.is_none() && users.len() > 1 => text.advise_with(
                    "see what uses those in turn, and unload them all from the top down",
                    [Command::new(["lsmod"]).join(
                        "|",
                        Command::new(["grep", "-w", "-e", about.name()]).args(users.iter().flat_map(|it| ["-e", it])),
                    )],
                ),
                None => text,
            }
            .advise("reboot")
        }
        Busy::Bound { address, module } => {
            let device = address.as_ref().map_or("its device".to_owned(), |address| format!("the device {address}"));
            let text = say(format!("{} already has {device}", module.as_deref().unwrap_or("another driver")));
            match module.as_deref() {
                None => text.advise_with(
                    "see which driver that is; then blacklist it, regenerate the initramfs, and reboot",
                    [Command::new(["lspci", "-k", "-d", "10de:"])],
                ),
                Some(stub) if stub.starts_with("vfio") || stub == "pci_stub" => text.advise(format!(
                    "if no virtual machine needs it, take its ID out of {stub}'s `ids` on the kernel's command line and in modprobe.d, regenerate the initramfs, and reboot"
                )),
                Some(_) => text,
            }
        }
    }
}

fn held_here(text: Text, Holders { processes, mounts, .. }: &Holders) -> Text {
    let open = processes.iter().map(|it| format!("{} (PID {}) has {} open", it.name, it.pid, it.device));
    text.when(!processes.is_empty(), |text| {
        text.detail(format!("On this machine, {}.", few(open)))
            .advise(format!("stop {}, and unload it again", list(processes.iter().map(|it| &it.name))))
    })
    .when(!mounts.is_empty(), |text| {
        text.detail(format!("On this machine, it serves {}.", few(mounts))).advise("unmount those, and unload it again")
    })
}

fn find_holder(text: Text, module: &str) -> Text {
    let patterns = holders::device_prefixes(module).into_iter().map(|prefix| format!("{prefix}*"));
    let matches = patterns.enumerate().fold(Command::new(["find", "/dev"]).syntax(r"\("), |find, (index, pattern)| {
        find.args((index > 0).then_some("-o")).args(["-path", &pattern])
    });
    let holders = matches.syntax(r"\)").args(["-exec", "fuser", "-v", "{}", "+"]);
    text.advise_with("find what holds it, stop that, and unload it again", [holders])
        .when(!module.starts_with("nvidia"), |text| {
            text.advise_with("if it is a file system, unmount what it serves", [Command::new(["findmnt", "-t", module])])
        })
        .when(module.ends_with("_drm"), |text| {
            text.note("That is usually the display manager, which `systemctl isolate multi-user.target` stops with every graphical session.")
        })
}
