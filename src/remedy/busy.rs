//! Remedies for a module or a device that something else holds.

use super::edits;
use super::install::Site;
use super::kinds::{Action, Remedy};
use crate::diagnose::cause::Busy;
use crate::model::Name;
use crate::model::command::Command;

pub fn remedies(cause: &Busy, module: &str, site: Site<'_>) -> Vec<Remedy> {
    match cause {
        // rmmod refuses a module that is still in use, so this takes nothing from a running program.
        Busy::InUse(users, here) => {
            // A log lists a module's users in no order, and they may use each other.
            let logged = (users.len() == 1).then(|| vec![users[0].clone(), module.into()]);
            let order = here.as_ref().map(|here| here.modules.clone()).or(logged).filter(|order| order.len() > 1);
            let unload = |order: Vec<Name>| {
                Remedy::new(Action::Unload(order[..order.len() - 1].to_vec())).run(Command::new(["rmmod"]).args(&order))
            };
            order.map(unload).into_iter().collect()
        }
        // Devices are given to these on purpose, and they may hold others.
        Busy::Bound { module: Some(other), .. } if !other.starts_with("vfio") && other != "pci_stub" => {
            let blacklist =
                edits::append(&[format!("blacklist {other}")], &format!("/etc/modprobe.d/blacklist-{other}.conf"), 0);
            let initramfs = site.command(|commands| &commands.regenerate_initramfs);
            vec![Remedy::new(Action::Blacklist(other.clone())).run(blacklist).run_all(initramfs)]
        }
        Busy::Bound { .. } => Vec::new(),
    }
}
