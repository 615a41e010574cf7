//! Whether DKMS will get as far as a gate. It installs with a mere warning when it cannot run a hook.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use super::block::{Block, DEEPEST_SOURCE, SplitFile, USUAL_PROGRAMS};
use super::contents;
use crate::system::dkms::{self, Dkms, FORCE_LISTS, Package, settings_file, statements};
use crate::system::io::root::Root;

/// Reads a package's files one after another, each in a subshell, and starts the hook that they leave.
const DRY_RUN: &str = r#"
dkms_tree=$1 module=$2 module_version=$3 kernelver=$(uname -r) arch=$(uname -m)
directory=$dkms_tree/$module/$module_version/source
for file in "$directory/dkms.conf" "${@:4}"; do
    PRE_INSTALL=$(. "$file" >/dev/null; echo "$PRE_INSTALL")
done
read -r program command subcommand _ <<<"$PRE_INSTALL"
[[ "$command $subcommand" = "dkms hook" ]] || exit 100
exec "$directory/$program" dkms hook --help
"#;

/// What keeps a package's gate from stopping an install, with the remedy.
pub fn blocker(root: &Root, dkms: &Dkms, name: &str, block: &Block) -> Option<String> {
    let mut places = [block.program.as_str()].into_iter().chain(USUAL_PROGRAMS);
    let Some(program) = places.find(|program| is_executable(root, program)) else {
        return Some(format!("{} is not there to run; install modcheck, or enable the gate again", block.program));
    };
    if dkms::is_always_forced(root, name) {
        return Some(format!("a file in {FORCE_LISTS} has DKMS force its install, so the gate can only warn"));
    }
    let file = settings_file(name);
    let own = contents(root, &file).unwrap_or_default();
    if SplitFile::of(&own).is_ok_and(|split| replaces_hook(&String::from_utf8_lossy(split.after))) {
        return Some(format!("a later line of {file} sets PRE_INSTALL anew; enable the gate again"));
    }
    let mut versions = dkms.versions(name).iter();
    versions.find_map(|package| in_files(root, package).or_else(|| in_rehearsal(root, dkms, package, program)))
}

pub(super) fn is_executable(root: &Root, path: &str) -> bool {
    let found = root.resolve(path).and_then(|resolved| fs::metadata(root.host_path(&resolved)?));
    found.is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

fn replaces_hook(script: &str) -> bool {
    statements(script)
        .any(|line| ["PRE_INSTALL=", "PRE_INSTALL[0]=", "unset PRE_INSTALL"].iter().any(|way| line.contains(way)))
}

fn in_files(root: &Root, package: &Package) -> Option<String> {
    let replaces = |file: &String| root.text(file).is_some_and(|text| replaces_hook(&text));
    if let Some(later) = package.later_settings().find(replaces) {
        let file = settings_file(&package.name);
        return Some(format!("{later} sets PRE_INSTALL anew; move that line to {file}, and enable the gate again"));
    }
    let source = root.resolve(format!("{}/source", package.dir)).ok()?;
    (source.components().count() > DEEPEST_SOURCE + 1)
        .then(|| format!("its source is more than {DEEPEST_SOURCE} directories deep; move it to /usr/src"))
}

/// Only a run can show what a script does. Those of another root are not ours to run.
fn in_rehearsal(root: &Root, dkms: &Dkms, package: &Package, program: &str) -> Option<String> {
    if !root.is_host() || !root.exists(format!("{}/source/dkms.conf", package.dir)) {
        return None;
    }
    let file = settings_file(&package.name);
    let mut bash = Command::new("bash");
    bash.args(["-c", DRY_RUN, "bash", &dkms.tree, &package.name, &package.version, &file]);
    match bash.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().map(|status| status.code()) {
        Ok(Some(0)) => None,
        Ok(Some(100)) => Some(format!("bash does not get as far as the gate in {file}; fix the lines above it")),
        Ok(_) => Some(format!("{program} does not run as the hook; install modcheck again")),
        Err(error) => Some(format!("bash, which DKMS needs too, could not be started: {error}")),
    }
}
