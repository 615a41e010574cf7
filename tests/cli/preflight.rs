//! `modcheck preflight` without trial builds.

use crate::package_managers::repository::{Manager, Repository};
use crate::support::*;

fn preflight(machine: &Machine, arguments: &[&str]) -> Report {
    machine.json(&[&["preflight"], arguments].concat())
}

#[test]
fn each_package_gets_the_verdict_of_its_outcome() {
    let (machine, kernel, next) = Machine::upgraded();
    assert!(preflight(&machine, &[]).exits(0).results.is_empty());
    machine.dkms_package(&kernel, "ready", "");
    machine.dkms_install(&next, "ready", "1.0", &[&next.module("ready")]);
    machine.dkms_package(&kernel, "skipped", "BUILD_EXCLUSIVE_KERNEL=^6.1.0");
    let report = preflight(&machine, &[]);
    report.exits(0).module("ready").loads();
    assert_eq!(report.module("skipped").is("refused").codes("note"), ["module-missing"]);

    machine.dkms_package(&kernel, "unbuilt", "MAKE[0]=\"$(touch ran)\"");
    assert_eq!(preflight(&machine, &[]).exits(3).module("unbuilt").is("unknown").codes("warning"), [""; 0]);
    assert!(!std::fs::exists(machine.work("ran")).unwrap());

    machine.load(&kernel.module("skipped"), &[]);
    machine.install_all(&kernel, &[&kernel.module("by_hand")]);
    machine.dkms_package(&kernel, "manual", "");
    machine.write("/etc/dkms/manual.conf", "AUTOINSTALL=no\n");
    machine.dkms_package(&kernel, "above", "BUILD_DEPENDS[0]=skipped");
    let report = preflight(&machine, &[]);
    for (module, code, says) in [
        ("skipped", "module-missing", "BUILD_EXCLUSIVE_KERNEL"),
        ("by_hand", "module-missing", "nothing will rebuild it"),
        ("manual", "module-missing", "AUTOINSTALL"),
        ("above", "build-failed", "must build skipped first"),
    ] {
        assert_has(
            &report.exits(1).module(module).refused_for(code).text(),
            &[says, &format!("go on booting {RELEASE}")],
        );
    }
    assert!(report.results.iter().all(|result| result.package.is_some()));
    assert_has(&machine.run(&["preflight", "--format", "junit"]).stdout, &["failures=\"4\"", "errors=\"1\""]);
}

#[test]
fn what_the_root_file_system_needs_comes_first() {
    let (machine, kernel, _) = Machine::upgraded();
    let below = kernel.module("y_below").export("spl_init", OWN);
    let modules = ["a_idle", "b_listed", "c_loaded", "d_early", "e_disk"].map(|name| kernel.module(name));
    machine
        .install_all(&kernel, &modules.iter().chain([&below, &kernel.module("zfs").uses(&below)]).collect::<Vec<_>>());
    machine.write("/etc/modules", "b_listed\n");
    machine.load(&modules[2], &[]);
    machine.write("/etc/dracut.conf.d/a.conf", "add_drivers+=\" d_early \"\n");
    machine.write("/proc/mounts", "rpool/ROOT / zfs rw 0 0\n/dev/dm-0 /usr ext4 rw 0 0\n");
    machine.link("/sys/class/block/dm-0/slaves/sda", "../../sda");
    machine.link("/sys/class/block/sda", "../../devices/pci0/host0/sda");
    machine.write("/sys/devices/pci0/host0/sda/size", "1\n");
    machine.link("/sys/devices/pci0/driver", "../../bus/pci/drivers/e_disk");
    let report = preflight(&machine, &[]);
    let order: Vec<String> =
        report.results.iter().map(|it| format!("{} {}", it.name(), it.needed_by.as_deref().unwrap_or("-"))).collect();
    let expected = "e_disk root-filesystem, y_below root-filesystem, zfs root-filesystem, d_early initramfs, c_loaded loaded, b_listed boot, a_idle -";
    assert_eq!(order.join(", "), expected);
    assert_eq!(report.module("a_idle").in_use, Some(false));
}

#[test]
fn an_in_tree_module_in_use_is_lost_only_if_nothing_takes_its_place() {
    let base = Kernel::debian();
    let with_alias = |name: &str, alias: &str| base.module(name).tag("alias", alias);
    let lost = [
        with_alias("oldfs", "fs-old"),
        with_alias("renamed", "fs-kept"),
        base.module("vague"),
        with_alias("idle", "fs-idle"),
    ];
    let kernel = lost.iter().fold(base.clone(), |kernel, module| kernel.shipping("fs", module.clone()));
    let next = base.successor(NEXT_RELEASE);
    let machine = Machine::with(&kernel);
    machine.install_kernel(&next.clone().shipping("fs", next.module("successor").tag("alias", "fs-kept")));
    machine.remove(&format!("{}/modules.alias", next.dir()));
    machine.boot(&kernel, "");
    lost[..3].iter().for_each(|module| machine.load(module, &[]));
    let report = preflight(&machine, &[]);
    assert_eq!((report.with_verdict("refused"), report.with_verdict("unknown")), (vec!["oldfs"], vec!["vague"]));
}

#[test]
fn weak_modules_carries_over_only_what_fits() {
    let kernel = Kernel::new(Family::Rhel, "5.14.0-427.el9.x86_64").exporting(Export::new("toy", "old"));
    let next =
        Kernel { release: "5.14.0-503.el9.x86_64".into(), ..kernel.clone() }.exporting(Export::new("toy", "new"));
    let (machine, elsewhere) = (Machine::with(&kernel), Machine::with(&next));
    machine.boot(&kernel, "");
    let mismatched = kernel.module("mismatched").import("toy", "old").export("mismatched_call", OWN);
    for module in [&kernel.module("fits"), &mismatched, &kernel.module("above").uses(&mismatched)] {
        machine.install(&kernel, &format!("extra/{}", module.name), module);
    }
    machine.install(&kernel, "updates", &kernel.module("unseen"));
    elsewhere.run(&["snapshot", "-o", "next.snapshot"]).exits(0);
    let report = preflight(&machine, &["-k", &elsewhere.work("next.snapshot")]);
    report.exits(1).module("fits").loads();
    assert_eq!(report.with_verdict("refused"), ["above", "mismatched", "unseen"]);
    let finding = report.module("mismatched").refused_for("module-missing");
    assert_eq!(finding.symbol_names(), ["toy"]);

    machine.install_kernel(&next);
    assert_has(
        &preflight(&machine, &[]).module("fits").refused_for("module-missing").commands(),
        &["weak-modules --add-kernel"],
    );
}

#[test]
fn a_consumer_that_dkms_builds_before_its_provider_is_warned_of() {
    let (machine, kernel, _) = Machine::upgraded();
    let provider = kernel.module("provider").export("provided", OWN);
    machine.dkms_add("provider", "1.0", &["provider"], "");
    machine.dkms_install(&kernel, "provider", "1.0", &[&provider]);
    for (name, line) in [("early", ""), ("ordered", "BUILD_DEPENDS=(provider)")] {
        machine.dkms_add(name, "1.0", &[name], line);
        machine.dkms_install(&kernel, name, "1.0", &[&kernel.module(name).uses(&provider)]);
    }
    let report = preflight(&machine, &[]);
    assert_has(&report.exits(3).module("early").because_of("dkms-state").message, &["before provider"]);
    assert_eq!(report.module("ordered").codes("warning"), [""; 0]);
}

#[test]
fn a_source_that_is_none_gives_status_2() {
    let (machine, ..) = Machine::upgraded();
    machine.file("plain/a.c", "");
    machine.run(&["preflight", "plain"]).cannot_run(&["plain", "no dkms.conf"]);
    machine.run(&["preflight", "absent"]).cannot_run(&["absent"]);
    machine.run(&["preflight", "-k", "plain"]).cannot_run(&["no package"]);
}

#[test]
#[ignore = "needs dpkg-deb"]
fn packages_are_checked_as_if_they_were_installed() {
    let (kernel, repository) = (Kernel::debian(), Repository::new(Manager::Apt));
    let machine = Machine::with(&kernel);
    machine.boot(&kernel, "");
    machine.dkms_package(&kernel, "acme", "");
    let package = |part: &str| format!("{}/linux-{part}-{NEXT_RELEASE}_2_all.deb", repository.dir());
    let (image, headers) = (package("image"), package("headers"));
    // The cache still has the running kernel.
    repository.add(&format!("linux-image-{RELEASE}"), "1", &Machine::with(&kernel));
    let report = preflight(&machine, &["-k", &repository.dir()]);
    assert_eq!(report.exits(3).only().kernel.as_deref(), Some(NEXT_RELEASE));

    // Headers that were not given may yet come, but not those that a transaction lacks.
    let with_table = Machine::with(&kernel.successor(NEXT_RELEASE).without_headers());
    with_table.install_image(&kernel.successor(NEXT_RELEASE));
    repository.add(&format!("linux-image-{NEXT_RELEASE}"), "2", &with_table);
    preflight(&machine, &["-k", &image]).exits(3).only().because_of("headers");
    let status = format!(
        "Package: linux-image-cloud\nStatus: install ok installed\nVersion: 1\nDepends: linux-image-{RELEASE} (= 1)\n"
    );
    machine.write("/var/lib/dpkg/status", status);
    let absent = preflight(&machine, &["--transaction", &image]).exits(1).only().because_of("headers");
    // No meta package brings this series, so a hold would only stop the updates of the running one.
    assert_eq!(absent.commands(), format!("apt-get install linux-headers-{NEXT_RELEASE}\n"));
    assert!(preflight(&machine, &["--transaction", &headers]).exits(0).targets.is_empty());

    // A compiler is certain to be missing only if no package brings it.
    let with_compiler = Machine::empty();
    with_compiler
        .write(&format!("/usr/src/linux-headers-{NEXT_RELEASE}/.kernelvariables"), "CC = $(CROSS_COMPILE)gcc-99\n");
    repository.add("linux-headers-more", "2", &with_compiler);
    machine.write("/usr/bin/make", "");
    preflight(&machine, &["-k", &repository.dir()]).exits(1).only().because_of("toolchain");
    repository.add("gcc-99", "1", &Machine::empty());
    preflight(&machine, &["-k", &repository.dir()]).exits(3).only().because_of("toolchain");
}

#[test]
fn an_old_dkms_stops_at_a_stale_version_and_any_waits_for_an_absent_package() {
    let (machine, kernel, _) = Machine::upgraded();
    machine.dkms_package(&kernel, "acme", "");
    machine.dkms_package(&kernel, "above", "BUILD_DEPENDS[0]=absent");
    machine.write("/usr/sbin/dkms", "echo \"dkms-3.0.10\"\n");
    assert_eq!(preflight(&machine, &[]).with_verdict("refused"), ["above"]);
    machine.link("/var/lib/dkms/other/0.9/source", "/usr/src/other-0.9");
    let stopped = preflight(&machine, &[]).module("acme").refused_for("module-missing");
    machine.write("/usr/sbin/dkms", "echo \"dkms-3.2.0\"\n");
    assert_eq!(preflight(&machine, &[]).with_verdict("refused"), ["above"]);

    machine.write("/usr/sbin/dkms", "echo \"dkms-3.0.10\"\n");
    machine.stand_in("dkms", "");
    machine.run_twice(&stopped.fixes[0].commands);
    preflight(&machine, &[]).module("acme").is("unknown");
}
