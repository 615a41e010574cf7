//! What cannot be read is not taken for absent, and depmod's files are not believed when they are damaged.

use crate::support::*;

const LATER: &str = "6.1.0-48-amd64";

fn booted(kernel: &Kernel) -> Machine {
    let machine = Machine::with(kernel);
    machine.boot(kernel, "");
    machine
}

#[test]
fn a_boot_list_that_cannot_be_read_is_no_pass_and_no_snapshot() {
    for hidden in
        ["/etc/modules-load.d/a.conf", "/etc/modules-load.d", "/etc/modules", "/proc/modules", "/proc/cmdline"]
    {
        let machine = booted(&Kernel::debian());
        ["/etc/modules-load.d/a.conf", "/etc/modules"].iter().for_each(|list| machine.write(list, "loop\n"));
        machine.scan(&["--in-use", "--strict"]).exits(0);
        make_unreadable(&machine.path(hidden));
        machine.run(&["scan", "--in-use"]).cannot_run(&[hidden, "Permission denied"]);
        machine.run(&["snapshot", "-o", "a.snapshot"]).cannot_run(&[hidden]);
    }
}

#[test]
fn modprobes_configuration_that_cannot_be_read_gives_unknown() {
    for hidden in ["/etc/modprobe.d/a.conf", "/etc/modprobe.d"] {
        let machine = booted(&Kernel::debian());
        machine.write("/etc/modprobe.d/a.conf", "install loop /bin/false\n");
        make_unreadable(&machine.path(hidden));
        assert_has(&machine.check(&["loop"]).exits(3).only().finding("evidence-missing").text(), &[hidden]);
        machine.check_built(&Kernel::debian().module("for_insmod")).loads();
        machine.run(&["snapshot", "-o", "a.snapshot"]).cannot_run(&[hidden]);
    }
}

#[test]
fn a_kernel_configuration_that_cannot_be_read_may_enforce_signatures() {
    let kernel = Kernel::debian().enable("MODULE_SIG").enable("MODULE_SIG_FORCE");
    for hidden in [format!("/boot/config-{RELEASE}"), "/boot".to_owned()] {
        let machine = booted(&kernel);
        make_unreadable(&machine.path(&hidden));
        machine.check_built(&kernel.module("user")).refused_for("signature");
        machine.remove(&format!("{}/.config", kernel.headers()));
        assert_has(
            &machine.check_built(&kernel.module("user")).is("unknown").finding("evidence-missing").text(),
            &[&hidden],
        );
        machine.write("/sys/module/module/parameters/sig_enforce", "N\n");
        machine.write("/sys/kernel/security/lockdown", "[none] integrity\n");
        machine.check_built(&kernel.module("user")).loads();
    }
}

#[test]
fn a_kernel_that_cannot_be_read_is_named_and_the_others_are_reported() {
    let (kernel, later) = (Kernel::debian(), Kernel::debian().successor(LATER));
    for is_hidden in [true, false] {
        let machine = booted(&kernel);
        machine.install_kernel(&later);
        machine.install_all(&kernel, &[&kernel.module("broken").import("nowhere", OWN)]);
        match is_hidden {
            true => make_unreadable(&machine.path(&later.dir())),
            false => machine.write(&format!("{}/Module.symvers", later.headers()), later.symvers() + "0x12\n"),
        }
        let report = machine.scan(&["-k", "all"]);
        report.exits(2).module("broken").refused_for("missing-symbol");
        assert_has(&report.errors[0].message, &[LATER]);
    }
}

#[test]
fn a_dkms_tree_that_cannot_be_read_is_not_an_empty_one() {
    let kernel = Kernel::debian();
    for hidden in ["/var/lib/dkms", "/var/lib/dkms/acme/1.0"] {
        let machine = booted(&kernel);
        machine.dkms_add("acme", "1.0", &["user"], "");
        machine.dkms_install(&kernel, "acme", "1.0", &[&kernel.module("user").import("kfree", "older")]);
        make_unreadable(&machine.path(hidden));
        for command in [&["dkms", "status"][..], &["dkms", "check", "acme"], &["dkms", "enable", "--all"]] {
            machine.run(command).cannot_run(&[hidden, "Permission denied"]);
        }
        assert_has(&machine.check(&["user"]).warnings.concat(), &[hidden]);
    }
}

#[test]
fn a_module_that_modprobe_will_not_find_fails_the_next_boot() {
    let kernel = Kernel::debian();
    let machine = booted(&kernel);
    machine.install_all(&kernel, &[&kernel.module("mlx_compat"), &kernel.module("newer")]);
    let index = std::fs::read(project_path("tests/fixtures/modules.dep.bin")).unwrap();
    let scan = |module: &str, index: &[u8]| {
        machine.write(&format!("{}/modules.dep.bin", kernel.dir()), index);
        machine.write("/etc/modules-load.d/a.conf", module);
        machine.scan(&["--in-use"]).only()
    };
    scan("mlx_compat", &index).loads();
    for (module, index) in
        [("newer", &index[..]), ("mlx_compat", &index[..40]), ("mlx_compat", &[0; 90]), ("loop", &[])]
    {
        assert_eq!(scan(module, index).refused_for("module-missing").commands(), format!("depmod -a {RELEASE}\n"));
    }
    machine.check(&["loop"]).only().refused_for("module-missing");

    // A tree whose packages are only unpacked has no index either, but then it has no image to boot.
    ["modules.dep.bin", "modules.dep"].iter().for_each(|file| machine.remove(&format!("{}/{file}", kernel.dir())));
    assert_has(&machine.scan(&["--in-use"]).exits(0).warnings.concat(), &["depmod -a"]);
    machine.install_image(&kernel);
    machine.scan(&["--in-use"]).only().refused_for("module-missing");
}

#[test]
fn a_damaged_text_index_hides_no_refusal_from_a_scan() {
    let (machine, kernel) = Machine::with_ofed();
    let path = format!("{}/modules.dep", kernel.dir());
    let whole = std::fs::read_to_string(machine.path(&path)).unwrap();
    for damaged in [&whole[..20], whole.split_inclusive('\n').next().unwrap(), &"\0".repeat(whole.len())] {
        machine.write(&path, damaged);
        assert_eq!(machine.scan(&[]).with_verdict("refused"), ["ib_isert", "rpcrdma"]);
    }
}

#[test]
fn a_long_chain_is_no_loop() {
    let kernel = Kernel::debian();
    let machine = Machine::with(&kernel);
    let link = |position: usize| kernel.module(&format!("link{position}")).export(&format!("symbol{position}"), OWN);
    machine.install(&kernel, "updates", &link(0));
    (1..200).for_each(|position| _ = machine.install(&kernel, "updates", &link(position).uses(&link(position - 1))));
    machine.check(&["link199"]).only().loads();
}

#[test]
fn dirs_that_all_link_to_each_other_are_walked_once_and_a_link_loop_is_named() {
    let kernel = Kernel::debian();
    let machine = Machine::with(&kernel);
    let updates = format!("{}/updates", kernel.dir());
    for (from, to) in (0..14).flat_map(|from| (0..14).map(move |to| (from, to))) {
        machine.link(&format!("{updates}/d{from}/to{to}"), &format!("../d{to}"));
    }
    machine.install(&kernel, "updates/d3", &kernel.module("user"));
    assert_eq!(machine.check(&["user"]).only().loads().codes("warning"), [""; 0]);
    machine.link(&format!("{updates}/circle.ko"), "circle.ko");
    assert_has(&machine.check(&["circle"]).only().refused_for("module-missing").text(), &["form a loop"]);
}
