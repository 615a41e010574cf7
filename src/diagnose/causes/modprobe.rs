//! What modprobe's configuration, and the running machine's, do to a load.

use crate::diagnose::judge::{Judge, Question};
use crate::model::Name;
use crate::model::command::Command;
use crate::model::finding::{Code, Finding, Fix, Severity};
use crate::system::module_file::ModuleFile;

pub fn refusal(judge: &Judge<'_>, file: &ModuleFile) -> Option<Finding> {
    let config = file.is_installed().then(|| judge.target.machine.modprobe())?;
    let (path, command) = config.ban(&file.name)?;
    let finding = Finding::error(Code::Blacklisted, "modprobe is configured not to load it")
        .detail(format!("{path} has it run `{command}` instead. insmod would still load it."))
        .fix(Fix::new(format!("take the line `install {}` out of {path}", file.name)))
        .fix(Fix::new("pass over that line once").run(Command::new(["modprobe", "--ignore-install", &file.name])));
    Some(finding)
}

/// What stops a load that is asked for now, and neither a dependency nor the next boot.
pub fn refusal_now(judge: &Judge<'_>, file: &ModuleFile) -> Option<Finding> {
    let (target, machine) = (judge.target, &judge.target.machine);
    if judge.policy.question != Question::Now {
        return None;
    }
    if target.is_running() && machine.live.modules_disabled && !machine.live.loaded.contains_key(&file.name) {
        let finding = Finding::error(Code::Blacklisted, "the running kernel loads no more modules")
            .detail("kernel.modules_disabled is 1, and only a reboot undoes that.")
            .fix(Fix::new("list it in /etc/modules-load.d, so that it loads before that is set, and reboot"));
        return Some(finding);
    }
    let is_module = |name: &Name| target.inventory.winner(name).is_some() || target.inventory.built_in.contains(name);
    let aliases = file.is_installed().then(|| &machine.modprobe().aliases)?;
    let mut others = aliases.iter().filter(|(name, _)| name.replace('-', "_") == file.name).map(|(_, other)| other);
    let other = others.clone().next().filter(|_| !others.any(is_module))?;
    let finding = Finding::error(Code::Blacklisted, "modprobe is configured not to load it by name")
        .detail(format!("modprobe.d makes its name an alias of {other}, which is no module."))
        .fix(Fix::new(format!("take the line `alias {} {other}` out of modprobe.d", file.name)));
    Some(finding)
}

pub(super) fn caution(judge: &Judge<'_>, file: &ModuleFile) -> Option<Finding> {
    let config = file.is_installed().then(|| judge.target.machine.modprobe())?;
    if let Some((path, command)) = config.install(&file.name) {
        let finding =
            Finding::new(Severity::Note, Code::Assumed, "modprobe runs a command for it, which was taken to load it")
                .detail(format!("{path} has it run `{command}`."));
        return config.ban(&file.name).is_none().then_some(finding);
    }
    let place = config.blacklisted.get(&file.name)?;
    // Distributions blacklist dozens of their own modules on purpose, so a scan only notes it.
    let severity = if judge.policy.question == Question::Now { Severity::Warning } else { Severity::Note };
    let finding =
        Finding::new(severity, Code::Blacklisted, "it is blacklisted, so it loads by name but not for its hardware")
            .fix(Fix::new(format!("to have it load by itself, take it off the blacklist in {place}")));
    Some(finding)
}
