//! `modcheck build`, with a make that only records its arguments and leaves a prepared module.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const SOURCE: &str = "#include <rdma/ib_verbs.h>\n";

/// OFED's machine, with a source directory that uses it.
fn with_source() -> (Machine, Kernel) {
    let (machine, kernel) = Machine::with_ofed();
    machine.file("source/Kbuild", "obj-m := user.o\n");
    machine.file("source/user.c", SOURCE);
    (machine, kernel)
}

/// `modcheck build ARGUMENTS`, with a make that runs `script`.
fn build(machine: &Machine, script: &str, arguments: &[&str]) -> Command {
    let mut command = machine.command(&["build"]);
    command.args(arguments).env("PATH", machine.fake_make(script));
    command
}

/// A script that leaves these modules in the directory where make runs.
fn leaving(machine: &Machine, modules: &[&Ko]) -> String {
    let prepared = modules.iter().map(|module| machine.file(&format!("prepared/{}.ko", module.name), module.bytes()));
    format!("echo compiling; cp {} .", prepared.collect::<Vec<_>>().join(" "))
}

#[test]
fn it_shows_and_runs_the_command_and_checks_what_comes_out() {
    let (machine, kernel) = with_source();
    let script = leaving(&machine, &[&kernel.rdma_user("user", OFED).tagged_with(OFED_TREE), &kernel.module("helper")]);
    let run = Run::of(&mut build(&machine, &script, &["source", "--", "V=1"]));
    assert_has(&run.exits(0).stdout, &["user will load", "helper will load"]);
    assert_has(&run.stderr, &["+ make -C", "compiling"]);

    // make runs on the host, and so is given the host's paths.
    let (headers, settings) = (machine.path(&kernel.headers()), kbuild_settings(&machine.path(OFED_TREE)));
    let expected = format!("-C {headers} M={} {settings} V=1 modules", machine.work("source"));
    let mut arguments = machine.make_arguments().unwrap();
    assert_has(&arguments.remove(3), &["NOSTDINC_FLAGS+=-I/", "/modcheck-headers"]);
    assert_eq!(arguments.join(" "), expected);
    assert_eq!(fs::read_to_string(machine.work("source/user.c")).unwrap(), SOURCE);
    machine.run(&["user"]).cannot_run(&["no module user is installed"]);
}

#[test]
fn a_build_that_succeeds_can_still_fail_the_check() {
    let (machine, kernel) = with_source();
    let half_fix = kernel.rdma_user("user", OFED).warns_at("include/rdma/ib_verbs.h", &Ofed::KERNEL_WARNINGS);
    machine.file("source/left-over.ko", kernel.module("left_over").bytes());
    let report = Report::of(&mut build(&machine, &leaving(&machine, &[&half_fix]), &["source"]));
    report.exits(1).only().defective_for("header-mix");
}

#[test]
fn objects_of_an_earlier_build_are_compiled_again() {
    let (machine, kernel) = with_source();
    machine.file("source/deep/user.c", "");
    machine.file("source/deep/.user.o.cmd", "");
    machine.file("source/blob.o_shipped", "");
    let shipped_record = machine.file("source/.blob.o.cmd", "");
    let script = format!("test ! -e deep/.user.o.cmd || exit 9; {}", leaving(&machine, &[&kernel.module("user")]));
    Run::of(&mut build(&machine, &script, &["source"])).exits(0);
    assert!(fs::exists(shipped_record).unwrap());
}

#[test]
fn a_makefile_that_switches_its_own_modules_on_is_run() {
    let (machine, _) = with_source();
    machine.file("source/Kbuild", "obj-$(CONFIG_USER) += user.o\n");
    machine.file("source/Makefile", "export CONFIG_USER = m\nall:\n\t$(MAKE) -C $(KSRC) M=$(CURDIR)\n");
    let run = Run::of(&mut build(&machine, "", &["--dry-run", "source"]));
    assert_has(
        &run.exits(0).stdout,
        &[&format!("make KSRC=/lib/modules/{RELEASE}/build -B "), &kbuild_settings(OFED_TREE)],
    );
}

#[test]
fn headers_that_work_only_at_their_own_path_ask_for_a_chroot() {
    let (machine, kernel) = with_source();
    machine.write(&format!("{}/Makefile", kernel.headers()), format!("include {}/Makefile\n", kernel.sources()));
    Run::of(&mut build(&machine, "", &["source"])).cannot_run(&[&kernel.sources(), "chroot"]);
}

#[test]
fn a_dry_run_only_prints_lines_that_can_be_pasted() {
    let (machine, _) = with_source();
    let record = machine.file("source/.user.o.cmd", "");
    let run = Run::of(&mut build(&machine, "", &["--dry-run", "source"]));
    assert!(machine.make_arguments().is_none() && fs::exists(record).unwrap());
    machine.shell(&run.exits(0).stdout);
    let (source, settings) = (machine.work("source"), kbuild_settings(OFED_TREE));
    let expected = format!(
        "-C /lib/modules/{RELEASE}/build M={source} -B NOSTDINC_FLAGS+=-I{source}/modcheck-headers {settings} modules"
    );
    assert_eq!(machine.make_arguments().unwrap().join(" "), expected);
}

#[test]
fn a_failed_build_keeps_its_output_and_gives_status_2() {
    let (machine, _) = with_source();
    let failing = "echo 'user.c:1: error: no such type' >&2; exit 2";
    for arguments in [&["source"][..], &["-q", "source"]] {
        Run::of(&mut build(&machine, failing, arguments)).cannot_run(&["no such type", "the build failed"]);
    }
    assert_has(&Report::of(&mut build(&machine, failing, &["source"])).exits(2).errors[0].message, &["failed"]);
    Run::of(&mut build(&machine, "", &["source"])).cannot_run(&["no module"]);
    machine.run(&["build", "source"]).cannot_run(&["make", "not installed"]);
}

#[test]
fn nothing_is_run_without_the_headers_that_it_needs() {
    for (dir, advice) in [(OFED_TREE, "mlnx-ofed-kernel-dkms"), (&Kernel::debian().headers(), "linux-headers-6.1")] {
        let (machine, _) = with_source();
        machine.remove(dir);
        Run::of(&mut build(&machine, "", &["source"])).cannot_run(&[advice]);
        assert_eq!(machine.make_arguments(), None);
    }
}

#[test]
fn a_known_project_is_built_its_own_way_for_the_chosen_kernel() {
    let (machine, kernel) = Machine::with_ofed();
    let other = kernel.successor("6.1.0-50-amd64");
    machine.install_kernel(&other);
    machine.file("drbd-9/drbd/drbd_main.c", "");
    machine.file("drbd-9/drbd/linux/drbd_config.h", "#define REL_VERSION \"9.2.12\"\n");
    let with_ofed = format!(" BUILD_OFED=1 OFED_KERNEL_DIR={}", machine.path(OFED_TREE));
    for (kernel, dir, settings) in [(&kernel, "drbd-9", &*with_ofed), (&other, "drbd-9/drbd", "")] {
        let script = leaving(&machine, &[&kernel.module("drbd")]);
        Report::of(&mut build(&machine, &script, &["-k", &kernel.release, dir])).only().loads();
        let expected = format!("-C drbd KDIR={}{settings}", machine.path(&kernel.headers()));
        assert_eq!(machine.make_arguments().unwrap().join(" "), expected);
    }
}

/// Starts a build with this disposition of a signal, and sends it once `script` has written `source/pids`.
fn signal_build(
    machine: &Machine,
    script: &str,
    signal: Signal,
    disposition: libc::sighandler_t,
) -> std::process::ExitStatus {
    let mut command = build(machine, script, &["-q", "source"]);
    fs::create_dir(machine.work("tmp")).unwrap();
    command.env("TMPDIR", machine.work("tmp")).stderr(Stdio::null());
    let dispose = move || {
        // SAFETY: no handler is installed.
        unsafe { libc::signal(signal.as_raw(), disposition) };
        Ok(())
    };
    // SAFETY: the closure only makes a system call.
    let (mut child, start) = (unsafe { command.pre_exec(dispose) }.spawn().unwrap(), Instant::now());
    while !fs::read_to_string(machine.work("source/pids")).is_ok_and(|pids| pids.ends_with('\n')) {
        assert!(start.elapsed() < Duration::from_secs(60), "make did not start");
        std::thread::sleep(Duration::from_millis(5));
    }
    kill_process(Pid::from_child(&child), signal).unwrap();
    child.wait().unwrap()
}

#[test]
fn a_signal_stops_every_process_of_the_build_and_leaves_no_directory() {
    for (signal, trap) in [(Signal::INT, ""), (Signal::HUP, ""), (Signal::TERM, "trap '' TERM;")] {
        let (machine, _) = with_source();
        let script =
            format!("{trap} orphan=$(sleep 60 >/dev/null & echo $!); sleep 60 & echo $$ $! $orphan >pids; wait");
        assert_eq!(signal_build(&machine, &script, signal, libc::SIG_DFL).signal(), Some(signal.as_raw()));
        for pid in fs::read_to_string(machine.work("source/pids")).unwrap().split_whitespace() {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
            assert!(stat.is_empty() || stat.contains(") Z "), "{stat}");
        }
        assert_eq!(fs::read_dir(machine.work("tmp")).unwrap().count(), 0);
    }
}

#[test]
fn a_build_under_nohup_goes_on() {
    let (machine, kernel) = with_source();
    let script = format!("echo $$ >pids; sleep 0.3; {}", leaving(&machine, &[&kernel.module("user")]));
    assert_eq!(signal_build(&machine, &script, Signal::HUP, libc::SIG_IGN).code(), Some(0));
}

#[test]
fn a_bad_tmpdir_is_named() {
    let (machine, _) = with_source();
    let run = Run::of(build(&machine, "", &["source"]).env("TMPDIR", "/absent"));
    assert_lacks(&run.cannot_run(&["/absent: No such file or directory; set TMPDIR"]).stderr, &["os error"]);
}
