//! What modprobe's configuration, and the running machine's, do to a load.
//!
//! modprobe knows a module by the name of its file, whatever name is inside.

use super::context::{Context, LoadTime};
use crate::diagnose::cause::{Assumption, Blocked, Effect, Problem, Unknown};
use crate::diagnose::evidence::Evidence;
use crate::model::module_name;
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::target::Target;

pub fn refusal(target: &Target, file: &ModuleFile) -> Option<Problem> {
    let line = file.is_installed().then(|| target.modprobe.disabled_by(&module_name(&file.display)))?;
    Some(Problem::new(
        Effect::Refuses,
        line.cloned().map(Blocked::ByInstallLine).or_else(|| unsupported(target, file))?,
    ))
}

fn unsupported(target: &Target, file: &ModuleFile) -> Option<Blocked> {
    Some(Blocked::Unsupported(Some(target.modprobe.forbids_as_unsupported(&file.module)?.to_owned())))
}

/// A file that cannot be read may disable the module.
pub fn unread_configuration(target: &Target, file: &ModuleFile) -> Option<Problem> {
    let unread = file.is_installed().then(|| &target.machine.modprobe().unread).filter(|unread| !unread.is_empty())?;
    Some(Problem::new(Effect::Undecided, Unknown::ModprobeConfig).with(unread.iter().cloned().map(Evidence::NotRead)))
}

/// What stops a load that is asked for now, and neither a dependency nor the next boot.
pub fn refusal_now(context: &Context<'_>, file: &ModuleFile) -> Option<Problem> {
    let (target, live) =
        (Some(context.target).filter(|_| context.options.time == LoadTime::Now)?, &context.target.machine.live);
    if target.is_running() && live.modules_disabled && !live.loaded.contains_key(&file.name) {
        return Some(Problem::new(Effect::Refuses, Blocked::ModulesDisabled));
    }
    let others = file.is_installed().then(|| target.modprobe.configured_aliases(&module_name(&file.display)))?;
    let other = others.first().filter(|_| !others.iter().any(|name| target.inventory.has(name)))?;
    Some(Problem::new(Effect::Refuses, Blocked::ByAlias(other.clone())))
}

pub fn caution(context: &Context<'_>, file: &ModuleFile) -> Option<Problem> {
    let target = context.target;
    if !file.is_installed() {
        return Some(Problem::new(Effect::Warns, unsupported(target, file)?));
    }
    if let Some(line) = target.modprobe.install_line(&module_name(&file.display)) {
        return (!line.disables()).then(|| Problem::new(Effect::Notes, Assumption::InstallLoads(line.clone())));
    }
    // Distributions blacklist dozens of their own modules on purpose, so a scan only notes it.
    let effect = if context.options.time == LoadTime::Now { Effect::Warns } else { Effect::Notes };
    Some(Problem::new(
        effect,
        Blocked::Blacklisted(target.machine.modprobe().blacklisted.get(&module_name(&file.display))?.clone()),
    ))
}
