//! What a build pipeline reads: stablelist warnings, JUnit, and the JSON Schema.

use quick_xml::events::Event;
use serde_json::Value;

use crate::support::*;

#[test]
fn imports_outside_a_stablelist_warn_however_the_list_was_saved() {
    let kernel = Kernel::debian();
    let (machine, sibling) = (Machine::with(&kernel), kernel.module("sibling").export("shared", OWN));
    let inputs =
        [machine.built(&kernel.module("user").import("kfree", KERNEL).uses(&sibling)), machine.built(&sibling)];
    let with = |list: &str, more: &[&str]| {
        machine.check(&[&["--stablelist", &machine.file("list", list), &inputs[0], &inputs[1]], more].concat())
    };
    for list in ["[rhel9_x86_64_stablelist]\n\t_printk\n", "\u{feff}[rhel9_x86_64_stablelist]\r\n\r\n  _printk \r\n"] {
        assert_eq!(with(list, &[]).exits(0).module("user").finding("outside-stablelist").symbol_names(), ["kfree"]);
        with(list, &["--strict"]).exits(1);
    }
    with("_printk\nkfree\n", &["--strict"]).exits(0);
    assert_has(&with("_printk\n<html>\n", &[]).exits(2).errors[0].message, &["list:2"]);
}

#[test]
fn junit_has_a_case_for_each_module_and_each_error() {
    let (machine, kernel) = Machine::with_ofed();
    let odd = machine.file("a<b>&\"\u{1b}.ko", kernel.rdma_user("plain", KERNEL).bytes());
    let run = machine.run(&["check", "--format", "junit", &machine.built(&kernel.module("fine")), &odd, "./absent.ko"]);
    assert_lacks(&run.exits(2).stdout, &["\u{1b}"]);

    let (mut reader, mut outline) = (quick_xml::Reader::from_str(&run.stdout), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Eof => break,
            Event::Start(element) => {
                let attributes = element.attributes().map(Result::unwrap);
                let wanted = ["type", "tests", "failures", "errors"];
                let values = attributes.filter(|attribute| wanted.contains(&attribute.key.as_ref()));
                let values: String = values.map(|attribute| format!(" {}", attribute.value)).collect();
                outline.push(format!("{}{values}", element.name().as_ref() as &str));
            }
            _ => {}
        }
    }
    outline[2..6].sort();
    let of_kernel = ["testsuite 2 1 0", "failure ofed-mismatch", "system-out", "testcase", "testcase"];
    let of_run = ["testsuite 1 0 1", "testcase", "error error"];
    assert_eq!(outline, [&["testsuites 3 1 1"], &of_kernel[..], &of_run[..]].concat());
}

#[test]
fn the_published_schema_is_the_generated_one_and_real_reports_fit_it() {
    let published = std::fs::read_to_string(project_path("docs/report.schema.json")).unwrap();
    let generated = Run::of(modcheck().args(["generate", "schema"])).stdout;
    assert!(generated == published, "run: modcheck generate schema > docs/report.schema.json");

    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("report.json", serde_json::from_str(&published).unwrap()).unwrap();
    let schema = compiler.compile("report.json", &mut schemas).unwrap();

    let (machine, kernel) = Machine::with_ofed();
    let module = machine.built(&kernel.rdma_user("plain", KERNEL));
    let log = machine.file("log", "other: disagrees about version of symbol ib_create_cq\n");
    for command in [&["check", &module, "./absent.ko"][..], &["scan", "--all"], &["explain", &log]] {
        let mut report: Value =
            serde_json::from_str(&machine.run(&[command, &["--format", "json"]].concat()).stdout).unwrap();
        schemas.validate(&report, schema).unwrap_or_else(|error| panic!("{command:?}: {error:#}"));
        report["results"][0]["findings"] = serde_json::json!([
            {"code": "from-a-later-release", "severity": "note", "message": "", "symbols": [], "fixes": [], "new": 1}
        ]);
        schemas.validate(&report, schema).unwrap_or_else(|error| panic!("a new code or field: {error:#}"));
        report["results"][0]["verdict"] = "perhaps".into();
        assert!(schemas.validate(&report, schema).is_err());
    }
}
