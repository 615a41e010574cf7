//! kmod's text files: `depmod.d`, `modprobe.d` and the indexes that depmod writes.

use crate::model::kmod::{DepmodConfig, ModprobeConfig};
use crate::model::{Name, module_name};

/// The words of each directive. Like kmod, this joins continued lines and passes over what it does not know.
fn directives(text: &str) -> Vec<Vec<String>> {
    let joined = text.replace("\\\r\n", "").replace("\\\n", "");
    let lines = joined.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.map(|line| line.split_whitespace().map(str::to_owned).collect()).collect()
}

/// Adds one file of `depmod.d`, keeping the lines that apply to `release`.
pub fn add_depmod_config(config: &mut DepmodConfig, text: &str, release: &str) {
    let applies =
        |pattern: &str| pattern == "*" || regex_lite::Regex::new(pattern).is_ok_and(|regex| regex.is_match(release));
    for words in directives(text) {
        match words.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
            ["search", folders @ ..] => config.search.extend(folders.iter().map(|folder| folder.to_string())),
            ["exclude", folders @ ..] => config.excluded.extend(folders.iter().map(|folder| folder.to_string())),
            ["override", name, kernels, folder, ..] if applies(kernels) => {
                config.overrides.push(format!("{folder}/{name}"))
            }
            ["external", kernels, folder, ..] if applies(kernels) => config.external.push(folder.to_string()),
            _ => {}
        }
    }
}

/// Adds one file of `modprobe.d`, which the target knows as `file`.
pub fn add_modprobe_config(config: &mut ModprobeConfig, text: &str, file: &str) {
    for words in directives(text) {
        match words.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
            ["blacklist", name, ..] => {
                config.blacklisted.entry(module_name(name)).or_insert_with(|| file.to_owned());
            }
            ["install", name, command @ ..] if !command.is_empty() => {
                config.installs.entry(module_name(name)).or_insert_with(|| (file.to_owned(), command.join(" ")));
            }
            ["softdep", name, _, ..] => {
                config.with_softdep.insert(module_name(name));
            }
            ["alias", pattern, name, ..] => config.aliases.push((pattern.to_string(), module_name(name))),
            _ => {}
        }
    }
}

/// The patterns and modules of `modules.alias` or `modules.symbols`.
pub fn aliases(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| line.trim_ascii_end().strip_prefix("alias ")?.rsplit_once(' '))
}

/// The paths of `modules.order`, `modules.builtin` or `modules.dep`.
pub fn paths(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .map(|line| line.split_once(':').map_or(line, |(path, _)| path).trim_ascii())
        .filter(|path| !path.is_empty())
}

/// The modules that a file of `modules-load.d`, or `/etc/modules`, asks for.
pub fn boot_modules(text: &str) -> impl Iterator<Item = Name> {
    text.lines()
        .filter_map(|line| line.split_whitespace().next())
        .filter(|word| !word.starts_with(['#', ';']))
        .map(module_name)
}

/// A module's file name without `.ko` and its compression suffix, or nothing for any other file.
pub fn module_stem(file: &str) -> Option<&str> {
    [".ko", ".ko.xz", ".ko.zst", ".ko.gz"].iter().find_map(|suffix| file.strip_suffix(suffix))
}
