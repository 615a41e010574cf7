//! What the hook makes of a whole transaction, given as apt gives it.

use std::fs;
use std::process::Command;

use crate::package_managers::repository::{Manager, Repository};
use crate::support::trial::{API_ERROR, Sleeper};
use crate::support::*;

const META: &str = "Version: 1.0\nLinux-Maximum: 6.2\n";

struct Host {
    machine: Machine,
    kernel: Kernel,
    repository: Repository,
}

impl Host {
    fn new() -> Host {
        let kernel = Kernel::debian();
        let machine = Machine::with(&kernel);
        machine.boot(&kernel, "");
        machine.write("/etc/apt/apt.conf.d/70debconf", "");
        fs::create_dir(machine.work("tmp")).unwrap();
        Host { machine, kernel, repository: Repository::new(Manager::Apt) }
    }

    /// A package of dpkg's, `NAME-dkms`.
    fn add(&self, name: &str, lines: &str, is_loaded: bool) {
        self.machine.dkms_package(&self.kernel, name, lines);
        self.machine.write(&format!("/var/lib/dpkg/info/{name}-dkms.list"), format!("/usr/src/{name}-1.0/dkms.conf\n"));
        let status = fs::read_to_string(self.machine.path("/var/lib/dpkg/status")).unwrap_or_default();
        let paragraph = format!("Package: {name}-dkms\nStatus: install ok installed\nVersion: 1\n\n");
        self.machine.write("/var/lib/dpkg/status", status + &paragraph);
        if is_loaded {
            self.machine.load(&self.kernel.module(name), &[]);
        }
    }

    fn next_kernel(&self) -> Vec<String> {
        Vec::from(
            ["image", "headers"].map(|it| format!("{}/linux-{it}-{NEXT_RELEASE}_2_all.deb", self.repository.dir())),
        )
    }

    /// Version 2 of a source, whose build runs `script`.
    fn source(&self, name: &str, module: &str, script: &str) -> String {
        let contents = Machine::empty();
        contents.dkms_add(name, "2", &[module], "MAKE[0]=\"sh -e build\"\nCLEAN=true");
        contents.write(&format!("/usr/src/{name}-2/build"), script);
        contents.remove("/var");
        self.repository.add(&format!("{name}-dkms"), "2", &contents);
        format!("{}/{name}-dkms_2_all.deb", self.repository.dir())
    }

    fn hook(&self, options: &[&str], files: &[String], removed: &[&str]) -> Run {
        self.machine.run(&[&["preflight", "enable"], options].concat()).exits(0);
        let script = fs::read_to_string(self.machine.path("/etc/modcheck/preflight-hook")).unwrap();
        let script = self.machine.file("hook", script.replace("/usr/bin/modcheck", env!("CARGO_BIN_EXE_modcheck")));
        let installs = files.iter().map(|file| format!("any - - none < 2 all none {file}\n"));
        let removals = removed.iter().map(|name| format!("{name} 1 all none > - - none **REMOVE**\n"));
        let list =
            self.machine.file("list", format!("VERSION 3\nquiet=1\n\n{}", String::from_iter(installs.chain(removals))));
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "sh \"$0\" apt \"$1\" <\"$2\"", &script, &self.machine.root(), &list]);
        Run::of(shell.env("TMPDIR", self.machine.work("tmp")))
    }
}

#[test]
#[ignore = "needs dpkg-deb"]
fn a_routine_update_is_one_line_and_a_risk_leads_with_what_is_lost() {
    let host = Host::new();
    ["acme", "zfs"].iter().for_each(|name| host.add(name, "", true));
    host.machine.write("/proc/mounts", "rpool/ROOT / zfs rw 0 0\n");
    host.machine.write("/usr/src/zfs-1.0/META", META.replace("6.2", "6.12"));
    let routine = format!("modcheck: no risk found for zfs and acme, yet to be built for {NEXT_RELEASE}\n");
    assert_eq!(host.hook(&[], &host.next_kernel(), &[]).exits(0).stdout, routine);

    host.machine.write("/usr/src/zfs-1.0/META", META);
    let text = host.hook(&["--block"], &host.next_kernel(), &[]).exits(0).stdout.clone();
    assert!(text.starts_with("modcheck: likely to be lost: the root file system (zfs)\n"), "{text}");
    assert_lacks(&text, &["acme"]);

    // A distribution may patch a source for later kernels than it states.
    let earlier = host.kernel.successor("6.12.8+deb12-amd64");
    host.machine.write(&format!("/var/lib/dkms/zfs/1.0/{}/x86_64/module/zfs.ko", earlier.release), "");
    assert_eq!(host.hook(&[], &host.next_kernel(), &[]).exits(0).stdout, routine);
}

#[test]
#[ignore = "needs dpkg-deb"]
fn six_failures_fit_a_screen() {
    let host = Host::new();
    host.machine.write("/usr/sbin/dkms", "echo \"dkms-3.0.10\"\n");
    host.machine.write("/etc/kernel/postinst.d/dkms", "");
    let meta = format!(
        "Package: linux-image-amd64\nStatus: install ok installed\nVersion: 1\nDepends: linux-image-{RELEASE}\n\n"
    );
    host.machine.write("/var/lib/dpkg/status", meta);
    for number in 0..6 {
        host.add(&format!("acme{number}"), &format!("BUILD_DEPENDS[0]=absent{number}"), number == 5);
    }
    let hook = host.hook(&["--block"], &host.next_kernel(), &[]).exits(10).stdout.clone();
    assert!(hook.starts_with("modcheck: will be lost: modules in use (acme5) and a working dpkg\n"), "{hook}");
    let plain = host.machine.run(&["preflight", "-k", &host.repository.dir()]).exits(1).stdout.clone();
    // The transaction names the kernel itself, so to hold 6.1's meta package would only stop its updates.
    assert_eq!([&hook, &plain].map(|text| text.contains("apt-mark hold")), [false, true]);
    for (text, most) in [(&hook, 24), (&plain, 28)] {
        let lines: Vec<&str> = text.lines().filter(|line| !line.is_empty()).collect();
        assert!(
            text.lines().count() <= most && lines.iter().enumerate().all(|(at, it)| !lines[..at].contains(it)),
            "{text}"
        );
        assert_has(text, &["absent0", "absent5", "acme0-1.0/dkms.conf"]);
        assert_lacks(text, &["acme5-1.0/dkms.conf", "remove acme5"]);
    }
    assert_has(
        &host.machine.run(&["preflight", "-v", "-k", &host.repository.dir()]).stdout,
        &["apt-get remove acme4-dkms"],
    );
}

#[test]
#[ignore = "needs dpkg-deb"]
fn an_unused_package_counts_only_where_it_leaves_dpkg_stuck() {
    let host = Host::new();
    host.add("idle", "BUILD_EXCLUSIVE_KERNEL=^6.1.0", false);
    host.machine.write("/etc/kernel/postinst.d/dkms", "");
    let run = |files: &[String], removed: &[&str]| host.hook(&["--block"], files, removed);
    for (release, status) in [("2.8.4", 0), ("3.2.2", 0), ("3.0.10", 10)] {
        host.machine.write("/usr/sbin/dkms", format!("echo \"dkms-{release}\"\n"));
        run(&host.next_kernel(), &[]).exits(status);
    }
    assert_has(&run(&host.next_kernel(), &[]).stdout, &["[setup-fails]", "apt-get remove idle-dkms"]);
    // Without headers, the kernel's script does not run dkms.
    run(&host.next_kernel()[..1], &[]).exits(0);
    assert_eq!(run(&host.next_kernel(), &["idle-dkms"]).exits(0).stdout.lines().count(), 1);
    host.machine.shell("echo AUTOINSTALL= >>../root/usr/src/idle-1.0/dkms.conf");
    assert_eq!(run(&host.next_kernel(), &[]).exits(0).stdout.lines().count(), 1);
}

#[test]
#[ignore = "needs dpkg-deb"]
fn a_removal_is_a_loss_if_the_module_is_in_use_and_nothing_takes_its_place() {
    let host = Host::new();
    host.add("store", "", true);
    host.add("idle", "", false);
    let run = |files: &[String], removed: &[&str]| host.hook(&["--block"], files, removed);
    assert_eq!(run(&[], &["idle-dkms", "hello"]).exits(0).stdout, "");
    for files in [Vec::new(), host.next_kernel()] {
        assert_has(&run(&files, &["store-dkms"]).exits(10).stdout, &["the transaction removes store-dkms"]);
    }
    assert_lacks(&run(&[host.source("heir", "store", "")], &["store-dkms"]).exits(0).stdout, &["warning"]);
    assert_has(&run(&[host.source("other", "other", "")], &["store-dkms"]).exits(0).stdout, &["warning"]);
}

#[test]
#[ignore = "needs dkms and dpkg-deb"]
fn a_new_version_with_no_kernel_is_checked_for_the_running_one() {
    let host = Host::new();
    host.add("store", "", true);
    host.add("broken", "BUILD_DEPENDS[0]=absent", true);
    let newer = [host.source("store", "store", &format!("{API_ERROR}; exit 2"))];
    let routine = format!("modcheck: no risk found for store, yet to be built for {RELEASE}\n");
    assert_eq!(host.hook(&["--block"], &newer, &[]).exits(0).stdout, routine);
    let built = host.hook(&["--block", "--build"], &newer, &[]);
    assert_has(&built.exits(10).stdout, &["strlcpy", "the package's set-up", &format!("will not work on {RELEASE}")]);
    assert_lacks(&built.stdout, &["broken", "hold the kernel"]);
}

#[test]
#[ignore = "needs dkms and dpkg-deb"]
fn a_build_that_does_not_end_stops_a_transaction_only_if_its_module_is_in_use() {
    let (host, sleeper) = (Host::new(), Sleeper::new());
    host.machine.buildable(&host.kernel.successor(NEXT_RELEASE).module("slow"), &sleeper.command(), "");
    let run =
        |options: &[&str]| host.hook(&[options, &["--build", "--timeout", "6"]].concat(), &host.next_kernel(), &[]);
    run(&["--block"]).exits(0);
    host.machine.dkms_install(&host.kernel, "slow", "1.0", &[&host.kernel.module("slow")]);
    host.machine.load(&host.kernel.module("slow"), &[]);
    assert_has(&run(&["--block"]).exits(10).stdout, &["the time ran out before slow"]);
    run(&[]).exits(0);
}

#[test]
#[ignore = "needs dpkg-deb"]
fn removing_every_kernel_is_stopped_in_words_about_the_kernel() {
    let (machine, kernel, next) = crate::reboot::ready();
    let images = [&kernel, &next].map(|it| format!("linux-image-{}", it.release));
    machine.write("/etc/apt/apt.conf.d/70debconf", "");
    fs::create_dir_all(machine.work("tmp")).unwrap();
    let host = Host { machine, kernel, repository: Repository::empty(Manager::Apt) };
    let run = host.hook(&["--block"], &[], &[&images[0], &images[1]]);
    assert_has(&run.exits(10).stdout, &["will be lost: a kernel that boots", "is stopped: the transaction removes"]);
    assert_eq!(host.hook(&["--block"], &[], &[&images[1]]).exits(0).stdout, "");
}

#[test]
#[ignore = "needs dpkg-deb"]
fn within_a_series_a_source_is_read_only_if_an_export_is_gone() {
    let kernel = Kernel::debian().successor("6.12.8+deb12-amd64");
    let host = Host { machine: Machine::with(&kernel), kernel, repository: Repository::new(Manager::Apt) };
    host.machine.boot(&host.kernel, "");
    host.machine.write("/etc/apt/apt.conf.d/70debconf", "");
    fs::create_dir(host.machine.work("tmp")).unwrap();
    host.add("acme", "MAKE[0]='make SUBDIRS=.'", true);
    assert_has(&host.hook(&[], &host.next_kernel(), &[]).stdout, &["no risk found for acme"]);
    host.machine.install(&host.kernel, "updates/dkms", &host.kernel.module("acme").import("gone", KERNEL));
    assert_has(&host.hook(&[], &host.next_kernel(), &[]).stdout, &["SUBDIRS"]);
}
