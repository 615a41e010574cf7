//! The in-tree modules in use that a new kernel's packages lack.

use super::dropped::{Dropped, Loss};
use crate::diagnose::cause::{Effect, Lost, Problem};
use crate::formats::kmod;
use crate::model::{Name, Set, module_name};
use crate::system::kernel::inventory::Installed;
use crate::system::kernel::target::Target;
use crate::system::machine::hardware;
use crate::system::machine::needs::Needs;
use crate::system::machine::usage::Reason;

pub fn in_tree(target: &Target, present: &Target, needs: &Needs) -> Vec<(Name, Problem)> {
    let (then, now) = (&target.inventory, &present.inventory);
    let is_gone =
        |copy: &&Installed| copy.is_in_tree_path && needs.by_module.contains_key(&copy.name) && !then.has(&copy.name);
    let gone: Vec<&Installed> = now.all_selected().filter(is_gone).collect();
    if gone.is_empty() || !then.has_in_tree() {
        return Vec::new();
    }
    // Ubuntu and RHEL list every module of the build there, whichever package has it.
    let built: Set<Name> = kmod::paths(&then.index("modules.order")).map(module_name).collect();
    let losses = |aliases: &str| Dropped::new(target, now, aliases, &needs.usage.devices);
    let dropped = losses(&aliases(target, present, &[]));
    let certain: Vec<&Installed> =
        gone.iter().copied().filter(|copy| dropped.loss(&copy.name) == Loss::Certain).collect();
    let dropped = if certain.is_empty() { dropped } else { losses(&aliases(target, present, &certain)) };
    let problem = |copy: &Installed| {
        let (name, is_built) = (&copy.name, built.contains(&copy.name));
        let is_named = matches!(needs.usage.reasons.get(name), Some(Reason::Listed(_)));
        let effect = match dropped.loss(name) {
            _ if is_built => Effect::Refuses,
            Loss::Nothing if !is_named => return None,
            Loss::Certain => Effect::Refuses,
            Loss::Unknown if is_named || needs.is_vital(name) => Effect::Refuses,
            Loss::Nothing | Loss::Unknown => Effect::Undecided,
        };
        Some((name.clone(), Problem::new(effect, Lost::InTree { is_built })))
    };
    gone.into_iter().filter_map(problem).collect()
}

/// The new kernel's `modules.alias`. Its packages have none, and decoding every module takes long. So the modules that
/// stay are taken to keep their aliases, and only those are read that may have taken over from the `lost` ones.
fn aliases(target: &Target, present: &Target, lost: &[&Installed]) -> String {
    let (then, now) = (&target.inventory, &present.inventory);
    let made = then.whole_index("modules.alias");
    if !made.is_empty() {
        return made;
    }
    let index = now.index("modules.alias");
    let kept = kmod::aliases(&index).filter(|(_, module)| then.has(module));
    let subsystem =
        |copy: &Installed| copy.relative.rsplit_once('/').map(|(dir, _)| dir.split('/').take(3).collect::<String>());
    let subsystems: Vec<Option<String>> = lost.iter().map(|copy| subsystem(copy)).collect();
    let may_be_replacement =
        |copy: &&Installed| !lost.is_empty() && (!now.has(&copy.name) || subsystems.contains(&subsystem(copy)));
    let kept: String = kept.map(|(alias, module)| format!("alias {alias} {module}\n")).collect();
    kept + &hardware::aliases_of(then, then.all_selected().filter(may_be_replacement))
}
