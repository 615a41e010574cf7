//! A makefile's own `KBUILD_EXTRA_SYMBOLS` and `NOSTDINC_FLAGS`, which the settings must not hide.

use crate::support::*;

const OWN_LINES: &str = "obj-m := user.o\nHELPER = /opt/helper\nKBUILD_EXTRA_SYMBOLS := $(HELPER)/Module.symvers \\\n\
    /usr/src/ofa_kernel/default/Module.symvers\nNOSTDINC_FLAGS += -I$(src)/compat\n";

fn with_source(makefile: &str) -> (Machine, Kernel) {
    let (machine, kernel) = Machine::with_ofed();
    machine.file("source/Makefile", makefile);
    machine.file("source/user.c", "#include <rdma/ib_verbs.h>\n");
    (machine, kernel)
}

#[test]
fn flags_build_and_the_printed_fix_keep_all_but_another_table_of_the_provider() {
    let (machine, kernel) = with_source(OWN_LINES);
    let (flags, build) = (machine.flags(&["./source"]), machine.run(&["build", "--dry-run", "source"]).stdout);
    let module = machine.file("source/user.ko", kernel.rdma_user("user", KERNEL).bytes());
    let tables =
        format!("SYMBOLS={OFED_TREE}/Module.symvers KBUILD_EXTRA_SYMBOLS+=/opt/helper/Module.symvers NOSTDINC");
    let includes = format!("-I{OFED_TREE}/include/uapi NOSTDINC_FLAGS+=-I{}/compat", machine.work("source"));
    for line in [flags, build, machine.check(&[&module]).only().refused_for("ofed-mismatch").make_line()] {
        assert_has(&line, &[&tables, &includes]);
    }
}

#[test]
fn a_table_under_a_condition_is_kept_if_it_exists() {
    let (machine, kernel) = with_source("ifdef HELP\nKBUILD_EXTRA_SYMBOLS += /opt/helper/Module.symvers\nendif\n");
    assert_lacks(&machine.flags(&["./source"]), &["/opt/helper"]);
    machine.write("/opt/helper/Module.symvers", kernel.row(&Export::new("help", OWN), "helper"));
    assert_has(&machine.flags(&["./source"]), &["KBUILD_EXTRA_SYMBOLS+=/opt/helper/Module.symvers"]);
}

#[test]
fn what_cannot_be_kept_gives_no_settings_until_the_makefile_appends() {
    for name in ["KBUILD_EXTRA_SYMBOLS", "NOSTDINC_FLAGS"] {
        let (machine, _) = with_source(&format!("{name} += $(shell ./find-it)\n"));
        machine.run(&["flags", "./source"]).cannot_run(&[&format!("override {name} +=")]);
        machine.file("source/Makefile", format!("override {name} += $(shell ./find-it)\n"));
        assert_has(&machine.flags(&["./source"]), &[&kbuild_settings(OFED_TREE)]);
    }
}

#[test]
fn the_statement_for_dkms_keeps_those_of_the_makefile_and_of_dkms_conf() {
    let (machine, kernel) = Machine::with_ofed();
    machine.install_all(&kernel, &[&kernel.rdma_user("user", KERNEL)]);
    let built = format!("/var/lib/dkms/user/1.0/{RELEASE}/x86_64/module/user.ko");
    machine.write(&built, kernel.rdma_user("user", KERNEL).bytes());
    machine.link("/var/lib/dkms/user/1.0/source", "/usr/src/user-1.0");
    machine.write("/usr/src/user-1.0/Makefile", OWN_LINES);
    for (make, operator) in [("make", "="), ("make KBUILD_EXTRA_SYMBOLS=/opt/other/Module.symvers", "+=")] {
        machine.write("/usr/src/user-1.0/dkms.conf", format!("BUILT_MODULE_NAME[0]=user\nMAKE[0]=\"{make}\"\n"));
        let first = format!("KBUILD_EXTRA_SYMBOLS{operator}/usr/src/ofa_kernel/x86_64/$kernelver/Module.symvers");
        let parts = [
            &first,
            "KBUILD_EXTRA_SYMBOLS+=/opt/helper/Module.symvers",
            "NOSTDINC_FLAGS+=-I$dkms_tree/$module/$module_version/build/compat",
        ];
        assert_has(&machine.flags(&["--for", "dkms", "user"]), &parts);
        assert_has(&machine.check(&["user"]).only().refused_for("ofed-mismatch").commands(), &parts);
    }
}
