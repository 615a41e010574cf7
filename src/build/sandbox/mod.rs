//! A place where a package's code can run, and change nothing outside a scratch directory.

pub mod confine;
pub mod root;

use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::fs::StatVfsMountFlags;

use self::confine::{Method, Plan};
use self::root::SandboxRoot;
use crate::model::error::{Error, Result};
use crate::system::io::file::unreadable;
use crate::system::io::places;
use crate::system::io::process::{self, Running};
use crate::system::io::root::Root;
use crate::system::io::scratch::Scratch;
use crate::system::machine::toolchain;

pub struct Sandbox {
    /// Dropped before its directory.
    pub root: SandboxRoot,
    plan: PathBuf,
    _scratch: Scratch,
}

impl Sandbox {
    /// `fill` adds to the root whose programs run, and then writes it.
    pub fn new(base: Root, fill: impl FnOnce(&mut SandboxRoot) -> io::Result<()>) -> Result<Sandbox> {
        let scratch = Scratch::inside(&places::for_large_files())?;
        let failed = |error: io::Error| unreadable(scratch.path(), &error);
        let dir = scratch.path().canonicalize().map_err(failed)?;
        let (method, plan) = (choose(&dir)?, dir.join("plan"));
        let is_noexec = rustix::fs::statvfs(&dir).is_ok_and(|found| found.f_flag.contains(StatVfsMountFlags::NOEXEC));
        if is_noexec && !(method.has_mount_namespace && method.runs_as_nobody) {
            return Err(Error::at(
                places::for_large_files(),
                "is mounted noexec; set TMPDIR to a directory in which programs may run",
            ));
        }
        let mut root = SandboxRoot::new(dir.join("root"), base, method);
        fill(&mut root).map_err(failed)?;
        if !method.has_mount_namespace {
            fs::set_permissions(&dir, Permissions::from_mode(0o711)).map_err(failed)?;
        }
        write_plan(&plan, method, &root.top, &root.binds).map_err(failed)?;
        Ok(Sandbox { root, plan, _scratch: scratch })
    }

    /// A command for [`Running::start`], with an environment like that of a package manager's hook.
    pub fn command(&self, program: &str) -> Command {
        let (mut command, root) = (confined(&self.plan, program), &self.root);
        let own = std::env::var("PATH").unwrap_or_default();
        let dirs = own.split(':').filter(|dir| dir.starts_with('/') && !root.is_closed(dir)).chain(toolchain::PATH);
        // Without a mount namespace, a compiler that is yet to be installed is found only by its longer path.
        let dirs =
            [root::SHIM_DIR].into_iter().filter(|_| !root.has_mount_namespace()).chain(dirs).map(|dir| root.path(dir));
        command.env_clear().env("PATH", dirs.collect::<Vec<_>>().join(":")).env("LC_ALL", "C");
        command.envs(["HOME", "TMPDIR"].map(|name| (name, root.path("/tmp"))));
        command
    }
}

/// Nothing of a trial's is worth the time to clean up.
fn confined(plan: &Path, program: &str) -> Command {
    let mut command = process::supervised(process::own_program(), Duration::ZERO);
    command.arg(confine::OPTION).arg(plan).arg(program);
    command
}

fn write_plan(file: &Path, method: Method, top: &Path, binds: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    let binds = binds.iter().map(|(source, place)| (source.into(), place.into())).collect();
    fs::write(file, serde_json::to_vec(&Plan { method, top: top.into(), binds })?)
}

/// The best way that this machine allows. Containers allow no namespaces, nor do some distributions for other users than root.
fn choose(dir: &Path) -> Result<Method> {
    let (plan, is_root) = (dir.join("probe"), rustix::process::geteuid().is_root());
    let methods = [(true, true), (true, false), (false, true), (false, false)].into_iter();
    let methods = methods.map(|(has_mount_namespace, runs_as_nobody)| Method { has_mount_namespace, runs_as_nobody });
    let mut problems: Vec<String> = Vec::new();
    for method in methods.filter(|method| is_root || !method.runs_as_nobody) {
        let (mut printed, mut never) = (String::new(), || false);
        let mut probe = || {
            write_plan(&plan, method, Path::new("/"), &[])?;
            let mut command = confined(&plan, "/bin/sh");
            command.args(["-c", ":"]);
            let mut running = Running::start(command, true, &mut never)?;
            running.read_to_string(&mut printed).and(running.finish())
        };
        match probe().map_err(|error| unreadable(dir, &error))? {
            Some(status) if status.success() => return Ok(method),
            _ => problems.push(printed.trim().to_owned()),
        }
    }
    problems.dedup();
    Err(Error::new(format!(
        "nothing here could keep a build from changing your files ({}); run modcheck as root, which builds as nobody",
        problems.join("; ")
    )))
}
