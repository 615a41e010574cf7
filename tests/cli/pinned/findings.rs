//! What `check` prints for each cause.

use super::{compare, pin, pin_text, transcript};
use crate::support::*;

const VERBS: &str = "include/rdma/ib_verbs.h";

#[track_caller]
fn pin_built(name: &str, machine: &Machine, module: &Ko) {
    machine.built(module);
    pin(&format!("check/{name}"), machine, &["check", &format!("{}.ko", module.name)]);
}

#[track_caller]
fn pin_installed(name: &str, machine: &Machine, module: &str) {
    pin(&format!("check/{name}"), machine, &["check", module]);
}

fn debian() -> (Machine, Kernel) {
    (Machine::with(&Kernel::debian()), Kernel::debian())
}

#[test]
fn rdma_stacks() {
    let (machine, kernel) = Machine::with_ofed();
    let drbd = |version| kernel.rdma_user("drbd_transport_rdma", KERNEL).tag("version", version);
    pin_built("ofed-mismatch", &machine, &drbd("9.2.3"));
    pin_text("check/ofed-mismatch-verbose", &machine, &[&["check", "-v", "drbd_transport_rdma.ko"]]);
    pin_built("ofed-mismatch-own-setting", &machine, &drbd("9.2.12"));
    pin_built("ofed-mismatch-other-release", &machine, &kernel.rdma_user("user", "older"));
    pin_installed("ofed-addon-missing", &machine, "rpcrdma");
    pin_built("header-mix", &machine, &kernel.rdma_user("user", OFED).warns_at(VERBS, &Ofed::KERNEL_WARNINGS));
    pin_built("evidence-missing-headers", &machine, &kernel.rdma_user("user", OFED));

    machine.install_all(&kernel, &[&Ofed::default().dummy(&kernel, "rpcrdma"), &kernel.rdma_user("by_hand", KERNEL)]);
    pin_installed("dummy-module", &machine, "rpcrdma");
    pin_installed("ofed-mismatch-installed", &machine, "by_hand");
    machine.dkms_add("acme", "1.0", &["acme"], "MAKE[0]=\"make all\"");
    machine.dkms_install(&kernel, "acme", "1.0", &[&kernel.rdma_user("acme", KERNEL).export("acme_open", OWN)]);
    pin_installed("ofed-mismatch-dkms", &machine, "acme");
    pin_built(
        "dependency-refused",
        &machine,
        &kernel.module("user").uses(&kernel.module("acme").export("acme_open", OWN)),
    );
    machine.remove(OFED_TREE);
    pin_built("devel-missing", &machine, &kernel.rdma_user("user", KERNEL));

    let (machine, kernel) = debian();
    pin_built("ofed-missing", &machine, &kernel.rdma_user("user", OFED).uses(&Ofed::default().compat(&kernel)));
    pin_built("dummy-module-without-provider", &machine, &kernel.module("nvidia_peermem"));
    machine.install_ofed(&kernel, &Ofed { dir: "extra", ..Ofed::default() });
    machine.write("/etc/depmod.d/order.conf", "search built-in extra\n");
    pin_built("ofed-missing-outranked", &machine, &kernel.rdma_user("user", OFED));
}

#[test]
fn other_providers() {
    let (machine, kernel) = debian();
    let acme = |origin| kernel.module("acme").export("acme_open", origin);
    pin_built("missing-symbol-dependency", &machine, &kernel.module("user").uses(&acme("old")));
    let nvidia = |origin| kernel.module("nvidia").tag("version", "550.54").export("nvidia_p2p_get_pages", origin);
    machine.install_all(&kernel, &[&acme("new"), &nvidia("new")]);
    pin_built("provider-mismatch", &machine, &kernel.module("user").uses(&acme("old")));
    pin_built("provider-mismatch-without-source", &machine, &kernel.module("gdrdrv").uses(&nvidia("old")));
    machine.write("/usr/src/nvidia-550.54/nvidia/nv-p2p.h", "");
    pin_built("provider-mismatch-nvidia", &machine, &kernel.module("gdrdrv").uses(&nvidia("old")));
    machine.install_ofed(&kernel, &Ofed { version: None, tree: None, has_compat: false, ..Ofed::default() });
    pin_built("provider-mismatch-unknown-stack", &machine, &kernel.rdma_user("user", KERNEL));
}

#[test]
fn the_loaders_refusals() {
    let kernel = Kernel::debian().exporting(Export::new("dma_buf_get", KERNEL).namespace("DMA_BUF"));
    let (machine, user) = (Machine::with(&kernel), kernel.module("user"));
    pin_built("loads", &machine, &user);
    pin_built("wrong-kernel", &machine, &kernel.successor("6.1.0-40-amd64").module("user"));
    pin_built("wrong-kernel-struct-size", &machine, &user.clone().with(|ko| ko.struct_size = 832));
    pin_built("missing-symbol", &machine, &user.clone().import("nowhere", OWN));
    pin_built("no-symbol-version", &machine, &user.clone().unversioned_import("kfree"));
    pin_built("gpl-only", &machine, &user.clone().tag("license", "Proprietary").import("call_rcu", KERNEL));
    pin_built("namespace", &machine, &user.clone().import("dma_buf_get", KERNEL));
    pin_built("duplicate-export", &machine, &user.clone().export("kfree", OWN));
    pin_built("wrong-arch", &machine, &kernel.clone().arch(Arch::Arm64).module("user"));
    pin_built("bad-elf", &machine, &user.clone().with(|ko| ko.common_symbol = true));
    machine.boot(&kernel, "module_blacklist=user");
    pin_built("blacklisted", &machine, &user);
    machine.write("/etc/modprobe.d/hardening.conf", "install loop /bin/false\nblacklist drbd\n");
    pin_installed("blacklisted-install-line", &machine, "loop");
    pin_installed("blacklisted-alias", &machine, "drbd");
    machine.file("stablelist", "_printk\n");
    machine.built(&kernel.module("vendor").import("kfree", KERNEL));
    pin("check/outside-stablelist", &machine, &["check", "vendor.ko", "--stablelist", "stablelist"]);
}

#[test]
fn files_and_their_forms() {
    let kernel = Kernel::debian().enable("DEBUG_INFO_BTF_MODULES");
    let machine = Machine::with(&kernel);
    machine.install_image(&kernel);
    pin_built("btf", &machine, &kernel.module("user").section(".BTF", 0, b"not type information at all"));
    pin_installed("assumed-built-in", &machine, "ext4");
    machine.link(&format!("{}/weak-updates/gone.ko", kernel.dir()), "/lib/modules/removed/extra/gone.ko");
    pin_installed("module-missing", &machine, "gone");
    pin("check/errors", &machine, &["check", "lopo", "absent.ko"]);

    let kernel = Kernel::debian().without_headers();
    pin_built("evidence-missing", &Machine::with(&kernel), &kernel.module("user").import("vfree", KERNEL));
}

#[test]
fn signatures() {
    let kernel = Kernel::debian().enable("MODULE_SIG").enable("CRYPTO_SHA256");
    let machine = Machine::with(&kernel);
    machine.install_image(&kernel);
    machine.boot(&kernel, "module.sig_enforce=1");
    pin_built("signature-without-secure-boot", &machine, &kernel.module("user"));
    machine.write("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c", [6, 0, 0, 0, 1]);
    pin_built("signature", &machine, &kernel.module("user"));
    machine.write("/var/lib/dkms/mok.key", "a stand-in");
    machine.write("/var/lib/dkms/mok.pub", fixture("signed/rsa.der"));
    machine.file("rsa.ko", fixture("signed/rsa.ko"));
    pin("check/signature-untrusted", &machine, &["check", "rsa.ko"]);
    machine.install_as(&kernel, "updates/user.ko.xz", &kernel.module("user"));
    machine.depmod(&kernel);
    pin_installed("signature-compressed", &machine, "user");
}

#[test]
fn stale_copies() {
    let (machine, kernel) = Machine::with_ofed();
    let module = kernel.rdma_user("user", OFED).warns_at(&format!("{OFED_TREE}/{VERBS}"), &Ofed::WARNINGS);
    let core = format!("usr{}/kernel/drivers/infiniband/core/ib_core.ko", kernel.dir());
    machine
        .write(&format!("/boot/initrd.img-{RELEASE}"), bytes::cpio(&[(&core, &kernel.own_module("ib_core").bytes())]));
    pin_built("stale-copy-initramfs", &machine, &module);
    machine.remove(&format!("/boot/initrd.img-{RELEASE}"));
    machine.boot(&kernel, "");
    machine.load(&kernel.own_module("ib_core"), &[]);
    pin_built("stale-copy", &machine, &module);
}

#[test]
fn kernels_that_do_not_boot() {
    let (machine, _) = crate::reboot::stuck();
    pin("commands/scan-stuck", &machine, &["scan", "--in-use", "-k", NEXT_RELEASE]);
    let (machine, ..) = crate::reboot::ready();
    machine.write(&format!("/boot/initrd.img-{NEXT_RELEASE}"), "");
    pin("commands/scan-not-bootable", &machine, &["scan", "--in-use", "-k", NEXT_RELEASE]);

    crate::reboot::later_package(&machine);
    crate::reboot::outgrow_boot(&machine);
    // The room that is free is the host's.
    let without_room = |text: String| {
        let (before, after) = text.split_once(" MiB free").unwrap();
        format!("{}N MiB free{after}", before.trim_end_matches(char::is_numeric))
    };
    for (suffix, format) in [("txt", "text"), ("json", "json")] {
        let text = transcript(&machine, &["preflight", "-k", "kernel.deb", "--format", format]);
        compare(&format!("commands/preflight-boot-full.{suffix}"), without_room(text));
    }
}
