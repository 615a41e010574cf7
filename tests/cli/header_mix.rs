//! One stack's CRCs over another's structures, by each kind of evidence.

use crate::support::*;

const VERBS: &str = "include/rdma/ib_verbs.h";
const KERNEL_TREE: &str = "/usr/src/linux-headers-6.1.0-47-common";

/// The compiled consumer, built with the headers of `headers` and the CRCs of `crcs`.
fn compiled(evidence: &str, headers: &str, crcs: &str) -> Vec<u8> {
    let pairs = exports_of("ib_core", OFED).into_iter().zip(exports_of("ib_core", crcs));
    let module = fixture(&format!("evidence/{evidence}/user-{headers}.ko"));
    pairs.fold(module, |module, (old, new)| bytes::replaced(&module, old.crc.to_le_bytes(), new.crc.to_le_bytes()))
}

/// A machine on which the `ib_core` of `stack` loads, with types if the evidence is types. OFED's tree is there.
fn running_on(stack: &str, evidence: &str) -> Machine {
    let kernel = match evidence {
        "warnings-arm64" => Kernel::new(Family::Debian, "6.1.0-47-arm64").arch(Arch::Arm64),
        _ => Kernel::debian(),
    };
    let tree = if kernel.arch == Arch::Arm64 { Some("/usr/src/ofa_kernel/aarch64/$K") } else { Ofed::default().tree };
    let (machine, ofed) = (Machine::with(&kernel), Ofed { tree, ..Ofed::default() });
    machine.install_ofed_tree(&kernel, &ofed);
    if stack == OFED {
        machine.install_ofed(&kernel, &ofed);
    }
    if ["btf", "dwarf"].contains(&evidence) {
        let dir = if stack == OFED { ofed.dir } else { "kernel/drivers/infiniband/core" };
        let core = fixture(&format!("evidence/{evidence}/ib_core-{stack}.ko"));
        machine.write(&format!("{}/{dir}/ib_core.ko", kernel.dir()), core);
        machine.write(&format!("{}/vmlinux", kernel.headers()), fixture("images/vmlinux"));
    }
    machine.depmod(&kernel);
    machine
}

/// A module's compile record, as Kbuild leaves it.
fn write_cmd_file(machine: &Machine, tree: &str) {
    machine.file(".user.o.cmd", format!("cmd_user.o := gcc -c user.c\n\ndeps_user.o := \\\n  {tree}/{VERBS} \\\n\n"));
}

#[track_caller]
fn assert_cleared(result: &Checked) {
    assert_eq!(result.loads().codes("warning"), [""; 0], "{result:#?}");
}

#[test]
fn each_kind_of_evidence_accuses_a_mix_in_both_directions_and_clears_a_true_build() {
    for evidence in ["warnings", "warnings-arm64", "btf", "dwarf"] {
        for (stack, other) in [(OFED, KERNEL), (KERNEL, OFED)] {
            let machine = running_on(stack, evidence);
            let check = |headers| machine.check(&[&machine.file("user.ko.xz", compiled(evidence, headers, stack))]);
            assert_cleared(&check(stack).only());
            let finding = check(other).exits(1).only().defective_for("header-mix");
            assert_eq!(finding.make_line().contains("NOSTDINC_FLAGS"), stack == OFED);
            let proof = match (evidence, stack) {
                ("btf" | "dwarf", OFED) => {
                    "struct ib_device_attr is 304 bytes here and 368 in the ib_core that will load"
                }
                ("btf" | "dwarf", _) => "struct ib_device_attr is 368 bytes here and 304 in the ib_core that will load",
                (_, OFED) => "include/rdma/ib_verbs.h:20",
                _ => "include/rdma/ib_verbs.h:22",
            };
            assert_has(&finding.text(), &[proof]);
        }
    }
}

#[test]
fn paths_decide_where_only_the_module_has_types_or_only_its_build_dir_is_left() {
    for (stack, other) in [(OFED, KERNEL), (KERNEL, OFED)] {
        let machine = running_on(stack, "warnings");
        let check = |headers| machine.check(&[&machine.file("user.ko", compiled("dwarf", headers, stack))]).only();
        assert_cleared(&check(stack));
        assert_has(&check(other).defective_for("header-mix").text(), &["debug information", VERBS]);

        let tree = |stack| if stack == OFED { OFED_TREE } else { KERNEL_TREE };
        let module = Kernel::debian().rdma_user("user", stack);
        write_cmd_file(&machine, tree(stack));
        assert_cleared(&machine.check_built(&module));
        write_cmd_file(&machine, tree(other));
        assert_has(&machine.check_built(&module).defective_for("header-mix").text(), &[".cmd", tree(other)]);
    }
}

#[test]
fn a_later_builds_cmd_file_does_not_overrule_the_module() {
    let machine = running_on(OFED, "warnings");
    write_cmd_file(&machine, KERNEL_TREE);
    assert_cleared(&machine.check(&[&machine.file("user.ko", compiled("warnings", OFED, OFED))]).only());
    write_cmd_file(&machine, OFED_TREE);
    machine.check(&[&machine.file("user.ko", compiled("warnings", KERNEL, OFED))]).only().defective_for("header-mix");
}

#[test]
fn a_module_built_under_other_paths_is_checked_by_its_lines() {
    let (machine, kernel) = Machine::with_ofed();
    let built = |lines: &[u16]| kernel.rdma_user("user", OFED).warns_at(&format!("/srv/ci/stack/{VERBS}"), lines);
    assert_cleared(&machine.check_built(&built(&Ofed::WARNINGS)));
    machine.check_built(&built(&Ofed::KERNEL_WARNINGS)).defective_for("header-mix");
}

#[test]
fn a_mix_is_found_when_the_provider_is_among_the_inputs() {
    let kernel = Kernel::debian();
    for (machine, has_tree) in [(Machine::with_ofed().0, true), (Machine::with(&kernel), false)] {
        let check = |user: Ko, stack: &[Ko]| {
            let files: Vec<String> = stack.iter().chain([&user]).map(|module| machine.built(module)).collect();
            machine.check(&files.iter().map(String::as_str).collect::<Vec<_>>()).module("user")
        };
        let (user, ofed) = (kernel.rdma_user("user", OFED), Ofed::default().modules(&kernel));
        let mix = check(user.clone().warns_at(VERBS, &Ofed::KERNEL_WARNINGS), &ofed).defective_for("header-mix");
        assert_has(&mix.message, &["the kernel's headers", "the ib_core that comes with it"]);
        assert_eq!(mix.commands().contains("NOSTDINC_FLAGS"), has_tree);
        let true_build = check(user.clone().warns_at(&format!("{OFED_TREE}/{VERBS}"), &Ofed::WARNINGS), &ofed);
        true_build.is(if has_tree { "loads" } else { "unknown" });
        check(user, &ofed).is("unknown").finding("evidence-missing");

        let on_rebuilt_core = kernel.rdma_user("user", KERNEL).warns_at(VERBS, &Ofed::KERNEL_WARNINGS);
        assert_cleared(&check(on_rebuilt_core, &kernel.rdma_core(KERNEL)));
    }
}

#[test]
fn the_headers_of_another_ofed_release_are_a_mix() {
    let (machine, kernel) = Machine::with_ofed();
    let tree = "/usr/src/ofa_kernel/default";
    machine.install_ofed_tree(&kernel, &Ofed { origin: "older", tree: Some(tree), ..Ofed::default() });
    machine.write(&format!("{tree}/{VERBS}"), "\n\nWARN_ONCE(status, \"older\");\n");
    let module = kernel.rdma_user("user", OFED).warns_at(&format!("{tree}/{VERBS}"), &[3]);
    assert_has(&machine.check_built(&module).defective_for("header-mix").message, &[tree]);
}

#[test]
fn no_evidence_or_a_match_with_neither_side_is_unknown() {
    let (machine, kernel) = Machine::with_ofed();
    let silent = kernel.rdma_user("user", OFED);
    for module in [silent.clone().warns_at(VERBS, &[3462]), silent] {
        let finding = machine.check_built(&module).is("unknown").finding("evidence-missing");
        assert_eq!(finding.severity, "warning");
        assert_has(&finding.text(), &["headers", ".cmd", "modcheck build", &kbuild_settings(OFED_TREE)]);
        machine.check(&["--strict", "user.ko"]).exits(1);
    }
}

#[test]
fn ofeds_own_modules_and_the_kernels_are_never_accused() {
    let kernel = Kernel::debian();
    let odd_lines = |module: Ko, lines: [u16; 2]| module.warns_at(VERBS, &lines);
    let kernel = kernel.clone().shipping("net", odd_lines(kernel.rdma_user("smc", KERNEL), Ofed::WARNINGS));
    let machine = Machine::with(&kernel);
    machine.install_ofed_tree(&kernel, &Ofed::default());
    assert_cleared(&machine.check(&["smc"]).only());

    machine.install_ofed(&kernel, &Ofed::default());
    let own = kernel.rdma_user("mlx5_ib", OFED).uses(&Ofed::default().compat(&kernel));
    machine.install_all(&kernel, &[&odd_lines(own, Ofed::KERNEL_WARNINGS)]);
    machine.check(&["mlx5_ib", "rdma_cm"]).results.iter().for_each(assert_cleared);
}

#[test]
fn without_symbol_versions_the_plain_build_is_the_mix() {
    let kernel = Kernel::new(Family::Debian, "6.18.5+deb14-amd64").disable("MODVERSIONS");
    let machine = Machine::with(&kernel);
    machine.install_ofed(&kernel, &Ofed::default());
    let (user, tree) = (kernel.rdma_user("user", KERNEL), Ofed::default().tree_for(&kernel));
    let finding =
        machine.check_built(&user.clone().warns_at(VERBS, &Ofed::KERNEL_WARNINGS)).defective_for("header-mix");
    assert_has(&finding.make_line(), &[&kbuild_settings(&tree)]);
    assert_cleared(&machine.check_built(&user.warns_at(&format!("{tree}/{VERBS}"), &Ofed::WARNINGS)));
    machine.check(&["rpcrdma"]).only().defective_for("ofed-addon-missing");
}

#[test]
fn a_refusal_that_no_rebuild_mends_does_not_hide_a_mix() {
    let (machine, kernel) = Machine::with_ofed();
    machine.boot(&kernel, "module_blacklist=user");
    let result = machine.check_built(&kernel.rdma_user("user", OFED).warns_at(VERBS, &Ofed::KERNEL_WARNINGS));
    assert_eq!(result.is("refused").codes("error"), ["blacklisted", "header-mix"]);
}

#[test]
fn verbose_explains_an_ordinary_mismatch_by_its_structures() {
    let machine = running_on(OFED, "btf");
    let module = machine.file("user.ko", compiled("btf", KERNEL, KERNEL));
    assert_lacks(&machine.run(&[&module]).exits(1).stdout, &["struct ib_device_attr"]);
    assert_has(&machine.run(&["-v", &module]).stdout, &["ofed-mismatch", "ib_device_attr is 304 bytes here and 368"]);
}

#[test]
fn any_provider_that_replaces_headers_needs_only_a_record() {
    let kernel = Kernel::debian();
    let core = |origin| kernel.module("cfg80211").export("wiphy_new", origin);
    let machine = Machine::with(&kernel.clone().shipping("net", core(KERNEL)));
    machine.install_all(&kernel, &[&core(OWN)]);
    machine.write(&format!("{KERNEL_TREE}/include/net/cfg80211.h"), "WARN_ONCE(a, \"b\");\n");
    machine.write("/opt/wifi/include/net/cfg80211.h", "\nWARN_ONCE(a, \"b\");\n");
    machine.write("/opt/wifi/Module.symvers", core(OWN).exports[0].row("cfg80211"));
    let record = "[provider]\ntitle = 'Acme Wi-Fi'\nsource = 'a test'\ncore = 'cfg80211'\nmodules = ['cfg80211']\n\
        devel = { trees = ['/opt/wifi'], include = ['include'], replaced_headers = ['include/net'] }\n";
    machine.write("/etc/modcheck/wifi.toml", record);
    let user = kernel.module("user").uses(&core(OWN));
    assert_cleared(&machine.check_built(&user.clone().warns_at("/opt/wifi/include/net/cfg80211.h", &[2])));
    let finding = machine.check_built(&user.warns_at("include/net/cfg80211.h", &[1])).defective_for("header-mix");
    assert_has(&finding.text(), &["Acme Wi-Fi", "NOSTDINC_FLAGS+=-I/opt/wifi/include"]);
}

#[test]
fn a_name_like_those_of_ofeds_modules_exempts_nothing() {
    let (machine, kernel) = Machine::with_ofed();
    let plain = machine.check_built(&kernel.rdma_user("mlx4_ib", KERNEL)).refused_for("ofed-mismatch");
    assert_has(&plain.make_line(), &[&kbuild_settings(OFED_TREE)]);
    let half_fix = kernel.rdma_user("mlx4_ib", OFED).warns_at(VERBS, &Ofed::KERNEL_WARNINGS);
    machine.check_built(&half_fix).defective_for("header-mix");
}

#[test]
fn a_module_that_gets_the_structures_through_another_needs_the_headers_too() {
    let (machine, kernel) = Machine::with_ofed();
    let library = |origin| kernel.rdma_user("library", OFED).export("get_pd", origin);
    let true_build = |module: Ko| module.warns_at(&format!("{OFED_TREE}/{VERBS}"), &Ofed::WARNINGS);
    machine.install_all(&kernel, &[&true_build(library(OFED))]);
    let upper = |origin| kernel.module("upper").uses(&library(origin));
    let fix = machine.check_built(&upper(KERNEL)).refused_for("provider-mismatch").make_line();
    assert_has(&fix, &["modcheck-library-6.1.0-47-amd64.symvers", &format!("NOSTDINC_FLAGS+=-I{OFED_TREE}/include")]);

    machine.check_built(&upper(OFED).warns_at(VERBS, &Ofed::KERNEL_WARNINGS)).defective_for("header-mix");
    assert_cleared(&machine.check_built(&true_build(upper(OFED))));
    assert_cleared(&machine.check_built(&upper(OFED)));
    machine.file(".upper.o.cmd", format!("deps_upper.o := \\\n  {KERNEL_TREE}/{VERBS} \\\n\n"));
    assert_has(&machine.check_built(&upper(OFED)).is("unknown").finding("evidence-missing").text(), &[KERNEL_TREE]);

    machine.install_all(&kernel, &[&library(OFED).warns_at(VERBS, &Ofed::KERNEL_WARNINGS)]);
    assert_has(&machine.check_built(&upper(OFED)).defective_for("header-mix").message, &["needs library"]);
}

#[test]
fn the_intree_tag_exempts_only_a_module_that_the_kernel_has_and_that_has_its_crcs() {
    let (machine, kernel) = Machine::with_ofed();
    let half_fix = |name| kernel.rdma_user(name, OFED).warns_at(VERBS, &Ofed::KERNEL_WARNINGS).tag("intree", "Y");
    for name in ["user", "ib_isert"] {
        machine.check_built(&half_fix(name)).defective_for("header-mix");
    }
    assert_has(
        &machine
            .check_built(&kernel.rdma_user("user", KERNEL).tag("intree", "Y"))
            .refused_for("ofed-mismatch")
            .commands(),
        &["make"],
    );
    machine.check_built(&kernel.own_module("ib_isert")).refused_for("ofed-addon-missing");

    machine.install(&kernel, "kernel/drivers/infiniband/ulp/isert", &half_fix("ib_isert"));
    machine.scan(&[]).module("ib_isert").defective_for("header-mix");
}

#[test]
fn a_core_that_no_record_recognizes_still_shows_a_mix() {
    for in_place in [false, true] {
        let kernel = Kernel::debian();
        let machine = Machine::with(&kernel);
        let core = kernel.rdma_core(OFED)[0].clone();
        match in_place {
            true => machine.install(&kernel, "kernel/drivers/infiniband/core", &core.clone().tag("intree", "Y")),
            false => machine.install(&kernel, "updates", &core),
        };
        let user = kernel.module("user").uses(&core);
        machine.check_built(&user.clone().warns_at(VERBS, &Ofed::KERNEL_WARNINGS)).defective_for("header-mix");
        assert_eq!(machine.check_built(&user).is("unknown").codes("warning"), ["evidence-missing"]);
    }
}

#[test]
fn a_replaced_module_that_has_no_record_at_all_shows_a_mix_by_its_own_warnings() {
    const HEADER: &str = "include/net/cfg80211.h";
    let kernel = Kernel::debian();
    let core = |origin, line| kernel.module("cfg80211").export("wiphy_new", origin).warns_at(HEADER, &[line]);
    let machine = Machine::with(&kernel.clone().shipping("net", core(KERNEL, 70)));
    machine.install_all(&kernel, &[&core(OWN, 90)]);
    let user = kernel.module("user").uses(&core(OWN, 90));
    machine.check_built(&user.clone().warns_at(HEADER, &[70])).defective_for("header-mix");
    // The headers that it does not replace are rightly the kernel's.
    let user = user.warns_at(VERBS, &Ofed::KERNEL_WARNINGS);
    assert_cleared(&machine.check_built(&user.clone().warns_at(HEADER, &[90])));
    assert_eq!(machine.check_built(&user).is("unknown").codes("warning"), ["evidence-missing"]);
}

#[test]
fn without_any_headers_the_two_cores_own_warnings_decide() {
    let kernel = Kernel::debian();
    let machine = Machine::with(&kernel);
    machine.install_ofed(&kernel, &Ofed { tree: None, ..Ofed::default() });
    let built_in = "/var/lib/dkms/mlnx-ofed-kernel/23.10/build/include/rdma/ib_verbs.h";
    machine.install(&kernel, "updates/dkms", &Ofed::default().modules(&kernel)[0].clone().warns_at(built_in, &[3671]));
    machine.install(&kernel, "kernel/drivers/infiniband/core", &kernel.own_module("ib_core").warns_at(VERBS, &[3510]));
    machine.write(&format!("/boot/symvers-{RELEASE}.gz"), kernel.symvers());
    [kernel.headers(), kernel.sources()].iter().for_each(|tree| machine.remove(tree));
    machine.run(&["snapshot", "-o", "node.snapshot"]).exits(0);

    for kernel_option in [RELEASE, "node.snapshot"] {
        let check = |path: &str, lines: &[u16]| {
            machine
                .check(&["-k", kernel_option, &machine.built(&kernel.rdma_user("user", OFED).warns_at(path, lines))])
                .only()
        };
        assert_has(&check(VERBS, &[3510, 3948]).defective_for("header-mix").text(), &["ib_verbs.h:3510"]);
        assert_cleared(&check(&format!("/srv/ci/{VERBS}"), &[3671, 4109]));
        assert_has(
            &check(VERBS, &[3462]).is("unknown").finding("evidence-missing").commands(),
            &["install linux-headers-"],
        );
    }
    machine.built(&kernel.rdma_user("user", OFED).warns_at(VERBS, &[3510]));
    assert_has(&machine.run(&["-v", "user.ko"]).stdout, &["neither BTF nor debug information in ib_core"]);
}

#[test]
fn no_evidence_is_asked_of_the_providers_own_build_or_where_the_crcs_are_the_kernels() {
    let (machine, kernel) = Machine::with_ofed();
    let own = kernel.rdma_user("unlisted", OFED).uses(&Ofed::default().compat(&kernel));
    machine.check_built(&own).is("unknown");
    machine.install(&kernel, "extra/mlnx-ofa_kernel-23.10", &own);
    machine.check(&["unlisted"]).only().loads();

    let machine = Machine::with(&kernel);
    machine.install_ofed(&kernel, &Ofed { origin: KERNEL, ..Ofed::default() });
    assert_cleared(&machine.check_built(&kernel.rdma_user("user", KERNEL)));
}

#[test]
fn a_tree_that_is_stale_for_a_module_above_the_core_is_not_used() {
    let (machine, kernel) = Machine::with_ofed();
    let ofed = Ofed::default();
    let rdma_cm = ofed.modules(&kernel)[1].clone().with(|module| module.exports[0].crc ^= 1);
    machine.install(&kernel, ofed.dir, &rdma_cm);
    let result = machine.check_built(&kernel.rdma_user("user", KERNEL));
    assert_has(&result.finding("devel-missing").text(), &[OFED_TREE]);
    assert_lacks(&result.refused_for("ofed-mismatch").commands(), &["KBUILD_EXTRA_SYMBOLS"]);
}

#[test]
fn one_object_with_the_kernels_header_is_not_excused_by_another_with_ofeds() {
    let (machine, kernel) = Machine::with_ofed();
    let headers = format!("deps_user.o := \\\n  {OFED_TREE}/{VERBS} \\\n  {KERNEL_TREE}/{VERBS} \\\n\n");
    machine.file(".user.o.cmd", headers);
    machine.check_built(&kernel.rdma_user("user", OFED)).defective_for("header-mix");
    machine.write(&format!("{OFED_TREE}/{VERBS}"), "#include_next <rdma/ib_verbs.h>\n");
    assert_cleared(&machine.check_built(&kernel.rdma_user("user", OFED)));
}

#[test]
fn a_provider_with_no_record_needs_evidence_where_the_kernel_s_headers_declare_what_it_replaces() {
    let helper = |origin: &str| Kernel::debian().module("helper").export("helper_alloc", origin);
    let kernel = Kernel::debian().shipping("lib", helper(KERNEL));
    let (machine, user) = (Machine::with(&kernel), kernel.module("user").uses(&helper(OWN)));
    machine.install_all(&kernel, &[&helper(OWN)]);
    let check = || machine.json(&["check", &machine.built(&user)]).only();
    assert_eq!(check().loads().codes("warning"), ["evidence-missing"]);
    machine.write(&format!("{}/include/linux/helper.h", kernel.sources()), "struct helper *helper_alloc(void);\n");
    check().is("unknown");
}
