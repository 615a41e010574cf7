//! `preflight enable`, `disable` and `status`, and the script that they install.
//!
//! `package_managers` has the real apt and dnf run it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::package_managers::repository::{Manager, Repository};
use crate::support::trial::Sleeper;
use crate::support::*;

const SCRIPT: &str = "/etc/modcheck/preflight-hook";
const APT: &str = "/etc/apt/apt.conf.d/05modcheck-preflight";
const PYTHON: &str = "/usr/lib/python3.6/site-packages";
const DNF: &str = "/usr/lib/python3.6/site-packages/dnf-plugins/modcheck.py";
const DNF5: &str = "/etc/dnf/libdnf5-plugins/actions.d/modcheck.actions";
const ACTIONS_PLUGIN: &str = "/usr/lib64/libdnf5/plugins/actions.so";

/// A machine with modcheck and every package manager.
fn machine() -> Machine {
    let machine = Machine::empty();
    machine.install_script(&machine.path("/usr/bin/modcheck"), "");
    machine.write("/etc/apt/apt.conf.d/70debconf", "// another's\n");
    machine.write(&format!("{PYTHON}/dnf/plugin.py"), "");
    machine.write("/usr/bin/dnf5", "");
    machine.write(ACTIONS_PLUGIN, "mode=\0raise_error=\0");
    machine
}

#[track_caller]
fn preflight(machine: &Machine, arguments: &[&str]) -> Run {
    machine.run(&[&["preflight"], arguments].concat())
}

#[track_caller]
fn status(machine: &Machine, code: i32) -> Value {
    serde_json::from_str(&preflight(machine, &["status", "--format", "json"]).exits(code).stdout).unwrap()
}

/// All but directories, by their paths in the root.
fn files(machine: &Machine) -> BTreeMap<String, Option<String>> {
    let entries = walkdir::WalkDir::new(machine.root()).into_iter().map(Result::unwrap);
    let paths = entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.path().display().to_string());
    paths.map(|path| (path[machine.root().len()..].to_owned(), fs::read_to_string(&path).ok())).collect()
}

fn append(machine: &Machine, file: &str, line: &str) -> String {
    let text = fs::read_to_string(machine.path(file)).unwrap() + line;
    machine.write(file, &text);
    text
}

#[test]
fn enabling_and_disabling_are_safe_to_repeat_and_leave_no_file_behind() {
    let machine = machine();
    let before = files(&machine);
    assert_eq!(status(&machine, 1)["hook"], "disabled");

    assert_has(&preflight(&machine, &["enable"]).exits(0).stdout, &[APT, DNF, DNF5, "only warns"]);
    let enabled = files(&machine);
    assert_eq!(Vec::from_iter(enabled.keys().filter(|file| !before.contains_key(*file))), [APT, DNF5, SCRIPT, DNF]);
    assert_has(&preflight(&machine, &["enable"]).exits(0).stdout, &["already enabled"]);
    assert_eq!(files(&machine), enabled);

    machine.write(&format!("{PYTHON}/dnf-plugins/__pycache__/modcheck.cpython-36.pyc"), "");
    assert_has(&preflight(&machine, &["disable"]).exits(0).stdout, &["is disabled"]);
    assert_has(&preflight(&machine, &["disable"]).exits(0).stdout, &["was not enabled"]);
    assert_eq!(files(&machine), before);
}

#[test]
fn each_enable_replaces_the_settings() {
    let machine = machine();
    for (options, expected) in [
        (&["--block", "--build"][..], json!([true, true, 3600])),
        (&["--block", "--timeout", "5"], json!([false, true, 5])),
        (&[], json!([false, false, 120])),
    ] {
        preflight(&machine, &[&["enable"], options].concat()).exits(0);
        let status = status(&machine, 0);
        assert_eq!(json!([status["build"], status["block"], status["timeout"]]), expected);
        assert_eq!(status["managers"][0], json!({ "manager": "apt", "hook": "enabled", "file": APT, "problem": null }));
    }
    // To `timeout`, zero means no limit.
    preflight(&machine, &["enable", "--timeout", "0"]).cannot_run(&["--timeout"]);
}

#[test]
fn other_users_can_read_what_it_writes_whatever_the_umask() {
    let machine = machine();
    machine.shell(&format!("umask 077; {} preflight enable --root ../root", env!("CARGO_BIN_EXE_modcheck")));
    for (path, mode) in [("/etc/modcheck", 0o755), (SCRIPT, 0o644), (APT, 0o644), (DNF, 0o644)] {
        assert_eq!(fs::metadata(machine.path(path)).unwrap().permissions().mode() & 0o777, mode, "{path}");
    }
}

#[test]
fn a_file_of_anothers_is_neither_overwritten_nor_removed() {
    for file in [SCRIPT, APT, DNF, DNF5] {
        for is_link in [false, true] {
            let machine = machine();
            if is_link {
                machine.link(file, "/nowhere")
            } else {
                machine.write(file, "# mine\n")
            }
            let before = files(&machine);
            preflight(&machine, &["enable"]).cannot_run(&[file, "is not modcheck's"]);
            assert_eq!(files(&machine), before);
            assert_has(&preflight(&machine, &["disable"]).exits(0).stdout, &[file, "left in place"]);
            assert_eq!(files(&machine), before);
        }
    }
}

#[test]
fn edits_are_kept_and_the_hook_can_still_be_disabled() {
    let machine = machine();
    machine.write(&format!("{SCRIPT}.~1~"), "an earlier copy");
    preflight(&machine, &["enable"]).exits(0);
    let (script, apt) = (append(&machine, SCRIPT, "# mine\n"), append(&machine, APT, "// mine\n"));
    let edited = files(&machine);
    preflight(&machine, &["enable", "--block"]).cannot_run(&["has been edited"]);
    assert_eq!(files(&machine), edited);
    assert_eq!(status(&machine, 1)["hook"], "broken");

    assert_has(&preflight(&machine, &["disable"]).exits(0).stdout, &[&format!("kept as {SCRIPT}.~2~"), APT]);
    let left = files(&machine);
    assert_eq!(left[&format!("{SCRIPT}.~1~")].as_deref(), Some("an earlier copy"));
    assert_eq!((&left[&format!("{SCRIPT}.~2~")], &left[APT]), (&Some(script), &Some(apt)));
    assert_eq!(status(&machine, 1)["hook"], "disabled");
}

#[test]
fn a_later_format_is_not_overwritten() {
    let machine = machine();
    machine.write(SCRIPT, "# modcheck preflight hook, format 3.\n");
    preflight(&machine, &["enable"]).cannot_run(&["newer modcheck"]);
}

#[test]
fn links_are_followed_inside_the_root() {
    let machine = machine();
    fs::create_dir(machine.work("outside")).unwrap();
    machine.link("/etc/modcheck", &machine.work("outside"));
    let before = files(&machine);
    preflight(&machine, &["enable"]).cannot_run(&[SCRIPT]);
    assert_eq!(files(&machine), before);

    fs::create_dir_all(machine.path(&machine.work("outside"))).unwrap();
    preflight(&machine, &["enable"]).exits(0);
    assert!(files(&machine).contains_key(&machine.work("outside/preflight-hook")));
    assert_eq!(fs::read_dir(machine.work("outside")).unwrap().count(), 0);
}

#[test]
fn status_tells_what_keeps_the_hook_from_running() {
    type Damage = fn(&Machine);
    let cases: [(Damage, &str); 8] = [
        (|machine| machine.remove("/usr/bin/modcheck"), "/usr/bin/modcheck is not there to run"),
        (|machine| machine.remove(APT), "05modcheck-preflight is missing"),
        (|machine| machine.write("/usr/lib/python3.9/site-packages/dnf/plugin.py", ""), "modcheck.py is missing"),
        (|machine| machine.write("/etc/dnf/dnf.conf", "[main]\nplugins = False\n"), "has plugins=false"),
        (|machine| machine.write("/etc/dnf/dnf.conf", "[main]\npluginpath=/opt\n"), "pluginpath"),
        (|machine| machine.write("/etc/dnf/plugins/modcheck.conf", "[main]\nenabled=0\n"), "has enabled=0"),
        (|machine| machine.write("/etc/dnf/libdnf5-plugins/actions.conf", "[main]\nenabled = 0\n"), "has enabled=0"),
        (|machine| machine.remove(ACTIONS_PLUGIN), "dnf5 install libdnf5-plugin-actions"),
    ];
    for (damage, problem) in cases {
        let machine = machine();
        preflight(&machine, &["enable"]).exits(0);
        damage(&machine);
        assert_has(&preflight(&machine, &["status"]).exits(1).stdout, &["broken", problem]);
    }
}

#[test]
fn a_dnf5_that_would_fail_on_the_hook_does_not_get_it() {
    let machine = machine();
    machine.write(ACTIONS_PLUGIN, "enabled=\0");
    assert_has(&preflight(&machine, &["enable"]).exits(0).stdout, &["dnf5 will not run the hook yet", "too old"]);
    assert!(!files(&machine).contains_key(DNF5));
}

#[test]
fn with_another_package_manager_it_tells_what_to_do_by_hand() {
    let machine = Machine::empty();
    let before = files(&machine);
    preflight(&machine, &["enable"]).cannot_run(&["only for apt, dnf and pacman", "modcheck preflight -k"]);
    assert_eq!((files(&machine), &status(&machine, 1)["hook"]), (before, &json!("disabled")));
}

pub fn released(file: &str) -> String {
    let name = file.rsplit('/').next().unwrap();
    fs::read_to_string(project_path(&format!("tests/fixtures/hooks/format-1/{name}"))).unwrap()
}

#[test]
fn the_files_of_format_1_are_still_read_and_enable_brings_them_up_to_date() {
    let machine = machine();
    let before = files(&machine);
    [SCRIPT, APT, DNF, DNF5].into_iter().for_each(|file| machine.write(file, released(file)));
    let status = status(&machine, 0);
    assert_eq!(json!([status["hook"], status["block"], status["timeout"]]), json!(["enabled", true, 3600]));
    assert_eq!(status["outdated"], true);
    preflight(&machine, &["disable"]).exits(0);
    assert_eq!(files(&machine), before);

    [SCRIPT, APT, DNF, DNF5].into_iter().for_each(|file| machine.write(file, released(file)));
    assert_lacks(&preflight(&machine, &["enable", "--build", "--block"]).exits(0).stdout, &["already"]);
    for file in [SCRIPT, APT, DNF, DNF5] {
        assert_has(&fs::read_to_string(machine.path(file)).unwrap(), &["hook, format 2."]);
    }
    assert_eq!(self::status(&machine, 0)["outdated"], false);
}

/// Runs the released script as apt would for one package, with `program` as modcheck and a limit of `seconds`.
fn run_script(machine: &Machine, program: &str, seconds: u32, package: &str) -> Run {
    let script = released(SCRIPT)
        .replace("/usr/local/bin/modcheck", program)
        .replace("/usr/bin/modcheck", program)
        .replace("3600", &seconds.to_string());
    let arguments = [package, &machine.file("hook", script), &machine.root()];
    Run::of(
        Command::new("/bin/sh")
            .args(["-c", "echo \"$0\" | sh \"$1\" apt \"$2\""])
            .args(arguments)
            .env("TMPDIR", machine.work("tmp")),
    )
}

#[test]
fn the_script_stops_a_transaction_for_one_status_and_warns_of_any_failure() {
    let machine = Machine::empty();
    let run = |script: &str, seconds: u32| {
        machine.stand_in("modcheck", script);
        run_script(&machine, &machine.work("bin/modcheck"), seconds, "/cache/linux-image-6.deb")
    };
    assert_eq!(run("exit 0", 50).exits(0).stdout, "");
    assert_eq!(run("exit 10", 50).exits(10).stdout, "");
    for (script, status) in [("exit 1", 1), ("exit 2", 2), ("exit 101", 101), ("kill -KILL $$", 137)] {
        assert_has(&run(script, 50).exits(0).stdout, &[&format!("status {status}; the transaction goes on unchecked")]);
    }
    assert_has(&run("exec sleep 100", 1).exits(0).stdout, &["did not finish", "goes on unchecked"]);
}

#[test]
fn without_modcheck_the_script_warns_only_of_a_kernel() {
    let machine = Machine::empty();
    let run = |package: &str| run_script(&machine, &machine.work("gone"), 50, package);
    for kernel in ["/cache/linux-image-6.deb", "/cache/kernel-core-5.rpm", "/cache/proxmox-kernel-6.8.deb"] {
        assert_has(&run(kernel).exits(0).stdout, &["is gone", &format!("rm {}", machine.work("hook"))]);
    }
    assert_eq!(run("/cache/linux-x/bash_5.deb").exits(0).stdout, "");
}

#[test]
#[ignore = "needs dkms and dpkg-deb"]
fn the_released_script_builds_and_blocks_even_if_builds_hang_or_tmpdir_is_gone() {
    let (kernel, repository, sleeper) = (Kernel::debian(), Repository::new(Manager::Apt), Sleeper::new());
    let (machine, next) = (Machine::with(&kernel), kernel.successor(NEXT_RELEASE));
    machine.boot(&kernel, "");
    machine.buildable(&next.module("acme"), "", "");
    let packages =
        ["image", "headers"].map(|part| format!("{}/linux-{part}-{NEXT_RELEASE}_2_all.deb", repository.dir()));
    let run = |seconds: u32| run_script(&machine, env!("CARGO_BIN_EXE_modcheck"), seconds, &packages.join("\n"));
    assert_has(&run(50).exits(0).stdout, &["TMPDIR", "not known whether acme"]);
    machine.install_all(&kernel, &[&kernel.module("by_hand")]);
    machine.load(&kernel.module("by_hand"), &[]);
    run(50).exits(10);

    fs::create_dir(machine.work("tmp")).unwrap();
    let built = run(50);
    assert_has(&built.exits(10).stdout, &["by_hand, in use here"]);
    assert_has(&built.stderr, &["building acme"]);
    assert_lacks(&built.stdout, &["acme"]);
    for name in ["first", "second", "third"] {
        machine.buildable(&next.module(name), &format!("trap '' TERM\n{}", sleeper.command()), "");
    }
    run(8).exits(10);
    // At the limit, the hook answers before the builds have been cleared away.
    sleeper.wait_until(false);
    let is_clear = || fs::read_dir(machine.work("tmp")).unwrap().flatten().all(|entry| !entry.path().is_dir());
    (0..600).take_while(|_| !is_clear()).for_each(|_| std::thread::sleep(std::time::Duration::from_millis(100)));
    assert!(is_clear());
}
