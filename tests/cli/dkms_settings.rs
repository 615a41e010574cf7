//! What `preflight`, `scan` and `dkms status` make of DKMS's settings and versions, with nothing built.

use crate::package_managers::repository::{Manager, Repository};
use crate::support::*;

/// It has acme for the running kernel, with these lines at the end of its `dkms.conf`, and this release of dkms.
fn machine(dkms: &str, lines: &str) -> Machine {
    let (machine, kernel, next) = Machine::upgraded();
    machine.buildable(&next.module("acme"), "", lines);
    machine.dkms_install(&kernel, "acme", "1.0", &[&kernel.module("acme")]);
    machine.write("/usr/sbin/dkms", format!("echo \"dkms-{dkms}\"\n"));
    machine
}

/// Whether all commands say that DKMS will leave it out. They must agree.
#[track_caller]
fn is_left_out(machine: &Machine, why: &str) -> bool {
    let (forecast, scan) = (machine.json(&["preflight"]).only(), machine.scan(&["-k", NEXT_RELEASE]).module("acme"));
    let says = |result: &Checked| result.findings.iter().any(|finding| finding.text().contains(why));
    let is_refused = forecast.verdict == "refused";
    assert_eq!([says(&forecast), says(&scan), machine.run(&["dkms", "status"]).stdout.contains(why)], [is_refused; 3]);
    assert!(is_refused || (!scan.accepted && forecast.codes("warning").is_empty()));
    is_refused
}

#[test]
fn what_is_not_understood_is_no_failure() {
    for lines in [
        "unset AUTOINSTALL\nif false; then\ncat <<END\nIt isn't so.\nEND\nfi\nAUTOINSTALL=yes",
        "unset AUTOINSTALL\n: ${AUTOINSTALL:=yes}",
        "AUTOINSTALL=$(echo yes)",
        "AUTOINSTALL=\n. ./more",
        "AUTOINSTALL=\nif then",
    ] {
        assert!(!is_left_out(&machine("3.2.2", lines), "AUTOINSTALL"), "{lines}");
    }
    for lines in [": <<END\nBUILD_EXCLUSIVE_KERNEL=^4\nEND", "BUILD_EXCLUSIVE_KERNEL=^4\nunset BUILD_EXCLUSIVE_KERNEL"]
    {
        assert!(!is_left_out(&machine("3.2.2", lines), "excludes"), "{lines}");
    }
    let hidden = machine("3.2.2", "");
    make_unreadable(&hidden.path("/usr/src/acme-1.0/dkms.conf"));
    assert_has(
        &hidden.json(&["preflight"]).exits(3).only().finding("evidence-missing").text(),
        &["dkms.conf", "as root"],
    );
}

#[test]
fn autoinstall_means_what_it_means_to_that_release() {
    for (value, on_old, on_new) in [("", true, true), ("no", false, true), ("YES", false, false), ("y", false, true)] {
        let on = |dkms: &str| is_left_out(&machine(dkms, &format!("AUTOINSTALL={value}")), "AUTOINSTALL");
        assert_eq!((on("3.0.10"), on("3.1.7")), (on_old, on_new), "{value}");
    }
    let disabled = machine("3.0.10", "");
    disabled.write("/etc/dkms/no-autoinstall", "");
    assert!(is_left_out(&disabled, "no-autoinstall"));
}

#[test]
fn only_the_overrides_that_dkms_reads_for_the_kernel_count() {
    for (file, on_old, on_new) in
        [("acme-1.0-@", true, true), ("acme--@-x86_64", false, true), ("acme-1.0-6.1.0-47-amd64", false, false)]
    {
        let on = |dkms: &str| {
            let machine = machine(dkms, "");
            machine
                .write(&format!("/etc/dkms/{}.conf", file.replace('@', NEXT_RELEASE)), "BUILD_EXCLUSIVE_KERNEL=^5\n");
            is_left_out(&machine, "excludes")
        };
        assert_eq!((on("3.0.10"), on("3.2.2")), (on_old, on_new), "{file}");
    }
}

#[test]
fn a_snapshot_knows_what_its_machine_leaves_out_on_purpose() {
    let machine = machine("3.0.10", "BUILD_EXCLUSIVE_CONFIG=CONFIG_ABSENT");
    // Debian 12's has that setting, though 3.0.10 lacks it.
    machine.write("/usr/sbin/dkms", "echo \"dkms-3.0.10\" $BUILD_EXCLUSIVE_ARCH $BUILD_EXCLUSIVE_CONFIG\n");
    machine.run(&["snapshot", "-k", NEXT_RELEASE, "-o", "next.snapshot"]).exits(0);
    for kernel in [NEXT_RELEASE, "next.snapshot"] {
        assert!(machine.scan(&["-k", kernel]).exits(0).module("acme").accepted);
    }
}

#[test]
fn a_moved_tree_is_named_in_every_fix() {
    let machine = machine("3.2.2", "");
    machine.write("/etc/dkms/framework.conf", "dkms_tree=\"/srv/modules\"\n");
    machine.shell("cd ../root && mkdir srv && mv var/lib/dkms srv/modules && rm -r usr/src/acme-1.0");
    let moves = ["mv --backup=numbered -T /srv/modules/acme/1.0 /srv/modules-acme-1.0.removed"];
    assert_has(&machine.json(&["preflight"]).only().because_of("dkms-state").commands(), &moves);
    let explain = |log: &str| Machine::empty().json(&["explain", &machine.file("log", log)]).exits(1).only();
    let lost = explain(
        "Error! Could not locate dkms.conf file.\nFile: /srv/modules/acme/1.0/source/dkms.conf does not exist.\n",
    );
    assert_has(&lost.because_of("dkms-state").commands(), &moves);
    let failed = explain("Consult /srv/modules/acme/1.0/build/make.log for more information.\n");
    assert_has(&failed.because_of("unrecognized").text(), &["acme 1.0", "/srv/modules/acme/1.0/build/make.log"]);
}

#[test]
fn the_version_that_dkms_takes_for_the_newest_is_checked() {
    let (machine, ..) = Machine::upgraded();
    ["2.0-rc3", "2.0.1"].iter().for_each(|version| machine.dkms_add("acme", version, &["acme"], ""));
    assert_eq!(machine.json(&["preflight"]).only().package.unwrap()["version"], "2.0.1");
}

#[test]
#[ignore = "needs dpkg-deb"]
fn a_package_replaces_a_source_that_is_older_by_dpkg_s_order() {
    let ((machine, ..), repository) = (Machine::upgraded(), Repository::empty(Manager::Apt));
    machine.dkms_add("acme", "2.3~rc5", &["acme"], "");
    for (version, taken) in [("2.3", "2.3"), ("2.2", "2.3~rc5")] {
        let contents = Machine::empty();
        contents.write(&format!("/usr/src/acme-{version}/dkms.conf"), "PACKAGE_NAME=acme\n");
        repository.add("acme-dkms", &format!("{version}-1"), &contents);
        let deb = format!("{}/acme-dkms_{version}-1_all.deb", repository.dir());
        assert_eq!(machine.json(&["preflight", "--with", &deb]).only().package.unwrap()["version"], taken);
    }
}

#[test]
fn the_newest_kernel_is_found_by_rpm_s_order_and_within_the_running_flavor() {
    for (family, releases, newest) in [
        (Family::Rhel, &["4.18.0-553.el8_10.x86_64", "4.18.0-553.5.1.el8_10.x86_64"][..], 1),
        (Family::Debian, &["6.12.0-rc7", "6.12.0"], 1),
        (Family::Suse, &["5.14.21-150500.33.3-azure", "5.14.21-150500.33.6-azure", "5.14.21-150500.55.39-default"], 2),
    ] {
        let kernel = Kernel::new(family, releases[0]);
        let machine = Machine::with(&kernel);
        releases[1..].iter().for_each(|release| machine.install_kernel(&kernel.successor(release)));
        machine.boot(&kernel, "");
        machine.dkms_add("acme", "1.0", &["acme"], "");
        let checked: Vec<String> =
            machine.json(&["preflight"]).results.iter().filter_map(|it| it.kernel.clone()).collect();
        assert_eq!(checked, releases[1..=newest]);
        assert!(!machine.scan(&["-k", releases[1]]).exits(1).module("acme").accepted);
    }
}

#[test]
fn a_hold_names_the_whole_flavor() {
    let kernel = Kernel::new(Family::Debian, "6.1.0-47-cloud-amd64");
    let (machine, elsewhere) = (Machine::with(&kernel), Machine::with(&kernel.successor("6.1.0-48-cloud-amd64")));
    machine.install_all(&kernel, &[&kernel.module("by_hand")]);
    elsewhere.run(&["snapshot", "-o", "next.snapshot"]).exits(0);
    let lost =
        machine.json(&["preflight", "-k", &elsewhere.work("next.snapshot")]).only().refused_for("module-missing");
    assert_has(&lost.commands(), &["apt-mark hold linux-image-cloud-amd64 linux-headers-cloud-amd64"]);
}
