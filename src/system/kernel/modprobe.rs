//! What modprobe makes of a name, on one kernel.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::inventory::Inventory;
use super::module_file::ModuleFile;
use super::module_tree::DanglingLink;
use crate::formats::kmod;
use crate::model::Name;
use crate::model::distinct;
use crate::model::error::{Error, Result};
use crate::model::kmod::{Install, ModprobeConfig, Softdep, matches};
use crate::model::module::Module;
use crate::system::machine::Machine;

const SOFTDEPS: &str = "modules.softdep";

pub struct Modprobe {
    pub machine: Arc<Machine>,
    pub inventory: Arc<Inventory>,
    /// Whether the kernel may have SUSE's notion of supported modules.
    pub knows_support: bool,
    pub own_softdeps: OnceLock<Vec<Softdep>>,
}

/// What modprobe would make of a name.
pub enum Named {
    File(Arc<ModuleFile>),
    BuiltIn(Name),
    /// Only a link to a file that is gone.
    Dangling(DanglingLink),
}

impl Named {
    pub fn file(&self) -> Option<&Arc<ModuleFile>> {
        if let Named::File(file) = self { Some(file) } else { None }
    }
}

/// The modules whose patterns match a name.
fn aliased<'a>(aliases: impl Iterator<Item = (&'a str, &'a str)>, name: &str) -> Vec<Name> {
    distinct(aliases.filter(|(pattern, _)| matches(pattern, name)).map(|(_, module)| module.replace('-', "_").into()))
}

impl Modprobe {
    /// What `alias` lines make of a name. They come before the module of that name.
    pub fn configured_aliases(&self, name: &str) -> Vec<Name> {
        aliased(self.machine.modprobe().aliases.iter().map(|(pattern, module)| (&**pattern, &**module)), name)
    }

    /// The modules, installed or else built in, that claim a name as their alias.
    pub fn module_aliases(&self, name: &str) -> Vec<Name> {
        let index = |file: &str| self.inventory.index(file);
        let installed = aliased(kmod::aliases(&index("modules.alias")), name);
        match installed.is_empty() {
            true => aliased(kmod::built_in_aliases(&index("modules.builtin.modinfo")), name),
            false => installed,
        }
    }

    /// The first `softdep` line that matches. kmod reads the kernel's own as one more file of `modprobe.d`.
    pub fn softdep(&self, module: &str) -> Option<&Softdep> {
        let own = self.own_softdeps.get_or_init(|| {
            let mut config = ModprobeConfig::default();
            kmod::add_modprobe_config(&mut config, &self.inventory.index(SOFTDEPS), SOFTDEPS);
            config.softdeps
        });
        let lines = self.machine.modprobe().softdeps.iter().chain(own).filter(|line| matches(&line.pattern, module));
        lines.min_by_key(|line| line.file.rsplit('/').next())
    }

    /// The command that modprobe runs in place of loading a module. A softdep that names something cancels it.
    pub fn install_line(&self, module: &str) -> Option<&Install> {
        let installs = &self.machine.modprobe().installs;
        let line = installs.iter().find(|line| matches(&line.pattern, module))?;
        let resolves = |name: &String| {
            let normal = name.replace('-', "_");
            self.inventory.has(&normal)
                || installs.iter().any(|line| line.pattern.replace('-', "_") == normal)
                || !self.configured_aliases(name).is_empty()
                || !self.module_aliases(name).is_empty()
        };
        self.softdep(module).is_none_or(|softdep| !softdep.names.iter().any(resolves)).then_some(line)
    }

    /// The same, if that command loads nothing.
    pub fn disabled_by(&self, module: &str) -> Option<&Install> {
        self.install_line(module).filter(|line| line.disables())
    }

    /// The file that has SUSE's modprobe refuse this module, which neither SUSE nor a partner supports.
    pub fn forbids_as_unsupported(&self, module: &Module) -> Option<&str> {
        let is_supported = || matches!(module.tag("supported"), Some("yes" | "external"));
        self.machine.modprobe().forbids_unsupported.as_deref().filter(|_| self.knows_support && !is_supported())
    }

    /// Finds a module as modprobe does: by a configured alias, by its name, as a built-in, or by an alias of its own.
    pub fn lookup(&self, typed: &str) -> Result<Vec<Named>> {
        let wanted: Name = typed.replace('-', "_").into();
        let find = |name: &Name| {
            let built_in = || self.inventory.built_in.contains(name).then(|| Ok(Named::BuiltIn(name.clone())));
            let dangling = || self.inventory.dangling.iter().find(|link| link.name == *name).cloned();
            self.inventory
                .module(name)
                .map(|file| file.map(Named::File))
                .or_else(built_in)
                .or_else(|| Some(Ok(Named::Dangling(dangling()?))))
        };
        let mut found: Vec<Named> = self.configured_aliases(typed).iter().filter_map(find).collect::<Result<_>>()?;
        if found.is_empty() {
            found.extend(find(&wanted).transpose()?);
        }
        if found.is_empty() {
            found = self.module_aliases(typed).iter().filter_map(find).collect::<Result<_>>()?;
        }
        Ok(found)
    }

    /// The same, with an error for a name that stands for nothing.
    pub fn named(&self, typed: &str, kernel: &str) -> Result<Vec<Named>> {
        let found = self.lookup(typed)?;
        if found.is_empty() { Err(self.no_such_module(typed, kernel)) } else { Ok(found) }
    }

    fn no_such_module(&self, typed: &str, kernel: &str) -> Error {
        let wanted = &typed.replace('-', "_");
        if let Some(error) = self.inventory.unreadable.first() {
            return Error::new(format!("no module {typed} was found for {kernel}, but not all was read: {error}"));
        }
        let distances =
            self.inventory.all_selected().map(|copy| (strsim::damerau_levenshtein(wanted, &copy.name), &copy.name));
        let hint = match distances.filter(|(distance, _)| *distance <= (wanted.len() / 3).min(3)).min() {
            _ if Path::new(typed).exists() => format!("; for the file or directory of that name, write ./{typed}"),
            Some((_, nearest)) => format!("; did you mean {nearest}?"),
            None => String::new(),
        };
        Error::new(format!("no module {typed} is installed for {kernel}{hint}"))
    }
}
