//! Options, exit statuses and the shape of the JSON report.

use serde_json::{Value, json};

use crate::support::*;

/// A machine without headers, and a file for each of three verdicts.
fn with_each_verdict() -> Machine {
    let kernel = Kernel::debian().without_headers();
    let machine = Machine::with(&kernel);
    machine.built(&kernel.module("loads"));
    machine.built(&kernel.module("refused").import("kfree", "older"));
    machine.built(&kernel.module("unknown").import("init_task", KERNEL));
    machine
}

#[test]
fn the_status_is_the_first_of_2_1_3_0_and_every_input_is_still_reported() {
    let machine = with_each_verdict();
    let inputs = ["loads.ko", "unknown.ko", "refused.ko", "absent.ko"];
    for (count, status, strict_status) in [(1, 0, 0), (2, 3, 1), (3, 1, 1), (4, 2, 2)] {
        let report = machine.check(&inputs[..count]);
        assert_eq!((report.exits(status).results.len(), report.errors.len()), (count.min(3), count / 4));
        assert!(report.results.iter().all(|result| result.verdict == result.name()));
        assert_eq!(machine.run(&[&inputs[..count], &["--strict", "-q"]].concat()).exits(strict_status).stdout, "");
    }
    let run = machine.run(&inputs);
    assert_has(&run.cannot_run(&["absent.ko"]).stdout, &["loads will load", "refused will not load", "unknown may"]);
    assert_eq!(machine.check(&inputs).errors[0].input.as_deref(), Some("absent.ko"));
}

#[test]
fn a_refusal_outranks_what_is_unknown() {
    let module = Kernel::debian().module("both").import("init_task", KERNEL).import("kfree", "older");
    with_each_verdict().check_built(&module).refused_for("wrong-kernel");
}

/// Asserts that `actual` has every field of `expected`. A null there stands for any value.
fn assert_includes(actual: &Value, expected: &Value) {
    match expected {
        Value::Null => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| assert_includes(actual.get(key).expect(key), value));
        }
        Value::Array(items) if !items.is_empty() => assert_includes(&actual[0], &items[0]),
        _ => assert_eq!(actual, expected),
    }
}

#[test]
fn the_json_report_has_every_promised_field_and_never_varies() {
    let (machine, kernel) = Machine::with_ofed();
    machine.file("a-user.ko", kernel.rdma_user("a_user", KERNEL).bytes());
    let print = || machine.run(&["--format", "json", "a-user.ko", "rpcrdma", "ib_isert", "loop"]).stdout;
    let (wanted, found) = (hex(crc(KERNEL, "__ib_alloc_pd")), hex(crc(OFED, "__ib_alloc_pd")));
    let expected = json!({
        "schema": 1,
        "targets": [{"kernel": RELEASE, "providers": [{"name": "mlnx-ofed", "version": null}]}],
        "errors": [],
        "results": [{
            "module": "a_user", "path": "a-user.ko", "kernel": RELEASE, "verdict": "refused",
            "accepted": false, "unchecked": [],
            "kernel_log": ["a_user: disagrees about version of symbol __ib_alloc_pd"],
            "findings": [{
                "code": "ofed-mismatch", "severity": "error", "message": null,
                "symbols": [{"name": "__ib_alloc_pd", "wanted": wanted, "found": found, "provider": "ib_core"}],
                "fixes": [{"summary": null, "cwd": null, "commands": [null]}],
            }],
        }],
    });
    let first = print();
    assert_includes(&serde_json::from_str(&first).unwrap(), &expected);
    (0..5).for_each(|_| assert_eq!(print(), first));
}

#[test]
fn tables_alone_need_no_kernel() {
    let (machine, kernel) = (Machine::empty(), Kernel::debian());
    machine.file("kernel.symvers.gz", kernel.symvers());
    machine.file("ofed.symvers", Ofed::default().symvers(&kernel));
    let check_built = |module: Ko, more: &[&str]| {
        machine.check(&[&["--symvers", "kernel.symvers.gz", &machine.built(&module)], more].concat()).only()
    };
    check_built(kernel.rdma_user("user", KERNEL), &[]).loads();
    check_built(kernel.successor("6.1.0-40-amd64").module("user"), &[]).refused_for("wrong-kernel");
    check_built(kernel.module("user").import("nowhere", OWN), &[]).refused_for("missing-symbol");

    let with_ofed = ["--extra-symvers", "ofed.symvers"];
    check_built(kernel.rdma_user("user", OFED).tagged_with(OFED_TREE), &with_ofed).loads();
    let finding = check_built(kernel.rdma_user("user", KERNEL), &with_ofed).refused_for("ofed-mismatch");
    assert_eq!(finding.symbol_names(), changed_rdma_symbols());
    assert_lacks(&finding.commands(), &["KBUILD_EXTRA_SYMBOLS"]);

    // Whether a missing version is fatal depends on the distribution, which a table does not name.
    let unversioned = kernel.module("user").unversioned_import("kfree");
    assert_has(&check_built(unversioned.clone(), &[]).is("unknown").finding("evidence-missing").text(), &["--kernel"]);
    check_built(unversioned, &["--kernel", RELEASE]).refused_for("no-symbol-version");
}

#[test]
fn a_later_extra_table_overrides_an_earlier_one_and_the_installed_file() {
    let kernel = Kernel::debian();
    let machine = Machine::with(&kernel);
    let acme = |origin| kernel.module("acme").export("acme_open", origin);
    machine.install_all(&kernel, &[&acme("installed")]);
    let [first, second] = ["first", "second"].map(|name| machine.file(name, acme(name).exports[0].row("/src/acme")));
    let module = machine.built(&kernel.module("user").uses(&acme("second")));
    machine.check(&["--extra-symvers", &first, "--extra-symvers", &second, &module]).only().loads();
    let result = machine.check(&["--extra-symvers", &second, "--extra-symvers", &first, &module]).only();
    assert_has(&result.refused_for("provider-mismatch").make_line(), &[&format!("KBUILD_EXTRA_SYMBOLS={first}")]);
}

#[test]
fn a_named_ofed_tree_is_used_only_if_it_matches_what_will_load() {
    let (machine, kernel) = Machine::with_ofed();
    let module = machine.built(&kernel.rdma_user("user", KERNEL));
    for (origin, tree) in [(OFED, "/opt/right"), ("older", "/opt/wrong")] {
        machine.install_ofed_tree(&kernel, &Ofed { origin, tree: Some(tree), ..Ofed::default() });
    }
    assert_eq!(machine.flags(&["--ofed", &machine.path("/opt/right"), &module]), machine.tagging_flags("/opt/right"));
    let result = machine.check(&["--ofed", &machine.path("/opt/wrong"), &module]).only();
    assert_has(&result.finding("devel-missing").text(), &["/opt/wrong"]);
}

#[test]
fn the_machines_own_records_are_read() {
    let (machine, kernel) = Machine::with_ofed();
    let record = "[project]\ntitle = 'Acme'\nsource = 'a test'\nmodules = ['acme']\n\
        [[project.recipe]]\nprovider = 'mlnx-ofed'\nchecked = 'read'\nmake = ['FROM=etc']\n";
    machine.write("/etc/modcheck/acme.toml", record);
    machine.file("db/acme.toml", record.replace("=etc", "=option"));
    let module = machine.built(&kernel.rdma_user("acme", KERNEL));
    assert_eq!(machine.flags(&[&module]), "FROM=etc");
    assert_eq!(machine.flags(&["--db", "db", &module]), "FROM=option");
}

#[test]
fn a_first_word_that_names_a_command_is_that_command() {
    let kernel = Kernel::debian();
    let machine = Machine::with(&kernel);
    machine.install_all(&kernel, &[&kernel.module("scan"), &kernel.module("other")]);
    assert_eq!(machine.json(&["check", "scan"]).names(), ["scan"]);
    assert_eq!(machine.json(&["-k", RELEASE, "scan"]).names(), ["other", "scan"]);
    assert_eq!(machine.json(&["-vk", RELEASE, "other", "scan"]).names(), ["other", "scan"]);
}

#[test]
fn a_tree_whose_modules_are_not_installed_is_said_to_be_unused() {
    let kernel = Kernel::debian();
    let machine = Machine::with(&kernel);
    machine.install_ofed_tree(&kernel, &Ofed::default());
    let report = machine.check(&["--ofed", &machine.path(OFED_TREE), "rpcrdma"]);
    assert_has(&report.exits(0).warnings.concat(), &["was not used"]);
}
