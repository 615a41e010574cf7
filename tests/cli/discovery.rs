//! With no option, the kernel's files and OFED's are found wherever their packages put them.

use crate::support::*;

const OTHER: &str = "6.1.0-50-amd64";

#[test]
fn each_family_has_its_table_configuration_and_packages_found() {
    // The last column is the package to install, where only the headers have the table.
    for (family, release, install) in [
        (Family::Upstream, "6.6.30", None),
        (Family::Debian, "6.12.48+deb13-amd64", Some("apt-get install linux-headers-6.12.48+deb13-amd64")),
        (Family::Ubuntu, "5.15.0-91-generic", Some("apt-get install linux-headers-5.15.0-91-generic")),
        (Family::ArchLinux, "6.9.7-arch1-1", Some("pacman -S linux-headers")),
        (Family::Rhel, "3.10.0-1160.el7.x86_64", None),
        (Family::Rhel, "4.18.0-553.el8_10.x86_64", None),
        (Family::Rhel, "5.14.0-503.11.1.el9_5.x86_64", None),
        (Family::Rhel, "6.12.0-55.9.1.el10_0.x86_64", None),
        (Family::Fedora, "6.8.5-301.fc40.x86_64", None),
        (Family::Suse, "5.14.21-150500.55.39-default", None),
    ] {
        let kernel = Kernel::new(family, release);
        // No module of the kernel imports it, so only a table can tell.
        let stale = kernel.module("user").import("init_task", "older");
        let machine = Machine::with(&kernel);
        machine.check_built(&kernel.rdma_user("user", KERNEL).import("init_task", KERNEL)).loads();
        assert_has(
            &machine.check_built(&stale).refused_for("wrong-kernel").make_line(),
            &[&format!("{release}/build ")],
        );
        // Only the configuration says that forced loads are off.
        machine.check_built(&kernel.module("user").without_tag("vermagic")).refused_for("wrong-kernel");

        let result = Machine::with(&kernel.without_headers()).check_built(&stale);
        if matches!(family, Family::Rhel | Family::Fedora | Family::Suse) {
            assert_has(&result.refused_for("wrong-kernel").fixes[0].commands[0], &[" install kernel-", "devel"]);
        } else {
            assert_eq!(result.is("unknown").finding("evidence-missing").commands().lines().next(), install);
        }
    }
}

#[test]
fn the_newest_debian_packages_keep_image_and_configuration_with_the_modules() {
    let kernel = Kernel::debian().without_headers();
    let machine = Machine::with(&kernel);
    machine.remove("/boot");
    machine.write(&format!("{}/config", kernel.dir()), kernel.config_text());
    machine.write(&format!("{}/vmlinuz", kernel.dir()), bytes::bzimage(&fixture("images/vmlinux"), "xz"));
    machine.check_built(&kernel.module("user").import("init_task", KERNEL)).loads();
    machine.check_built(&kernel.module("user").without_tag("vermagic")).refused_for("wrong-kernel");
}

#[test]
fn ofed_is_found_in_each_of_its_layouts() {
    let rhel = Kernel::new(Family::Rhel, "4.18.0-553.el8_10.x86_64");
    let suse = Kernel::new(Family::Suse, "5.14.21-150500.55.39-default");
    let arm = Kernel::new(Family::Debian, "6.1.0-47-arm64").arch(Arch::Arm64);
    for (kernel, dir, tree) in [
        (rhel.clone(), "extra/mlnx-ofa_kernel/drivers/infiniband/core", "/usr/src/ofa_kernel/default"),
        (Kernel::debian(), "updates/dkms", "/usr/src/ofa_kernel/$K"),
        (suse, "updates", "/usr/src/ofa_kernel/x86_64/$K"),
        (arm, "updates/dkms", "/usr/src/ofa_kernel/aarch64/$K"),
        (rhel, "extra", "/usr/src/ofa_kernel-dkms/x86_64/$K"),
    ] {
        let ofed = Ofed { dir, tree: Some(tree), ..Ofed::default() };
        let machine = Machine::with(&kernel);
        // depmod's index still names the in-tree modules.
        machine.install_ofed(&kernel, &ofed);
        for _ in 0..2 {
            let finding = machine.check_built(&kernel.rdma_user("user", KERNEL)).refused_for("ofed-mismatch");
            assert_has(&finding.make_line(), &kbuild_settings(&ofed.tree_for(&kernel)).split(' ').collect::<Vec<_>>());
            machine.depmod(&kernel);
        }
    }
}

#[test]
fn default_is_not_trusted_when_it_is_another_kernels() {
    let (machine, kernel) = Machine::with_ofed();
    let (other, its_ofed) = (kernel.successor(OTHER), Ofed { origin: "other", ..Ofed::default() });
    machine.install_kernel(&other);
    machine.install_ofed(&other, &its_ofed);
    machine.link("/etc/alternatives/ofa_kernel_headers", OFED_TREE);
    machine.link("/usr/src/ofa_kernel/default", "/etc/alternatives/ofa_kernel_headers");
    let module = machine.built(&other.rdma_user("user", KERNEL));
    assert_eq!(machine.flags(&["-k", OTHER, &module]), machine.tagging_flags(&its_ofed.tree_for(&other)));

    machine.remove(&its_ofed.tree_for(&other));
    let result = machine.check(&["-k", OTHER, &module]).only();
    assert_lacks(&result.refused_for("ofed-mismatch").commands(), &["make"]);
    assert_has(&result.finding("devel-missing").text(), &[&format!("is for {RELEASE}")]);
}

#[test]
fn ofed_needs_only_its_marker_or_a_matching_tree() {
    let kernel = Kernel::debian();
    for (has_compat, tree) in [(true, None), (false, Ofed::default().tree)] {
        let machine = Machine::with(&kernel);
        machine.install_ofed(&kernel, &Ofed { version: None, has_compat, tree, ..Ofed::default() });
        let report = machine.check(&["rpcrdma"]);
        assert_eq!(report.ofed().unwrap().version, None);
        report.only().refused_for("ofed-addon-missing");

        machine.write("/usr/src/mlnx-ofed-kernel-24.10/dkms.conf", "");
        assert_eq!(machine.check(&["rpcrdma"]).ofed().unwrap().version.as_deref(), Some("24.10"));
    }
}

#[test]
fn a_tree_without_modules_changes_nothing() {
    let kernel = Kernel::debian();
    let machine = Machine::with(&kernel);
    machine.install_ofed_tree(&kernel, &Ofed::default());
    let report = machine.check(&[&machine.built(&kernel.rdma_user("user", KERNEL))]);
    assert!(report.exits(0).ofed().is_none());
    assert_eq!(machine.flags(&["user.ko"]), "");
}

#[test]
fn the_file_that_will_load_beats_any_table() {
    let kernel = Kernel::debian();
    let machine = Machine::with(&kernel);
    for module in Ofed::default().modules(&kernel) {
        machine.install(&kernel, "kernel/drivers/infiniband/core", &module);
    }
    machine.check_built(&kernel.rdma_user("user", KERNEL)).refused_for("ofed-mismatch");
}

#[test]
fn headers_of_another_build_of_the_kernel_are_not_believed() {
    let kernel = Kernel::debian();
    let (machine, rebuilt) = (Machine::with(&kernel), kernel.successor(RELEASE));
    machine.write(&format!("{}/Module.symvers", kernel.headers()), rebuilt.symvers());
    let report = machine.check(&[&machine.built(&rebuilt.module("user"))]);
    assert_has(&report.warnings.concat(), &["Module.symvers"]);
    // Building against those headers again would change nothing.
    let finding = report.only().refused_for("wrong-kernel");
    assert_eq!(finding.fixes[0].commands[0], format!("apt-get install --reinstall linux-headers-{RELEASE}"));
    machine.check_built(&kernel.module("user")).loads();
}

#[test]
fn the_running_kernel_is_the_default_and_others_are_chosen() {
    let kernel = Kernel::debian();
    let machine = Machine::with(&kernel);
    machine.install_kernel(&kernel.successor(OTHER));
    // What removing a kernel leaves behind.
    machine.write("/lib/modules/6.1.0-9-amd64/modules.dep", "");
    let module = machine.built(&kernel.module("user"));
    machine.run(&[&module]).cannot_run(&["--kernel", RELEASE, OTHER]);

    machine.boot(&kernel.successor(OTHER), "");
    let verdicts = |options: &[&str]| -> Vec<String> {
        let results = machine.check(&[options, &[&module]].concat()).results;
        results.into_iter().map(|result| format!("{} {}", result.kernel.unwrap(), result.verdict)).collect()
    };
    let both = [format!("{RELEASE} loads"), format!("{OTHER} refused")];
    assert_eq!(verdicts(&[]), both[1..]);
    assert_eq!(verdicts(&["-k", RELEASE]), both[..1]);
    assert_eq!(verdicts(&["--kernel", "all"]), both);
    assert_eq!(verdicts(&["-k", RELEASE, "-k", OTHER, "-k", RELEASE]), both);
}

#[test]
fn modules_are_read_under_each_compression() {
    for suffix in [".xz", ".zst", ".gz"] {
        let kernel = Kernel::debian().compressed(suffix);
        let machine = Machine::with(&kernel);
        let module = machine.file(&format!("user.ko{suffix}"), kernel.rdma_user("user", KERNEL).bytes());
        machine.check(&[&module, "rpcrdma"]).exits(0);
        for module in Ofed::default().modules(&kernel) {
            machine.install_as(&kernel, &format!("updates/{}.ko{suffix}", module.name), &module);
        }
        machine.check(&[&module]).only().refused_for("ofed-mismatch");
    }
}
