//! `scan` and the gate count the same failures.

use crate::support::*;

fn statuses(machine: &Machine, options: &[&str]) -> [i32; 2] {
    let gate = machine.run(&[&["dkms", "check", "acme"], options].concat());
    [machine.scan(options).status, gate.status]
}

fn accept(machine: &Machine, module: &str, code: &str) {
    machine.write(
        "/etc/modcheck/config.toml",
        format!("[[accept]]\nmodule = '{module}'\ncode = '{code}'\nreason = 'known'"),
    );
}

#[test]
fn an_accepted_unknown_does_not_count_under_strict() {
    let kernel = Kernel::debian().shipping("drivers", Kernel::debian().module("acme_core").export("ib_use", KERNEL));
    let machine = Machine::with(&kernel);
    machine.write(&format!("{}/include/linux/acme.h", kernel.sources()), "int ib_use(struct acme *);\n");
    let core = kernel.module("acme_core").export("ib_use", OFED);
    machine.install(&kernel, "updates", &core);
    machine.dkms_add("acme", "1.0", &["user"], "");
    machine.dkms_install(&kernel, "acme", "1.0", &[&kernel.module("user").uses(&core)]);
    machine.depmod(&kernel);
    assert_eq!((statuses(&machine, &[]), statuses(&machine, &["--strict"])), ([3, 0], [1, 1]));
    accept(&machine, "user", "evidence-missing");
    assert_eq!(statuses(&machine, &["--strict"]), [0, 0]);
}

#[test]
fn a_code_covers_a_dependency_that_is_not_itself_in_the_report() {
    let kernel = Kernel::debian();
    let machine = Machine::with(&kernel);
    let lower = kernel.module("app_lower").import("nowhere", OWN).export("help", OWN);
    machine.dkms_add("acme", "1.0", &["app_lower", "app_upper"], "");
    machine.dkms_install(&kernel, "acme", "1.0", &[&lower, &kernel.module("app_upper").uses(&lower)]);
    machine.depmod(&kernel);
    machine.write("/etc/modules-load.d/app.conf", "app_upper\n");
    for (code, status) in [("gpl-only", 1), ("missing-symbol", 0)] {
        accept(&machine, "app_*", code);
        assert_eq!((statuses(&machine, &[]), machine.scan(&["--in-use"]).status), ([status; 2], status));
    }
}
