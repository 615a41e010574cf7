//! Names are found, and banned, as modprobe does it.

use crate::support::*;

fn with_config(text: &str) -> (Machine, Kernel) {
    let kernel = Kernel::debian();
    let machine = Machine::with(&kernel);
    machine.write("/etc/modprobe.d/local.conf", format!("{text}\n"));
    (machine, kernel)
}

#[test]
fn a_name_may_have_dashes_or_be_an_alias_or_a_built_in() {
    let (machine, kernel) = with_config("alias fast-nfs rpcrdma\nalias drbd loop");
    machine.install_as(&kernel, "extra/acme-fs.ko", &kernel.module("acme_fs").tag("alias", "fs-acme"));
    machine.depmod(&kernel);
    for (typed, module) in [
        ("rdma-cm", "rdma_cm"),
        ("acme_fs", "acme_fs"),
        ("fs-acme", "acme_fs"),
        ("fast_nfs", "rpcrdma"),
        ("drbd", "loop"),
        ("ext4", "ext4"),
    ] {
        assert_eq!(machine.check(&[typed]).exits(0).only().loads().name(), module);
    }
}

#[test]
fn a_blacklist_line_stops_neither_a_load_by_name_nor_a_dependency() {
    let (machine, kernel) = with_config("blacklist ib-core");
    machine.boot(&kernel, "modprobe.blacklist=drbd,loop");
    for (name, place) in [("ib_core", "/etc/modprobe.d/local.conf"), ("loop", "command line")] {
        let result = machine.check(&[name]).exits(0).only();
        assert_eq!(result.loads().codes("warning"), ["blacklisted"]);
        assert_has(&result.finding("blacklisted").text(), &[place]);
    }
    assert_eq!(machine.check(&["rpcrdma"]).only().loads().findings, []);
}

#[test]
fn an_install_line_that_loads_nothing_bans_the_module_and_its_users() {
    for command in [
        "/bin/false",
        "/usr/bin/true",
        ":",
        "/bin/true # by policy",
        "exit 1",
        "/usr/bin/logger -t audit \"ib_core is banned\"; /bin/false",
        "echo banned && exit 0",
    ] {
        let (machine, kernel) = with_config(&format!("install ib-core {command}"));
        let finding = machine.check(&["ib_core"]).only().logs(&[]).refused_for("blacklisted");
        assert_has(&finding.text(), &["/etc/modprobe.d/local.conf"]);
        machine.check(&["rpcrdma"]).only().refused_for("dependency-refused");
        // insmod reads no configuration.
        machine.judge(&kernel.module("ib_core")).loads();
    }
}

#[test]
fn an_install_line_that_may_load_it_or_is_superseded_bans_nothing() {
    for text in [
        "install loop /sbin/modprobe --ignore-install loop && /bin/true",
        "install loop echo $(modprobe -i loop)",
        "install loop echo '#'; modprobe -i loop",
        "install loop /usr/local/sbin/load-loop",
        "install loop /bin/false\nsoftdep loop pre: drbd",
    ] {
        with_config(text).0.check(&["loop"]).exits(0).only().loads();
    }
}
