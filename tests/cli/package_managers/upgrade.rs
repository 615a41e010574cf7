//! `preflight --upgrade` under each real package manager.

use super::repository::{Manager, Repository};
use super::with_module_by_hand;
use crate::support::*;

const LONG_NAME: &str = "a-package-of-modules-whose-name-is-so-long-that-a-table-has-to-wrap-it-or-cut-it";

fn add_empty(repository: &Repository, name: &str, version: &str) {
    let contents = Machine::empty();
    contents.write(&format!("/opt/{name}"), version);
    repository.add(name, version, &contents);
}

#[test]
#[ignore = "needs root, bubblewrap and the package managers"]
fn it_checks_what_the_package_manager_would_install_and_downloads_only_when_told() {
    for (manager, install, refresh, download) in [
        (Manager::Apt, "dpkg -i", "true", "apt-get -y -d dist-upgrade"),
        (Manager::Dnf, "rpm -i", "dnf makecache", "dnf -y --downloadonly upgrade"),
        (Manager::Dnf5, "rpm -i", "dnf5 makecache", "dnf5 -y upgrade --downloadonly"),
        (Manager::Zypper, "rpm -i", "zypper -n refresh", "zypper -n update --download-only"),
        (Manager::Pacman, "pacman --noconfirm -U", "pacman -Sy", "pacman --noconfirm -Suw"),
    ] {
        let (repository, earlier) = (Repository::new(manager), Repository::empty(manager));
        add_empty(&repository, LONG_NAME, "2");
        let sandbox = with_module_by_hand(&repository);
        if manager == Manager::Dnf {
            sandbox.add_dnf_plugin("download");
        }
        manager.kernel_packages(&sandbox.next).iter().for_each(|name| add_empty(&earlier, name, "1"));
        add_empty(&earlier, LONG_NAME, "1");
        sandbox.machine.shell(&format!("cp {}/* ../root/root", earlier.dir()));
        sandbox.run(&format!("{install} /root/a-* && {refresh}")).exits(0);
        assert_has(&sandbox.run("modcheck preflight --upgrade").exits(0).stdout, &["no kernel"]);

        sandbox.run(&format!("{install} /root/[kl]*")).exits(0);
        let loses_store = |command: &str| {
            let printed = sandbox.run(command).exits(1).stdout.clone();
            assert_has(&printed, &["store", "module-missing", &sandbox.next.release]);
            assert_lacks(&printed, &[LONG_NAME]);
            assert!(!sandbox.has_next_kernel());
        };
        // pacman's plan names the files of a local repository.
        if manager != Manager::Pacman {
            let refusal = sandbox.run("modcheck preflight --upgrade");
            assert_has(&refusal.exits(2).stdout, &[&manager.kernel_packages(&sandbox.next)[0], "--download"]);
        }
        loses_store("modcheck preflight --upgrade --download");
        sandbox.machine.shell("test -z \"$(find ../root/var -name '*.deb' -o -name '*.rpm' -o -name '*.pkg.*')\"");
        // dnf copies nothing from a local repository.
        if !matches!(manager, Manager::Dnf | Manager::Dnf5) {
            sandbox.run(download).exits(0);
            loses_store("modcheck preflight --upgrade");
        }
    }
}
