//! A rebuild under DKMS: a lasting setting in `/etc/dkms`, then build, check and install.

use super::own_files::append;
use super::{Rebuild, Settings, missing_headers};
use crate::model::command::{CURRENT_FOLDER, Command};
use crate::model::finding::Fix;
use crate::system::dkms::{Package, SETTINGS_FOLDER, settings_file, statements};
use crate::system::root::Root;

/// What DKMS runs for a package that sets no `MAKE[0]`.
const DEFAULT_MAKE: &str = "make -C $kernel_source_dir M=$dkms_tree/$module/$module_version/build";

impl Rebuild<'_> {
    pub(super) fn with_dkms(&self, package: &Package, settings: &Settings) -> Fix {
        let (target, root) = (self.target, self.target.root());
        // A file that DKMS reads later would undo the setting.
        let last_word = package.later_settings(root).into_iter().rfind(|file| {
            let is_for_here = file.ends_with(&format!("-{}.conf", package.version)) || file.contains(&target.name);
            is_for_here && root.text(file).is_some_and(|text| make_lines(&text).next().is_some())
        });
        let file = last_word.unwrap_or_else(|| settings_file(&package.name));
        let is_new = |(line, file): &(String, String)| !root.text(file).is_some_and(|text| is_in_effect(line, &text));
        let lines =
            self.dkms_setting(settings).map(|line| (line, file)).into_iter().chain(settings.own_dkms_lines.clone());
        let dkms = |action: &str| Command::new(["dkms", action, &package.id(), "-k", &target.name, "--force"]);
        // `install --force` passes over any gate, so the new build is judged in between.
        let check = Command::new(["modcheck", "dkms", "check", &package.id(), "-k", &target.name]);
        Fix::new(format!("have DKMS {}", self.purpose()))
            .run_all(missing_headers(target))
            .run_all(self.table_commands(settings, SETTINGS_FOLDER))
            .run_all(settings.relinks.clone())
            .run_all(lines.filter(is_new).map(|(line, file)| append(&line, &file)))
            .run(dkms("build").join("&&", check).join("&&", dkms("install")))
    }

    /// A line for `/etc/dkms/NAME.conf`, which DKMS reads as bash after the package's own `dkms.conf`.
    pub(super) fn dkms_setting(&self, settings: &Settings) -> Option<String> {
        let target = self.target;
        let providers = self.stacks().filter_map(|stack| stack.dkms_package(target));
        let providers = providers.filter(|package| package.is_autoinstalled(target.root()));
        let parts: Vec<String> = providers.map(install_first).chain(self.change_to_make(settings)).collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    fn change_to_make(&self, settings: &Settings) -> Option<String> {
        if settings.make.is_empty() {
            return None;
        }
        let words = settings.make.iter().map(|word| self.for_any_kernel(word)).collect::<Vec<_>>().join(" ");
        let tables: Vec<String> = settings.tables.iter().map(|table| self.for_any_kernel(table)).collect();
        // A kernel that lacks the provider gets the plain build.
        let condition = match !tables.is_empty() && tables.iter().all(|table| table.contains("$kernelver")) {
            true => tables.iter().map(|table| format!("[ -e {table} ]")).collect::<Vec<_>>().join(" && "),
            false => format!("[ \"$kernelver\" = {} ]", Command::new([&self.target.name])),
        };
        let change = match self.dkms.is_none_or(|package| has_simple_make(package, self.target.root())) {
            true => format!("MAKE[0]=\"${{MAKE[0]:-{DEFAULT_MAKE}}} {words}\""),
            // Every make in the line reads MAKEFLAGS as if it were on its command line. DKMS adds its own two
            // arguments only to a line that starts with make, which this one no longer does.
            false => format!(
                "MAKE[0]=\"${{MAKE[0]:-{DEFAULT_MAKE}}}\"; for i in \"${{!MAKE[@]}}\"; do \
                 MAKE[i]=\"export MAKEFLAGS='-- {words}'; \
                 ${{MAKE[i]/#make /make -j$parallel_jobs KERNELRELEASE=$kernelver }}\"; done"
            ),
        };
        Some(format!("if {condition}; then {change}; fi"))
    }

    /// A plain word, with its paths changed to follow the kernel and the provider's version.
    fn for_any_kernel(&self, word: &str) -> String {
        let (kernel, dkms) = (&self.target.name, self.target.machine.dkms());
        let mut word = format!("{word}/").replace(CURRENT_FOLDER, SETTINGS_FOLDER);
        for package in &dkms.packages {
            let Some(build) = package.build_for(kernel).filter(|build| build.is_installed) else { continue };
            let active = format!("{}/{}/kernel-$kernelver-$arch/", dkms.tree, package.name);
            word = word.replace(&format!("{}/{kernel}/{}/", package.folder, build.arch), &active);
        }
        word = word.replace(&format!("/{kernel}/"), "/$kernelver/");
        word.pop();
        word
    }
}

/// Has a provider installed for a new kernel before the package is built for it.
///
/// `BUILD_DEPENDS` will not do: DKMS 3.0 orders packages before it reads `/etc/dkms/NAME.conf`, and every version
/// leaves the package unbuilt if the provider does not build for that kernel.
fn install_first(provider: &Package) -> String {
    let name = Command::new([&provider.name]);
    format!(
        "if [[ $action =~ autoinstall|kernel_postinst && ! -e $dkms_tree/$module/$module_version/$kernelver/$arch \
         && -d $dkms_tree/{name} && ! -e $dkms_tree/{name}/kernel-$kernelver-$arch ]]; \
         then dkms install -m {name} -v \"$(ls -v \"$dkms_tree\"/{name} | grep \"^[0-9]\" | tail -n 1)\" -k \"$kernelver\" >&2; fi"
    )
}

fn make_lines(script: &str) -> impl Iterator<Item = &str> {
    let sets_make = |line: &&str| {
        ["MAKE=", "MAKE+=", "MAKE[", "MAKE_MATCH"].iter().any(|start| {
            line.match_indices(start).any(|(at, _)| !line[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_'))
        })
    };
    statements(script).filter(sets_make)
}

/// Whether a script holds a line, with nothing after it that sets the build command anew.
fn is_in_effect(line: &str, script: &str) -> bool {
    let lines: Vec<&str> = statements(script).collect();
    let position = lines.iter().rposition(|statement| *statement == line);
    position.is_some_and(|position| lines[position + 1..].iter().all(|later| make_lines(later).next().is_none()))
}

/// Whether a package builds with one plain make, to which words can be appended.
fn has_simple_make(package: &Package, root: &Root) -> bool {
    let files = [settings_file(&package.name)].into_iter().chain(package.later_settings(root));
    let scripts: Vec<String> =
        [package.config(root)].into_iter().chain(files.filter_map(|file| root.text(file))).collect();
    let includes_another = |line: &str| line.starts_with(". ") || line.starts_with("source ");
    let is_an_earlier_fix = |line: &str| line.contains(&format!(":-{DEFAULT_MAKE}}} "));
    scripts.iter().all(|script| {
        !statements(script).any(includes_another)
            && make_lines(script).all(|line| is_an_earlier_fix(line) || is_one_make(line))
    })
}

fn is_one_make(line: &str) -> bool {
    let value = |keys: [&str; 2]| {
        let value = keys.iter().find_map(|key| line.strip_prefix(key))?.strip_prefix('"')?.strip_suffix('"')?;
        (!value.contains([';', '&', '|', '>', '#', '`'])).then_some(value)
    };
    let runs_make = |command: &str| matches!(command.split(' ').next(), Some("make" | "'make'"));
    value(["MAKE[0]=", "MAKE="]).is_some_and(runs_make) || value(["MAKE[0]+=", "MAKE+="]).is_some()
}
