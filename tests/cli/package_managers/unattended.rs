//! The hook under the real unattended-upgrades and dnf-automatic.

use super::repository::{Manager, Repository};
use super::sandbox::Sandbox;
use super::{with_dkms_package, with_module_by_hand};
use crate::support::*;

/// What `-v` echoes of this log can lack the first lines.
const UNATTENDED: &str = "PYTHONPATH=/opt/python unattended-upgrade; status=$?
cat /var/log/unattended-upgrades/unattended-upgrades-dpkg.log; exit $status";

/// Two versions of `hello`, and of the packages through which the next kernel comes.
fn with_updates(manager: Manager) -> Repository {
    let (repository, (_, next)) = (Repository::new(manager), manager.kernels());
    let add = |name: &str, version: &str, fields: &str| {
        let contents = Machine::empty();
        contents.write(&format!("/opt/{name}"), version);
        repository.add_with(name, version, fields, &contents);
    };
    ["1", "2"].iter().for_each(|version| add("hello", version, ""));
    for (part, name) in ["image", "headers"].iter().zip(manager.kernel_packages(&next)) {
        if manager == Manager::Apt {
            add(&format!("linux-{part}-amd64"), "1", "");
            add(&format!("linux-{part}-amd64"), "2", &format!("Depends: {name}\n"));
        } else {
            add(&name, "1", "");
        }
    }
    repository
}

fn prepare_apt(sandbox: &Sandbox) {
    let settings = "Unattended-Upgrade { Origins-Pattern { \"site=*\"; }; OnlyOnACPower false; Skip-Updates-On-Metered-Connections false; };";
    sandbox.machine.write("/etc/apt/apt.conf.d/50unattended-upgrades", settings);
    sandbox.manager("install -y hello=1 linux-image-amd64=1 linux-headers-amd64=1").exits(0);
    sandbox.run("modcheck preflight enable --block").exits(0);
}

#[track_caller]
fn assert_only_the_kernel_stays_back(sandbox: &Sandbox, upgrade: &str) {
    assert_has(&sandbox.run(upgrade).stdout, &["Unattended upgrades now leave out"]);
    sandbox.run(upgrade).exits(0);
    assert!(sandbox.run("cat /opt/hello").stdout == "2" && !sandbox.has_next_kernel());
    assert_has(&sandbox.run("modcheck preflight status").exits(0).stdout, &["unattended upgrades leave out"]);
    sandbox.run("modcheck preflight disable").exits(0);
    sandbox.run(upgrade).exits(0);
    assert!(sandbox.has_next_kernel());
}

#[test]
#[ignore = "needs root, bubblewrap and the package managers"]
fn unattended_upgrades_keeps_back_only_the_kernel() {
    let repository = with_updates(Manager::Apt);
    let sandbox = with_module_by_hand(&repository);
    prepare_apt(&sandbox);
    assert_only_the_kernel_stays_back(&sandbox, UNATTENDED);
}

#[test]
#[ignore = "needs root, bubblewrap and the package managers"]
fn an_image_does_not_lack_the_headers_that_unattended_upgrades_installs_in_another_step() {
    let repository = with_updates(Manager::Apt);
    let sandbox = with_dkms_package(&repository, "");
    prepare_apt(&sandbox);
    let run = sandbox.run(UNATTENDED);
    assert_eq!(run.exits(0).stdout.matches("no risk found for store").count(), 2, "{}", run.stdout);
    assert!(sandbox.has_next_kernel());
}

#[test]
#[ignore = "needs root, bubblewrap and the package managers"]
fn dnf_automatic_keeps_back_only_the_kernel() {
    let repository = with_updates(Manager::Dnf);
    let sandbox = with_module_by_hand(&repository);
    // Debian has its code, and not its command.
    let command =
        "#!/usr/bin/python3\nimport sys, dnf.automatic.main\nsys.exit(dnf.automatic.main.main(sys.argv[1:]))\n";
    sandbox.machine.write("/usr/local/bin/dnf-automatic", command);
    let settings = "[commands]\napply_updates=yes\nnetwork_online_timeout=0\n[emitters]\nemit_via=stdio\n";
    sandbox.machine.write("/etc/dnf/automatic.conf", settings);
    sandbox.manager("install -y hello-1 kernel-core-1 kernel-devel-1").exits(0);
    sandbox.run("chmod +x /usr/local/bin/dnf-automatic && modcheck preflight enable --block").exits(0);
    assert_only_the_kernel_stays_back(&sandbox, "dnf-automatic");
}
