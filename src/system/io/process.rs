//! Runs a program so that neither it nor any of its children outlives an interrupted modcheck.
//!
//! They stay in modcheck's process group, so that job control and a signal to the group still reach them.

use std::io::{self, ErrorKind};
use std::process::{Command, Output};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{Pid, Signal, getpid, kill_process, set_child_subreaper};

use super::interrupt;

const POLL: Duration = Duration::from_millis(20);
/// How long make gets to delete its half-written files, and then how long a killed process gets to go.
const GRACE: Duration = Duration::from_secs(2);

/// Waits for a program, and gives what it wrote to the streams that `command` pipes.
pub fn run(command: &mut Command) -> io::Result<Output> {
    run_until(command, None)
}

/// The same, but at the deadline it stops the program and gives `TimedOut`.
pub fn run_until(command: &mut Command, deadline: Option<Instant>) -> io::Result<Output> {
    let deferral = interrupt::defer();
    // Orphans then become modcheck's own children, and can still be found.
    let _ = set_child_subreaper(Some(getpid()));
    // A shell that ran modcheck with `exec` can have left it children.
    let others = descendants(&[]).unwrap_or_default();
    let child = command.spawn()?;
    let (pid, (sender, receiver)) = (Pid::from_child(&child), mpsc::channel());
    thread::Builder::new().spawn(move || sender.send(child.wait_with_output()))?;
    loop {
        match receiver.recv_timeout(POLL) {
            _ if deferral.is_interrupted() => {
                stop(pid, &others);
                return Err(ErrorKind::Interrupted.into());
            }
            Err(RecvTimeoutError::Timeout) if deadline.is_some_and(|deadline| Instant::now() > deadline) => {
                stop(pid, &others);
                return Err(ErrorKind::TimedOut.into());
            }
            Err(RecvTimeoutError::Timeout) => {}
            ended => {
                // What it left running would go on past the deadline.
                deadline.into_iter().for_each(|_| stop(pid, &others));
                return ended.map_err(io::Error::other)?;
            }
        }
    }
}

fn stop(child: Pid, others: &[Pid]) {
    if descendants(others).is_none() {
        // A chroot may have no /proc. make passes this signal on.
        let _ = kill_process(child, Signal::TERM);
        return;
    }
    for signal in [Signal::TERM, Signal::KILL] {
        let (start, mut signalled) = (Instant::now(), Vec::new());
        while start.elapsed() < GRACE {
            let Some(alive) = descendants(others).filter(|alive| !alive.is_empty()) else { return };
            for pid in alive.iter().filter(|pid| !signalled.contains(*pid)) {
                let _ = kill_process(*pid, signal);
            }
            signalled = alive;
            thread::sleep(POLL);
        }
    }
}

/// The live processes below this one, parents first, without `others` and theirs. None if /proc does not show them.
fn descendants(others: &[Pid]) -> Option<Vec<Pid>> {
    // The /proc of another PID namespace has other numbers.
    fs::read_link("/proc/self").ok().filter(|own| own.as_os_str() == std::process::id().to_string().as_str())?;
    let pids = fs::read_dir("/proc").ok()?.filter_map(|entry| pid_in(entry.ok()?.file_name().to_str()?));
    let pids = pids.filter(|pid| !others.contains(pid));
    let parents: Vec<(Pid, Pid)> = pids.filter_map(|pid| Some((pid, parent_if_alive(pid)?))).collect();
    let (mut tree, mut next) = (vec![getpid()], 0);
    while let Some(&pid) = tree.get(next) {
        tree.extend(
            parents.iter().filter(|(child, parent)| *parent == pid && *child != getpid()).map(|(child, _)| *child),
        );
        next += 1;
    }
    Some(tree.split_off(1))
}

fn parent_if_alive(pid: Pid) -> Option<Pid> {
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    // The state and the parent follow the program's name, which can hold anything.
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    pid_in(fields.next()?)
}

fn pid_in(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|number| *number > 0)?)
}
