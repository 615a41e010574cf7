//! Whether a kernel requires signed modules, and which keys it trusts.

use crate::support::*;

const SECURE_BOOT: &str = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";
const MOKS: &str = "/sys/firmware/efi/mok-variables/MokListRT";
const REJECTED: &str = "Loading of unsigned module is rejected";
const LOCKED_DOWN: &str = "Lockdown: insmod: unsigned module loading is restricted; see man kernel_lockdown.7";

fn signing(kernel: Kernel) -> Kernel {
    kernel.enable("MODULE_SIG").enable("SECURITY_LOCKDOWN_LSM").enable("CRYPTO_SHA256").enable("CRYPTO_ECDSA")
}

/// A running machine, with a module for each key in the work directory.
fn booted(kernel: &Kernel, command_line: &str) -> Machine {
    let machine = Machine::with(kernel);
    machine.install_image(kernel);
    machine.boot(kernel, command_line);
    for file in ["built-in.ko", "rsa.ko", "rsa.der", "ecdsa.ko", "ecdsa.der"] {
        machine.file(file, fixture(&format!("signed/{file}")));
    }
    machine
}

fn under_secure_boot(kernel: &Kernel) -> Machine {
    let machine = booted(kernel, "");
    machine.write(SECURE_BOOT, [6, 0, 0, 0, 1]);
    machine
}

#[test]
fn each_source_of_enforcement_refuses_an_unsigned_module() {
    let debian = signing(Kernel::debian());
    let upstream = signing(Kernel::new(Family::Upstream, "6.6.0"));
    let (enforce, lockdown) = ("/sys/module/module/parameters/sig_enforce", "/sys/kernel/security/lockdown");
    for (kernel, command_line, file, line) in [
        (&debian, "", None, None),
        (&debian, "module.sig_enforce=0", Some((enforce, "N\n")), None),
        (&debian, "", Some((lockdown, "[none] integrity confidentiality\n")), None),
        (&debian, "", Some((SECURE_BOOT, "\x06\0\0\0\0")), None),
        (&upstream, "", Some((SECURE_BOOT, "\x06\0\0\0\x01")), None),
        (&Kernel::debian(), "module.sig_enforce=1", None, None),
        (&debian.clone().enable("MODULE_SIG_FORCE"), "", None, Some(REJECTED)),
        (&debian, "module.sig_enforce=1", None, Some(REJECTED)),
        (&debian, "", Some((enforce, "Y\n")), Some(REJECTED)),
        (&upstream.clone().enable("IMA_ARCH_POLICY"), "", Some((SECURE_BOOT, "\x06\0\0\0\x01")), Some(REJECTED)),
        (&debian, "lockdown=integrity", None, Some(LOCKED_DOWN)),
        (&debian, "", Some((lockdown, "none [integrity] confidentiality\n")), Some(LOCKED_DOWN)),
        (&debian, "", Some((SECURE_BOOT, "\x06\0\0\0\x01")), Some(LOCKED_DOWN)),
    ] {
        let machine = booted(kernel, command_line);
        file.inspect(|(path, text)| machine.write(path, text));
        let result = machine.check_built(&kernel.module("user"));
        assert_eq!(result.kernel_log, Vec::from_iter(line), "{command_line} {file:?}");
        assert_eq!(result.codes("error"), Vec::from_iter(line.map(|_| "signature")));
    }
}

#[test]
fn rhel_7_refuses_in_silence_under_secure_boot() {
    let kernel = signing(Kernel::new(Family::Rhel, "3.10.0-1160.el7.x86_64"));
    under_secure_boot(&kernel).check_built(&kernel.module("user")).logs(&[]).refused_for("signature");
}

#[test]
fn the_images_key_and_given_certificates_are_trusted() {
    let machine = booted(&signing(Kernel::debian()), "module.sig_enforce=1");
    assert_eq!(machine.check(&["built-in.ko"]).only().loads().unchecked, [""; 0]);
    for (module, own, other) in [("rsa.ko", "rsa.der", "ecdsa.der"), ("ecdsa.ko", "ecdsa.der", "rsa.der")] {
        let result = machine.check(&["--cert", other, module]).only();
        result.logs(&["Loading of module with unavailable key is rejected"]);
        assert_has(&result.refused_for("signature").text(), &["modcheck stand-in", "--cert"]);
        machine.check(&["--cert", other, "--cert", own, module]).only().loads();
    }
}

#[test]
fn an_enrolled_key_counts_only_under_secure_boot_and_where_the_kernel_trusts_it() {
    let debian = signing(Kernel::debian());
    let upstream = signing(Kernel::new(Family::Upstream, "6.6.0")).enable("IMA_ARCH_POLICY");
    for (machine, verdict) in [
        (under_secure_boot(&debian), "loads"),
        (booted(&debian, "module.sig_enforce=1"), "refused"),
        (under_secure_boot(&upstream), "refused"),
    ] {
        machine.write(MOKS, bytes::signature_list(&fixture("signed/rsa.der")));
        machine.check(&["rsa.ko"]).only().is(verdict);
        machine.check(&["ecdsa.ko"]).only().refused_for("signature");
    }
}

#[test]
fn the_fix_enrols_the_key_that_signed_it_or_signs_inside_the_compression() {
    let kernel = signing(Kernel::debian());
    let machine = under_secure_boot(&kernel);
    machine.write("/var/lib/dkms/mok.key", "a stand-in");
    machine.write("/var/lib/dkms/mok.pub", fixture("signed/rsa.der"));
    let finding = machine.check(&["rsa.ko"]).only().refused_for("signature");
    assert_eq!(finding.fixes[0].commands, ["mokutil --import /var/lib/dkms/mok.pub"]);

    machine.install_as(&kernel, "updates/user.ko.xz", &kernel.module("user"));
    let file = format!("{}/updates/user.ko", kernel.dir());
    let expected = [
        format!("if [ ! -e {file} ]; then xz -d {file}.xz; fi"),
        format!("depmod -a {RELEASE}"),
        format!("{}/build/scripts/sign-file sha256 /var/lib/dkms/mok.key /var/lib/dkms/mok.pub {file}", kernel.dir()),
        "mokutil --import /var/lib/dkms/mok.pub".to_owned(),
    ];
    assert_eq!(machine.check(&["user"]).only().refused_for("signature").fixes[0].commands, expected);

    // A key that is trusted already needs no enrolling, and no reboot.
    machine.write(MOKS, bytes::signature_list(&fixture("signed/rsa.der")));
    assert_eq!(machine.check(&["user"]).only().refused_for("signature").fixes[0].commands, expected[..3]);

    let link = format!("{}/weak-updates/linked.ko.xz", kernel.dir());
    machine.write("/opt/linked.ko.xz", kernel.module("linked").bytes());
    machine.link(&link, "/opt/linked.ko.xz");
    assert_has(&machine.check(&["linked"]).only().refused_for("signature").commands(), &[&format!("xz -df {link}")]);
}

#[test]
fn keys_that_cannot_be_read_give_unknown() {
    let machine = under_secure_boot(&signing(Kernel::debian()));
    machine.write(MOKS, bytes::signature_list(&fixture("signed/rsa.der")));
    for (file, module) in [(MOKS.to_owned(), "rsa.ko"), (format!("/boot/vmlinuz-{RELEASE}"), "built-in.ko")] {
        machine.check(&[module]).only().loads();
        make_unreadable(&machine.path(&file));
        assert_has(&machine.check(&[module]).exits(3).only().finding("evidence-missing").text(), &[&file, "--cert"]);
    }
    machine.check(&["--cert", "rsa.der", "rsa.ko"]).only().loads();
}

#[test]
fn a_change_after_signing_is_refused_by_a_kernel_that_has_the_key() {
    let kernel = signing(Kernel::debian());
    let machine = booted(&kernel, "");
    machine.file("changed.ko", bytes::replaced(&fixture("signed/built-in.ko"), "retpoline=Y", "retpoline=N"));
    machine.check(&["changed.ko"]).only().refused_for("signature");
    machine.file("other.ko", bytes::replaced(&fixture("signed/rsa.ko"), "retpoline=Y", "retpoline=N"));
    assert_eq!(machine.check(&["other.ko"]).only().loads().unchecked, [""; 0]);
    machine.check(&["--cert", "rsa.der", "other.ko"]).only().refused_for("signature");
    machine.check(&["--verify-signatures", "changed.ko"]).only().refused_for("signature");
    machine.check(&["--verify-signatures", "rsa.ko"]).only().loads();
    machine.boot(&kernel, "module.sig_enforce");
    machine.check(&["changed.ko"]).only().logs(&[]).refused_for("signature");
}

#[test]
fn without_the_kernels_keys_the_machines_own_certificate_shows_a_change() {
    let machine = booted(&signing(Kernel::debian()), "");
    machine.file("changed.ko", bytes::replaced(&fixture("signed/rsa.ko"), "retpoline=Y", "retpoline=N"));
    make_unreadable(&machine.path(&format!("/boot/vmlinuz-{RELEASE}")));
    assert_eq!(machine.check(&["changed.ko"]).only().loads().unchecked, ["signature"]);
    machine.write("/var/lib/dkms/mok.key", "a stand-in");
    machine.write("/var/lib/dkms/mok.pub", fixture("signed/rsa.der"));
    assert_eq!(machine.check(&["rsa.ko"]).only().loads().unchecked, [""; 0]);
    assert_has(&machine.check(&["changed.ko"]).exits(3).only().finding("evidence-missing").message, &["changed after"]);
}

#[test]
fn a_trusted_key_is_of_no_use_without_its_algorithm() {
    let machine = booted(&signing(Kernel::debian()), "module.sig_enforce=1");
    let configure =
        |options: &str| machine.write(&format!("/boot/config-{RELEASE}"), format!("CONFIG_MODULE_SIG=y\n{options}"));
    let check = || machine.check(&["--cert", "ecdsa.der", "ecdsa.ko"]).only();

    configure("CONFIG_CRYPTO_SHA256=m\nCONFIG_CRYPTO_ECDSA=y\n");
    check().loads();
    configure("CONFIG_CRYPTO_SHA256=y\nCONFIG_CRYPTO_ECDSA=m\n");
    assert_has(&check().is("unknown").finding("evidence-missing").text(), &["with ECDSA"]);
    configure("CONFIG_CRYPTO_SHA256=y\n");
    let finding = check().logs(&["Loading of module with unavailable key is rejected"]).refused_for("signature");
    assert_has(&finding.text(), &["uses ECDSA"]);
    configure("CONFIG_CRYPTO_ECDSA=y\n");
    check().logs(&["Loading of module with unsupported crypto is rejected"]).refused_for("signature");
    machine.boot(&Kernel::debian(), "");
    check().loads();
}

const EFI: &str = "/sys/firmware/efi/efivars";
const SHIM: &str = "605dab50-e046-4300-abb6-3dd810dd8b23";
const DATABASES: &str = "d719b2cb-3d3a-4596-a3bc-dad00e67656f";

#[test]
fn the_firmwares_keys_count_without_secure_boot_unless_ignored_or_revoked() {
    let kernel = signing(Kernel::debian()).enable("SYSTEM_REVOCATION_LIST");
    let list = [&[7, 0, 0, 0][..], &bytes::signature_list(&fixture("signed/rsa.der"))].concat();
    for (variable, contents, cause) in [
        (format!("MokIgnoreDB-{SHIM}"), &[6, 0, 0, 0, 1][..], "not trusted"),
        (format!("dbx-{DATABASES}"), &list, "revoked"),
        (format!("MokListXRT-{SHIM}"), &list, "revoked"),
    ] {
        let machine = booted(&kernel, "module.sig_enforce=1");
        machine.write(&format!("{EFI}/db-{DATABASES}"), &list);
        machine.check(&["rsa.ko"]).only().loads();
        machine.write(SECURE_BOOT, [6, 0, 0, 0, 1]);
        machine.write(&format!("{EFI}/{variable}"), contents);
        assert_has(&machine.check(&["rsa.ko"]).only().refused_for("signature").message, &[cause]);
    }
}

#[test]
fn shim_without_validation_turns_secure_boot_off_for_every_kernel() {
    let kernel = signing(Kernel::debian());
    for (path, value) in [
        (format!("{EFI}/MokSBStateRT-{SHIM}"), &[6, 0, 0, 0, 1][..]),
        ("/sys/firmware/efi/mok-variables/MokSBStateRT".into(), &[1]),
    ] {
        let machine = under_secure_boot(&kernel);
        machine.write(&path, [0]);
        machine.check_built(&kernel.module("user")).refused_for("signature");
        machine.write(&path, value);
        machine.check_built(&kernel.module("user")).loads();
    }
}

#[test]
fn suse_takes_only_a_key_for_code_signing() {
    let machine = booted(&signing(Kernel::debian()).enable("CHECK_CODESIGN_EKU"), "module.sig_enforce=1");
    assert_has(
        &machine.check(&["--cert", "rsa.der", "rsa.ko"]).only().refused_for("signature").message,
        &["codeSigning"],
    );
}

#[test]
fn a_certificate_applies_to_the_modules_in_a_snapshot() {
    let kernel = signing(Kernel::debian());
    let machine = booted(&kernel, "module.sig_enforce=1");
    machine.write(&format!("{}/updates/good.ko", kernel.dir()), fixture("signed/rsa.ko"));
    let changed = bytes::replaced(&fixture("signed/rsa.ko"), "retpoline=Y", "retpoline=N");
    machine.write(&format!("{}/updates/changed.ko", kernel.dir()), changed);
    machine.run(&["snapshot", "-o", "node.snapshot"]).exits(0);
    let check = |module, certificate| machine.check(&["-k", "node.snapshot", "--cert", certificate, module]).only();
    check("good", "rsa.der").loads();
    assert_has(&check("good", "ecdsa.der").refused_for("signature").message, &["not trusted"]);
    assert_has(&check("changed", "rsa.der").refused_for("signature").message, &["changed after"]);
}
