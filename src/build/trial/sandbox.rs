//! Runs a program without privileges and, where the machine has mount namespaces, with a directory as its root.

use std::ffi::{CStr, CString, OsStr};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::ptr::null;

use libc::{c_int, c_ulong};
use rustix::fs::StatVfsMountFlags;
use rustix::process::{getegid, geteuid};

use crate::system::io::root::Root;
use crate::system::machine::holders;

/// The user and the group `nobody`.
pub const NOBODY: u32 = 65534;

/// A file or a directory of the host, and where it is to appear.
#[derive(Clone)]
pub struct Bind {
    pub source: PathBuf,
    pub place: PathBuf,
    pub is_writable: bool,
}

/// All is worked out beforehand, since a forked child may not allocate.
#[derive(Clone)]
pub struct Namespace {
    top: CString,
    binds: Vec<(CString, CString)>,
    /// With the flags that a user namespace may not drop.
    read_only: Vec<(CString, c_ulong)>,
    id_maps: [(&'static CStr, String); 3],
}

pub fn is_root() -> bool {
    geteuid().is_root()
}

fn c_string(path: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(path.as_ref().as_bytes())?)
}

fn check(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

impl Namespace {
    pub fn new(top: &Path, binds: &[Bind]) -> io::Result<Namespace> {
        let mounted = Root::on_disk(Path::new("/")).map(|host| holders::mounts(&host)).unwrap_or_default();
        // Asking a network's file system for its flags can hang, and no build writes there.
        let local: Vec<&Path> = mounted
            .iter()
            .filter(|it| !it.device.contains(':') && it.kind != "autofs")
            .map(|it| Path::new(&it.point))
            .collect();
        let mut read_only = Vec::new();
        for Bind { source, place, .. } in binds.iter().filter(|bind| !bind.is_writable) {
            let below = local.iter().filter_map(|point| Some((*point, place.join(point.strip_prefix(source).ok()?))));
            for (point, place) in [(source.as_path(), place.clone())].into_iter().chain(below) {
                read_only.push((c_string(place)?, locked_flags(point)));
            }
        }
        let binds = binds.iter().map(|bind| Ok((c_string(&bind.source)?, c_string(&bind.place)?)));
        let (user, group) = (geteuid().as_raw(), getegid().as_raw());
        let id_maps = [
            (c"/proc/self/setgroups", "deny".to_owned()),
            (c"/proc/self/uid_map", format!("{user} {user} 1")),
            (c"/proc/self/gid_map", format!("{group} {group} 1")),
        ];
        Ok(Namespace { top: c_string(top)?, binds: binds.collect::<io::Result<_>>()?, read_only, id_maps })
    }

    /// Containers, and some distributions for users other than root, allow none.
    pub fn is_available() -> bool {
        let bind = Bind { source: "/dev".into(), place: "/dev".into(), is_writable: true };
        let mut command = Command::new("/bin/sh");
        confine(&mut command, Namespace::new(Path::new("/"), &[bind]).ok());
        command.args(["-c", ":"]).stdin(Stdio::null()).status().is_ok_and(|status| status.success())
    }

    fn enter(&self) -> io::Result<()> {
        // SAFETY: these are plain system calls, on strings that end in NUL and outlive them.
        unsafe {
            check(libc::unshare(libc::CLONE_NEWNS | if is_root() { 0 } else { libc::CLONE_NEWUSER }))?;
            for (file, text) in self.id_maps.iter().filter(|_| !is_root()) {
                let descriptor = libc::open(file.as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC);
                check(descriptor)?;
                check(libc::write(descriptor, text.as_ptr().cast(), text.len()) as c_int)?;
            }
            check(libc::mount(null(), c"/".as_ptr(), null(), libc::MS_REC | libc::MS_PRIVATE, null()))?;
            for (source, place) in &self.binds {
                match check(libc::mount(source.as_ptr(), place.as_ptr(), null(), libc::MS_BIND | libc::MS_REC, null()))
                {
                    // It was removed meanwhile, or is not this user's to see.
                    Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {}
                    outcome => outcome?,
                }
            }
            for (place, flags) in &self.read_only {
                libc::mount(
                    null(),
                    place.as_ptr(),
                    null(),
                    libc::MS_REMOUNT | libc::MS_BIND | libc::MS_RDONLY | flags,
                    null(),
                );
            }
            check(libc::chroot(self.top.as_ptr()))?;
            check(libc::chdir(c"/".as_ptr()))
        }
    }
}

fn locked_flags(point: &Path) -> c_ulong {
    let set = rustix::fs::statvfs(point).map_or(StatVfsMountFlags::empty(), |found| found.f_flag);
    let flags = [
        (StatVfsMountFlags::NOSUID, libc::MS_NOSUID),
        (StatVfsMountFlags::NODEV, libc::MS_NODEV),
        (StatVfsMountFlags::NOEXEC, libc::MS_NOEXEC),
    ];
    flags.iter().filter(|(flag, _)| set.contains(*flag)).map(|(_, flag)| flag).sum()
}

/// Has a command leave the terminal, enter the namespace, and give up root for good.
pub fn confine(command: &mut Command, namespace: Option<Namespace>) {
    let drops_root = is_root();
    let prepare = move || {
        namespace.as_ref().map_or(Ok(()), Namespace::enter)?;
        // SAFETY: plain system calls, with no pointer but a null one for an empty list.
        unsafe {
            libc::setsid();
            libc::umask(0o022);
            if drops_root {
                check(libc::setgroups(0, null()))?;
                check(libc::setgid(NOBODY))?;
                check(libc::setuid(NOBODY))?;
            }
            check(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        }
    };
    // SAFETY: between fork and exec, it makes only system calls.
    unsafe { command.pre_exec(prepare) };
}
