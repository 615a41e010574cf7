//! A build changes nothing, and ends with modcheck, in each way that it can be confined.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::support::trial::{API_ERROR, Sleeper, listing, without_calls};
use crate::support::*;

const USER: u32 = 12345;
const NO_NAMESPACES: [libc::c_long; 1] = [libc::SYS_unshare];

/// Gives the machine to an ordinary user, who then runs `preflight --build`. Root runs `first` in a mount namespace.
fn as_user(machine: &Machine, first: &str) -> Command {
    machine.shell(&format!("mkdir -p tmp && cp {} . && chown -hR {USER}:{USER} ..", env!("CARGO_BIN_EXE_modcheck")));
    let user = format!(
        "setpriv --reuid {USER} --regid {USER} --clear-groups ./modcheck preflight --build --root ../root \"$@\""
    );
    let mut command = Command::new(if first.is_empty() { "env" } else { "unshare" });
    command.args((!first.is_empty()).then_some("--mount")).args(["sh", "-ec", &format!("{first}\n{user}"), "sh"]);
    command.current_dir(machine.work("")).env("TMPDIR", machine.work("tmp"));
    command
}

/// A sound package whose build tries to write where it should not, and to reach the network.
fn careless() -> Machine {
    let (machine, kernel, next) = Machine::upgraded();
    let installed = machine.install(&kernel, "updates", &kernel.module("acme"));
    let headers = machine.path(&next.headers());
    let script = format!(
        "cp ready {installed} || true\ntruncate -s0 {installed} || true\nrm -r {headers} /lib/modules/$1/build/include || true
bash -c ': </dev/tcp/127.0.0.1/9' 2>&1 | grep -q unreachable"
    );
    machine.buildable(&next.module("acme"), &script, "");
    machine
}

#[test]
#[ignore = "needs root and dkms"]
fn nothing_is_changed_with_namespaces_with_landlock_or_as_nobody() {
    let landlock = libc::SYS_landlock_create_ruleset;
    let ways: [(bool, &[libc::c_long]); 5] = [
        (true, &[]),
        (true, &[libc::SYS_mount_setattr]),
        (true, &NO_NAMESPACES),
        (false, &[libc::SYS_mount_setattr]),
        (false, &[libc::SYS_unshare, landlock]),
    ];
    for (is_user, calls) in ways {
        let machine = careless();
        let mut command = if is_user { as_user(&machine, "") } else { machine.trial_command(&[]) };
        machine.shell("chmod 755 ..");
        let before = listing(&machine.root());
        Report::of(without_calls(&mut command, calls)).exits(0).only().loads();
        assert!(listing(&machine.root()) == before, "{calls:?}");
        assert_eq!(listing(&machine.work("tmp")), []);
    }
}

#[test]
#[ignore = "needs root and dkms"]
fn with_no_way_to_confine_it_nothing_is_built() {
    let machine = careless();
    let (mut command, before) = (as_user(&machine, ""), listing(&machine.root()));
    let report = Report::of(without_calls(&mut command, &[libc::SYS_unshare, libc::SYS_landlock_create_ruleset]));
    assert_has(&report.exits(3).only().finding("evidence-missing").text(), &["Landlock", "run modcheck as root"]);
    assert!(listing(&machine.root()) == before);
}

#[test]
#[ignore = "needs root and dkms"]
fn no_other_mount_is_written_to() {
    for calls in [&[][..], &[libc::SYS_mount_setattr]] {
        let (machine, _, next) = Machine::upgraded();
        let [network, spaced] = ["home", "My Disk"].map(|name| machine.work(name));
        machine.buildable(
            &next.module("acme"),
            &format!(
                "test -d '{spaced}'\nfor dir in {network} '{spaced}'; do if touch \"$dir/new\"; then exit 1; fi; done"
            ),
            "",
        );
        let mounts = "mkdir home 'My Disk'; mount -t tmpfs -o nosuid server:/home home; mount -t tmpfs tmpfs 'My Disk'";
        Report::of(without_calls(&mut as_user(&machine, mounts), calls)).exits(0).only().loads();
    }
}

#[test]
#[ignore = "needs root and dkms"]
fn a_tmpdir_that_is_mounted_noexec_refuses_no_package() {
    let (machine, _, next) = Machine::upgraded();
    machine.buildable(&next.module("acme"), "./probe", "");
    machine.install_script(&machine.path("/usr/src/acme-1.0/probe"), "");
    let mount = "mount -t tmpfs -o noexec tmpfs tmp";
    assert_has(
        &Report::of(&mut as_user(&machine, mount)).exits(3).only().finding("evidence-missing").text(),
        &["noexec"],
    );
    let as_root = format!("{mount}; exec ./modcheck preflight --build --root ../root \"$@\"");
    Report::of(&mut as_user(&machine, &as_root)).exits(0).only().loads();
}

/// Starts a command whose build runs the sleeper, and ends modcheck with each signal.
fn ends_with_modcheck(sleeper: &Sleeper, command: &mut Command, cleans_up: impl Fn()) {
    // SAFETY: the closure only makes a system call. A shell's background job inherits this signal as ignored.
    unsafe { command.pre_exec(|| Ok(_ = libc::signal(libc::SIGQUIT, libc::SIG_DFL))) };
    for (signal, to_group) in
        [(libc::SIGTERM, false), (libc::SIGQUIT, false), (libc::SIGKILL, false), (libc::SIGKILL, true)]
    {
        let mut child = command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        sleeper.wait_until(true);
        // SAFETY: this only sends a signal.
        unsafe { libc::kill(if to_group { -1 } else { 1 } * child.id() as i32, signal) };
        assert_eq!(child.wait().unwrap().code(), None);
        sleeper.wait_until(false);
        if signal != libc::SIGKILL {
            cleans_up();
        }
    }
}

#[test]
#[ignore = "needs root and dkms"]
fn a_build_can_signal_no_other_process_and_ends_even_if_every_modcheck_is_killed() {
    let ((machine, _, next), sleeper) = (Machine::upgraded(), Sleeper::new());
    let mut other = Command::new("sleep").arg("100").uid(USER).spawn().unwrap();
    let script = format!("kill {} || true\nsetsid {} &\nwait", other.id(), sleeper.command());
    machine.buildable(&next.module("slow"), &script, "");
    let mut child = as_user(&machine, "").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    sleeper.wait_until(true);
    let is_spared = other.try_wait().unwrap().is_none();
    other.kill().and_then(|()| other.wait()).unwrap();
    let is_ours = format!("[ \"$(readlink $process/exe)\" = {} ]", machine.work("modcheck"));
    machine
        .shell(&format!("kill -KILL $(for process in /proc/[0-9]*; do ! {is_ours} || echo ${{process#/proc/}}; done)"));
    child.wait().unwrap();
    sleeper.wait_until(false);
    assert!(is_spared);
}

#[test]
#[ignore = "needs root and dkms"]
fn without_a_mount_namespace_debians_makefile_leads_to_the_common_headers() {
    let (machine, _, next) = Machine::upgraded();
    machine.write(&format!("{}/Makefile", next.headers()), format!("include {}/Makefile\n", next.sources()));
    machine.write(&format!("{}/Makefile", next.sources()), "all:\n");
    machine.write(&format!("{}/scripts/Makefile.build", next.sources()), "");
    machine.buildable(&next.module("acme"), "make -C /lib/modules/$1/build", "");
    Report::of(without_calls(&mut as_user(&machine, ""), &NO_NAMESPACES)).exits(0).only().loads();
}

#[test]
#[ignore = "needs dkms"]
fn a_trial_ends_however_modcheck_does() {
    let ((machine, _, next), sleeper) = (Machine::upgraded(), Sleeper::new());
    machine.buildable(&next.module("slow"), &format!("trap '' TERM\nsetsid {} &\nwait", sleeper.command()), "");
    ends_with_modcheck(&sleeper, &mut machine.trial_command(&[]), || assert_eq!(listing(&machine.work("tmp")), []));
}

#[test]
fn a_build_in_place_ends_however_modcheck_does_and_is_waited_for_where_sigchld_is_ignored() {
    let ((machine, kernel, _), sleeper) = (Machine::upgraded(), Sleeper::new());
    machine.file("source/Kbuild", "obj-m := acme.o\n");
    let (path, mut command) =
        (machine.fake_make(&format!("setsid {} &\nwait", sleeper.command())), machine.command(&["build", "source"]));
    ends_with_modcheck(&sleeper, command.env("PATH", &path).env("TMPDIR", machine.work("")), || ());

    machine.fake_make(&format!("cp {} .", machine.built(&kernel.module("acme"))));
    // SAFETY: the closure only makes a system call.
    unsafe { command.pre_exec(|| Ok(_ = libc::signal(libc::SIGCHLD, libc::SIG_IGN))) };
    Run::of(&mut command).exits(0);
}

#[test]
#[ignore = "needs dkms"]
fn a_trial_that_does_not_stop_printing_is_stopped() {
    let (machine, _, next) = Machine::upgraded();
    machine.buildable(&next.module("asks"), "yes \"$(printf %4000s 'Go on? [y/n]')\"", "");
    let result = machine.trial(&[]).exits(3).only();
    assert_has(&result.finding("evidence-missing").message, &["32 MiB of output"]);
    assert!(fs::metadata(result.build_log.unwrap()).unwrap().len() < 33 << 20);
}

#[test]
fn a_quiet_build_shows_only_the_end_of_its_output_and_is_diagnosed_from_all_of_it() {
    let (machine, ..) = Machine::upgraded();
    machine.file("source/Kbuild", "obj-m := acme.o\n");
    let path =
        machine.fake_make(&format!("{API_ERROR}\nyes \"$(printf %4000s .)\" | head -c 6000000\necho the end; exit 2"));
    let run = Run::of(
        machine.command(&["build", "source", "--quiet", "--format=json", "-k", NEXT_RELEASE]).env("PATH", path),
    );
    assert!(run.exits(2).stderr.len() < 5 << 20 && run.stderr.contains("the end"));
    assert_has(&run.stdout, &["Linux removed strlcpy"]);
}
