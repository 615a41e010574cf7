//! The hook under the real apt, dnf and dnf5, and the manual's commands under zypper and pacman.

mod holds;
pub mod repository;
mod sandbox;

use self::repository::{Manager, Repository};
use self::sandbox::Sandbox;
use crate::support::*;

const WITH_A_HOOK: [Manager; 3] = [Manager::Apt, Manager::Dnf, Manager::Dnf5];

/// A machine that needs at boot a module which was installed by hand, and which nothing will rebuild.
fn with_module_by_hand(repository: &Repository) -> Sandbox<'_> {
    let sandbox = Sandbox::new(repository);
    sandbox.machine.install_all(&sandbox.running, &[&sandbox.running.module("store")]);
    sandbox.machine.write("/etc/modules-load.d/store.conf", "store\n");
    sandbox
}

/// A machine that needs at boot the module of a DKMS package, whose dkms.conf has `line`.
fn with_dkms_package<'r>(repository: &'r Repository, line: &str) -> Sandbox<'r> {
    let sandbox = Sandbox::new(repository);
    // Only their presence is looked at.
    ["make", "gcc"].iter().for_each(|tool| sandbox.machine.write(&format!("/usr/local/sbin/{tool}"), ""));
    sandbox.machine.dkms_add("store", "1", &["store"], line);
    sandbox.machine.dkms_install(&sandbox.running, "store", "1", &[&sandbox.running.module("store")]);
    sandbox.machine.write("/etc/modules-load.d/store.conf", "store\n");
    sandbox
}

#[track_caller]
fn assert_goes_on(sandbox: &Sandbox, more_packages: &str, parts: &[&str]) {
    assert_has(&sandbox.manager(&sandbox.kernel_and(more_packages)).exits(0).stdout, parts);
    assert!(sandbox.has_next_kernel());
}

#[track_caller]
fn assert_stops(sandbox: &Sandbox, parts: &[&str]) -> String {
    let run = sandbox.manager(&sandbox.kernel_and(""));
    assert!(run.status != 0 && !sandbox.has_next_kernel(), "{}", run.stdout);
    assert_has(&run.stdout, &["the transaction is stopped: store, in use here"]);
    assert_has(&run.stdout, parts);
    run.stdout
}

#[test]
#[ignore = "needs root, bubblewrap and the package managers"]
fn by_default_the_hook_warns_and_the_kernel_is_installed() {
    for repository in WITH_A_HOOK.map(Repository::new) {
        let sandbox = with_module_by_hand(&repository);
        sandbox.run("modcheck preflight enable && modcheck preflight status").exits(0);
        let warning = format!("warning: store, in use here, will not work on {}", sandbox.next.release);
        assert_goes_on(&sandbox, "", &["module-missing", &warning]);
    }
}

#[test]
#[ignore = "needs root, bubblewrap and the package managers"]
fn block_stops_only_a_kernel_and_the_printed_command_goes_on_anyway() {
    for repository in WITH_A_HOOK.map(Repository::new) {
        let other = Machine::empty();
        other.write("/opt/hello", "hello\n");
        repository.add("hello", "1", &other);
        let sandbox = with_module_by_hand(&repository);
        sandbox.run("modcheck preflight enable --block").exits(0);
        assert_lacks(&sandbox.manager("install -y hello").exits(0).stdout, &["modcheck"]);

        let printed = assert_stops(&sandbox, &["module-missing"]);
        let line = printed.lines().find(|line| line.contains("MODCHECK_PREFLIGHT")).unwrap();
        sandbox.run(&line.replace("...", &sandbox.kernel_and(""))).exits(0);
        assert!(sandbox.has_next_kernel());
    }
}

#[test]
#[ignore = "needs root, bubblewrap and the package managers"]
fn a_newer_dkms_package_in_the_transaction_is_checked_in_place_of_the_installed_one() {
    for repository in WITH_A_HOOK.map(Repository::new) {
        let newer = Machine::empty();
        newer.dkms_add("store", "2", &["store"], "");
        newer.remove("/var");
        repository.add("store-dkms", "2", &newer);
        let only_running = format!("BUILD_EXCLUSIVE_KERNEL=\"^{}\"", repository.manager.kernels().0.release);
        let sandbox = with_dkms_package(&repository, &only_running);
        sandbox.run("modcheck preflight enable --block").exits(0);
        assert_stops(&sandbox, &["BUILD_EXCLUSIVE_KERNEL"]);
        assert_goes_on(&sandbox, "store-dkms", &["it is not known whether store will work"]);
    }
}

#[test]
#[ignore = "needs root, bubblewrap and the package managers"]
fn a_crash_a_timeout_and_a_removed_modcheck_let_the_transaction_go_on() {
    for repository in WITH_A_HOOK.map(Repository::new) {
        for (script, warning) in [
            (Some("kill -SEGV $$"), "preflight failed with status 139"),
            (Some("exec sleep 100"), "preflight did not finish in 2 seconds"),
            (None, "/usr/local/bin/modcheck is gone"),
        ] {
            let sandbox = with_module_by_hand(&repository);
            sandbox.run("modcheck preflight enable --block --timeout 2").exits(0);
            sandbox.replace_modcheck(script);
            assert_goes_on(&sandbox, "", &[warning, "the transaction goes on unchecked"]);
            if script.is_none() {
                sandbox.run("rm /etc/modcheck/preflight-hook").exits(0);
                assert_lacks(&sandbox.manager(&format!("re{}", sandbox.kernel_and(""))).exits(0).stdout, &["modcheck"]);
            }
        }
    }
}

#[test]
#[ignore = "needs root, bubblewrap and the package managers"]
fn the_manuals_commands_check_what_zypper_and_pacman_download() {
    let manual = std::fs::read_to_string(project_path("docs/hook.md")).unwrap();
    for (manager, no_questions, install, download_only) in [
        (Manager::Zypper, "--non-interactive", "install --allow-unsigned-rpm", (" --download-only", "")),
        (Manager::Pacman, "--noconfirm", "-U", ("-Syuw", "-Syu")),
    ] {
        let (repository, (running, _)) = (Repository::new(manager), manager.kernels());
        let sandbox = with_module_by_hand(&repository);
        let earlier = Repository::empty(manager);
        for name in manager.kernel_packages(&running) {
            let contents = Machine::empty();
            contents.write(&format!("/opt/{name}"), "");
            earlier.add(&name, "1", &contents);
        }
        sandbox.machine.shell(&format!("cp {}/* ../root/root", earlier.dir()));
        sandbox.manager(&format!("{no_questions} {install} /root/*")).exits(0);

        let mut lines = manual.split_once(&format!("```sh\n{manager} ")).unwrap().1.lines();
        let (download, check) = (lines.next().unwrap(), lines.next().unwrap());
        sandbox.manager(&format!("{no_questions} {download}")).exits(0);
        assert_has(&sandbox.run(check).exits(1).stdout, &["store", "module-missing", &sandbox.next.release]);
        assert!(!sandbox.has_next_kernel());
        sandbox.manager(&format!("{no_questions} {}", download.replace(download_only.0, download_only.1))).exits(0);
        assert!(sandbox.has_next_kernel());
    }
}
