//! Whether a kernel boots at all, and the way back from a dpkg that is stuck on one.

use std::fs::{self, File};
use std::process::Command;

use crate::support::*;

const NEXT_INITRAMFS: &str = "/boot/initrd.img-6.12.9+deb12-amd64";
const NEXT_IMAGE: &str = "/boot/vmlinuz-6.12.9+deb12-amd64";
const SKIP_DKMS: &str = "touch /etc/dkms/no-autoinstall && dpkg --configure -a";

/// Makes an initramfs and, since a kernel that has an image needs one, modprobe's index.
fn pack(machine: &Machine, kernel: &Kernel, modules: &[&str]) {
    let dep = format!("{}/modules.dep", kernel.dir());
    machine.write(&format!("{dep}.bin"), bytes::dep_index(&fs::read_to_string(machine.path(&dep)).unwrap()));
    let paths: Vec<String> = modules.iter().map(|name| format!("usr{}/updates/{name}.ko", kernel.dir())).collect();
    let contents: Vec<Vec<u8>> = modules.iter().map(|name| module(kernel, name).bytes()).collect();
    let files: Vec<(&str, &[u8])> = paths.iter().zip(&contents).map(|(path, it)| (&**path, &**it)).collect();
    machine.write(&format!("/boot/initrd.img-{}", kernel.release), bytes::compressed("a.zst", &bytes::cpio(&files)));
}

fn module(kernel: &Kernel, name: &str) -> Ko {
    let spl = kernel.module("spl").export("spl_init", OWN);
    match name {
        "spl" => spl,
        "zfs" => kernel.module(name).uses(&spl),
        _ => kernel.module(name),
    }
}

fn paragraph(name: &str, state: &str, depends: &str) -> String {
    format!("Package: {name}\nStatus: install ok {state}\nVersion: 1\nDepends: {depends}\n\n")
}

fn set_state(machine: &Machine, state: &str) {
    let image = format!("linux-image-{NEXT_RELEASE}");
    let status = [
        paragraph(&format!("linux-image-{RELEASE}"), "installed", ""),
        paragraph(&image, state, ""),
        paragraph("linux-image-amd64", "installed", &image),
        paragraph("idle-dkms", "installed", "dkms"),
    ];
    machine.write("/var/lib/dpkg/status", status.concat());
    machine.write(&format!("/var/lib/dpkg/info/{image}.list"), format!("/boot\n{NEXT_IMAGE}\n"));
}

/// Both kernels are ready to boot, from ext4, which is built in.
pub fn ready() -> (Machine, Kernel, Kernel) {
    let (machine, kernel, next) = Machine::upgraded();
    for kernel in [&kernel, &next] {
        machine.install_image(kernel);
        pack(&machine, kernel, &[]);
    }
    machine.write("/proc/mounts", "/dev/sda1 / ext4 rw 0 0\n");
    set_state(&machine, "installed");
    (machine, kernel, next)
}

fn on_zfs() -> (Machine, Kernel, Kernel) {
    let (machine, kernel, next) = ready();
    machine.dkms_add("zfs", "1.0", &["zfs", "spl"], "");
    for kernel in [&kernel, &next] {
        machine.dkms_install(kernel, "zfs", "1.0", &[&module(kernel, "spl"), &module(kernel, "zfs")]);
        pack(&machine, kernel, &["spl", "zfs"]);
    }
    machine.load(&module(&kernel, "zfs"), &[]);
    machine.write("/proc/mounts", "rpool/ROOT / zfs rw 0 0\n");
    (machine, kernel, next)
}

fn fail_build(machine: &Machine, name: &str) {
    let log = format!(
        "DKMS make.log for {name}-1.0 for kernel {NEXT_RELEASE} (x86_64)\n\
         a.c:9:5: error: implicit declaration of function 'strlcpy'\nmake: *** [Makefile:4: all] Error 2\n"
    );
    machine.write(&format!("/var/lib/dkms/{name}/1.0/build/make.log"), log);
}

/// The build of `idle` has failed in the later kernel's postinst.
pub fn stuck() -> (Machine, Kernel) {
    let (machine, kernel, _) = ready();
    machine.dkms_package(&kernel, "idle", "");
    pack(&machine, &kernel, &[]);
    machine.write("/var/lib/dpkg/info/idle-dkms.list", "/usr/src/idle-1.0/dkms.conf\n");
    fail_build(&machine, "idle");
    machine.remove(NEXT_INITRAMFS);
    set_state(&machine, "half-configured");
    (machine, kernel)
}

/// What `scan --in-use` and `preflight` say alike of the later kernel itself.
#[track_caller]
fn judge(machine: &Machine, status: i32) -> Option<Checked> {
    let [scan, preflight] = [&["scan", "--in-use"][..], &["preflight"]].map(|command| {
        let report = machine.json(&[command, &["-k", NEXT_RELEASE]].concat());
        report.exits(status).results.first().filter(|result| result.name() == "vmlinux").cloned()
    });
    assert_eq!(scan.as_ref().map(|it| &it.findings), preflight.as_ref().map(|it| &it.findings));
    scan
}

fn fixes(finding: &Finding) -> Vec<String> {
    finding.fixes.iter().map(|fix| fix.commands.join(" && ")).collect()
}

#[test]
fn an_initramfs_must_be_there_whole_and_have_what_the_root_needs() {
    let (machine, _, next) = on_zfs();
    assert_eq!(judge(&machine, 0), None);
    let fails = |says: &str, command: &str| {
        let result = judge(&machine, 1).unwrap();
        let finding = result.refused_for("not-bootable");
        assert_has(&finding.text(), &[says]);
        assert_has(&finding.commands(), &[command]);
        assert_has(&result.finding("fallback-kernel").message, &[RELEASE, "remains"]);
    };
    let whole = fs::read(machine.path(NEXT_INITRAMFS)).unwrap();
    for size in [whole.len() / 2, 0] {
        machine.write(NEXT_INITRAMFS, &whole[..size]);
        fails("cut short", "update-initramfs -u -k");
    }
    machine.write("/etc/initramfs-tools/modules", "");
    pack(&machine, &next, &["zfs"]);
    fails("lacks spl", ">> /etc/initramfs-tools/modules");
    machine.remove(NEXT_INITRAMFS);
    fails("cannot load zfs and spl", "update-initramfs -c -k");

    machine.write(NEXT_INITRAMFS, whole);
    make_unreadable(&machine.path(NEXT_INITRAMFS));
    assert_has(&judge(&machine, 3).unwrap().finding("evidence-missing").text(), &["as root"]);
}

#[test]
fn an_image_that_is_gone_is_reinstalled() {
    let (machine, ..) = ready();
    machine.remove(NEXT_IMAGE);
    let finding = judge(&machine, 1).unwrap().refused_for("not-bootable");
    assert_eq!(fixes(&finding), [format!("apt-get install --reinstall linux-image-{NEXT_RELEASE}")]);
}

#[test]
fn a_machine_that_needs_no_initramfs_there_raises_no_alarm() {
    let changes: [fn(&Machine); 5] = [
        |machine| machine.write("/.dockerenv", ""),
        |machine| machine.remove(&format!("/boot/initrd.img-{RELEASE}")),
        |machine| machine.write(&format!("/efi/EFI/Linux/debian-{NEXT_RELEASE}.efi"), "MZ"),
        |machine| machine.write(&format!("/efi/0123/{NEXT_RELEASE}/initrd"), bytes::cpio(&[])),
        |machine| machine.remove("/boot"),
    ];
    for change in changes {
        let (machine, ..) = ready();
        machine.remove(NEXT_INITRAMFS);
        judge(&machine, 1).unwrap().refused_for("not-bootable");
        change(&machine);
        assert_eq!(judge(&machine, 0), None);
    }
}

#[test]
fn the_mounts_of_a_chroot_are_not_those_of_its_boot() {
    let (machine, _, next) = on_zfs();
    pack(&machine, &next, &[]);
    judge(&machine, 1).unwrap().refused_for("not-bootable");
    machine.write("/proc/sys/kernel/osrelease", "6.6.0-host\n");
    assert_eq!(judge(&machine, 0), None);
}

#[test]
fn an_arch_kernel_has_the_files_of_its_own_package() {
    let kernel = Kernel::new(Family::ArchLinux, "6.6.52-1-lts");
    let machine = Machine::with(&kernel);
    machine.write(&format!("{}/pkgbase", kernel.dir()), "linux-lts\n");
    machine.write("/boot/vmlinuz-linux-lts", "an image");
    for (whole, empty, status) in [("linux-lts", "linux", 0), ("linux", "linux-lts", 1)] {
        machine.write(&format!("/boot/initramfs-{whole}.img"), bytes::cpio(&[]));
        machine.write(&format!("/boot/initramfs-{empty}.img"), "");
        machine.json(&["scan", "--in-use"]).exits(status);
    }
}

#[test]
fn a_kernel_without_the_roots_module_is_none_to_fall_back_on() {
    let (machine, kernel, next) = on_zfs();
    machine.boot(&next, "");
    machine.write(NEXT_INITRAMFS, "");
    let fallback = || machine.json(&["scan", "--in-use"]).exits(1).module("vmlinux").finding("fallback-kernel");
    assert_eq!(fallback().severity, "note");
    machine.remove(&format!("{}/updates/dkms/zfs.ko", kernel.dir()));
    machine.depmod(&kernel);
    assert_has(&fallback().text(), &["no other kernel", "do not reboot"]);
}

#[test]
fn a_stuck_dpkg_comes_first_and_fails_only_its_own_kernel() {
    let (machine, _) = stuck();
    let finding = judge(&machine, 1).unwrap().refused_for("not-configured");
    let [skip, discard, back, mend] = &fixes(&finding)[..] else { panic!("{finding:?}") };
    assert_has(skip, &[SKIP_DKMS]);
    assert_eq!([discard, mend], ["apt-get remove idle-dkms", ""]);
    assert_eq!(*back, format!("apt-get remove linux-image-{NEXT_RELEASE} linux-image-amd64"));
    machine.json(&["scan", "--in-use", "-k", NEXT_RELEASE]).module("idle").because_of("kernel-api");

    let log = machine.file("log", "nothing\n");
    for command in [&["scan", "--in-use"][..], &["scan"], &["explain", &log]] {
        assert_eq!(machine.json(command).exits(0).results[0].finding("not-configured").fixes, finding.fixes);
    }
    assert!(machine.run(&["scan"]).stdout.starts_with("warning[not-configured]"));
    assert_eq!(machine.run(&["scan", "-k", "all"]).exits(1).stdout.matches("[not-configured]").count(), 1);
}

#[test]
fn what_is_needed_is_not_removed_and_the_root_is_not_left_without_its_module() {
    let (machine, kernel) = stuck();
    let fixes = || fixes(&judge(&machine, 1).unwrap().refused_for("not-configured"));
    machine.load(&kernel.module("idle"), &[]);
    let [back, skip, _] = &fixes()[..] else { panic!("{:?}", fixes()) };
    assert_has(back, &["apt-get remove linux-image-"]);
    assert_has(skip, &[SKIP_DKMS]);
    machine.write("/proc/mounts", "pool / idle rw 0 0\n");
    pack(&machine, &kernel, &["idle"]);
    assert_eq!(fixes(), [back, ""]);
}

#[test]
fn no_way_back_takes_another_sources_modules_from_the_kernel_that_stays() {
    for (state, depends, lacks) in [
        ("unpacked", "dkms", SKIP_DKMS),
        ("installed", "dkms, linux-image-amd64", "remove linux-image-"),
        ("installed", "dkms, linux-headers-generic", "remove linux-image-"),
    ] {
        let (machine, _) = stuck();
        let status = std::fs::read_to_string(machine.path("/var/lib/dpkg/status")).unwrap();
        machine.write("/var/lib/dpkg/status", status + &paragraph("zfs-dkms", state, depends));
        let printed = fixes(&judge(&machine, 1).unwrap().refused_for("not-configured")).join("\n");
        assert_has(&printed, &["apt-get remove idle-dkms"]);
        assert_lacks(&printed, &[lacks]);
    }
}

#[test]
fn dpkg_is_run_again_only_if_it_was_interrupted() {
    let (machine, ..) = ready();
    let first = || fixes(&judge(&machine, 1).unwrap().refused_for("not-configured")).remove(0);
    set_state(&machine, "half-configured");
    assert_eq!(first(), "");
    set_state(&machine, "installed");
    let image = format!("linux-image-{NEXT_RELEASE}");
    machine.write("/var/lib/dpkg/updates/0000", paragraph(&image, "half-configured", ""));
    assert_eq!(first(), "dpkg --configure -a");

    // The kernel's own hook runs in that state.
    let mut in_hook = machine.command(&["scan", "--in-use", "-k", NEXT_RELEASE]);
    Run::of(in_hook.env("DPKG_MAINTSCRIPT_PACKAGE", &image)).exits(0);
    machine.write("/var/lib/dpkg/updates/0001", paragraph(&image, "installed", ""));
    assert_eq!(judge(&machine, 0), None);
}

#[test]
fn a_module_that_is_not_found_is_not_built_again_after_its_build_has_failed() {
    let (machine, kernel, _) = Machine::upgraded();
    machine.dkms_package(&kernel, "acme", "");
    let log = format!("modprobe: FATAL: Module acme not found in directory /lib/modules/{NEXT_RELEASE}\n");
    let log = machine.file("log", log);
    let explain = || machine.json(&["explain", &log]).exits(1).only();
    assert_has(&explain().finding("module-missing").commands(), &["dkms autoinstall"]);
    fail_build(&machine, "acme");
    explain().because_of("kernel-api");
    assert_lacks(&explain().findings.iter().map(Finding::commands).collect::<String>(), &["dkms"]);
}

/// Has the running kernel's initramfs take no room, and yet be larger than all that is free.
pub fn outgrow_boot(machine: &Machine) {
    let initramfs = File::options().write(true).open(machine.path(&format!("/boot/initrd.img-{RELEASE}")));
    initramfs.unwrap().set_len(15 << 40).unwrap();
}

/// Makes `kernel.deb` in the work directory, with the image and the table of a kernel that is not installed.
pub fn later_package(machine: &Machine) {
    let tar = |files: &[(String, String)]| {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, text) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            header.set_mtime(0);
            archive.append_data(&mut header, path, text.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap()
    };
    let release = "6.13.0-1-amd64";
    let control = tar(&[("control".into(), format!("Package: linux-image-{release}\nVersion: 1\n"))]);
    let data = tar(&[
        (format!("boot/vmlinuz-{release}"), "an image".into()),
        (format!("usr/src/linux-headers-{release}/Module.symvers"), Kernel::debian().successor(release).symvers()),
    ]);
    let member = |name: &str, data: &[u8]| [format!("{name:<48}{:<10}`\n", data.len()).as_bytes(), data].concat();
    let members = [member("debian-binary", b"2.0\n"), member("control.tar", &control), member("data.tar", &data)];
    machine.file("kernel.deb", [b"!<arch>\n".to_vec(), members.concat()].concat());
}

#[test]
fn a_new_kernel_needs_room_in_boot() {
    let (machine, ..) = ready();
    later_package(&machine);
    machine.json(&["preflight", "-k", "kernel.deb"]).exits(0);
    outgrow_boot(&machine);
    let report = machine.json(&["preflight", "-k", "kernel.deb"]);
    assert_has(&report.exits(1).module("vmlinux").refused_for("boot-full").commands(), &["apt-mark hold"]);
}

#[test]
fn a_transaction_does_not_remove_the_last_kernel_that_boots_in_silence() {
    let (machine, ..) = ready();
    later_package(&machine);
    let [running, next] = [RELEASE, NEXT_RELEASE].map(|release| format!("--removed=linux-image-{release}"));
    let with = |more: &[&str]| machine.json(&[&["preflight", "--transaction", "kernel.deb"], more].concat());
    assert_eq!(with(&[&running]).exits(0).names(), [""; 0]);
    with(&[&running, &next]).exits(3).module("vmlinux").finding("fallback-kernel");
    machine.remove(NEXT_INITRAMFS);
    let finding = with(&[&running]).exits(3).module("vmlinux").finding("fallback-kernel");
    assert_has(&finding.message, &[RELEASE, "the last kernel"]);
}

#[test]
#[ignore = "needs dpkg"]
fn the_hook_of_dpkg_speaks_after_a_failed_postinst_and_only_then() {
    let machine = Machine::empty();
    machine.stand_in("modcheck", "echo \"modcheck $*\"");
    let hook = |action: &str, state: &str| {
        machine.write("/var/lib/dpkg/status", paragraph("idle-dkms", state, "dkms"));
        let mut hook = Command::new(project_path("packaging/hooks/dpkg/after-dpkg"));
        hook.env("PATH", format!("{}:/usr/bin:/bin", machine.work("bin"))).env("DPKG_HOOK_ACTION", action);
        Run::of(hook.env("DPKG_ADMINDIR", machine.path("/var/lib/dpkg"))).exits(0).stderr.contains("modcheck scan")
    };
    assert!(hook("configure", "half-configured"));
    assert!(!hook("configure", "installed") && !hook("unpack", "half-configured"));
}
