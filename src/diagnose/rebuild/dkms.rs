//! A rebuild under DKMS: a lasting setting in `/etc/dkms`, then build, check and install.

use super::own_files::append;
use super::{Rebuild, Settings, missing_headers};
use crate::model::command::{CURRENT_FOLDER, Command};
use crate::model::finding::Fix;
use crate::system::dkms::Package;

/// What DKMS runs for a package that sets no `MAKE[0]`.
const DEFAULT_MAKE: &str = "make -C $kernel_source_dir M=$dkms_tree/$module/$module_version/build";

impl Rebuild<'_> {
    pub(super) fn with_dkms(&self, package: &Package, settings: &Settings) -> Fix {
        let (target, root) = (self.target, self.target.root());
        let file = format!("/etc/dkms/{}.conf", package.name);
        let is_new = |(line, file): &(String, String)| !root.text(file).is_some_and(|text| text.contains(line));
        let lines =
            self.dkms_setting(settings).map(|line| (line, file)).into_iter().chain(settings.own_dkms_lines.clone());
        let dkms = |action: &str| Command::new(["dkms", action, &package.id(), "-k", &target.name, "--force"]);
        let arch = target.values.get("arch").unwrap_or_default();
        let built = format!("{}/{}/{arch}/module", package.folder, target.name);
        // `install --force` passes over any gate, so the new build is judged in between.
        let check = Command::new(["modcheck", "check", "--kernel", &target.name, &built]);
        Fix::new(format!("have DKMS {}", self.purpose()))
            .run_all(missing_headers(target))
            .run_all(self.table_commands(settings, "/etc/dkms"))
            .run_all(settings.relinks.clone())
            .run_all(lines.filter(is_new).map(|(line, file)| append(&line, &file)))
            .run(dkms("build").join("&&", check).join("&&", dkms("install")))
    }

    /// A line for `/etc/dkms/NAME.conf`, which DKMS reads as bash after the package's own `dkms.conf`.
    pub(super) fn dkms_setting(&self, settings: &Settings) -> Option<String> {
        let kernel = self.target.name.as_str();
        let for_any_kernel =
            |text: &String| text.replace(CURRENT_FOLDER, "/etc/dkms").replace(&format!("/{kernel}/"), "/$kernelver/");
        let words: Vec<String> = settings.make.iter().map(|word| for_any_kernel(&format!("{word}/"))).collect();
        let words = words.iter().map(|word| &word[..word.len() - 1]).collect::<Vec<_>>().join(" ");
        let tables: Vec<String> = settings.tables.iter().map(for_any_kernel).collect();
        // A kernel that lacks the provider gets the plain build.
        let condition = match tables.iter().all(|table| table.contains("$kernelver")) {
            true => tables.iter().map(|table| format!("[ -e {table} ]")).collect::<Vec<_>>().join(" && "),
            false => format!("[ \"$kernelver\" = {} ]", Command::new([kernel])),
        };
        let change = match self.dkms.is_none_or(|package| has_simple_make(&package.config(self.target.root()))) {
            true => format!("MAKE[0]=\"${{MAKE[0]:-{DEFAULT_MAKE}}} {words}\""),
            // Every make in the line reads MAKEFLAGS as if it were on its command line.
            false => format!(
                "MAKE[0]=\"${{MAKE[0]:-{DEFAULT_MAKE}}}\"; for i in \"${{!MAKE[@]}}\"; do \
                 MAKE[i]=\"export MAKEFLAGS='-- {words}'; ${{MAKE[i]/#make /make -j$(nproc) KERNELRELEASE=$kernelver }}\"; done"
            ),
        };
        let mut parts: Vec<String> = Vec::new();
        parts.extend((!words.is_empty()).then(|| format!("if {condition}; then {change}; fi")));
        let providers = self.stacks().filter_map(|stack| stack.dkms_package(self.target));
        parts.extend(providers.map(|package| Command::new([&package.name])).map(|name| {
            format!(
                "if [ \"$action\" = autoinstall ] && [ -d \"$dkms_tree\"/{name} ]; then BUILD_DEPENDS+=({name}); fi"
            )
        }));
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}

/// Whether a `dkms.conf` builds with one plain make, to which words can be appended.
fn has_simple_make(config: &str) -> bool {
    let mut lines = config.lines().map(str::trim).filter(|line| !line.starts_with('#') && line.contains("MAKE"));
    lines.all(|line| {
        let value = ["MAKE[0]=", "MAKE="].iter().find_map(|key| line.strip_prefix(key));
        let command = value.and_then(|value| value.strip_prefix('"')?.strip_suffix('"'));
        command.is_some_and(|command| {
            command.trim_start_matches('\'').starts_with("make") && !command.contains([';', '&', '|', '>', '#', '`'])
        })
    })
}
