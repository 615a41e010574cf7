//! The modules that a machine uses: those loaded now, those that boot asks for, and the drivers of its hardware.

use std::sync::Arc;

use indexmap::IndexMap;

use super::hardware::{self, Devices};
use crate::formats::kmod;
use crate::model::error::Error;
use crate::model::{Name, module_name};
use crate::system::kernel::modprobe::Named;
use crate::system::kernel::target::Target;

pub struct Usage {
    /// Roughly in the order of loading.
    pub reasons: IndexMap<Name, Reason>,
    pub devices: Devices,
    /// The lists that could not be read, and may name any module.
    pub unread: Vec<Error>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Reason {
    /// In this file, to be loaded at boot.
    Listed(Arc<str>),
    Loaded,
    Hardware,
}

impl Usage {
    pub fn of(target: &Target) -> Usage {
        let (root, live, modprobe) = (target.root(), &target.machine.live, target.machine.modprobe());
        let (devices, mut unread) = (Devices::read(root), live.unread_usage.clone());
        let mut reasons: IndexMap<Name, Reason> =
            live.loaded.keys().map(|name| (name.clone(), Reason::Loaded)).collect();
        let saved = target.machine.saved.iter().flat_map(|saved| &saved.in_use);
        reasons.extend(saved.map(|name| (name.clone(), Reason::Loaded)));

        let mut lists = vec![("The kernel's command line".to_owned(), live.command_line.modules_to_load())];
        lists.extend(root.drop_ins("modules-load.d", &mut unread));
        lists.extend(root.probe_text("/etc/modules").noting(&mut unread).map(|text| ("/etc/modules".to_owned(), text)));
        for (path, text) in lists {
            let reason = Reason::Listed(path.into());
            // systemd and udev both skip a blacklisted module.
            let listed = kmod::boot_modules(&text).filter(|name| !modprobe.blacklisted.contains_key(name));
            reasons.extend(listed.flat_map(|listed| modules_for(target, listed)).map(|name| (name, reason.clone())));
        }
        let mut drivers: Vec<Name> = hardware::drivers(&target.inventory, &devices).into_iter().collect();
        drivers.sort();
        for name in drivers
            .into_iter()
            .filter(|name| !modprobe.blacklisted.contains_key(name) && target.modprobe.disabled_by(name).is_none())
        {
            reasons.entry(name).or_insert(Reason::Hardware);
        }
        Usage { reasons, devices, unread }
    }
}

/// The modules that a name in a list stands for. An `install` line can make a name stand for a mere command.
fn modules_for(target: &Target, listed: Name) -> Vec<Name> {
    let name = |module: Named| match module {
        Named::File(file) => module_name(&file.display),
        Named::BuiltIn(name) => name,
        Named::Dangling(link) => link.name,
    };
    match target.modprobe.lookup(&listed) {
        Ok(modules) if !modules.is_empty() => modules.into_iter().map(name).collect(),
        _ if target.modprobe.install_line(&listed).is_some_and(|line| !line.mentions(&listed)) => Vec::new(),
        _ => vec![listed],
    }
}
