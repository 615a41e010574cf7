//! How depmod and modprobe are configured.

use super::{Map, Name, Set};

#[derive(Clone, Debug, Default)]
pub struct DepmodConfig {
    /// Folders below the kernel's, best first, and the keywords `built-in` and `external`.
    pub search: Vec<String>,
    /// Paths below the kernel's folder, without a suffix, that win outright. The last is best.
    pub overrides: Vec<String>,
    /// Trees outside the kernel's folder.
    pub external: Vec<String>,
    /// Names of folders that are not searched.
    pub excluded: Vec<String>,
}

impl DepmodConfig {
    /// How much depmod prefers a file: lower wins. `stem` is its path without the suffix, below the kernel's folder
    /// or, for an external tree, absolute.
    pub fn rank(&self, stem: &str) -> usize {
        if let Some(position) = self.overrides.iter().rev().position(|path| path == stem) {
            return position;
        }
        let default = ["updates".to_owned()];
        let search = if self.search.is_empty() { &default[..] } else { &self.search };
        let covers = |folder: &String| match folder.as_str() {
            "external" => stem.starts_with('/'),
            folder => stem.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/')),
        };
        let unlisted = || search.iter().position(|folder| folder == "built-in");
        self.overrides.len() + search.iter().position(covers).or_else(unlisted).unwrap_or(search.len())
    }
}

#[derive(Clone, Debug, Default)]
pub struct ModprobeConfig {
    /// Modules that are not loaded for their hardware, and the file that says so.
    pub blacklisted: Map<Name, String>,
    /// Modules for which a command is run instead: the file that says so, and the command.
    pub installs: Map<Name, (String, String)>,
    /// A `softdep` line makes modprobe ignore the module's `install` line.
    pub with_softdep: Set<Name>,
    /// Patterns, and the module that each stands for.
    pub aliases: Vec<(String, Name)>,
}

impl ModprobeConfig {
    /// The file and the command that modprobe runs in place of loading a module.
    pub fn install(&self, module: &str) -> Option<&(String, String)> {
        self.installs.get(module).filter(|_| !self.with_softdep.contains(module))
    }

    /// Whether a name stands for a command that has no use for a module of that name.
    pub fn is_only_a_command(&self, name: &str) -> bool {
        let names_it = |command: &str| {
            command.replace('-', "_").split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
        };
        self.install(name).is_some_and(|(_, command)| !names_it(command))
    }

    /// The same as `install`, if that command loads nothing, which is the usual way to ban a module.
    pub fn ban(&self, module: &str) -> Option<&(String, String)> {
        self.install(module).filter(|(_, command)| loads_nothing(command))
    }
}

fn loads_nothing(script: &str) -> bool {
    let mut open_quote: Option<char> = None;
    let is_unquoted = |c: &char| {
        let was_open = open_quote.is_some();
        open_quote =
            if was_open { open_quote.filter(|quote| quote != c) } else { Some(*c).filter(|c| "\"'".contains(*c)) };
        !was_open && open_quote.is_none()
    };
    let unquoted: String = script.chars().filter(is_unquoted).collect();
    let commands = unquoted.split(" #").next().unwrap_or_default().replace(">&", ">");
    let mut programs = commands.split([';', '&', '|']).filter_map(|command| command.split_whitespace().next());
    let is_inert = |path: &str| {
        matches!(path.rsplit('/').next(), Some("true" | "false" | ":" | "exit" | "echo" | "printf" | "logger"))
    };
    !script.contains("$(") && !script.contains('`') && programs.all(is_inert)
}
