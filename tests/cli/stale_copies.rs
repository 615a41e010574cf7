//! The loaded copy of a provider, or the one in the initramfs, is not the one on disk.

use crate::support::*;

const STOCK_CORE: &str = "usr/lib/modules/6.1.0-47-amd64/kernel/drivers/infiniband/core/ib_core.ko";

/// OFED is installed, and nothing is loaded yet.
fn booted() -> (Machine, Kernel) {
    let (machine, kernel) = Machine::with_ofed();
    machine.boot(&kernel, "");
    (machine, kernel)
}

/// A module that reaches `ib_core` only through `rdma_cm`.
fn indirect_user(kernel: &Kernel) -> Ko {
    kernel.module("user").uses(&kernel.rdma_core(OFED)[1]).tagged_with(OFED_TREE)
}

#[test]
fn the_same_copy_loaded_is_no_finding() {
    let (machine, kernel) = booted();
    Ofed::default().modules(&kernel).iter().for_each(|module| machine.load(module, &[]));
    assert_lacks(
        &machine.check_built(&kernel.rdma_user("user", OFED).tagged_with(OFED_TREE)).loads().codes("warning").concat(),
        &["stale-copy"],
    );
}

#[test]
fn a_module_that_will_load_only_after_a_reboot_says_so_and_what_to_unload() {
    let (machine, kernel) = booted();
    machine.load(&kernel.own_module("ib_core"), &["rdma_cm", "rpcrdma"]);
    machine.load(&kernel.own_module("rdma_cm"), &["rpcrdma"]);
    machine.load(&kernel.own_module("rpcrdma"), &[]);
    let module = kernel.rdma_user("user", OFED).tagged_with(OFED_TREE);
    let result = machine.check_built(&module);
    let finding = result.refused_for("stale-copy");
    assert_has(&finding.text(), &["after a reboot", "kernel/drivers/infiniband/core/ib_core.ko"]);
    assert_eq!((finding.commands().as_str(), result.kernel_log.len()), ("rmmod rpcrdma rdma_cm ib_core\n", 34));

    // A scan asks about the disk, or about the next boot.
    machine.install_all(&kernel, &[&module]);
    assert_eq!(machine.scan(&[]).module("user").loads().finding("stale-copy").severity, "warning");
}

#[test]
fn a_stale_core_stops_a_module_that_reaches_it_through_another() {
    let (machine, kernel) = booted();
    machine.load(&kernel.own_module("ib_core"), &[]);
    machine.check_built(&indirect_user(&kernel)).refused_for("stale-copy");
}

#[test]
fn a_loaded_build_that_is_no_longer_on_disk_gives_unknown() {
    let (machine, kernel) = booted();
    machine.load(&kernel.rdma_core("older")[0], &[]);
    for module in [kernel.rdma_user("user", OFED).tagged_with(OFED_TREE), indirect_user(&kernel)] {
        assert_has(&machine.check_built(&module).is("unknown").finding("stale-copy").message, &["after a reboot"]);
    }
    // What is loaded already has got past it.
    machine.load(&Ofed::default().modules(&kernel)[1], &[]);
    machine.check_built(&indirect_user(&kernel)).loads();
}

#[test]
fn a_loaded_copy_with_the_same_crcs_only_warns() {
    let kernel = Kernel::debian();
    let machine = Machine::with(&kernel);
    let patched = kernel.module("drbd").exports(exports_of("drbd_states", KERNEL));
    machine.install_all(&kernel, &[&patched]);
    machine.boot(&kernel, "");
    machine.load(&kernel.own_module("drbd"), &[]);
    assert_eq!(machine.check_built(&kernel.module("user").uses(&patched)).loads().codes("warning"), ["stale-copy"]);
    assert_eq!(machine.check(&["drbd"]).only().loads().finding("stale-copy").commands(), "rmmod drbd\n");
}

#[test]
fn the_initramfs_is_read_in_each_form_and_its_other_copy_fails_the_next_boot() {
    let rhel = Kernel::new(Family::Rhel, "5.14.0-427.13.1.el9_4.x86_64");
    for (kernel, image, suffix, command) in [
        (Kernel::debian(), "/boot/initrd.img-$K", "zst", "update-initramfs -u -k $K\n"),
        (Kernel::debian(), "/boot/initrd.img-$K", "none", "update-initramfs -u -k $K\n"),
        (rhel.clone(), "/boot/initramfs-$K.img", "gz", "dracut --force --kver $K\n"),
        (rhel, "/boot/initramfs-$K.img", "xz", "dracut --force --kver $K\n"),
    ] {
        let machine = Machine::with(&kernel);
        machine.install_ofed(&kernel, &Ofed::default());
        machine.install_all(&kernel, &[&kernel.rdma_user("user", OFED).tagged_with(OFED_TREE)]);
        machine.write("/etc/modules-load.d/user.conf", "user\n");
        let pack = |core: &Ko| {
            let member = STOCK_CORE.replace(RELEASE, &kernel.release) + ".xz";
            let main = bytes::cpio(&[(&member, &bytes::compressed("xz", &core.bytes()))]);
            let microcode = bytes::cpio(&[("kernel/x86/microcode/GenuineIntel.bin", b"early")]);
            machine
                .write(&image.replace("$K", &kernel.release), [microcode, bytes::compressed(suffix, &main)].concat());
        };
        pack(&kernel.own_module("ib_core"));
        let finding = machine.scan(&["--in-use"]).exits(1).only().refused_for("stale-copy");
        assert_eq!(finding.commands(), command.replace("$K", &kernel.release));
        assert_eq!(machine.check(&["user"]).only().loads().finding("stale-copy").fixes, finding.fixes);

        pack(&Ofed::default().modules(&kernel)[0]);
        assert_lacks(&machine.run(&["scan", "--in-use"]).exits(0).stdout, &["stale-copy"]);
    }
}

#[test]
fn a_core_in_the_initramfs_fails_an_indirect_user_too_and_an_unreadable_one_is_unchecked() {
    let (machine, kernel) = booted();
    let image = format!("/boot/initrd.img-{RELEASE}");
    machine.write(&image, bytes::cpio(&[(STOCK_CORE, &kernel.own_module("ib_core").bytes())]));
    machine.install_all(&kernel, &[&indirect_user(&kernel)]);
    machine.write("/etc/modules-load.d/user.conf", "user\n");
    machine.scan(&["--in-use"]).only().refused_for("stale-copy");

    make_unreadable(&machine.path(&image));
    let report = machine.scan(&["--in-use"]);
    assert_eq!(report.exits(3).module("user").loads().unchecked, ["initramfs"]);
    assert_has(&report.warnings.concat(), &[&image, "Permission denied"]);
}
