//! A module that could not be unloaded, and a device that another driver has.

use super::candidates::{candidates, fails};
use super::module_log::ModuleLog;
use crate::diagnose::cause::{Busy, Problem};
use crate::log::messages::Message;
use crate::model::{Name, distinct, module_name};
use crate::system::machine::holders;

pub fn explain(log: &ModuleLog<'_>) -> Vec<Problem> {
    let running = log.facts.machine.target(log.kernel()).filter(|target| target.is_running());
    let machine = running.map(|target| &*target.machine);
    let (mut users, mut in_use, mut bound) = (Vec::new(), None, Vec::new());
    for (message, seen) in &log.messages {
        match message {
            Message::InUse(names) => {
                users.extend(names.iter().cloned());
                in_use.get_or_insert(*seen);
            }
            Message::Bound { address, driver } => bound.push((address, driver, *seen)),
            _ => {}
        }
    }
    let in_use = in_use.map(|seen| {
        let here = machine.zip(log.module.as_ref()).and_then(|(machine, module)| holders::of_module(machine, module));
        (Busy::InUse(distinct(users), here), seen)
    });
    let bound = bound.into_iter().min_by_key(|(_, driver, _)| driver.is_none()).map(|(address, driver, seen)| {
        let here = || holders::of_gpu(&machine?.root, address.as_deref());
        (Busy::Bound { address: address.clone(), module: driver.as_deref().map(module_of).or_else(here) }, seen)
    });
    in_use.into_iter().chain(bound).flat_map(|(cause, seen)| candidates(vec![fails(cause)], Some(seen), None)).collect()
}

/// A driver that is written in Rust has the name of its type, as `NovaCore` in the module `nova_core`.
fn module_of(driver: &str) -> Name {
    let mut name = String::new();
    for c in driver.chars() {
        name.extend((c.is_ascii_uppercase() && name.ends_with(char::is_alphanumeric)).then_some('_'));
        name.push(c.to_ascii_lowercase());
    }
    module_name(&name)
}
