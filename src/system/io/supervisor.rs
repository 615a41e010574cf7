//! The process between modcheck and a program that it [runs](super::process). Its standard input is a socket to modcheck.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, setpgid, wait};

use super::interrupt;
use crate::model::Map;

/// The first argument, before the grace in milliseconds and the command.
pub const OPTION: &str = "--supervise";
const POLL: Duration = Duration::from_millis(5);
/// How long a killed process gets to go.
const PATIENCE: Duration = Duration::from_secs(2);

/// Answers with the program's wait status, or with the negative number of the error that kept it from starting.
pub fn run(arguments: &[OsString]) -> io::Result<()> {
    let [grace, program, arguments @ ..] = arguments else { return Err(ErrorKind::InvalidInput.into()) };
    let grace = Duration::from_millis(grace.to_string_lossy().parse().unwrap_or(0));
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_read_timeout(Some(POLL))?;
    // Orphans then become this process's children, and can still be found.
    set_child_subreaper(Some(getpid()))?;
    std::mem::forget(interrupt::defer());
    let child = match Command::new(program).args(arguments).stdin(Stdio::null()).spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(error) => return write!(socket, "-{}", error.raw_os_error().unwrap_or(libc::EINVAL)),
    };
    // The program stays in modcheck's process group, for job control. A signal to that group must not end this one.
    let _ = setpgid(None, None);
    let mut status: Option<i32> = None;
    let is_open = |socket: &mut UnixStream| {
        socket.read(&mut [0]).is_err_and(|it| matches!(it.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted))
    };
    while reap(child, &mut status) && status.is_none() && is_open(&mut socket) {}
    for (signal, limit) in [(Signal::TERM, grace), (Signal::KILL, PATIENCE)] {
        let (start, mut signalled) = (Instant::now(), Vec::new());
        while start.elapsed() < limit && reap(child, &mut status) {
            // Without /proc, make passes the signal on.
            let alive = descendants().unwrap_or_else(|| Vec::from_iter(status.is_none().then_some(child)));
            alive.iter().filter(|pid| !signalled.contains(*pid)).for_each(|pid| _ = kill_process(*pid, signal));
            signalled = alive;
            thread::sleep(POLL);
        }
    }
    // modcheck may be gone.
    let _ = status.map(|status| write!(socket, "{status}"));
    Ok(())
}

/// Whether any child is left.
fn reap(child: Pid, status: &mut Option<i32>) -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, ended))) if pid == child => *status = Some(ended.as_raw()),
            Ok(Some(_)) => {}
            other => return !matches!(other, Err(Errno::CHILD)),
        }
    }
}

/// The processes below this one, parents first. None if /proc does not show them.
fn descendants() -> Option<Vec<Pid>> {
    // The /proc of another PID namespace has other numbers.
    fs::read_link("/proc/self").ok().filter(|own| own.as_os_str() == std::process::id().to_string().as_str())?;
    let mut children: Map<Pid, Vec<Pid>> = Map::default();
    for pid in fs::read_dir("/proc").ok()?.filter_map(|entry| pid_in(entry.ok()?.file_name().to_str()?)) {
        parent(pid).into_iter().for_each(|parent| children.entry(parent).or_default().push(pid));
    }
    let (mut tree, mut next) = (vec![getpid()], 0);
    while let Some(pid) = tree.get(next) {
        tree.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    Some(tree.split_off(1))
}

fn parent(pid: Pid) -> Option<Pid> {
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    // The state and the parent follow the program's name, which can hold anything.
    pid_in(String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?)
}

fn pid_in(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|number| *number > 0)?)
}
