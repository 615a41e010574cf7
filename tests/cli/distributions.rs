//! Where RHEL, Ubuntu and SUSE differ from Debian.

use crate::support::*;

const RHEL_9: &str = "5.14.0-427.13.1.el9_4.x86_64";
const SLES: &str = "5.14.21-150500.55.65-default";
const JAMMY: &str = "5.15.0-119-generic";

fn nvidia(kernel: &Kernel, origin: &str) -> Ko {
    kernel.module("nvidia").tag("version", "550.54").export("nvidia_p2p_get_pages", origin)
}

#[test]
fn the_compilers_headers_are_put_back_where_kbuild_had_them() {
    for (kernel, expected) in [
        (Kernel::new(Family::Rhel, "3.10.0-1160.el7.x86_64"), "-nostdinc -iwithprefixinclude"),
        (Kernel::new(Family::Rhel, "5.14.0-70.13.1.el9_0.x86_64"), "-nostdinc -iwithprefixinclude"),
        (Kernel::new(Family::Rhel, RHEL_9), "-nostdinc"),
        (Kernel::new(Family::Ubuntu, JAMMY), "-nostdinc -iwithprefixinclude"),
        (Kernel::new(Family::Upstream, "5.10.0").enable("CC_IS_CLANG"), "-nostdlibinc"),
        (Kernel::debian(), "-nostdinc"),
    ] {
        let machine = Machine::with(&kernel);
        machine.install_ofed(&kernel, &Ofed::default());
        let flags = machine.flags(&[&machine.built(&kernel.rdma_user("user", KERNEL))]);
        let words = flags.split(' ').skip(1).filter_map(|word| word.strip_prefix("NOSTDINC_FLAGS+="));
        assert_eq!(
            words.take_while(|word| !word.starts_with("-I")).collect::<Vec<_>>().join(" "),
            expected,
            "{}",
            kernel.release
        );
    }
}

#[test]
fn a_lost_in_tree_module_is_asked_for_as_its_distribution_packages_it() {
    let file = format!("'/lib/modules/{RHEL_9}/kernel/drivers/infiniband/core/rdma_cm.ko*'");
    for (kernel, commands) in [
        (Kernel::new(Family::Rhel, RHEL_9), format!("yum install {file}\nyum reinstall {file}\n")),
        (
            Kernel::new(Family::Ubuntu, JAMMY),
            format!("apt-get install --reinstall linux-modules-{JAMMY} linux-modules-extra-{JAMMY}\n"),
        ),
        (Kernel::new(Family::Suse, SLES), "zypper install --force kernel-default=5.14.21-150500.55.65\n".to_owned()),
    ] {
        let machine = Machine::with(&kernel);
        machine.remove(&format!("{}/kernel/drivers/infiniband/core/rdma_cm.ko", kernel.dir()));
        assert_eq!(
            machine.check_built(&kernel.rdma_user("user", KERNEL)).refused_for("missing-symbol").commands(),
            commands
        );
    }
}

#[test]
fn an_override_line_matches_a_release_with_a_plus() {
    let kernel = Kernel::new(Family::Debian, "6.12.48+deb13-amd64");
    let machine = Machine::with(&kernel);
    machine.install_ofed(&kernel, &Ofed { dir: "extra", ..Ofed::default() });
    machine.write("/etc/depmod.d/order.conf", "search built-in extra\noverride ib_core 48\\+deb13 extra\n");
    let finding = machine.check_built(&kernel.rdma_user("user", OFED)).refused_for("ofed-missing");
    assert_has(&finding.commands(), &["override ib_core 6.12.48[+]deb13-amd64 extra"]);
    machine.stand_in("depmod", "");
    machine.run_twice(&finding.fixes[0].commands);
    machine.check_built(&kernel.rdma_user("user", OFED).tagged_with(OFED_TREE)).loads();
}

#[test]
fn gdrdrv_is_checked_against_the_driver_and_not_against_its_stub() {
    let kernel = Kernel::new(Family::Suse, SLES);
    let machine = Machine::with(&kernel);
    machine.install_all(&kernel, &[&nvidia(&kernel, "new")]);
    let build = |origin| {
        let stub = kernel.module("nv_p2p_dummy").export("nvidia_p2p_get_pages", origin);
        machine.file("nv-p2p-dummy.ko", stub.bytes());
        machine.built(&kernel.module("gdrdrv").uses(&stub));
        [machine.check(&["gdrdrv.ko"]).only(), machine.check(&["./"]).only()]
    };
    build("new").iter().for_each(|result| _ = result.loads());
    assert_lacks(&build("old")[0].refused_for("provider-mismatch").text(), &["--ofed"]);
    let tree = "/usr/src/kernel-modules/nvidia-550.54-default/nvidia";
    machine.write(&format!("{tree}/nv-p2p.h"), "");
    assert_has(&build("old")[1].refused_for("provider-mismatch").commands(), &[&format!("NVIDIA_SRC_DIR={tree}")]);

    // The lasting line must not break the build once an update has removed that directory.
    machine.dkms_add("gdrdrv", "2.4", &["gdrdrv"], "");
    assert_has(&machine.flags(&["--for", "dkms", "gdrdrv"]), &[&format!("[ -e {tree} ]")]);
}

#[test]
fn ubuntus_own_peer_memory_is_no_sign_of_ofed() {
    let kernel = Kernel::new(Family::Ubuntu, JAMMY);
    let uverbs = kernel.module("ib_uverbs").export("ib_register_peer_memory_client", KERNEL);
    let kernel = kernel.shipping("drivers", uverbs.clone());
    let machine = Machine::with(&kernel);
    let stub = machine.check_built(&kernel.module("nvidia_peermem")).defective_for("dummy-module");
    let older = machine.check_built(
        &kernel
            .successor("5.15.0-91-generic")
            .module("nvidia_peermem")
            .import("ib_register_peer_memory_client", "older"),
    );
    machine.remove(&format!("{}/kernel/drivers/ib_uverbs.ko", kernel.dir()));
    let lacking = machine.check_built(&kernel.module("nvidia_peermem").uses(&uverbs)).refused_for("missing-symbol");
    assert_has(&lacking.commands(), &["linux-modules-extra"]);
    for finding in [stub, older.refused_for("wrong-kernel"), lacking] {
        assert_lacks(&finding.text(), &["OFED"]);
    }
}

#[test]
fn an_in_tree_module_whose_exports_ofed_has_moved_has_one_cause() {
    let kernel = Kernel::debian();
    let uverbs = kernel.module("ib_uverbs").uses(&kernel.rdma_core(KERNEL)[0]).export("ib_umem_get", KERNEL);
    let kernel = kernel.shipping("drivers", uverbs);
    let machine = Machine::with(&kernel);
    machine.install_ofed(&kernel, &Ofed::default());
    machine.install(&kernel, "updates/dkms", &Ofed::default().modules(&kernel)[0].clone().export("ib_umem_get", OFED));
    let finding = machine.check(&["ib_uverbs"]).only().refused_for("ofed-addon-missing");
    assert_has(&finding.fixes[0].summary, &["reinstall all of MLNX_OFED"]);
}

#[test]
fn suse_refuses_a_module_that_nobody_supports() {
    let kernel = Kernel::new(Family::Suse, SLES).enable("SUSE_KERNEL_SUPPORTED");
    let machine = Machine::with(&kernel);
    machine.install_all(&kernel, &[&kernel.module("plain"), &kernel.module("vendor").tag("supported", "external")]);
    machine.write("/usr/lib/modprobe.d/10-unsupported-modules.conf", "allow_unsupported_modules 0\n");
    machine.check(&["vendor"]).only().loads();
    assert_has(
        &machine.scan(&[]).exits(1).module("plain").refused_for("blacklisted").text(),
        &["/etc/modprobe.d/10-", "--allow-unsupported"],
    );
    assert_eq!(machine.check_built(&kernel.module("plain")).loads().codes("warning"), ["blacklisted"]);
    machine.write("/etc/modprobe.d/10-unsupported-modules.conf", "allow_unsupported_modules 1\n");
    machine.check(&["plain"]).only().loads();
}

#[test]
fn akmods_rebuilds_what_it_built() {
    let kernel = Kernel::new(Family::Fedora, "6.11.4-301.fc41.x86_64");
    let machine = Machine::with(&kernel);
    machine.write("/usr/src/akmods/wl-kmod.latest", "");
    machine.install(&kernel, "extra/wl", &kernel.module("wl").import("kfree", "older"));
    let commands = machine.check(&["wl"]).only().refused_for("wrong-kernel").commands();
    assert_eq!(commands, format!("akmods --force --rebuild --kernels {} --akmod wl\n", kernel.release));
}

#[test]
fn a_stale_copy_behind_a_link_in_the_initramfs_is_seen() {
    let kernel = Kernel::new(Family::Rhel, RHEL_9);
    let machine = Machine::with(&kernel);
    let helper = |origin| kernel.module("helper").export("help", origin);
    let (link, file) = (format!("usr{}/weak-updates/helper.ko", kernel.dir()), "lib/modules/earlier/extra/helper.ko");
    machine.write(&format!("/{file}"), helper("new").bytes());
    machine.link(&format!("/{link}"), &format!("/{file}"));
    for target in ["../../earlier/extra/helper.ko".to_owned(), format!("/{file}")] {
        for (origin, warnings) in [("old", &["stale-copy"][..]), ("new", &[])] {
            let archive = bytes::cpio(&[(&link, target.as_bytes()), (&format!("usr/{file}"), &helper(origin).bytes())]);
            // The first member's mode.
            machine.write(&format!("/boot/initramfs-{RHEL_9}.img"), bytes::overwritten(&archive, 14, b"0000A1FF"));
            assert_eq!(machine.check_built(&kernel.module("user").uses(&helper("new"))).codes("warning"), warnings);
        }
    }
}

#[test]
fn s390x_defines_the_offset_table_in_every_release() {
    for (arch, verdict) in [(Arch::S390x, "loads"), (Arch::Arm64, "refused")] {
        let kernel = Kernel::new(Family::Upstream, "4.18.0").arch(arch);
        Machine::with(&kernel)
            .check_built(&kernel.module("user").unversioned_import("_GLOBAL_OFFSET_TABLE_"))
            .is(verdict);
    }
}

#[test]
fn rhel_8_locks_down_in_its_own_words() {
    let kernel = Kernel::new(Family::Rhel, "4.18.0-553.el8_10.x86_64").enable("MODULE_SIG").enable("LOCK_DOWN_KERNEL");
    let machine = Machine::with(&kernel);
    machine.boot(&kernel, "lockdown");
    let line = "Lockdown: insmod: Loading of untrusted modules is restricted; see man kernel_lockdown.7";
    machine.check_built(&kernel.module("user")).logs(&[line]).refused_for("signature");
}
