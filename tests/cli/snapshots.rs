//! A snapshot stands for its machine.

use std::fs;

use crate::support::*;

fn take(machine: &Machine, name: &str) -> String {
    machine.run(&["snapshot", "-o", name]).exits(0);
    machine.work(name)
}

/// Asserts that a machine with nothing but the snapshot says what the machine itself says.
#[track_caller]
fn assert_stands_for(machine: &Machine, input: &str) -> Checked {
    let snapshot = take(machine, "node.snapshot");
    let elsewhere = Machine::empty().check(&["-k", &snapshot, input]).only();
    let here = machine.check(&[input]).only();
    assert_eq!((&elsewhere.verdict, &elsewhere.kernel_log), (&here.verdict, &here.kernel_log));
    assert_eq!(elsewhere.findings, here.findings);
    elsewhere
}

fn decoded(snapshot: &str) -> String {
    let bytes = fs::read(snapshot).unwrap();
    let frame = bytes.strip_prefix(b"modcheck snapshot 1\n").unwrap();
    String::from_utf8_lossy(&zstd::decode_all(frame).unwrap()).into_owned()
}

#[test]
fn it_gives_the_machines_verdicts_and_fixes() {
    let (machine, kernel) = Machine::with_ofed();
    let verbs = "include/rdma/ib_verbs.h";
    let check_built = |module: Ko| assert_stands_for(&machine, &machine.built(&module));
    check_built(kernel.rdma_user("plain", KERNEL)).refused_for("ofed-mismatch");
    check_built(kernel.rdma_user("half", OFED).warns_at(verbs, &Ofed::KERNEL_WARNINGS)).defective_for("header-mix");
    check_built(kernel.rdma_user("true", OFED).warns_at(&format!("{OFED_TREE}/{verbs}"), &Ofed::WARNINGS)).loads();
    check_built(kernel.rdma_user("tagged", OFED).tagged_with(OFED_TREE)).loads();
    check_built(kernel.successor("6.1.0-48-amd64").module("later")).refused_for("wrong-kernel");
    assert_stands_for(&machine, "rpcrdma").refused_for("ofed-addon-missing");
}

#[test]
fn it_keeps_what_shapes_a_dkms_fix() {
    let (machine, kernel) = Machine::with_ofed();
    let ofed = Ofed::default().modules(&kernel);
    machine.dkms_add("mlnx-ofed-kernel", "23.10", &["ib_core"], "");
    machine.dkms_install(&kernel, "mlnx-ofed-kernel", "23.10", &ofed.iter().collect::<Vec<_>>());
    machine.dkms_add("store", "1", &["store"], ". ./more.conf\nMAKE[0]=\"make\"");
    machine.dkms_install(&kernel, "store", "1", &[&kernel.rdma_user("store", KERNEL)]);
    machine.write("/etc/dkms/store-1.conf", "MAKE[0]=\"make all\"\n");
    let fix = assert_stands_for(&machine, "store").refused_for("ofed-mismatch").commands();
    assert_has(&fix, &["MAKEFLAGS", "/etc/dkms/store-1.conf", "dkms install -m mlnx-ofed-kernel"]);
}

#[test]
fn it_keeps_the_loaders_policy_and_no_name_or_secret() {
    let kernel = Kernel::debian().enable("MODULE_SIG");
    let machine = Machine::with(&kernel);
    machine.boot(&kernel, "module_blacklist=banned rd.iscsi.password=SECRET ip=::::NODE-NAME");
    machine.write("/etc/hostname", "NODE-NAME\n");
    machine.write("/etc/modprobe.d/own.conf", "# NODE-NAME\noptions nfs key=SECRET\ninstall nfs /bin/login SECRET\n");
    machine.write("/etc/dkms/framework.conf", "mok_signing_key=\"pkcs11:pin-value=SECRET\"\n");
    let config = kernel.config_text() + "CONFIG_DEFAULT_HOSTNAME=\"NODE-NAME\"\n";
    machine.write(&format!("/boot/config-{RELEASE}"), config);
    assert_stands_for(&machine, &machine.built(&kernel.module("banned"))).refused_for("blacklisted");
    assert_lacks(&decoded(&machine.work("node.snapshot")), &["SECRET", "NODE-NAME", &machine.root()]);
}

#[test]
fn two_equal_machines_give_the_same_bytes() {
    let bytes = || fs::read(take(&Machine::with_ofed().0, "node.snapshot")).unwrap();
    assert_eq!(bytes(), bytes());
}

#[test]
fn it_replaces_only_a_snapshot() {
    let (machine, _) = Machine::with_ofed();
    take(&machine, "node.snapshot");
    take(&machine, "node.snapshot");
    let notes = machine.file("notes.txt", "mine");
    machine.run(&["snapshot", "-o", &notes]).cannot_run(&["notes.txt"]);
    assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
    assert_eq!(fs::read_dir(machine.work("")).unwrap().count(), 2);
}

#[test]
fn a_later_or_damaged_one_is_refused() {
    let (machine, kernel) = Machine::with_ofed();
    let (whole, module) = (fs::read(take(&machine, "node.snapshot")).unwrap(), machine.built(&kernel.module("m")));
    let flipped = bytes::overwritten(&whole, whole.len() / 2, &[!whole[whole.len() / 2]]);
    for (bytes, cause) in [
        (bytes::replaced(&whole, "snapshot 1", "snapshot 2"), "newer"),
        (whole[..whole.len() - 1].to_vec(), "damaged"),
        (flipped, "damaged"),
        (b"something else".to_vec(), "snapshot"),
    ] {
        machine
            .run(&["check", "-k", &machine.file("bad.snapshot", bytes), &module])
            .cannot_run(&["bad.snapshot", cause]);
    }
}

/// The file was taken of the example's root by the first release. It is never taken again.
#[test]
fn format_version_1_opens_whole() {
    let (snapshot, machine) = (project_path("tests/fixtures/snapshots/version-1.snapshot"), Machine::empty());
    let drbd = project_path("examples/drbd-on-ofed/drbd-9.2.3/drbd_transport_rdma.ko");
    let report = machine.check(&["-k", &snapshot, &drbd]);
    let finding = report.only().refused_for("ofed-mismatch");
    assert_eq!(finding.symbol_names(), changed_rdma_symbols());
    assert_has(&finding.make_line(), &[&kbuild_settings(OFED_TREE)]);
    assert_has(report.ofed().unwrap().version.as_ref().unwrap(), &["23.10"]);

    let half_fix = project_path("tests/fixtures/built/evidence/warnings/user-kernel.ko");
    machine.check(&["-k", &snapshot, &half_fix]).only().defective_for("header-mix");
}

#[test]
fn several_give_a_table_and_each_cause_once() {
    let ((first, kernel), builder) = (Machine::with_ofed(), Machine::empty());
    let (second, stock) = (Machine::with_ofed().0, Machine::with(&kernel));
    let snapshots = [take(&stock, "stock.snapshot"), take(&first, "a.snapshot"), take(&second, "b.snapshot")];
    for module in [kernel.module("simple"), kernel.rdma_user("one", KERNEL), kernel.rdma_user("two", KERNEL)] {
        builder.built(&module);
    }
    let run = builder.run(&["check", "-k", &snapshots[0], "-k", &snapshots[1], "-k", &snapshots[2], "./"]);
    let rows: Vec<String> =
        run.exits(1).stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let table = "module [1] [2] [3]\none loads refused refused\nsimple loads loads loads\ntwo loads refused refused";
    assert_has(&rows.join("\n"), &[table]);
    assert_eq!(run.stdout.matches("error[ofed-mismatch]").count(), 1, "{}", run.stdout);
}

#[test]
fn it_keeps_what_boot_loads_what_kmod_does_and_what_in_tree_modules_import() {
    let kernel = Kernel::debian().enable("MODULE_DECOMPRESS").enable("MODULE_COMPRESS_XZ");
    let later = kernel.successor("6.1.0-48-amd64").exporting(Export::new("kfree", "later"));
    let machine = Machine::with(&kernel);
    machine.install_kernel(&later);
    machine.install_all(&kernel, &[&Ofed::default().compat(&kernel), &Ofed::default().dummy(&kernel, "rpcrdma")]);
    machine.write("/etc/modules-load.d/nfs.conf", "rpcrdma\n");
    machine.write("/usr/bin/kmod", "\0/sys/module/compression\0");
    for (release, file) in [(RELEASE, "a.snapshot"), (&later.release, "b.snapshot")] {
        machine.run(&["snapshot", "-k", release, "-o", file]).exits(0);
    }
    assert!(!machine.scan(&["-k", "a.snapshot"]).exits(1).module("rpcrdma").accepted);
    let mut long_check = Vec::new();
    std::io::Read::read_to_end(
        &mut liblzma::read::XzEncoder::new(&kernel.module("user").bytes()[..], 1),
        &mut long_check,
    )
    .unwrap();
    std::fs::write(machine.work("user.ko.xz"), long_check).unwrap();
    machine.check(&["-k", "a.snapshot", "user.ko.xz"]).only().refused_for("bad-elf");
    assert_has(&machine.run(&["diff", "a.snapshot", "b.snapshot", "loop"]).exits(1).stdout, &["kfree"]);

    machine.write("/etc/modcheck/config.toml", "[[accept]]\nmodule = 'rpcrdma'\nreason = 'known'\n");
    for [first, second] in [[RELEASE, "b.snapshot"], ["b.snapshot", RELEASE]] {
        machine.scan(&["-k", first, "-k", second]).exits(0);
    }
}
