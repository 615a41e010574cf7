//! Which packages a hold names, and how a boot loader is made to keep the old kernel.

use crate::support::*;

fn with_module_by_hand(kernel: &Kernel) -> Machine {
    let machine = Machine::with(kernel);
    machine.boot(kernel, "");
    machine.install_all(kernel, &[&kernel.module("store")]);
    machine
}

/// The commands of the last fix, and the one that undoes them.
pub fn hold_in(report: &Report) -> (Vec<String>, String) {
    let fix = report.module("store").refused_for("module-missing").fixes.pop().unwrap();
    (fix.commands, fix.summary.split('`').nth(1).unwrap_or_default().to_owned())
}

fn against_snapshot(machine: &Machine, next: &Kernel) -> String {
    let elsewhere = Machine::with(next);
    elsewhere.run(&["snapshot", "-o", "next.snapshot"]).exits(0);
    hold_in(&machine.json(&["preflight", "-k", &elsewhere.work("next.snapshot")])).0.join("\n")
}

#[test]
fn a_hold_names_the_meta_packages_of_one_series_and_flavor() {
    let kernel = Kernel::debian();
    let (machine, next) = (with_module_by_hand(&kernel), kernel.successor("6.1.0-48-amd64"));
    machine.dpkg_lists(&format!("linux-image-{RELEASE}"), "", &[]);
    assert_eq!(against_snapshot(&machine, &next), "");
    for (meta, release) in [("amd64", RELEASE), ("rt-amd64", "6.1.0-47-rt-amd64"), ("6.12-amd64", "6.12.8+deb12-amd64")]
    {
        machine.install_kernel(&kernel.successor(release).without_headers());
        machine.dpkg_lists(&format!("linux-image-{meta}"), &format!("linux-image-{release} (= 1)"), &[]);
    }
    machine.dpkg_lists("site-base", "linux-image-amd64", &[]);
    machine.dpkg_lists("linux-helper", "linux-image-amd64", &["/usr/bin/helper"]);
    assert_eq!(against_snapshot(&machine, &next), "apt-mark hold linux-image-amd64");
    assert_eq!(against_snapshot(&machine, &kernel.successor(NEXT_RELEASE)), "apt-mark hold linux-image-6.12-amd64");
}

#[test]
fn a_hold_on_proxmox_keeps_out_a_series_or_an_update() {
    let kernel = Kernel::new(Family::Ubuntu, "6.5.13-6-pve");
    let machine = with_module_by_hand(&kernel);
    machine.dpkg_lists("proxmox-kernel-6.5", "proxmox-kernel-6.5.13-6-pve-signed", &[]);
    machine.dpkg_lists("proxmox-default-kernel", "proxmox-kernel-6.5", &[]);
    machine.dpkg_lists("proxmox-ve", "proxmox-default-kernel", &[]);
    let held = |release| against_snapshot(&machine, &kernel.successor(release));
    assert_eq!(held("6.5.13-7-pve"), "apt-mark hold proxmox-kernel-6.5 proxmox-default-kernel");
    assert_eq!(held("6.8.12-4-pve"), "apt-mark hold proxmox-default-kernel");
}

#[test]
fn a_hold_on_arch_names_the_kernels_packages_and_those_tied_to_them() {
    let kernel = Kernel::new(Family::ArchLinux, "6.12.47-1-lts");
    let (machine, file) = (with_module_by_hand(&kernel), |name| format!("usr/lib/modules/6.12.47-1-lts/{name}"));
    machine.install_kernel(&kernel.successor("6.16.7-arch1-1"));
    machine.pacman_lists("linux", &[], &["usr/lib/modules/6.16.7-arch1-1/vmlinuz"]);
    machine.pacman_lists("linux-lts", &["kmod"], &[&file("vmlinuz")]);
    machine.pacman_lists("nvidia-lts", &["nvidia-utils=1", "glibc>=2"], &[&file("extramodules/nvidia.ko")]);
    ["nvidia-utils", "glibc", "kmod"].iter().for_each(|name| machine.pacman_lists(name, &[], &["usr/bin/a"]));
    let held = against_snapshot(&machine, &kernel.successor("6.12.48-1-lts"));
    assert_has(&held, &["'IgnorePkg = linux-lts nvidia-lts nvidia-utils'"]);
}

#[test]
fn the_boot_loader_is_made_to_choose_the_old_kernel() {
    let entry = |id: &str| format!("\tmenuentry 'Linux' --class os $menuentry_id_option 'gnulinux-{id}' {{\n\t}}\n");
    let entries = [NEXT_RELEASE, &format!("{RELEASE}-unsigned"), RELEASE].map(|it| entry(&format!("{it}-advanced-1d")));
    let menu = format!("submenu 'Advanced' $menuentry_id_option 'gnulinux-advanced-1d' {{\n{}}}\n", entries.concat());
    let id = format!("gnulinux-advanced-1d>gnulinux-{RELEASE}-advanced-1d");
    let (machine, kernel, _) = Machine::upgraded();
    machine.install_all(&kernel, &[&kernel.module("store")]);
    machine.dpkg_lists("own-kernel", "", &[&format!("/boot/vmlinuz-{RELEASE}")]);
    let advice = || hold_in(&machine.json(&["preflight"]));
    let expect = |commands: &str, undo: &str| {
        let keep = (format!("{commands}; apt-mark hold own-kernel"), format!("{undo} && apt-mark unhold own-kernel"));
        assert_eq!((advice().0.join("; "), advice().1), keep);
    };

    machine.write("/boot/grub/grub.cfg", &menu);
    machine.write("/usr/sbin/update-grub", "");
    machine.stand_in("update-grub", "");
    machine.stand_in("apt-mark", "");
    let (commands, undo) = advice();
    machine.run_twice(&commands);
    let default =
        format!("for file in {}/*.cfg; do . $file; done; echo \"$GRUB_DEFAULT\"", machine.path("/etc/default/grub.d"));
    assert_eq!(machine.shell(&default).stdout.trim(), id);
    assert_has(&undo, &["rm /etc/default/grub.d/zz-modcheck.cfg && update-grub"]);

    machine.remove("/boot/grub");
    machine.write("/boot/grub2/grub.cfg", format!("set default=\"${{saved_entry}}\"\n{menu}"));
    machine.write("/boot/grub2/grubenv", "# GRUB Environment Block\nsaved_entry=My own\n###");
    expect(&format!("grub2-set-default '{id}'"), "grub2-set-default 'My own'");

    for (name, value) in [("Info", "systemd-boot 252"), ("EntrySelected", "old.conf"), ("EntryDefault", "own.conf")] {
        let text = format!("\x07\0{value}\0").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
        machine.write(&format!("/sys/firmware/efi/efivars/Loader{name}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"), text);
    }
    expect("bootctl set-default old.conf", "bootctl set-default own.conf");

    machine.write("/usr/sbin/proxmox-boot-tool", "");
    let (tool, refresh) = ("proxmox-boot-tool kernel", "proxmox-boot-tool refresh");
    expect(&format!("{tool} pin {RELEASE}; {refresh}"), &format!("{tool} unpin && {refresh}"));
}

#[test]
fn grubby_chooses_the_old_kernel_on_rhel() {
    let kernel = Kernel::new(Family::Rhel, "5.14.0-427.el9.x86_64");
    let machine = with_module_by_hand(&kernel);
    machine.install_kernel(&kernel.successor("5.14.0-503.el9.x86_64"));
    let set = |build| format!("grubby --set-default=/boot/vmlinuz-5.14.0-{build}.el9.x86_64");
    assert_eq!(hold_in(&machine.json(&["preflight"])), (vec![set(427)], set(503)));
}
