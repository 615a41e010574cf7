//! The command that rebuilds, and the same settings from `flags`.

use crate::support::*;

const BUILD: &str = "/lib/modules/6.1.0-47-amd64/build";

#[test]
fn a_module_with_no_record_gets_the_kbuild_form_in_its_own_dir() {
    let (machine, kernel) = Machine::with_ofed();
    machine.file("Kbuild", "obj-m := user.o\n");
    let finding = machine.check_built(&kernel.rdma_user("user", KERNEL)).refused_for("ofed-mismatch");
    assert_eq!(finding.fixes[0].cwd, Some(machine.work("")));
    let (dir, settings) = (machine.work(""), kbuild_settings(OFED_TREE));
    let expected = format!("-C {BUILD} M={dir} -B NOSTDINC_FLAGS+=-I{dir}/modcheck-headers {settings} modules");
    assert_eq!(machine.pasted(&finding.make_line()).join(" "), expected);
    assert_lacks(&finding.commands(), &["KCFLAGS", &machine.root()]);
}

#[test]
fn flags_survive_an_unquoted_substitution() {
    let (machine, kernel) = Machine::with_ofed();
    machine.built(&kernel.rdma_user("user", KERNEL));
    let line = format!("make $('{}' flags --root ../root user.ko)", modcheck().get_program().display());
    assert_eq!(machine.pasted(&line), machine.tagging_flags(OFED_TREE).split(' ').collect::<Vec<_>>());
}

#[test]
fn flags_follow_what_a_module_uses_and_not_its_verdict() {
    let (machine, kernel) = Machine::with_ofed();
    assert_eq!(machine.flags(&[&machine.built(&kernel.rdma_user("user", OFED))]), machine.tagging_flags(OFED_TREE));
    let unrelated = machine.built(&kernel.successor("6.1.0-40-amd64").module("plain"));
    for form in ["make", "dkms", "rpmbuild", "configure"] {
        assert_eq!(machine.run(&["flags", "--for", form, &unrelated]).exits(0).stdout, "");
    }
}

#[test]
fn drbds_settings_and_traps_follow_its_version() {
    let (machine, kernel) = Machine::with_ofed();
    let (general, own) = (kbuild_settings(OFED_TREE), format!("BUILD_OFED=1 OFED_KERNEL_DIR={OFED_TREE}"));
    for (version, settings, has_trap) in [
        ("9.1.23", &general, false),
        ("9.2.5-1", &general, false),
        ("9.2.6", &own, false),
        ("9.2.6-1", &own, false),
        ("9.2.10", &own, true),
        ("9.2.15", &own, true),
        ("9.2.16", &own, false),
        ("9.3.0-rc.1", &own, false),
    ] {
        let module = kernel.rdma_user("drbd_transport_rdma", KERNEL).tag("version", version);
        let finding = machine.check_built(&module).refused_for("ofed-mismatch");
        assert_eq!(machine.pasted(&finding.make_line()).join(" "), format!("-C drbd KDIR={BUILD} {settings}"));
        assert_eq!(finding.text().contains("nsecs_to_jiffies64"), has_trap, "{version}");
        assert_eq!(&machine.flags(&["drbd_transport_rdma.ko"]), settings);
    }
    let macros = machine.flags(&["--for", "rpmbuild", "drbd_transport_rdma.ko"]);
    assert_eq!(machine.pasted(&format!("make {macros}")), ["--define", &format!("ofed_kernel_dir {OFED_TREE}")]);
    machine.run(&["flags", "--for", "configure", "drbd_transport_rdma.ko"]).cannot_run(&["make"]);
}

#[test]
fn only_a_gpl_module_on_an_older_kernel_gets_the_preamble_and_is_told_its_cost() {
    let kernel = Kernel::new(Family::Ubuntu, "5.15.0-119-generic");
    let machine = Machine::with(&kernel);
    machine.install_ofed(&kernel, &Ofed::default());
    let finding = |license| {
        machine.check_built(&kernel.rdma_user("user", KERNEL).tag("license", license)).refused_for("ofed-mismatch")
    };
    assert_has(&finding("GPL").text(), &["NOSTDINC_FLAGS+=-includelinux/compat-2.6.h", "needs mlx_compat"]);
    assert_lacks(&finding("Proprietary").text(), &["compat"]);
}

#[test]
fn one_command_covers_two_providers() {
    let (machine, kernel) = Machine::with_ofed();
    let nvidia = |origin| kernel.module("nvidia").tag("version", "550.54.15").export("nvidia_p2p_get_pages", origin);
    let table = "/usr/src/nvidia-550.54.15/Module.symvers";
    machine.install_all(&kernel, &[&nvidia("new")]);
    machine.write(table, nvidia("new").exports[0].row("nvidia"));
    let result = machine.check_built(&kernel.rdma_user("user", KERNEL).uses(&nvidia("old")));
    assert_eq!(result.codes("error"), ["ofed-mismatch", "provider-mismatch"]);
    let line = result.finding("ofed-mismatch").make_line();
    assert_eq!(line, result.finding("provider-mismatch").make_line());
    assert_has(&line, &[&format!("SYMBOLS={OFED_TREE}/Module.symvers KBUILD_EXTRA_SYMBOLS+={table} "), "-nostdinc"]);
    assert_eq!(machine.run(&["user.ko"]).stdout.matches(table).count(), 1);
}

#[test]
fn a_provider_whose_build_left_no_table_has_one_written_first() {
    let kernel = Kernel::debian();
    let machine = Machine::with(&kernel);
    let acme = |origin| kernel.module("acme").export("acme_open", origin);
    machine.install_all(&kernel, &[&acme("new")]);
    let finding = machine.check_built(&kernel.module("user").uses(&acme("old"))).refused_for("provider-mismatch");
    let program = modcheck().get_program().to_owned();
    let write = &finding.fixes[0].commands[0];
    machine.shell(&format!("modcheck() {{ '{}' \"$@\" --root ../root; }}; {write}", program.display()));
    let arguments = machine.pasted(&finding.make_line());
    let table = arguments.iter().find_map(|word| word.strip_prefix("KBUILD_EXTRA_SYMBOLS=")).unwrap();
    assert_has(&std::fs::read_to_string(table).unwrap(), &[&format!("{}\tacme_open\t", hex(crc("new", "acme_open")))]);
}

#[test]
fn a_module_that_dkms_owns_gets_the_dkms_form() {
    let (machine, kernel) = Machine::with_ofed();
    machine.dkms_add("acme", "1.0", &["user"], "MAKE[0]=\"make all\"");
    machine.dkms_install(&kernel, "acme", "1.0", &[&kernel.rdma_user("user", KERNEL)]);
    let commands = machine.check(&["user"]).only().refused_for("ofed-mismatch").commands();
    let [build, install] = ["build", "install"].map(|action| format!("dkms {action} acme/1.0 -k {RELEASE} --force"));
    let tree = "/usr/src/ofa_kernel/x86_64/$kernelver";
    assert_has(&commands, &["/etc/dkms/acme.conf", &build, &install]);
    assert_has(&machine.flags(&["--for", "dkms", "user"]), &["MAKE[0]", tree, "NOSTDINC_FLAGS"]);
    // A file of that name from elsewhere is not DKMS's.
    assert_lacks(
        &machine.check_built(&kernel.rdma_user("user", KERNEL)).finding("ofed-mismatch").commands(),
        &["dkms"],
    );
}

#[test]
fn a_tree_whose_path_make_would_split_gives_no_command() {
    let (machine, kernel) = Machine::with_ofed();
    let tree = machine.work("my ofed");
    std::fs::rename(machine.path(OFED_TREE), &tree).unwrap();
    let module = machine.built(&kernel.rdma_user("user", KERNEL));
    assert_eq!(machine.run(&["flags", "--ofed", &tree, &module]).cannot_run(&["my ofed"]).stdout, "");
    assert_eq!(machine.check(&["--ofed", &tree, &module]).only().refused_for("ofed-mismatch").commands(), "");
}

#[test]
fn flags_take_a_source_dir_before_anything_is_built() {
    let (machine, _) = Machine::with_ofed();
    for (source, needs_ofed) in [
        ("#include <rdma/ib_verbs.h>", true),
        ("#  include \"rdma/rdma_cm.h\"", true),
        ("#include <linux/mlx5/driver.h>\nint f(void) { return mlx5_cmd_exec(); }", true),
        ("#include <linux/module.h>\nint rdma_is_mentioned;", false),
    ] {
        machine.file("source/Kbuild", "obj-m := user.o\n");
        machine.file("source/deep/user.c", source);
        let expected = if needs_ofed { machine.tagging_flags(OFED_TREE) } else { String::new() };
        assert_eq!(machine.flags(&["source/"]), expected, "{source}");
    }
}

#[test]
fn flags_take_a_projects_name_or_its_source() {
    let (machine, _) = Machine::with_ofed();
    let own = format!("BUILD_OFED=1 OFED_KERNEL_DIR={OFED_TREE}");
    // With no version to go by, only the general settings suit every release.
    assert_eq!(machine.flags(&["drbd"]), kbuild_settings(OFED_TREE));
    machine.file("drbd/drbd_main.c", "");
    machine.file("drbd/linux/drbd_config.h", "#define REL_VERSION \"9.2.12\"\n");
    for input in ["drbd", ".", "./drbd"] {
        assert_eq!(machine.flags(&[input]), own, "{input}");
    }
    assert_eq!(Machine::with(&Kernel::debian()).flags(&["drbd"]), "");
    machine.run(&["flags", "no-such-project"]).cannot_run(&["no-such-project"]);
}

#[test]
fn flags_take_a_module_that_a_record_names_before_it_is_installed() {
    assert_eq!(Machine::with_ofed().0.flags(&["drbd_transport_rdma"]), kbuild_settings(OFED_TREE));
}
