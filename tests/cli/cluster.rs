//! Many nodes: the playbook that gathers their reports, and `modcheck summary`.

use std::process::Command;

use serde_json::{Value, json};

use crate::package_managers::repository::{Manager, Repository};
use crate::support::*;

/// A node that uses an RDMA module which was built for the stack of `origin`.
fn node(ofed: &'static str, origin: &str) -> Machine {
    let kernel = Kernel::debian();
    let machine = Machine::with(&kernel);
    machine.install_ofed(&kernel, &Ofed { version: Some(ofed), ..Ofed::default() });
    let module = kernel.rdma_user("store", origin).tagged_with(OFED_TREE);
    machine.install_all(&kernel, &[&module]);
    machine.boot(&kernel, "");
    machine.write("/etc/modules-load.d/store.conf", "store\n");
    machine
}

fn cluster() -> [(&'static str, Machine); 3] {
    [("one", node("23.10-3.2.2", OFED)), ("two", node("23.10-3.2.2", OFED)), ("odd", node("24.10-1.1.4", KERNEL))]
}

fn in_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_odd_node_stands_out(text: &str) {
    let words = in_one_line(text);
    assert_has(&words, &["MLNX_OFED 23.10-3.2.2 2 0 one and two", "MLNX_OFED 24.10-1.1.4 1 1 odd"]);
    assert_has(&words, &["error[ofed-mismatch]", "1 node: odd 1 module: store fix:"]);
}

#[test]
fn the_summary_groups_nodes_by_setup_and_by_cause() {
    let control = Machine::empty();
    for (name, node) in cluster() {
        control.file(&format!("{name}.json"), node.run(&["scan", "--in-use", "--format", "json"]).stdout);
    }
    let summary = |inputs: &[&str]| Run::of(modcheck().current_dir(control.work("")).arg("summary").args(inputs));
    assert_odd_node_stands_out(&summary(&["."]).exits(1).stdout);
    summary(&["one.json", "two.json"]).exits(0);

    control.file("cut.json", "{\"schema\": 1,");
    assert_odd_node_stands_out(&summary(&["."]).cannot_run(&["cut", "not a report"]).stdout);

    control.file("idle.json", Machine::with_ofed().0.run(&["scan", "--in-use", "--format", "json"]).stdout);
    assert_has(&summary(&["one.json", "idle.json"]).exits(0).stdout, &["without /proc/modules", "1 node: idle"]);
}

fn inventory(nodes: &[(&str, Machine)]) -> String {
    let host = |(name, node): &(&str, Machine)| {
        format!("{name} modcheck_root={} modcheck_path={}\n", node.root(), node.work("mc"))
    };
    nodes.iter().map(host).collect()
}

/// Gives the directory of the reports. Ansible's status is 2 if a node fails.
#[track_caller]
fn run_playbook(control: &Machine, hosts: &str, variables: &str, status: i32) -> String {
    let inventory =
        format!("{hosts}[all:vars]\nansible_connection=local\nansible_python_interpreter=/usr/bin/python3\n");
    let mut ansible = Command::new("ansible-playbook");
    ansible.current_dir(control.work("")).env("PWD", control.work(""));
    ansible.env("HOME", control.work("")).env("LC_ALL", "C.UTF-8").env("ANSIBLE_PIPELINING", "1");
    ansible.args(["-i", &control.file("inventory", inventory), &project_path("packaging/ansible/modcheck.yml")]);
    ansible.args(["-e", &format!("modcheck_binary={} {variables}", env!("CARGO_BIN_EXE_modcheck"))]);
    let output = ansible.output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{}", String::from_utf8_lossy(&output.stdout));
    control.work("modcheck-reports")
}

#[test]
#[ignore = "needs ansible-core"]
fn the_playbook_gathers_each_nodes_report_and_snapshot_and_marks_a_node_that_fails() {
    let (control, nodes) = (Machine::empty(), cluster());
    let lost = format!("lost modcheck_path={}\n", control.work("no/such/directory/mc"));
    let reports = run_playbook(&control, &(inventory(&nodes) + &lost), "", 2);

    let summary = Run::of(modcheck().args(["summary", &reports]));
    assert_odd_node_stands_out(&summary.cannot_run(&["lost: the playbook got no report"]).stdout);
    for (name, verdict) in [("one", "loads"), ("odd", "refused")] {
        control.check(&["-k", &format!("{reports}/{name}.snapshot"), "store"]).only().is(verdict);
    }
}

/// A report of `preflight` with one result for each verdict. A verdict that ends in `!` is accepted.
fn preflight_report(source: &str, verdicts: &[&str]) -> Value {
    let result = |verdict: &&str| {
        let finding =
            json!({ "code": "build-failed", "severity": "error", "message": "it does not build", "fixes": [] });
        json!({ "module": null, "package": { "name": "zfs", "version": "2.1" }, "target": 0,
                "verdict": verdict.trim_end_matches('!'), "accepted": verdict.ends_with('!'),
                "findings": if verdict.starts_with("refused") { vec![finding] } else { vec![] } })
    };
    json!({ "schema": 1, "command": "preflight", "errors": [], "results": Vec::from_iter(verdicts.iter().map(result)),
            "targets": [{ "kernel": "6.12.9", "providers": [], "source": source }] })
}

#[test]
fn only_a_node_that_preflight_has_wholly_passed_is_safe_to_upgrade() {
    let changed = |field: &str, value: Value| {
        let mut report = preflight_report("k.deb", &[]);
        report[field] = value;
        report
    };
    let control = Machine::empty();
    for (node, report) in [
        ("bare", preflight_report("/tmp/a/k.deb", &[])),
        ("built", preflight_report("/tmp/b/k.deb", &["loads", "refused!"])),
        ("fails", preflight_report("k.deb", &["loads", "unknown", "refused"])),
        ("faulty", preflight_report("k.deb", &["defective"])),
        ("unbuilt", preflight_report("k.deb", &["loads", "unknown"])),
        ("kernelless", changed("targets", json!([]))),
        ("partial", changed("errors", json!([{ "input": null, "message": "cannot be read" }]))),
        ("scanned", changed("command", Value::Null)),
    ] {
        control.file(&format!("{node}.json"), report.to_string());
    }
    control.file("cut.json", "{");
    let summary = |inputs: &[&str]| Run::of(modcheck().current_dir(control.work("")).arg("summary").args(inputs));
    let as_json = |input: &str| serde_json::from_str::<Value>(&summary(&[input, "--format", "json"]).stdout).unwrap();
    assert_eq!(
        as_json(".")["upgrade"],
        json!({ "safe": ["bare", "built"], "not_safe": ["fails", "faulty"],
                "not_known": ["cut", "kernelless", "partial", "scanned", "unbuilt"] })
    );
    assert_eq!(as_json("scanned.json").get("upgrade"), None);

    let words = in_one_line(&summary(&["bare.json", "built.json", "fails.json"]).exits(1).stdout);
    assert_has(&words, &["safe to upgrade 2 bare and built not safe 1 fails", "6.12.9 3 1", "1 module: zfs"]);
    summary(&["bare.json", "built.json"]).exits(0);
    summary(&["bare.json", "kernelless.json"]).exits(3);
    summary(&["bare.json", "scanned.json"]).exits(3);
}

#[test]
#[ignore = "needs ansible-core and dpkg-deb"]
fn the_playbook_asks_each_node_about_a_kernels_packages() {
    let (control, repository, kernel) = (Machine::empty(), Repository::new(Manager::Apt), Kernel::debian());
    let nodes = ["bare", "by-hand", "dkms"].map(|name| (name, Machine::with(&kernel)));
    nodes.iter().for_each(|(_, node)| node.boot(&kernel, ""));
    nodes[1].1.install_all(&kernel, &[&kernel.module("store")]);
    nodes[1].1.load(&kernel.module("store"), &[]);
    nodes[2].1.dkms_add("store", "1", &["store"], "");
    nodes[2].1.dkms_install(&kernel, "store", "1", &[&kernel.module("store")]);
    control.shell(&format!("cp -r {} new && echo other >new/README", repository.dir()));
    let summary = |reports: String| Run::of(modcheck().args(["summary", &reports]));

    let words =
        in_one_line(&summary(run_playbook(&control, &inventory(&nodes), "modcheck_packages=new", 0)).exits(1).stdout);
    assert_has(&words, &["safe to upgrade 1 bare not safe 1 by-hand not known 1 dkms", "6.12.9+deb12-amd64 3 1"]);

    // A mistyped directory leaves no node safe, not even by its last report.
    let mistyped = summary(run_playbook(&control, &inventory(&nodes), "modcheck_packages=nwe", 2));
    assert_has(&in_one_line(&mistyped.exits(2).stdout), &["safe to upgrade 0 not safe 0 not known 3"]);
}

#[test]
fn the_summary_keeps_the_reason_of_a_failed_build() {
    let (node, kernel, _) = Machine::upgraded();
    node.dkms_package(&kernel, "acme", "");
    let error = "main.c:9:2: error: implicit declaration of function 'strlcpy' [-Werror=implicit-function-declaration]";
    let log =
        format!("DKMS make.log for acme-1.0 for kernel {NEXT_RELEASE} (x86_64)\n{error}\nmake: *** [all] Error 2\n");
    node.write("/var/lib/dkms/acme/1.0/build/make.log", log);
    node.file("reports/one.json", node.run(&["preflight", "--format", "json"]).stdout);
    let summary = |format| Run::of(modcheck().args(["summary", &node.work("reports"), "--format", format])).stdout;
    assert_eq!(serde_json::from_str::<Value>(&summary("json")).unwrap()["causes"][0]["reason"], "kernel-api");
    assert_has(&summary("text"), &["reason: kernel-api"]);
}
