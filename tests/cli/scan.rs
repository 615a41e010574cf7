//! `modcheck scan`: what it checks, how it groups, and what it accepts.

use crate::support::*;

const CONFIG: &str = "/etc/modcheck/config.toml";
const CONSUMERS: [&str; 8] = ["ib_iser", "ib_srp", "ib_srpt", "nvme_rdma", "nvmet_rdma", "mlx4_ib", "siw", "smc"];

/// OFED over a kernel with ten consumers of its own, and one module above those.
fn broken_by_ofed() -> (Machine, Kernel) {
    let plain = Kernel::debian();
    let consumer = |name: &str| plain.rdma_user(name, KERNEL).export(&format!("{name}_open"), KERNEL);
    let kernel = CONSUMERS.iter().fold(plain.clone(), |kernel, name| kernel.shipping("net", consumer(name)));
    let kernel = kernel.shipping("net", plain.module("smc_diag").uses(&consumer("smc")));
    let machine = Machine::with(&kernel);
    machine.install_ofed(&kernel, &Ofed::default());
    machine.depmod(&kernel);
    (machine, kernel)
}

fn failures(report: Report) -> Vec<Checked> {
    report.results.into_iter().filter(|result| result.verdict != "loads").collect()
}

#[test]
fn the_default_finds_the_failures_of_all_without_judging_the_unaffected() {
    let (machine, kernel) = broken_by_ofed();
    for index in [None, Some("modules.symbols"), Some("modules.dep")] {
        index.inspect(|file| machine.remove(&format!("{}/{file}", kernel.dir())));
        let (default, all) = (machine.scan(&[]), machine.scan(&["--all"]));
        assert_eq!((default.exits(1).with_verdict("refused").len(), default.results.len()), (11, 15));
        assert_eq!(all.exits(1).results.len(), 17);
        assert_eq!(default.module("ib_core").path, Some(format!("{}/updates/dkms/ib_core.ko", kernel.dir())));
        assert_eq!(default.module("smc_diag").codes("error"), ["dependency-refused"]);
        assert_eq!(failures(default), failures(all));
    }
}

/// Each module uses some earlier ones. A replacement may change an export, lose it, or have another name.
#[test]
fn both_scans_refuse_exactly_what_stands_on_a_changed_export_in_random_trees() {
    for seed in 0..20 {
        let (mut random, plain) = (fastrand::Rng::with_seed(seed), Kernel::debian());
        let (mut stock, mut added, mut breaks_users, mut expected) = (Vec::<Ko>::new(), vec![], vec![], vec![]);
        for number in 0..12 {
            let (name, symbol) = (format!("m{number:02}"), format!("m{number:02}_open"));
            let below: Vec<usize> = (0..number).filter(|_| random.u8(..5) == 0).collect();
            let module = below.iter().fold(plain.module(&name), |module, below| module.uses(&stock[*below]));
            let is_broken = below.iter().any(|below| breaks_users[*below]);
            let (replacement, fails, breaks) = match random.u8(..20) {
                0 => (Some(plain.module(&name).export(&symbol, "vendor")), false, true),
                1 => (Some(plain.module(&name)), false, true),
                2 => (Some(plain.module(&name).export(&symbol, KERNEL)), false, false),
                3 => (Some(plain.module(&format!("vendor_{name}")).export(&symbol, "vendor")), is_broken, true),
                _ => (None, is_broken, is_broken),
            };
            added.extend(replacement);
            expected.extend(fails.then_some(name));
            breaks_users.push(breaks);
            stock.push(module.export(&symbol, KERNEL));
        }
        let kernel = stock.into_iter().fold(plain, |kernel, module| kernel.shipping("misc", module));
        let machine = Machine::with(&kernel);
        added.iter().for_each(|module| _ = machine.install(&kernel, "updates", module));
        if random.bool() {
            machine.depmod(&kernel);
        }
        for scope in [&[][..], &["--all"]] {
            assert_eq!(machine.scan(scope).with_verdict("refused"), expected, "seed {seed} {scope:?}");
        }
    }
}

#[test]
fn a_build_that_overwrote_one_of_the_kernels_own_files_is_found_whatever_its_time() {
    let plain = Kernel::debian();
    let kernel =
        (0..40).fold(plain.clone(), |kernel, number| kernel.shipping("misc", plain.module(&format!("m{number}"))));
    let bad = kernel.module("loop").import("nowhere", OWN);
    for (module, date) in [(&bad, "2001"), (&bad, "2002"), (&bad, "2003"), (&bad.clone().tag("intree", "Y"), "2001")] {
        let machine = Machine::with(&kernel);
        let touch = |path: &str, year: &str| machine.shell(&format!("find {path} -exec touch -d {year}-01-01 {{}} +"));
        touch(&machine.path(&format!("{}/kernel", kernel.dir())), "2002");
        // The clock that stamps files may not have moved yet.
        machine.shell("touch a b; until [ b -nt a ]; do touch b; done");
        touch(&machine.install(&kernel, "kernel/drivers/block", module), date);
        machine.depmod(&kernel);
        machine.json(&["scan"]).exits(1).only().refused_for("missing-symbol");
    }
}

#[test]
fn the_report_names_each_cause_once_with_what_is_lost_and_fits_a_screen() {
    let run = broken_by_ofed().0.run(&["scan"]);
    let text = &run.exits(1).stdout;
    assert_eq!((text.matches("error[").count(), &*run.stderr), (1, ""), "{text}");
    assert_has(text, &["11 modules", "NFS over RDMA", "iSER", "NVMe over RDMA", "SRP", "ConnectX-3", "smc_diag"]);
    assert_has(text, &["mlnx-nfsrdma-dkms", "mlnx-nvme-dkms", "iser-dkms", "isert-dkms", "srp-dkms"]);
    assert!(text.lines().count() <= 24, "{text}");
}

#[test]
fn every_kernel_is_scanned_on_request_and_a_stock_one_passes() {
    let (machine, kernel) = Machine::with_ofed();
    machine.install_kernel(&kernel.successor("6.1.0-50-amd64"));
    let report = machine.scan(&["--kernel", "all"]);
    assert_eq!(report.exits(1).targets.iter().map(|target| target.providers.len()).collect::<Vec<_>>(), [1, 0]);
    assert!(report.results.iter().all(|result| result.kernel.as_deref() == Some(RELEASE)));
    machine.scan(&["--strict", "--all", "-k", "6.1.0-50-amd64"]).exits(0);
    assert_has(&machine.run(&["scan", "-k", "6.1.0-50-amd64"]).exits(0).stdout, &["no module to check"]);
}

#[test]
fn unused_dummies_are_accepted_with_one_warning() {
    let (machine, kernel) = Machine::with_ofed();
    machine.install_all(&kernel, &["rpcrdma", "ib_isert"].map(|name| Ofed::default().dummy(&kernel, name)).each_ref());
    let report = machine.scan(&[]);
    assert_eq!((report.exits(0).with_verdict("defective"), report.warnings.len()), (vec!["ib_isert", "rpcrdma"], 1));
    assert!(report.module("rpcrdma").accepted);
    assert_eq!(machine.run(&["scan"]).stdout.matches("rpcrdma").count(), 1);
    machine.scan(&["--strict"]).exits(1);

    machine.write("/etc/modules-load.d/nfs.conf", "rpcrdma\n");
    let report = machine.scan(&[]);
    assert!(!report.exits(1).module("rpcrdma").accepted && report.module("ib_isert").accepted);
}

#[test]
fn the_administrator_accepts_failures_by_name_code_and_kernel() {
    let (machine, _) = Machine::with_ofed();
    for (entry, accepted) in [
        ("module = '*'", &["ib_isert", "rpcrdma"][..]),
        ("module = 'ib-isert'", &["ib_isert"]),
        ("module = 'rpc*'\ncode = 'ofed-addon-missing'\nkernel = '6.1.*'", &["rpcrdma"]),
        ("module = 'rpcrdma'\ncode = 'signature'", &[]),
        ("module = 'loop'", &[]),
    ] {
        machine.write(CONFIG, format!("[[accept]]\n{entry}\nreason = 'not needed here'\n"));
        let report = machine.scan(&[]);
        let marked: Vec<&str> = report.results.iter().filter(|result| result.accepted).map(Checked::name).collect();
        assert_eq!((&marked[..], report.with_verdict("refused").len()), (accepted, 2), "{entry}");
        assert_eq!(report.exits((accepted.len() < 2).into()).warnings.len(), usize::from(accepted.is_empty()));
        let said = if accepted.is_empty() { CONFIG } else { "not needed here" };
        assert_has(&machine.run(&["scan"]).stdout, &[said]);
    }
}

#[test]
fn accepting_a_failure_accepts_what_fails_only_for_its_sake() {
    let (machine, _) = broken_by_ofed();
    machine.write(CONFIG, "[[accept]]\nmodule = '*'\ncode = 'ofed-addon-missing'\nreason = 'not needed here'\n");
    assert!(machine.scan(&[]).exits(0).module("smc_diag").accepted);
    // The entry for one module says nothing of those above it, which may be needed.
    machine.write(CONFIG, "[[accept]]\nmodule = 'smc'\nreason = 'not needed here'\n");
    assert!(!machine.scan(&[]).module("smc_diag").accepted);
}

#[test]
fn a_mistake_in_the_configuration_is_named_with_its_line() {
    let (machine, _) = Machine::with_ofed();
    for (entry, parts) in [
        ("module = 'a'", ["config.toml:1:", "reason"]),
        ("module = 'a'\nreason = ' '", ["config.toml:3:", "reason"]),
        ("module = 'a'\nreason = 'b'\ncode = 'ofed'", ["config.toml:4:", "ofed-mismatch"]),
        ("modul = 'a'", ["config.toml:2:", "modul"]),
    ] {
        machine.write(CONFIG, format!("[[accept]]\n{entry}\n"));
        machine.run(&["scan"]).cannot_run(&parts);
    }
}

#[test]
fn modules_that_are_banned_on_purpose_do_not_fail_a_scan() {
    let kernel = Kernel::debian();
    let machine = Machine::with(&kernel);
    machine.write("/etc/modprobe.d/policy.conf", "install ib_core /bin/false\nblacklist loop\n");
    assert_eq!(machine.scan(&["--all", "--strict"]).exits(0).with_verdict("refused").len(), 4);
}

#[test]
fn an_unreadable_or_damaged_file_is_reported_and_the_scan_goes_on() {
    let (machine, kernel) = Machine::with_ofed();
    make_unreadable(&machine.install(&kernel, "extra", &kernel.module("private")));
    std::fs::write(machine.path(&format!("{}/extra/cut.ko.xz", kernel.dir())), b"\xfd7zXZ\0\0").unwrap();
    let report = machine.scan(&[]);
    assert_eq!(report.exits(2).errors.len(), 1);
    assert_has(&report.errors[0].message, &["extra/private.ko", "Permission denied"]);
    report.module("cut").refused_for("bad-elf");
    report.module("rpcrdma").refused_for("ofed-addon-missing");
}
