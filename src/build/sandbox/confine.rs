//! Takes from a process the means to change the machine, and then starts a program in it.

use std::ffi::{CString, OsStr, OsString};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules,
};
use rustix::fs::Mode;
use rustix::mount::{MountFlags, MountPropagationFlags, mount_bind_recursive, mount_change, mount_remount};
use rustix::process::{Gid, Pid, Signal, Uid, WaitOptions, getegid, geteuid, set_parent_process_death_signal, waitpid};
use rustix::thread::{self, CapabilitySet, CapabilitySets, UnshareFlags};
use serde::{Deserialize, Serialize};

/// The first argument, before the file that holds the [`Plan`] and the command.
pub const OPTION: &str = "--confine";
/// The status if the program was not started. As for `env` and `timeout`, it is one that programs do not use.
pub const FAILED: u8 = 125;
/// The user and the group `nobody`.
pub const NOBODY: u32 = 65534;
pub const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Method {
    /// With one, the program has `top` as its root, and all that is bound into that is read-only.
    pub has_mount_namespace: bool,
    /// With neither, Landlock has to keep it from the user's files.
    pub runs_as_nobody: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub method: Method,
    /// The only directory to write in.
    pub top: OsString,
    /// Files and directories of the host, and where each is to appear.
    pub binds: Vec<(OsString, OsString)>,
}

/// Returns only if it fails.
pub fn run(arguments: &[OsString]) -> io::Result<()> {
    let [plan, program, arguments @ ..] = arguments else { return Err(ErrorKind::InvalidInput.into()) };
    let Plan { method, top, binds } = serde_json::from_slice(&fs::read(plan)?)?;
    let named = |what: &str, done: io::Result<()>| done.map_err(|error| io::Error::other(format!("{what}: {error}")));
    // Without a terminal, nothing can ask a question. `/dev/stderr` is opened anew, and so by whoever builds.
    rustix::process::setsid()?;
    let _ = rustix::fs::fchmod(io::stdout(), Mode::from(0o666));
    rustix::process::umask(Mode::from(0o022));
    if method.has_mount_namespace {
        named("namespaces", enter(Path::new(&top), &binds, method))?;
    }
    thread::set_no_new_privs(true)?;
    if !method.has_mount_namespace {
        named("Landlock", write_only_in(&top, method).map_err(io::Error::other))?;
        forbid_sockets();
    }
    if method.runs_as_nobody {
        let (user, group) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
        let become_nobody = thread::set_thread_groups(&[])
            .and_then(|()| thread::set_thread_gid(group))
            .and_then(|()| thread::set_thread_uid(user));
        named("the user nobody", become_nobody.map_err(Into::into))?;
    }
    // A change of user has cleared it.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let none = CapabilitySet::empty();
    thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    named("its directory", std::env::set_current_dir(if method.has_mount_namespace { "/".as_ref() } else { &*top }))?;
    named(&program.to_string_lossy(), Err(Command::new(program).args(arguments).exec()))
}

fn enter(top: &Path, binds: &[(OsString, OsString)], method: Method) -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let as_user = if method.runs_as_nobody { UnshareFlags::empty() } else { UnshareFlags::NEWUSER };
    // SAFETY: the table of descriptors stays as it is.
    unsafe { thread::unshare_unsafe(as_user | UnshareFlags::NEWNS) }?;
    if !method.runs_as_nobody {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    // SAFETY: as above.
    if unsafe { thread::unshare_unsafe(UnshareFlags::NEWNET) }.is_err() {
        thread::set_no_new_privs(true)?;
        forbid_sockets();
    }
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    // Root may run programs here even if TMPDIR is mounted noexec.
    mount_bind_recursive(top, top)?;
    let _ = mount_remount(top, MountFlags::BIND | MountFlags::NOSUID | MountFlags::NODEV, "");
    let mut is_read_only = true;
    for (source, place) in binds {
        match mount_bind_recursive(&**source, &**place).map_err(io::Error::from) {
            Err(error) if is_out_of_reach(&error) => {}
            bound => is_read_only &= bound.map(|()| set_read_only(place))?,
        }
    }
    if !is_read_only {
        remount_read_only(top)?;
    }
    // SAFETY: as above.
    if unsafe { thread::unshare_unsafe(UnshareFlags::NEWPID) }.is_ok() {
        go_on_as_child()?;
        // Where that is not allowed, the machine's /proc stays, which has other numbers.
        let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        let _ = rustix::mount::mount("proc", top.join("proc"), "proc", flags, None);
    }
    Ok(rustix::process::chroot(top)?)
}

/// The child is the first process of its PID namespace: it can signal nothing outside, and all inside end with it.
fn go_on_as_child() -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // SAFETY: this process has one thread.
    let Some(child) = Pid::from_raw(match unsafe { libc::fork() } {
        ..0 => return Err(io::Error::last_os_error()),
        child => child,
    }) else {
        return Ok(());
    };
    let status = waitpid(Some(child), WaitOptions::empty())?.and_then(|(_, status)| status.exit_status());
    std::process::exit(status.unwrap_or(libc::EXIT_FAILURE))
}

/// It was removed meanwhile, or is not this user's to see.
fn is_out_of_reach(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied)
        && error.raw_os_error() != Some(libc::EPERM)
}

/// For a mount and all below it, with no lookup that a network's file system could hang in. Linux 5.12 added this.
fn set_read_only(place: &OsStr) -> bool {
    const READ_ONLY: [u64; 4] = [1, 0, 0, 0];
    let Ok(place) = CString::new(place.as_bytes()) else { return false };
    // SAFETY: the path ends in NUL, the attributes have the size that is given, and both outlive the call.
    unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            place.as_ptr(),
            libc::AT_RECURSIVE,
            &READ_ONLY,
            size_of_val(&READ_ONLY),
        ) == 0
    }
}

fn remount_read_only(top: &Path) -> io::Result<()> {
    let locked = [("nosuid", MountFlags::NOSUID), ("nodev", MountFlags::NODEV), ("noexec", MountFlags::NOEXEC)];
    let table = fs::read("/proc/self/mounts")?;
    let mount = |line: &[u8]| {
        let [_, point, kind, options, ..] = line.split(|byte| *byte == b' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        // A user namespace may not drop these.
        let is_set =
            |(name, _): &&(&str, MountFlags)| options.split(|byte| *byte == b',').any(|it| it == name.as_bytes());
        let flags: MountFlags = locked.iter().filter(is_set).map(|(_, flag)| *flag).collect();
        (kind != b"autofs").then(|| (unescaped(point), flags))
    };
    // Of several mounts on one point, the last is the one that is seen.
    let mounts: std::collections::BTreeMap<PathBuf, MountFlags> =
        table.split(|byte| *byte == b'\n').filter_map(mount).collect();
    for (point, flags) in mounts.iter().filter(|(point, _)| point.starts_with(top) && *point != top) {
        match mount_remount(point, MountFlags::BIND | MountFlags::RDONLY | *flags, "").map_err(io::Error::from) {
            // One that another hides is no mount point any more.
            Err(error) if is_out_of_reach(&error) || error.kind() == ErrorKind::InvalidInput => {}
            remounted => remounted?,
        }
    }
    Ok(())
}

/// The table of mounts has a space as `\040`.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        path.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8).into_iter().chain(rest.iter().copied()));
    }
    OsString::from_vec(path).into()
}

fn write_only_in(top: &OsStr, method: Method) -> Result<(), landlock::RulesetError> {
    // Before its third version, in Linux 6.2, Landlock lets any file be truncated.
    let (writes, level) = (AccessFs::from_write(ABI::V3), CompatLevel::HardRequirement);
    let ruleset = match Ruleset::default().set_compatibility(level).handle_access(writes) {
        Err(_) if method.runs_as_nobody => return Ok(()),
        // From Linux 6.12, it can keep signals in too.
        ruleset => ruleset?.set_compatibility(CompatLevel::BestEffort).scope(Scope::Signal)?.create()?,
    };
    let of_files = writes & AccessFs::from_file(ABI::V3);
    ruleset
        .add_rules(path_beneath_rules([top], writes))?
        .add_rules(path_beneath_rules(DEVICES, of_files))?
        .restrict_self()
        .map(drop)
}

/// Takes the network away by seccomp, where that knows the architecture.
fn forbid_sockets() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    const LITTLE_ENDIAN_64: u32 = 0xc000_0000;
    let machine = match std::env::consts::ARCH {
        "x86_64" => libc::EM_X86_64,
        "aarch64" => libc::EM_AARCH64,
        "powerpc64" => libc::EM_PPC64,
        "riscv64" => libc::EM_RISCV,
        _ => return,
    };
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, std::mem::offset_of!(libc::seccomp_data, arch) as u32, 0),
        step(BPF_JMP | BPF_JEQ, LITTLE_ENDIAN_64 | u32::from(machine), 3),
        step(BPF_LD | BPF_W | BPF_ABS, std::mem::offset_of!(libc::seccomp_data, nr) as u32, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_socket as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENETUNREACH as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel copies the program, which outlives the call.
    unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) };
}
