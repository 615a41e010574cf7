//! The package's own `PRE_INSTALL`, whose place the gate takes.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use super::reach::is_executable;
use crate::system::io::root::Root;

/// Runs it as DKMS would have, and tells whether it succeeded. None if it is not executable.
pub fn run_own_hook(root: &Root, source: &str, script: &Path, arguments: &[OsString]) -> Option<bool> {
    let path = format!("{source}/{}", script.display());
    let dir = root.host_path(&root.resolve(source).ok()?).ok().filter(|_| is_executable(root, &path))?;
    let program = if root.is_host() { path.into() } else { root.host_path(&root.resolve(&path).ok()?).ok()? };
    // bash takes a script that has no #! line as its own.
    let mut bash = Command::new("bash");
    bash.args(["-c", r#"exec "$@""#, "bash"]).arg(program).args(arguments).current_dir(dir);
    Some(bash.status().is_ok_and(|status| status.success()))
}
