//! `modcheck explain`. The logs are written here, in the shapes that real ones have.

use std::process::Command;

use crate::support::*;

/// On a machine with no kernel.
#[track_caller]
fn explain(log: &str) -> Report {
    explain_on(&Machine::empty(), log)
}

#[track_caller]
fn explain_on(machine: &Machine, log: &str) -> Report {
    machine.json(&["explain", &machine.file("pasted.log", log)])
}

/// In their order, which is that of their likelihood.
fn causes(result: &Checked) -> Vec<&str> {
    result.findings.iter().map(|finding| finding.code.as_str()).collect()
}

fn disagrees(module: &str, symbols: &[&str]) -> String {
    let pair = |symbol: &&str| {
        format!(
            "[ 7.1] {module}: disagrees about version of symbol {symbol}\n[ 7.1] {module}: Unknown symbol {symbol} (err -22)\n"
        )
    };
    symbols.iter().map(pair).collect()
}

const OFED_STARTS: &str = "[ 2.0] mlx_compat: loading out-of-tree module taints kernel.\n";

#[test]
fn repeats_fold_into_one_cause_whose_provider_is_known_by_its_symbols() {
    let log = disagrees("acme_rdma", &["rdma_listen", "__ib_create_cq"]).repeat(40);
    let result = explain(&format!("{OFED_STARTS}{log}")).exits(1).only();
    let finding = result.refused_for("ofed-mismatch");
    assert_eq!((result.name(), result.findings.len(), result.kernel_log.len()), ("acme_rdma", 1, 4));
    assert_eq!((&result.path, &result.kernel), (&None, &None));
    assert_eq!(finding.symbol_names(), ["__ib_create_cq", "rdma_listen"]);
    assert_has(
        &finding.text(),
        &["headers and its Module.symvers together", "corrupts memory", "modcheck check acme_rdma\n"],
    );
}

#[test]
fn a_mismatch_alone_does_not_show_its_direction() {
    let result = explain(&disagrees("beegfs", &["rdma_listen"])).exits(1).only();
    assert_eq!(causes(&result), ["ofed-mismatch", "ofed-missing", "wrong-kernel"]);
    assert_eq!(result.codes("error"), ["ofed-mismatch"]);
    assert_has(
        &result.findings[0].text(),
        &["most likely", "OFED_INCLUDE_PATH=TREE/include", "buildArgs=", "has not been run"],
    );
}

#[test]
fn the_kernels_lines_give_their_cause_or_its_candidates() {
    let cases: &[(&str, &str, &[&str])] = &[
        ("acme: disagrees about version of symbol module_layout", "refused", &["wrong-kernel"]),
        (
            "decompression failed with status 6\nmodprobe: ERROR: could not insert 'acme': Invalid argument",
            "refused",
            &["bad-elf"],
        ),
        (
            "acme: disagrees about version of symbol kfree",
            "refused",
            &["wrong-kernel", "provider-mismatch", "stale-copy"],
        ),
        (
            "acme_net: disagrees about version of symbol acme_attach",
            "refused",
            &["provider-mismatch", "stale-copy", "wrong-kernel"],
        ),
        ("osd_zfs: disagrees about version of symbol dmu_tx_assign", "refused", &["provider-mismatch"]),
        ("mlx5_ib: disagrees about version of symbol mlx5_cmd_exec", "refused", &["stale-copy", "ofed-mismatch"]),
        (
            "acme: Unknown symbol frob (err -22)",
            "refused",
            &["wrong-kernel", "provider-mismatch", "stale-copy", "no-symbol-version", "namespace"],
        ),
        ("acme: Unknown symbol frob (err -2)", "refused", &["missing-symbol", "wrong-kernel", "gpl-only"]),
        ("acme: Unknown symbol frob", "refused", &["missing-symbol", "wrong-kernel", "gpl-only"]),
        (
            "acme: module license 'Closed' taints kernel.\nacme: Unknown symbol frob (err 0)",
            "refused",
            &["gpl-only", "missing-symbol", "wrong-kernel"],
        ),
        (
            "acme: Unknown symbol mlx_backport_dependency_symbol (err -2)",
            "refused",
            &["ofed-missing", "missing-symbol"],
        ),
        ("ib_iser: Unknown symbol ib_free_cq (err 0)", "refused", &["ofed-addon-missing", "missing-symbol"]),
        ("acme: no symbol version for frob\nacme: Unknown symbol frob (err -22)", "refused", &["no-symbol-version"]),
        ("acme: no symbol version for module_layout", "unknown", &["no-symbol-version"]),
        (
            "acme: module uses symbol (dma_buf_get) from namespace DMA_BUF, but does not import it.\nacme: Unknown symbol dma_buf_get (err -22)",
            "refused",
            &["namespace"],
        ),
        (
            "acme: module using GPL-only symbols uses symbols nv_x from proprietary module nvidia.\nacme: Unknown symbol nv_x (err -2)",
            "refused",
            &["gpl-only"],
        ),
        ("acme: exports duplicate symbol frob (owned by other)", "refused", &["duplicate-export"]),
        ("acme: version magic '6.1.0-1-amd64 SMP ' should be '6.1.0-2-amd64 SMP '", "refused", &["wrong-kernel"]),
        (
            "module: x86/modules: Invalid relocation target, existing value is nonzero for type 1",
            "refused",
            &["wrong-kernel", "devel-missing", "bad-elf"],
        ),
        ("Module acme is blacklisted", "refused", &["blacklisted"]),
        ("Invalid architecture in ELF header: 183", "refused", &["wrong-arch"]),
        ("acme: module has no symbols (stripped?)", "refused", &["bad-elf"]),
        (
            "failed to validate module [acme] BTF: -22\nmodprobe: ERROR: could not insert 'acme': Invalid argument",
            "refused",
            &["btf"],
        ),
        ("failing symbol_get of non-GPLONLY symbol acme_ops.", "unknown", &["gpl-only"]),
    ];
    for (log, verdict, codes) in cases {
        assert_eq!(causes(explain(log).exits(1).only().is(verdict)), *codes, "{log}");
    }
}

#[test]
fn the_tools_lines_give_their_cause_or_its_candidates() {
    let failed = |module: &str, error: &str| format!("modprobe: ERROR: could not insert '{module}': {error}");
    let cases: &[(String, &str, &[&str])] = &[
        (failed("acme", "Key was rejected by service"), "refused", &["signature"]),
        (failed("acme", "Operation not permitted"), "refused", &["signature", "not-a-module-fault", "blacklisted"]),
        (failed("acme", "Exec format error"), "refused", &["wrong-kernel", "duplicate-export", "bad-elf", "wrong-arch"]),
        (failed("acme", "No such device"), "unknown", &["runtime-fault"]),
        (failed("nvidia_peermem", "Invalid argument"), "refused", &["dummy-module", "ofed-mismatch", "wrong-kernel", "runtime-fault"]),
        (failed("ib_srp", "Invalid argument"), "refused", &["ofed-addon-missing", "wrong-kernel", "runtime-fault"]),
        (failed("beegfs", "Invalid argument\nWARNING: You probably should not specify OFED_INCLUDE_PATH in x"), "refused", &["ofed-missing", "ofed-mismatch", "wrong-kernel", "runtime-fault"]),
        ("insmod: ERROR: could not insert module acme.ko: File exists".into(), "refused", &["stale-copy"]),
        ("modprobe: FATAL: Module acme not found in directory /lib/modules/6.8.0-1-generic".into(), "unknown", &["module-missing"]),
        ("Module ib_umad does not exist, skipping...   [FAILED]".into(), "unknown", &["ofed-missing"]),
        ("depmod: WARNING: /lib/modules/5.4.0-9-generic/x/gdrdrv.ko disagrees about version of symbol nvidia_p2p_put_pages".into(), "unknown", &["provider-mismatch"]),
        ("Module acme.ko from kernel 5.14.0-1.el9_1.x86_64 is not compatible with kernel 5.14.0-2.el9_2.x86_64 in symbols:  kfree".into(), "unknown", &["wrong-kernel"]),
        (" - nothing provides kernel(kfree) = 0x037a0cba needed by kmod-acme-1-1.el9.x86_64".into(), "unknown", &["wrong-kernel"]),
        ("filename: /lib/modules/5.14.0-1.el9.x86_64/extra/ib_iser.ko\ndescription:  ib_iser dummy kernel module".into(), "unknown", &["dummy-module"]),
        ("nvme_fabrics: no handler found for transport rdma.".into(), "unknown", &["ofed-addon-missing", "dummy-module", "module-missing"]),
        ("NVRM: API mismatch: the client has the version 550.1.2, but\nNVRM: this kernel module has the version 545.3.4.".into(), "unknown", &["stale-copy", "not-a-module-fault"]),
        ("ERROR: modpost: GPL-incompatible module acme.ko uses GPL-only symbol 'ktime_get'".into(), "unknown", &["gpl-only"]),
        ("ERROR: modpost: \"ib_register_client\" [/src/acme.ko] undefined!".into(), "unknown", &["missing-symbol", "wrong-kernel"]),
        ("ERROR: modpost: missing MODULE_LICENSE() in /src/acme.o\nmake: *** [Makefile:1: all] Error 2".into(), "unknown", &["build-failed"]),
        ("Error! Application of patch fix-6.1.patch failed.".into(), "unknown", &["build-failed"]),
        ("Error!  Patch fix.patch as specified in dkms.conf cannot be\nfound in /a.".into(), "unknown", &["build-failed"]),
        ("Error!  Build of ./acme.ko failed for: 6.1.0-47-amd64 (x86_64)".into(), "unknown", &["build-failed"]),
        ("Error! Installation aborted.".into(), "unknown", &["module-missing"]),
        ("Install Failed (depmod problems). Module rolled back to built state.".into(), "unknown", &["module-missing"]),
        ("dkms autoinstall on 6.8.0-31-generic/x86_64 failed for acme(10)".into(), "unknown", &["module-missing"]),
        ("Autoinstall on 6.12.1+deb12-amd64 failed for module(s) acme(101).".into(), "unknown", &["module-missing"]),
        ("Error! pre_install failed, aborting install.\nError! One or more modules failed to install during autoinstall.".into(), "unknown", &["module-missing"]),
        ("depmod: ERROR: Cycle detected: acme -> acme_core -> acme".into(), "unknown", &["dependency-refused"]),
        ("ERROR: modpost: \"nvidia_p2p_get_pages\" [/src/acme.ko] undefined!\nmake[1]: *** [Makefile:1: all] Error 2".into(), "unknown", &["missing-symbol"]),
    ];
    for (log, verdict, codes) in cases {
        assert_eq!(causes(explain(log).exits(1).only().is(verdict)), *codes, "{log}");
    }
}

#[test]
fn every_refusal_that_a_real_kernel_logged_is_recognized() {
    let mut refusals = 0;
    for series in ["6.1", "6.12"] {
        for line in
            std::fs::read_to_string(project_path(&format!("tests/recorded/{series}/outcomes.jsonl"))).unwrap().lines()
        {
            let case: serde_json::Value = serde_json::from_str(line).unwrap();
            let loads = case["loads"].as_array().unwrap().iter().filter(|load| load["verdict"] == "refused");
            let lines: Vec<&str> = loads
                .flat_map(|load| load["kernel_log"].as_array().unwrap())
                .filter_map(|line| line.as_str())
                .collect();
            if !lines.is_empty() {
                assert_eq!(explain(&lines.join("\n")).status, 1, "{lines:?}");
                refusals += 1;
            }
        }
    }
    assert!(refusals > 100, "{refusals}");
}

#[test]
fn symbols_of_two_providers_are_two_causes() {
    let result =
        explain(&disagrees("nv_peer_mem", &["nvidia_p2p_dma_map_pages", "ib_unregister_peer_memory_client"])).only();
    assert_eq!(result.codes("error"), ["ofed-mismatch", "provider-mismatch"]);
    assert_eq!(result.finding("provider-mismatch").symbol_names(), ["nvidia_p2p_dma_map_pages"]);
}

#[test]
fn modprobe_may_name_another_module_than_the_one_that_failed() {
    let log =
        format!("modprobe: ERROR: could not insert 'acme-fs': Invalid argument\n{}", disagrees("acme_lib", &["kfree"]));
    let report = explain(&log);
    assert_has(&report.module("acme_fs").refused_for("dependency-refused").text(), &["acme_lib"]);
    report.module("acme_lib").refused_for("wrong-kernel");
}

#[test]
fn a_refusal_that_names_no_module_goes_to_the_one_with_its_error() {
    let lockdown = "Lockdown: modprobe: unsigned module loading is restricted; see man kernel_lockdown.7\n";
    let failed = |module: &str| format!("modprobe: ERROR: could not insert '{module}': Operation not permitted\n");
    let result = explain(&(failed("acme") + lockdown)).only();
    assert_eq!((result.name(), causes(&result)), ("acme", vec!["signature"]));
    assert_eq!(explain(&(failed("acme") + &failed("other") + lockdown)).names(), ["", "acme", "other"]);
}

#[test]
fn an_add_on_is_named_as_the_logs_distribution_packages_it() {
    for (kernel, package) in [
        ("5.15.0-9-generic", "mlnx-nvme-dkms"),
        ("5.14.0-70.el9.x86_64", "kmod-mlnx-nvme"),
        ("6.4.0-150600.21-default", "mlnx-nvme-kmp-default"),
    ] {
        let log = format!(
            "Linux version {kernel} (builder@host)\n{OFED_STARTS}{}",
            disagrees("nvme_rdma", &["rdma_accept", "nvme_stop_ctrl"])
        );
        let result = explain(&log).only();
        assert_eq!(result.kernel.as_deref(), Some(kernel));
        assert_has(&result.refused_for("ofed-addon-missing").text(), &[&format!("install {package}\n"), "--with-nvmf"]);
    }
}

#[test]
fn an_rpm_conflict_names_the_release_that_would_do() {
    let log = "Error: Package: kmod-lustre-osd-zfs-2.15.1-1.el8.x86_64 (server)
           Requires: ksym(dsl_pool_config_enter) = 0x11111111
           Installing: kmod-zfs-2.2.0-1.el8.x86_64 (zfs)
               ksym(dsl_pool_config_enter) = 0x22222222
           Available: kmod-zfs-2.1.5-1.el8.x86_64 (zfs)
               ksym(dsl_pool_config_enter) = 0x11111111";
    let finding = explain(log).exits(1).module("osd_zfs").finding("provider-mismatch");
    assert_has(&finding.fixes[0].summary, &["kmod-zfs-2.1.5-1.el8.x86_64"]);
    assert_eq!(finding.symbols[0].wanted.as_deref(), Some("0x11111111"));
}

#[test]
fn dangling_links_account_for_missing_symbols() {
    let report = explain(
        "depmod: ERROR: fstatat(5, acme_lib.ko.xz): No such file or directory\nacme: Unknown symbol frob (err 0)",
    );
    assert_eq!(causes(&report.module("acme_lib")), ["module-missing"]);
    assert_has(&report.module("acme").refused_for("module-missing").text(), &["acme_lib"]);
}

#[test]
fn dkms_failures_come_with_their_commands() {
    let summary = "Error! Bad return status for module build on kernel: 6.8.0-1-generic (x86_64)
Consult /var/lib/dkms/acme/1.2/build/make.log for more information.";
    let commands = |log: &str, code: &str| explain(log).exits(1).only().is("unknown").finding(code).commands();
    assert_eq!(commands(summary, "build-failed"), "modcheck explain /var/lib/dkms/acme/1.2/build/make.log\n");
    let headers =
        "Error! Your kernel headers for kernel 6.8.0-1-generic cannot be found at /lib/modules/6.8.0-1-generic/build";
    assert_eq!(commands(headers, "build-failed"), "apt-get install linux-headers-6.8.0-1-generic\n");
    let not_newer = "Error! Module version 1.2 for acme.ko\nis not newer than what is already found in kernel 6.8.0-1-generic (1.2).
acme/1.2, 6.8.0-1-generic, x86_64: installed (Differences between built and installed modules)";
    assert_eq!(
        commands(not_newer, "stale-copy"),
        "modcheck dkms check acme/1.2 -k 6.8.0-1-generic && { dkms uninstall acme/1.2 -k 6.8.0-1-generic; \
         dkms install acme/1.2 -k 6.8.0-1-generic --force; }\n"
    );
}

#[test]
fn a_make_log_gives_its_first_error() {
    for (package, line, says) in [
        (
            "acme/1.2",
            "/b/acme.c:9:5: error: implicit declaration of function ‘old_call’\n/b/acme.c:12:1: error: later",
            "old_call",
        ),
        (
            "acme/1.2",
            "/b/acme.c:3:10: fatal error: nv-p2p.h: No such file or directory",
            "the header nv-p2p.h was not found",
        ),
        ("acme/1.2", "FATAL: modpost: parse error in symbol dump file", "namespace column"),
        (
            "nv_peer_mem/1.3",
            "cp: cannot stat '/usr/src/ofa_kernel/Module.symvers': No such file or directory",
            "install MLNX_OFED and NVIDIA's driver",
        ),
        (
            "drbd/9.2.12",
            "/usr/src/ofa_kernel/default/include/linux/jiffies.h:8:1: error: static declaration of ‘nsecs_to_jiffies64’ follows",
            "Later releases build",
        ),
    ] {
        let log = format!(
            "DKMS make.log for {package} for kernel 6.8.0-1-generic (x86_64)\n{line}\nmake: *** [Makefile:4: all] Error 2\n"
        );
        let result = explain(&log).exits(1).only();
        assert_eq!((causes(&result), result.kernel.as_deref()), (vec!["build-failed"], Some("6.8.0-1-generic")));
        assert_has(&result.findings[0].text(), &[says]);
    }
}

fn warning(dir: &str, kernel: &str, linked: &str) -> String {
    format!(
        "kernel: ------------[ cut here ]------------
kernel: WARNING: CPU: 1 PID: 77 at {dir}/drivers/infiniband/core/cma.c:100 cma_pick+0x10/0x20 [rdma_cm]
kernel: Modules linked in: fuse {linked} ext4
kernel: CPU: 1 PID: 77 Comm: glusterd Tainted: G  W OE  {kernel} #1
kernel:  rdma_resolve_addr+0x1/0x2 [rdma_cm]
kernel: ---[ end trace 1 ]---
"
    )
}

const ALL_OFED: &str = "rdma_cm(OE) ib_core(OE) mlx4_ib(OE) mlx_compat(OE)";
const EL7: &str = "3.10.0-957.el7.x86_64";

#[test]
fn a_flood_of_warnings_inside_ofed_is_one_finding_that_no_rebuild_mends() {
    let result = explain(&warning("/rpm/BUILD/mlnx-ofa_kernel-4.7/obj", EL7, ALL_OFED).repeat(25)).exits(1).only();
    assert_eq!(
        (result.name(), result.kernel.as_deref(), causes(result.is("unknown"))),
        ("rdma_cm", Some(EL7), vec!["runtime-fault"])
    );
    let text = result.findings[0].text();
    assert_has(&text, &["MLNX_OFED 4.7's own rdma_cm", "cma_pick", "25 times", "all MLNX_OFED's", "will not help"]);
    assert_lacks(&text, &["different", "mixed"]);
}

#[test]
fn traces_of_different_releases_kernels_and_stacks_are_told_apart() {
    let text = |log: &str| explain(log).only().finding("runtime-fault").text();
    let first = warning("/rpm/BUILD/mlnx-ofa_kernel-4.7/obj", EL7, ALL_OFED);
    let other_release = warning("/var/lib/dkms/mlnx-ofed-kernel/5.0/build", EL7, ALL_OFED);
    assert_has(&text(&(first.clone() + &other_release)), &["different releases of MLNX_OFED:", "4.7 on", "5.0 on"]);
    assert_has(&text(&(first.clone() + &first.replace("957", "1062"))), &["different kernels:", "1062"]);
    assert_has(
        &text(&first.replace("mlx4_ib(OE)", "mlx4_ib")),
        &["mixed", "but not mlx4_ib", "modcheck scan --in-use"],
    );
    let own = text(&warning("/build/linux", EL7, "rdma_cm ib_core"));
    assert_has(&own, &["the in-tree rdma_cm", "all in-tree"]);
    assert_lacks(&own, &["MLNX_OFED"]);
}

fn crash(linked: &str) -> String {
    format!(
        "BUG: unable to handle page fault for address: 0000000000001000
Oops: 0000 [#1] SMP
CPU: 0 PID: 5 Comm: kworker/0:1 Tainted: G OE {RELEASE} #1
RIP: 0010:ib_query_port+0x1/0x2 [ib_core]
 ? lookup+0x1/0x2 [bystander]
 connect_work+0x10/0x90 [acme]
Modules linked in: {linked}
CR2: 0000000000001000
"
    )
}

#[test]
fn a_crash_under_an_outside_consumer_suggests_mixed_headers_only_on_ofed() {
    let result = explain(&crash("acme(OE) ib_core(OE) mlx_compat(OE)")).exits(1).only();
    assert_eq!((result.name(), causes(result.is("unknown"))), ("acme", vec!["header-mix", "runtime-fault"]));
    assert_eq!(causes(&explain(&crash("acme(OE) ib_core")).only()), ["runtime-fault"]);
    assert_eq!(causes(&explain(&crash("acme ib_core(OE) mlx_compat(OE)")).only()), ["runtime-fault"]);
}

#[test]
fn a_crash_after_a_refusal_suggests_the_half_fix() {
    let log = disagrees("acme", &["rdma_listen"])
        + "general protection fault: 0000 [#1]\nWorkqueue: events acme_work [acme]\n";
    assert_eq!(explain(&log).only().codes("error"), ["header-mix", "ofed-mismatch"]);
}

#[test]
fn a_report_that_is_cut_short_claims_little() {
    let result =
        explain("[9.1] efa 0000:00:06.0: Setup irq:0x1\n[9.2] ------------[ cut here ]------------\n").exits(1).only();
    assert_eq!((result.name(), causes(&result)), ("efa", vec!["header-mix", "runtime-fault"]));
    assert_has(&result.findings[0].text(), &["only the first line", "only if MLNX_OFED is installed"]);
}

#[test]
fn run_time_errors_are_decoded_and_need_no_rebuild() {
    for (log, module, code, says) in [
        (
            "MLNX_OFED_LINUX-4.4-2.0.7.0:\nsvcrdma: Error -12 posting RDMA_WRITE",
            "svcrdma",
            "runtime-fault",
            &["ENOMEM", "from 4.0 and before 4.7", "4.4-2.0.7.0, is one of them", "xprtrdma"][..],
        ),
        (
            "host kernel: isert: isert_setup_id: rdma_bind_addr() failed: -99",
            "ib_isert",
            "runtime-fault",
            &["EADDRNOTAVAIL", "no RDMA device serves that address", "modcheck scan --in-use\n"],
        ),
        ("nvmet_rdma: rdma_listen failed (-98)", "nvmet_rdma", "runtime-fault", &["EADDRINUSE"]),
        ("ib0: failed to modify QP to RTR: -22", "", "runtime-fault", &["EINVAL"]),
        (
            "rc_bw:\nfailed to modify QP to RTR: Network is unreachable",
            "",
            "not-a-module-fault",
            &["user space", "GID"],
        ),
        ("Failed to modify QP 284 to RTR", "", "not-a-module-fault", &["user space"]),
    ] {
        let result = explain(log).exits(1).only();
        assert_eq!((result.name(), causes(result.is("unknown"))), (module, vec![code]), "{log}");
        assert_has(&result.findings[0].text(), &[says, &["will not help"]].concat());
    }
}

#[test]
fn harmless_lines_are_no_failure() {
    let machine = Machine::empty();
    let log = machine.file(
        "boot.log",
        "acme: loading out-of-tree module taints kernel.
acme: module verification failed: signature and/or required key missing - tainting kernel
Skipping BTF generation for /src/acme.ko due to unavailability of vmlinux\n",
    );
    assert!(machine.json(&["explain", &log, "--strict"]).exits(0).results.is_empty());
    assert_has(
        &machine.run(&["explain", &log]).exits(0).stdout,
        &["no module failure", "does not require signed modules"],
    );
    assert_eq!(machine.run(&["explain", "-q", &log]).exits(0).stdout, "");
}

#[test]
fn what_a_kernel_only_warns_of_fails_only_under_strict() {
    let machine = Machine::empty();
    let log =
        machine.file("boot.log", "Linux version 5.15.0-9-generic (b@h)\nacme: no symbol version for module_layout\n");
    assert_eq!(machine.json(&["explain", &log]).exits(0).only().is("unknown").codes("warning"), ["no-symbol-version"]);
    machine.run(&["explain", &log, "--strict"]).exits(1);
}

#[test]
fn a_log_of_this_machine_goes_on_to_the_exact_fix() {
    let (machine, kernel) = Machine::with_ofed();
    machine.install(&kernel, "extra", &kernel.rdma_user("acme", KERNEL));
    machine.depmod(&kernel);
    let checked = machine.check(&["acme"]).only();
    for log in [checked.kernel_log.join("\n"), "modprobe: ERROR: could not insert 'acme': Invalid argument".to_owned()]
    {
        let report = explain_on(&machine, &log);
        let result = report.exits(1).only();
        assert_eq!((&result.path, causes(&result)), (&checked.path, causes(&checked)));
        assert_eq!(result.refused_for("ofed-mismatch").fixes, checked.findings[0].fixes);
        assert!(report.ofed().is_some());
    }
}

#[test]
fn the_file_that_insmod_was_given_is_the_one_checked() {
    let (machine, kernel) = Machine::with_ofed();
    machine.install(&kernel, "extra", &kernel.rdma_user("acme", OFED));
    machine.built(&kernel.rdma_user("acme", KERNEL));
    for path in ["./acme.ko", "acme.ko"] {
        let result =
            explain_on(&machine, &format!("insmod: ERROR: could not insert module {path}: Invalid parameters")).only();
        assert_has(&result.refused_for("ofed-mismatch").make_line(), &["NOSTDINC_FLAGS"]);
    }
}

#[test]
fn another_machines_log_is_not_answered_with_this_machines_fix() {
    let (machine, kernel) = Machine::with_ofed();
    machine.install(&kernel, "extra", &kernel.rdma_user("acme", KERNEL));
    machine.install(&kernel, "extra", &kernel.rdma_user("mended", OFED).tagged_with(OFED_TREE));
    machine.depmod(&kernel);
    let other_kernel = format!("Linux version 5.4.0-1-generic (b@h)\n{}", disagrees("acme", &["rdma_listen"]));
    for (log, note) in [
        (other_kernel, "most likely"),
        (disagrees("acme", &["module_layout"]), "acme fails in another way (ofed-mismatch)"),
        (disagrees("mended", &["rdma_listen"]), "mended will load"),
    ] {
        let report = explain_on(&machine, &log);
        let result = report.exits(1).only();
        assert!(result.is("refused").path.is_none() && report.targets.is_empty(), "{report:#?}");
        assert_has(&result.findings[0].text(), &[note]);
    }
}

#[test]
fn a_code_gives_its_entry_of_the_manual() {
    let machine = Machine::empty();
    let entry = machine.run(&["explain", "ofed-mismatch"]).exits(0).stdout.clone();
    assert_has(&entry, &["ofed-mismatch\n", "Usual causes", "What to do"]);
    assert_lacks(&entry, &["## "]);
    machine.run(&["explain", "ofed-missmatch"]).cannot_run(&["did you mean the finding code ofed-mismatch?"]);
    machine.file("signature", "Module acme is blacklisted");
    machine.json(&["explain", "./signature"]).only().refused_for("blacklisted");
}

#[test]
fn a_log_may_be_piped_compressed_or_damaged() {
    let machine = Machine::empty();
    let log = [b"\xff\x00\xc3".as_slice(), b"Module acme is blacklisted\xfe"].concat();
    for name in ["kern.log", "kern.log.2.gz", "kern.log.xz", "kern.log.zst"] {
        let file = machine.file(name, &log);
        machine.json(&["explain", &file]).only().refused_for("blacklisted");
        // The failure lies only in the second of two streams.
        let quiet = machine.file(&format!("quiet-{name}"), "all is well\n");
        let script = "/bin/cat \"$1\" \"$2\" | \"$0\" explain - --root \"$3\"";
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(script).arg(modcheck().get_program()).args([&quiet, &file, &machine.root()]);
        assert_has(&Run::of(&mut shell).exits(1).stdout, &["acme was refused", "error[blacklisted]"]);
    }
    machine.run(&["explain"]).exits(0);
}

#[test]
fn what_is_no_log_is_an_error() {
    let machine = Machine::empty();
    machine.run(&["explain", "absent.log"]).cannot_run(&["absent.log", "No such file"]);
    machine.run(&["explain", &machine.work("")]).cannot_run(&["is a directory"]);
    machine.run(&["explain", &machine.built(&Kernel::debian().module("acme"))]).cannot_run(&["modcheck check"]);
    machine.run(&["explain", &machine.file("system.journal", "LPKSHHRH")]).cannot_run(&["journalctl"]);
    assert_eq!(machine.json(&["explain", "absent.log"]).exits(2).errors.len(), 1);
}

#[test]
fn a_logs_text_stays_text() {
    let machine = Machine::empty();
    let log = "insmod: ERROR: could not insert module ./a;b$c|d/acme.ko: Invalid module format\n/b/x.c:1:1: error: \x1b]0;hidden\x07 \u{9b}2J \x08title \x1b";
    let commands = explain(log).module("acme").findings[0].commands();
    assert_has(&commands, &["modcheck check './a;b$c|d/acme.ko'"]);
    let printed = machine.run(&["explain", "-v", &machine.file("pasted.log", log)]).stdout;
    assert!(printed.contains("title") && !printed.contains(['\x1b', '\x07', '\u{9b}']), "{printed:?}");
}
