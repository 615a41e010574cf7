//! Where the output goes: a terminal, a closed pipe or a full disk. And the help.

use std::fs::File;
use std::io::Read;
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::Command;
use std::ptr::null_mut;

use crate::support::*;

const PRINTING: [&[&str]; 5] =
    [&["rpcrdma"], &["rpcrdma", "--format", "json"], &["scan"], &["flags", "drbd"], &["explain", "ofed-mismatch"]];

/// The first that a command writes to a terminal.
fn on_a_terminal(command: &mut Command) -> String {
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: both descriptors are new, and nothing else owns them.
    let (mut ours, theirs) = unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), null_mut()), 0);
        (File::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs))
    };
    Run::writing_to(command.env("TERM", "xterm"), theirs).exits(0);
    let mut bytes = [0; 256];
    let length = ours.read(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes[..length]).into_owned()
}

#[test]
fn colour_follows_the_terminal_and_no_color() {
    let machine = Machine::with(&Kernel::debian());
    assert_has(&on_a_terminal(&mut machine.command(&["loop"])), &["\x1b["]);
    assert_lacks(&on_a_terminal(machine.command(&["loop"]).env("NO_COLOR", "1")), &["\x1b"]);
    assert_lacks(&on_a_terminal(&mut machine.command(&["loop", "--format", "json"])), &["\x1b"]);
    assert_lacks(&Run::of(machine.command(&["loop"]).env("TERM", "xterm")).stdout, &["\x1b"]);
}

#[test]
fn a_closed_pipe_keeps_the_status_and_says_nothing() {
    let (machine, _) = Machine::with_ofed();
    for arguments in PRINTING {
        let (_, writer) = std::io::pipe().unwrap();
        let run = Run::writing_to(&mut machine.command(arguments), writer);
        assert_eq!((run.status, &*run.stderr), (machine.run(arguments).status, ""), "{arguments:?}");
    }
}

#[test]
fn a_full_disk_gives_status_2() {
    let (machine, _) = Machine::with_ofed();
    for arguments in PRINTING {
        let full = File::options().write(true).open("/dev/full").unwrap();
        Run::writing_to(&mut machine.command(arguments), full).cannot_run(&["standard output", "No space left"]);
    }
}

#[test]
fn each_help_leads_with_examples() {
    for command in [&[][..], &["check"], &["flags"], &["build"], &["scan"], &["explain"]] {
        let run = Run::of(modcheck().args(command).arg("--help"));
        assert!(run.exits(0).stdout.starts_with("Examples:\n"), "{}", run.stdout);
    }
    Run::of(&mut modcheck()).cannot_run(&["Examples:", "Exit status"]);
    assert_has(&Run::of(modcheck().arg("--version")).exits(0).stdout, &[env!("CARGO_PKG_VERSION")]);
}
