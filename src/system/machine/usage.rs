//! The modules that a machine uses: those loaded now, those that boot asks for, and the drivers of its hardware.

use std::cell::LazyCell;
use std::sync::Arc;

use indexmap::IndexMap;

use super::hardware::{self, Devices};
use crate::formats::kmod;
use crate::model::error::Error;
use crate::model::{Name, Set, module_name};
use crate::system::kernel::inventory::Inventory;
use crate::system::kernel::modprobe::Named;
use crate::system::kernel::target::Target;

pub struct Usage {
    /// By the names of their files, as modprobe knows them, and roughly in the order of loading.
    pub reasons: IndexMap<Name, Reason>,
    /// Those of them that are loaded now.
    pub loaded: Set<Name>,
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
        let running = LazyCell::new(|| target.running_inventory());
        let names = Names { target, running: &|| running.as_ref() };
        let mut reasons: IndexMap<Name, Reason> =
            live.loaded.keys().flat_map(|name| names.of_loaded(name)).map(|name| (name, Reason::Loaded)).collect();
        let loaded = reasons.keys().cloned().collect();
        let saved = target.machine.saved.iter().flat_map(|saved| &saved.in_use);
        reasons.extend(saved.flat_map(|name| names.of_loaded(name)).map(|name| (name, Reason::Loaded)));

        let mut lists = vec![("The kernel's command line".to_owned(), live.command_line.modules_to_load())];
        lists.extend(root.drop_ins("modules-load.d", &mut unread));
        lists.extend(root.probe_text("/etc/modules").noting(&mut unread).map(|text| ("/etc/modules".to_owned(), text)));
        for (path, text) in lists {
            let reason = Reason::Listed(path.into());
            // systemd and udev both skip a blacklisted module.
            let listed = kmod::boot_modules(&text).filter(|name| !modprobe.blacklisted.contains_key(name));
            reasons.extend(listed.flat_map(|listed| names.of_listed(listed)).map(|name| (name, reason.clone())));
        }
        let mut drivers: Vec<Name> = hardware::drivers(&target.inventory, &devices).into_iter().collect();
        let by_alias = modprobe.aliases.iter().filter(|(pattern, _)| devices.any_matches(pattern));
        let by_alias = by_alias.filter(|(_, name)| !modprobe.blacklisted.contains_key(name));
        drivers.extend(by_alias.flat_map(|(_, name)| names.by_install_line(name)));
        drivers.sort();
        for name in drivers
            .into_iter()
            .filter(|name| !modprobe.blacklisted.contains_key(name) && target.modprobe.disabled_by(name).is_none())
        {
            reasons.entry(name).or_insert(Reason::Hardware);
        }
        Usage { reasons, loaded, devices, unread }
    }
}

/// From the names that the kernel and the configuration have for modules, to those of their files.
struct Names<'a, 'r> {
    target: &'a Target,
    running: &'a dyn Fn() -> Option<&'r Inventory>,
}

impl Names<'_, '_> {
    /// The modules that modprobe finds for a name, or that name if there are none.
    fn found(&self, name: Name) -> Vec<Name> {
        let file_name = |module: Named| match module {
            Named::File(file) => module_name(&file.display),
            Named::BuiltIn(name) => name,
            Named::Dangling(link) => link.name,
        };
        match self.target.modprobe.find(&name) {
            Ok(modules) if !modules.is_empty() => modules.into_iter().map(file_name).collect(),
            _ => vec![name],
        }
    }

    /// What the command can do without counts only where this kernel or the running one has it.
    fn by_install_line(&self, name: &str) -> Vec<Name> {
        let is_known = |name: &Name| self.target.inventory.has(name) || (self.running)().is_some_and(|it| it.has(name));
        let requests = self.target.modprobe.requests(name).into_iter();
        requests
            .flat_map(|it| self.found(it.name).into_iter().filter(move |name| !it.is_optional || is_known(name)))
            .collect()
    }

    /// An `install` line can make a name stand for more modules, for others, or for a mere command.
    fn of_listed(&self, listed: Name) -> Vec<Name> {
        let modprobe = &self.target.modprobe;
        let of_name = |name: Name| {
            let is_command = || {
                modprobe.install_line(&name).is_some_and(|line| !line.mentions(&name))
                    && modprobe.find(&name).is_ok_and(|found| found.is_empty())
            };
            let is_loaded = modprobe.substitutes(&name).is_empty() && !is_command();
            [self.by_install_line(&name), if is_loaded { self.found(name) } else { Vec::new() }].concat()
        };
        modprobe.unaliased(&listed).into_iter().flat_map(of_name).collect()
    }

    fn of_loaded(&self, name: &Name) -> Vec<Name> {
        let is_substituted = !self.target.modprobe.substitutes(name).is_empty();
        let files = if is_substituted { self.by_install_line(name) } else { Vec::new() };
        if !files.is_empty() {
            return files;
        }
        let inventory = &self.target.inventory;
        let here = inventory.known_as(name);
        let copy = here.or_else(|| (!inventory.has(name)).then(self.running)??.known_as(name));
        vec![copy.map_or(name, |copy| &copy.name).clone()]
    }
}
