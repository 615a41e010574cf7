//! The printed hold and its undo, under each real package manager.

use std::fs;

use super::repository::{Manager, Repository};
use crate::holds::hold_in;
use crate::support::*;

/// Adds the packages that bring a kernel by depending on it, and one that has nothing to do with it.
fn add_others(repository: &Repository, kernel: &Kernel, version: &str) {
    let (names, dir) = (repository.manager.kernel_packages(kernel), repository.dir());
    match repository.manager {
        Manager::Apt => {
            Machine::empty().pack_deb("linux-image-generic", version, &names[0], &dir);
            Machine::empty().pack_deb("linux-headers-generic", version, &names[1], &dir);
            let both = format!("linux-image-generic (= {version}), linux-headers-generic (= {version})");
            Machine::empty().pack_deb("linux-generic", version, &both, &dir);
        }
        Manager::Dnf | Manager::Dnf5 => {
            let builder = Machine::empty();
            let about = "Release: 1\nSummary: a stand-in\nLicense: MIT\nBuildArch: noarch";
            let needs = format!("Requires: kernel-core = {version}-1");
            builder.file("spec", format!("Name: kernel\nVersion: {version}\n{about}\n{needs}\n%description\n%files\n"));
            builder.shell(&format!("rpmbuild -bb --define \"_topdir $PWD\" spec && cp RPMS/*/*.rpm {dir}"));
        }
        Manager::Zypper | Manager::Pacman => {}
    }
    let tools = Machine::empty();
    tools.write(&format!("/opt/tools-{version}"), "");
    repository.add("kernel-tools", version, &tools);
}

fn holds_the_kernel_until_it_is_undone(manager: Manager, install: &str, upgrade: &str, held: &str) {
    let (repository, earlier, (running, next)) =
        (Repository::new(manager), Repository::empty(manager), manager.kernels());
    let (image, headers) = (Machine::with(&running.clone().without_headers()), Machine::empty());
    image.remove("/etc");
    headers.install_headers(&running);
    let names = manager.kernel_packages(&running);
    earlier.add(&names[0], "1", &image);
    earlier.add(&names[1], "1", &headers);
    add_others(&earlier, &running, "1");
    add_others(&repository, &next, "2");

    let sandbox = super::with_module_by_hand(&repository);
    let machine = &sandbox.machine;
    // Debian's rpm would keep its database in the home directory.
    machine.write("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n");
    // Debian's meta packages have files there, and the host's is read-only.
    let mount = if manager == Manager::Apt { "mount -t tmpfs doc /usr/share/doc &&" } else { "" };
    let run_manager = |arguments: &str| sandbox.run(&format!("{mount} {manager} {arguments}"));
    // The real packages say this of themselves.
    machine.write("/etc/dnf/dnf.conf", "[main]\ninstallonlypkgs=kernel,kernel-core,kernel-devel\n");
    if manager == Manager::Dnf {
        machine.link("/usr/local/bin/yum", "/usr/bin/dnf");
        sandbox.add_dnf_plugin("versionlock");
        machine.write("/etc/dnf/plugins/versionlock.conf", "[main]\nenabled=1\nlocklist=/etc/dnf/locks\n");
        machine.write("/etc/dnf/locks", "");
    } else if manager == Manager::Dnf5 {
        machine.write("/usr/bin/dnf5", "");
        ["/usr/bin/dnf", "/usr/local/bin/dnf"].iter().for_each(|link| machine.link(link, "/usr/bin/dnf5"));
    }
    machine.shell(&format!("cp {}/* ../root/root", earlier.dir()));
    run_manager(&format!("{install} /root/*")).exits(0);

    let (commands, undo) = hold_in(&machine.preflight_with_rpm(&repository.dir()));
    assert!(commands.len() == 1 && commands[0].contains(held), "{commands:?}");
    let settings = fs::read(machine.path("/etc/pacman.conf")).ok();
    for _ in 0..2 {
        sandbox.run(&commands[0]).exits(0);
        let upgraded = run_manager(upgrade);
        upgraded.exits(0);
        assert!(fs::exists(machine.path("/opt/tools-2")).unwrap() && !sandbox.has_next_kernel(), "{}", upgraded.stdout);
    }
    sandbox.run(&undo).exits(0);
    assert_eq!(fs::read(machine.path("/etc/pacman.conf")).ok(), settings);
    run_manager(upgrade).exits(0);
    assert!(sandbox.has_next_kernel());
}

#[test]
#[ignore = "needs root, bubblewrap and the package managers"]
fn apt_holds() {
    let held = "hold linux-headers-generic linux-image-generic linux-generic";
    holds_the_kernel_until_it_is_undone(Manager::Apt, "install -y", "full-upgrade -y", held);
}

#[test]
#[ignore = "needs root, bubblewrap and the package managers"]
fn dnf_holds() {
    for manager in [Manager::Dnf, Manager::Dnf5] {
        holds_the_kernel_until_it_is_undone(manager, "install -y", "upgrade -y", "add kernel kernel-core kernel-devel");
    }
}

#[test]
#[ignore = "needs root, bubblewrap and the package managers"]
fn zypper_holds() {
    let (install, held) = ("-n install --allow-unsigned-rpm", "addlock kernel-default kernel-default-devel");
    holds_the_kernel_until_it_is_undone(Manager::Zypper, install, "-n update", held);
}

#[test]
#[ignore = "needs root, bubblewrap and the package managers"]
fn pacman_holds() {
    let (install, held) = ("--noconfirm --overwrite '*' -U", "IgnorePkg = linux linux-headers'");
    holds_the_kernel_until_it_is_undone(Manager::Pacman, install, "--noconfirm -Syu", held);
}
