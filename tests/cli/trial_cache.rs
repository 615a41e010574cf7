//! A trial is not repeated, unless something that it reads has changed.

use crate::support::trial::API_ERROR;
use crate::support::*;

/// The packages that were really built.
fn built(machine: &Machine) -> Vec<String> {
    let run = Run::of(&mut machine.trial_command(&[]));
    let names = run.stderr.lines().filter_map(|line| line.split_once("] building ")?.1.split(' ').next());
    names.map(str::to_owned).collect()
}

#[test]
#[ignore = "needs dkms"]
fn only_a_build_and_a_failure_of_the_source_are_kept() {
    let (machine, _, next) = Machine::upgraded();
    machine.buildable(&next.module("good"), "", "");
    machine.buildable(&next.module("api"), &format!("{API_ERROR}; exit 2"), "");
    machine.buildable(&next.module("full"), &format!("{API_ERROR}; echo 'cp: No space left on device'; exit 2"), "");
    machine.buildable(&next.module("silent"), "exit 1", "");
    assert_eq!(built(&machine), ["api", "full", "good", "silent"]);
    assert_eq!(built(&machine), ["full", "silent"]);
    let report = machine.trial(&[]);
    report.exits(1).module("good").loads();
    report.module("api").is("refused").because_of("kernel-api");
    assert_has(&std::fs::read_to_string(report.module("api").build_log.unwrap()).unwrap(), &["strlcpy"]);
}

#[test]
#[ignore = "needs dkms"]
fn a_change_to_what_a_build_reads_repeats_it() {
    let (machine, kernel, next) = Machine::upgraded();
    machine.buildable(&next.module("good"), "", "");
    machine.link("/usr/src/good-1.0/shared", "../good-shared");
    assert_eq!(built(&machine), ["good"]);
    for file in [
        "/usr/src/good-1.0/new.c",
        "/usr/src/good-shared/a.h",
        "/etc/dkms/good.conf",
        &format!("{}/include/linux/new.h", next.sources()),
        "/usr/src/provider/x86_64/Module.symvers",
    ] {
        machine.write(file, "\n");
        assert_eq!((built(&machine).len(), built(&machine).len()), (1, 0), "{file}");
    }
    machine.shell("touch -d yesterday ../root/usr/src/good-1.0/new.c");
    assert_eq!(built(&machine), ["good"]);
    machine.shell("test $(ls cache/modcheck/trials | wc -l) = 1 && truncate -s -3 cache/modcheck/trials/*");
    assert_eq!(built(&machine), ["good"]);
    machine.write("/usr/src/good-1.0/ready", kernel.module("good").bytes());
    machine.trial(&[]).exits(1).module("good").refused_for("wrong-kernel");
}

#[test]
#[ignore = "needs dkms"]
fn another_compiler_repeats_it() {
    let (machine, _, next) = Machine::upgraded();
    machine.buildable(&next.module("good"), "", "");
    let path = format!("{}:{}", machine.work("bin"), std::env::var("PATH").unwrap());
    let builds = |version: &str| {
        machine.install_script(&machine.work("bin/gcc"), &format!("echo {version}"));
        Run::of(machine.trial_command(&[]).env("PATH", &path)).stderr.contains("building good")
    };
    assert_eq!(["12.1", "12.1", "12.2"].map(builds), [true, false, true]);
}

#[test]
#[ignore = "needs dkms"]
fn a_consumer_that_has_changed_still_finds_its_providers_files() {
    let (machine, _, next) = Machine::upgraded();
    machine.buildable(&next.module("base"), "mkdir /usr/src/base-headers && touch /usr/src/base-headers/a.h", "");
    machine.buildable(&next.module("user"), "test -e /usr/src/base-headers/a.h", "BUILD_DEPENDS[0]=base");
    assert_eq!((built(&machine).len(), built(&machine).len()), (2, 0));
    machine.write("/usr/src/user-1.0/new.c", "");
    machine.trial(&[]).exits(0).module("user").loads();
    machine.write("/usr/src/base-1.0/new.c", "");
    assert_eq!(built(&machine), ["base", "user"]);
}
