//! The commands of a fix lose nothing of the user's, and can be run twice. Each is run here, on the miniature root.

use std::fs;

use crate::support::*;

const SECURE_BOOT: &str = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";

/// A machine that refuses an unsigned module, with stand-ins for the tools that sign and enroll.
fn under_secure_boot() -> (Machine, Kernel) {
    let kernel = Kernel::debian().enable("MODULE_SIG").enable("CRYPTO_SHA256").enable("CHECK_CODESIGN_EKU");
    let machine = Machine::with(&kernel);
    machine.write(SECURE_BOOT, [6, 0, 0, 0, 1]);
    machine.write("/root/.profile", "");
    machine.remove(&format!("{}/build", kernel.dir()));
    machine.install_script(
        &machine.path(&format!("{}/scripts/sign-file", kernel.headers())),
        "test -s \"$2\" -a -s \"$3\" -a -s \"$4\"",
    );
    ["mokutil", "depmod"].iter().for_each(|tool| machine.stand_in(tool, ""));
    (machine, kernel)
}

#[test]
#[ignore = "needs openssl and xz"]
fn signing_makes_a_key_only_where_there_is_none() {
    let (machine, kernel) = under_secure_boot();
    machine.install_as(&kernel, "updates/user.ko.xz", &kernel.module("user"));
    let commands = machine.check(&["user"]).only().refused_for("signature").fixes[0].commands.clone();
    machine.run_twice(&commands);
    let (key, certificate) = (machine.path("/root/module-signing.key"), machine.path("/root/module-signing.der"));
    let mode = std::os::unix::fs::PermissionsExt::mode(&fs::metadata(&key).unwrap().permissions());
    assert_eq!(mode & 0o777, 0o600);
    // The new key has the codeSigning usage, or it would not be offered again.
    assert_lacks(&machine.check(&["user"]).only().refused_for("signature").commands(), &["openssl"]);

    let original = fs::read(&key).unwrap();
    fs::remove_file(&certificate).unwrap();
    machine.run_twice(&machine.check(&["user"]).only().refused_for("signature").fixes[0].commands);
    assert!(fs::read(&key).unwrap() == original && fs::exists(&certificate).unwrap());
}

#[test]
fn a_certificate_without_its_key_or_the_usage_is_left_alone() {
    let (machine, kernel) = under_secure_boot();
    machine.write("/var/lib/dkms/mok.key", "a stand-in");
    machine.write("/var/lib/dkms/mok.pub", fixture("signed/rsa.der"));
    machine.write("/root/module-signing.der", fixture("signed/ecdsa.der"));
    let commands = machine.check_built(&kernel.module("user")).refused_for("signature").commands();
    assert_has(&commands, &["if [ ! -e /root/module-signing-2.key ]", "extendedKeyUsage=codeSigning"]);
    assert_lacks(&commands, &["mok.key", "signing.der", "-addext"]);
}

#[test]
fn a_rebuild_deletes_nothing_and_replaces_the_installed_copy_with_a_backup() {
    for (installed, backup) in [("extra/acme/user.ko", "user.ko.~1~"), ("extra/acme/user.ko.xz", "user.ko.xz~")] {
        let (machine, kernel) = Machine::with_ofed();
        let old = fs::read(machine.install_as(&kernel, installed, &kernel.rdma_user("user", KERNEL))).unwrap();
        let commands = machine.check(&["user"]).only().refused_for("ofed-mismatch").fixes[0].commands.clone();
        assert_lacks(&commands.concat(), &["clean", "rm "]);
        machine.file("new", kernel.rdma_user("user", OFED).tagged_with(OFED_TREE).bytes());
        for dir in ["a", "old", "pkg", "z"] {
            machine.file(&format!("{dir}/user.ko"), "the user's own, from an earlier build");
        }
        machine.stand_in("depmod", "");
        // Neither those nor a clock that is behind the installed files may decide what is installed.
        machine.shell(&format!("touch -d 'next year' {}", machine.path(&format!("{}/extra/acme", kernel.dir()))));
        machine.fake_make("mkdir -p src && cp new src/user.ko && touch -d tomorrow src/user.ko");
        machine.run_twice(&commands);
        machine.check(&["user"]).only().loads();
        assert!(fs::read(machine.path(&format!("{}/extra/acme/{backup}", kernel.dir()))).unwrap() == old);
    }
}

fn under_dkms(version_line: &str) -> (Machine, Vec<String>) {
    let (machine, kernel) = Machine::with_ofed();
    machine.write("/usr/sbin/dkms", format!("#!/bin/bash\necho $\"dkms: done\"\n{version_line}\n"));
    machine.dkms_add("acme", "1.0", &["user"], "MAKE[0]=\"make all\" # the usual");
    machine.dkms_install(&kernel, "acme", "1.0", &[&kernel.rdma_user("user", KERNEL)]);
    let commands = machine.check(&["user"]).only().refused_for("ofed-mismatch").fixes[0].commands.clone();
    (machine, commands)
}

#[test]
fn an_old_dkms_is_made_to_build_again_without_uninstalling_first() {
    let steps = |line: &str| -> Vec<String> {
        let last = under_dkms(line).1.pop().unwrap();
        last.split(" && ").map(|command| command.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect()
    };
    for old in ["echo $\"dkms:2.8\"", "echo $\"dkms-2.8.7\"", "echo $\"dkms-3.0.6\"", ""] {
        assert_eq!(steps(old), ["rm -rf", "dkms build", "modcheck dkms", "dkms uninstall", "dkms install"], "{old}");
    }
    for new in ["echo $\"dkms-3.0.10\"", "echo \"dkms-3.2.2\""] {
        assert_eq!(steps(new), ["dkms build", "modcheck dkms", "dkms install"], "{new}");
    }
}

#[test]
fn the_dkms_setting_is_added_once_and_a_failed_build_can_be_tried_again() {
    let (machine, commands) = under_dkms("");
    machine.write("/etc/dkms/acme.conf", "MINE=1");
    ["dkms", "modcheck"].iter().for_each(|tool| machine.stand_in(tool, ""));
    let (append, rebuild) = commands.split_at(1);
    machine.run_twice(&[append[0].replace(" /usr/src/", " \"\"/usr/src/"), rebuild[0].clone()]);
    assert_has(&fs::read_to_string(machine.path("/etc/dkms/acme.conf")).unwrap(), &["MINE=1\n# modcheck fix "]);
    assert_has(&machine.check(&["user"]).only().refused_for("ofed-mismatch").commands(), &["dkms build acme/1.0"]);
}

#[test]
fn a_build_whose_source_is_gone_is_not_discarded() {
    let (machine, _) = under_dkms("");
    machine.remove("/usr/src/acme-1.0");
    let finding = machine.check(&["user"]).only().refused_for("ofed-mismatch");
    assert_eq!(finding.commands(), "");
    assert_has(&finding.text(), &["reinstall the source of acme/1.0"]);
}

#[test]
fn the_text_report_can_be_pasted_and_has_no_long_command_line() {
    let (machine, kernel) = Machine::with_ofed();
    machine.built(&kernel.rdma_user("drbd_transport_rdma", KERNEL).tag("version", "9.2.3"));
    let text = machine.run(&["drbd_transport_rdma.ko"]).stdout;
    let lines = text.lines().skip_while(|line| !line.starts_with("fix:")).skip(1);
    let block: Vec<&str> = lines.take_while(|line| line.starts_with("  ")).collect();
    assert!(block.iter().all(|line| line.len() <= 100), "{text}");
    let expected = format!("-C drbd KDIR=/lib/modules/{RELEASE}/build {}", kbuild_settings(OFED_TREE));
    assert_eq!(machine.pasted(block.join("\n").trim_start()).join(" "), expected);
}

#[test]
fn no_command_has_a_placeholder_where_the_kernel_is_not_known() {
    let (machine, kernel) = (Machine::empty(), Kernel::debian());
    let table = machine.file("tables/Module.symvers", kernel.successor("6.1.0-40-amd64").symvers());
    for name in ["user", "beegfs"] {
        let finding = machine
            .check(&[&machine.built(&kernel.module(name)), "--symvers", &table])
            .only()
            .refused_for("wrong-kernel");
        assert_eq!(finding.commands(), "");
        assert_has(&finding.text(), &["--kernel"]);
    }
}

#[test]
fn a_file_whose_name_is_not_utf_8_is_named_exactly() {
    use std::os::unix::ffi::OsStrExt;
    let (machine, kernel) = under_secure_boot();
    let path = std::path::Path::new(&machine.work("")).join(std::ffi::OsStr::from_bytes(b"caf\xe9.ko"));
    fs::write(&path, kernel.module("user").bytes()).unwrap();
    let commands = Report::of(machine.command(&["check"]).arg(&path)).only().refused_for("signature").commands();
    let signed = commands.lines().find(|line| line.contains("sign-file")).unwrap().split_once(".der ").unwrap().1;
    machine.shell(&format!("test -s {signed}"));
}

#[test]
fn build_gives_its_arguments_to_make_after_configure_too() {
    let machine = Machine::with(&Kernel::debian());
    machine.file("lustre/LUSTRE-VERSION-GEN", "DEFAULT_VERSION=2.16.1\n");
    assert!(machine.run(&["build", "-n", "lustre"]).stdout.ends_with("make clean\nmake\n"));
    let run = Run::of(
        modcheck().current_dir(machine.work("")).args(["--root", "../root", "build", "-n", "lustre", "--", "V=1"]),
    );
    assert!(run.stdout.ends_with("make clean\nmake V=1\n"), "{run:?}");
}
