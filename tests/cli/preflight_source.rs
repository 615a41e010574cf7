//! What `modcheck preflight` reads in a package's source.

use crate::support::*;

const NEWEST: &str = "6.16.1+deb13-amd64";

/// Three kernels, of which the later two have changed `linux/toy.h`.
fn machine() -> Machine {
    let (machine, kernel, next) = Machine::upgraded();
    let newest = kernel.successor(NEWEST);
    machine.install_kernel(&newest);
    let old = "int toy_gone(void);\nint toy_open(int id);\nstruct toy { int size; };\nstruct toy_ops { int (*stop)(struct toy *toy); };";
    let new = "int toy_open(int id, int flags);\nenum { MAX_PAGE_ORDER = 10 };\nstruct toy { int kept; };\nstruct toy_ops { void (*stop)(struct toy *toy); };";
    for (kernel, code, toy) in [(&kernel, 0x060100, old), (&next, 0x060c09, new), (&newest, 0x061001, new)] {
        let version = format!(
            "#define LINUX_VERSION_CODE {code}\n#define KERNEL_VERSION(a,b,c) (((a) << 16) + ((b) << 8) + (c))\n"
        );
        for (name, text) in [("linux/module.h", ""), ("linux/version.h", &version), ("linux/toy.h", toy)] {
            machine.write(&format!("{}/include/{name}", kernel.sources()), text);
        }
    }
    machine.write(&format!("{}/include/asm/toy.h", kernel.sources()), "");
    machine.file("acme/dkms.conf", "PACKAGE_NAME=acme\nPACKAGE_VERSION=1.0\nDEST_MODULE_LOCATION=/updates\n");
    machine.file("acme/Kbuild", "obj-m := acme.o\n");
    machine
}

/// The warnings on each of the three kernels.
fn risks(machine: &Machine, source: &str) -> Vec<String> {
    machine.file("acme/acme.c", source);
    let report = machine.json(&["preflight", "acme", "-k", "all"]);
    let warnings = |result: &Checked| {
        result.is("unknown").findings.iter().filter(|it| it.severity == "warning").map(Finding::text).collect()
    };
    report.exits(3).results.iter().map(warnings).collect()
}

#[test]
fn a_use_of_what_changed_is_a_risk_with_its_place_and_both_declarations() {
    let machine = machine();
    for (source, says) in [
        ("int f(void) { return toy_gone(); }", &["removed toy_gone", "acme.c:1", "int toy_gone(void)"][..]),
        ("int f(void) {\nreturn toy_open(1); }", &["acme.c:2", "toy_open(int id)", "toy_open(int id, int flags)"]),
        ("int f(struct toy *t) { return t->size; }", &["member size of struct toy"]),
        ("int s(struct toy *t) { }\nstruct toy_ops ops = { .stop = s };", &["int (*stop)", "void (*stop)"]),
        ("#include <asm/toy.h>", &["the header asm/toy.h"]),
        ("#if LINUX_VERSION_CODE > KERNEL_VERSION(6, 8, 0)\n#error not yet\n#endif", &["not yet"]),
    ] {
        let found = risks(&machine, source);
        assert_eq!(found[0], "", "{source}");
        assert_has(&found[1], says);
    }
}

#[test]
fn compatibility_code_is_no_risk() {
    let source = "int f(void) {\n#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 8, 0)\nreturn toy_gone() + toy_open(1);\n#elif defined(HAVE_OLD)\nreturn toy_open(1);\n#else\nreturn toy_open(1, 0) + generated();\n#endif\n}";
    assert_eq!(risks(&machine(), source), [""; 3]);
    assert_eq!(risks(&machine(), &format!("\u{feff}{}", source.replace('\n', "\r\n"))), [""; 3]);
}

#[test]
fn what_a_probe_or_a_macro_chooses_and_what_is_not_compiled_are_no_risk() {
    let machine = machine();
    machine.file("acme/Kbuild", "obj-m := acme.o\nSOURCES := $(obj-m:.o=.c)\n");
    machine.file("acme/unused.c", "int f(void) { return toy_gone(); }");
    let probed = "#ifdef HAVE_INT\nstatic int\ns(struct toy *t)\n#else\nstatic void\ns(struct toy *t)\n#endif\n{ }";
    for callback in [probed, "#define handle toy\nvoid s(struct handle *t) { }"] {
        assert_eq!(risks(&machine, &format!("{callback}\nstruct toy_ops ops = {{ .stop = s }};"))[1..], [""; 2]);
    }
}

#[test]
fn a_name_whose_value_changed_is_not_called_renamed() {
    let found = risks(&machine(), "int f(void) { return MAX_ORDER - 1; }");
    assert_has(&found[1], &["removed MAX_ORDER", "MAX_PAGE_ORDER, but it is the highest order itself"]);
}

#[test]
fn a_macro_is_lost_with_extra_cflags_only_if_that_very_name_is_defined_there() {
    let machine = machine();
    for (flags, is_lost) in [
        ("EXTRA_CFLAGS += -DUSE=1", true),
        ("EXTRA_CFLAGS += -DUSE_FAST -DUSE\nccflags-y += -DUSED", true),
        ("EXTRA_CFLAGS += -DUSE_FAST", false),
        ("EXTRA_CFLAGS += -DUSE\nccflags-y += -DUSE", false),
    ] {
        machine.file("acme/Kbuild", format!("obj-m := acme.o\n{flags}\n"));
        let risks = risks(&machine, "int get(void) { return USE; }");
        assert_eq!(risks[2].contains("only EXTRA_CFLAGS supplies USE"), is_lost, "{flags}: {risks:?}");
    }
}

#[test]
fn the_recipe_and_the_stated_range_are_risks_from_the_release_that_they_fail_on() {
    let machine = machine();
    machine.file("acme/include/own.h", "");
    machine.file("acme/Kbuild", "obj-m := acme.o\nEXTRA_CFLAGS += -I$(src)/include\n");
    let at_risk =
        |part: &str| risks(&machine, "#include \"own.h\"").iter().map(|it| it.contains(part)).collect::<Vec<_>>();
    assert_eq!(at_risk("ccflags-y"), [false, false, true]);
    machine.file("acme/META", "Version: 1.0\nLinux-Maximum: 6.12\nLinux-Minimum: 6.2\n");
    assert_eq!(at_risk("from 6.2 to 6.12"), [true, false, true]);
    machine
        .file("acme/dkms.conf", "PACKAGE_NAME=acme\nPACKAGE_VERSION=1.0\nDEST_MODULE_LOCATION=/updates\nMAKE=make\n");
    machine.file("acme/Makefile", "all:\n\tmake -C /lib/modules/$(shell uname -r)/build M=$(PWD)\n");
    assert_eq!(at_risk("uname -r"), [false, true, true]);
    machine.file("acme/Makefile", "all:\n\tmake -C $(KDIR) SUBDIRS=$(PWD)\n");
    assert_eq!(at_risk("SUBDIRS"), [true; 3]);
    machine.file("acme/dkms.conf", "");
    assert_eq!(at_risk("PACKAGE_NAME is missing"), [true; 3]);
}
