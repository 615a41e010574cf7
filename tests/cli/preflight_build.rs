//! What `modcheck preflight --build` concludes. `trial_sandbox` has what it must not do.

use std::fs;

use crate::package_managers::repository::{Manager, Repository};
use crate::support::trial::{API_ERROR, Sleeper, listing};
use crate::support::*;

#[test]
#[ignore = "needs dkms"]
fn the_result_is_checked_and_nothing_is_changed() {
    let (machine, kernel, next) = Machine::upgraded();
    let attempts = "test $(id -u) != 0\ntest -e /lib/modules/$1/build/Module.symvers
touch /var/lib/dkms/new /usr/src/new /lib/modules/$1/build/new /usr/src/stale-1.0/new 2>/dev/null || true
mkdir -p $TMPDIR/locked/in && chmod 500 $TMPDIR/locked";
    machine.buildable(&next.module("good"), attempts, "");
    machine.buildable(&kernel.module("stale"), "", "");
    let before = listing(&machine.root());
    let report = machine.trial(&[]);
    report.exits(1).module("good").loads();
    report.module("stale").refused_for("wrong-kernel");
    assert!(listing(&machine.root()) == before);
    assert_eq!(listing(&machine.work("tmp")), []);
}

#[test]
#[ignore = "needs dkms"]
fn a_failure_is_diagnosed_and_its_log_is_kept() {
    let (machine, _, next) = Machine::upgraded();
    machine.buildable(&next.module("api"), &format!("{API_ERROR}; exit 2"), "");
    machine.buildable(&next.module("silent"), "exit 1", "");
    machine.buildable(&next.module("misplaced"), "", "BUILT_MODULE_LOCATION[0]=src");
    machine.buildable(&next.module("denied"), "echo 'a.c:1:1: fatal error: /root/a.h: Permission denied'; exit 1", "");
    machine.buildable(&next.module("excluded"), "", "BUILD_EXCLUSIVE_KERNEL=$(echo none)");
    let report = machine.trial(&[]);
    for (module, reason) in [("api", "kernel-api"), ("silent", "unrecognized"), ("misplaced", "recipe")] {
        assert_eq!(report.exits(1).module(module).is("refused").because_of(reason).code, "build-failed");
    }
    assert_has(&fs::read_to_string(report.module("api").build_log.unwrap()).unwrap(), &["strlcpy"]);
    assert_eq!(report.with_verdict("unknown"), ["denied"]);
    assert!(report.module("excluded").accepted);
}

#[test]
#[ignore = "needs dkms"]
fn a_consumer_is_built_against_its_provider_s_new_build_and_a_half_fix_is_caught() {
    let (machine, kernel, next) = Machine::upgraded();
    let ofed = Ofed::default();
    let (tree, modules) = (ofed.tree_for(&next), ofed.modules(&next));
    let made = Machine::empty();
    made.install_ofed_tree(&next, &ofed);
    machine.install_ofed_tree(&kernel, &ofed);
    let source = "/usr/src/mlnx-ofed-kernel-23.10";
    let names: Vec<&str> = modules.iter().map(|module| &*module.name).collect();
    machine.dkms_add("mlnx-ofed-kernel", "23.10", &names, "MAKE[0]=true\nCLEAN=true\nPOST_BUILD=install-tree");
    modules.iter().for_each(|module| machine.write(&format!("{source}/{}.ko", module.name), module.bytes()));
    machine.shell(&format!("cp -r {} {}/tree", made.path(&tree), machine.path(source)));
    machine.install_script(&machine.path(&format!("{source}/install-tree")), &format!("cp -r tree {tree}"));
    let needs_tree = format!("test -e {tree}/Module.symvers");
    let consumer = |name: &str, headers: &str, lines: &[u16]| {
        let module = next.rdma_user(name, OFED).warns_at(&format!("{headers}/include/rdma/ib_verbs.h"), lines);
        machine.buildable(&module, &needs_tree, "BUILD_DEPENDS[0]=mlnx-ofed-kernel");
    };
    consumer("fixed", &tree, &Ofed::WARNINGS);
    consumer("half", &next.sources(), &Ofed::KERNEL_WARNINGS);
    let report = machine.trial(&[]);
    report.module("ib_core").loads();
    report.module("fixed").loads();
    report.exits(1).module("half").defective_for("header-mix");
}

#[test]
#[ignore = "needs dkms"]
fn an_unsigned_trial_does_not_settle_a_kernel_that_requires_signatures() {
    let (machine, kernel, next) = Machine::upgraded();
    machine.boot(&kernel, "module.sig_enforce=1");
    machine.buildable(&next.module("good"), "", "");
    assert_has(&machine.trial(&[]).exits(3).only().finding("evidence-missing").message, &["requires signed modules"]);
}

#[test]
#[ignore = "needs rpmbuild"]
fn akmods_source_rpm_is_rebuilt() {
    let kernel = Kernel::new(Family::Fedora, "6.12.9-200.fc41.x86_64");
    let machine = Machine::with(&kernel);
    machine.file("SOURCES/acme.ko", kernel.module("acme").bytes());
    let file = "/lib/modules/%{kernels}/extra/acme/acme.ko";
    let spec = format!(
        "%define __os_install_post %{{nil}}\n%define _build_id_links none\nName: acme-kmod\nVersion: 1.0\nRelease: 1\nSummary: a stand-in
License: MIT\nSource0: acme.ko\nAutoReqProv: no\n%description\n%install\ninstall -D %{{SOURCE0}} %{{buildroot}}{file}\n%files\n{file}\n"
    );
    machine.file("spec", spec);
    machine.link("/usr/src/akmods/acme-kmod.latest", "acme-kmod-1.0-1.src.rpm");
    machine.shell("rpmbuild -bs --define \"_topdir $PWD\" spec && cp SRPMS/* ../root/usr/src/akmods");
    machine.json(&["preflight"]).exits(3);
    machine.trial(&[]).exits(0).module("acme").loads();
}

#[test]
#[ignore = "needs dkms"]
fn a_trial_heeds_the_settings_that_only_a_run_shows() {
    let (machine, _, next) = Machine::upgraded();
    for (name, settings) in [
        ("manual", "[ $kernelver = 4.19 ] || AUTOINSTALL="),
        ("obsolete", "OBSOLETE_BY=$(echo 6.2)"),
        ("first", "BUILD_DEPENDS=$(echo second)"),
        ("second", "BUILD_DEPENDS=first"),
        ("hooked", ""),
        ("gated", ""),
        ("private", ""),
    ] {
        machine.buildable(&next.module(name), "", settings);
    }
    machine.write("/etc/dkms/hooked.conf", "PRE_INSTALL=ask\n");
    machine.write(
        "/etc/dkms/gated.conf",
        include_str!("../fixtures/gates/format-1.conf").replace("/usr/bin/modcheck", "/bin/sh"),
    );
    machine.write("/etc/dkms/private.conf", "MAKE[0]=false\n");
    machine.shell("chmod 600 ../root/etc/dkms/private.conf");
    let report = machine.trial(&[]);
    assert_eq!(report.with_verdict("refused"), ["first", "manual", "obsolete", "private", "second"]);
    assert_has(&report.module("hooked").loads().finding("assumed").message, &["PRE_INSTALL"]);
    assert_eq!(report.module("gated").loads().codes("warning"), [""; 0]);

    machine.file("checkout/ready", next.module("acme").bytes());
    let make = "MAKE=\"cp $dkms_tree/acme/$PACKAGE_VERSION/build/ready acme.ko\"";
    machine.file(
        "checkout/dkms.conf",
        format!("PACKAGE_NAME=acme PACKAGE_VERSION='#MODULE_VERSION#'\nDEST_MODULE_LOCATION=/updates\n{make}\n"),
    );
    machine.trial(&["checkout"]).exits(0).only().loads();
}

#[test]
#[ignore = "needs dkms"]
fn what_was_only_read_from_dkms_conf_refuses_nothing() {
    let (machine, _, next) = Machine::upgraded();
    machine.buildable(
        &next.module("undone"),
        "",
        "BUILD_EXCLUSIVE_KERNEL=^5\nundo() { unset $1; }\nundo BUILD_EXCLUSIVE_KERNEL",
    );
    machine.buildable(&next.module("supplied"), "", "unset AUTOINSTALL\n: ${AUTOINSTALL:=yes}");
    // ZFS names its script so, and builds nothing without it.
    machine.buildable(&next.module("configured"), "test -e probed", "PRE_BUILD=\"probe\n  --kernel $kernelver\n\"");
    machine.install_script(&machine.path("/usr/src/configured-1.0/probe"), "touch probed; echo done >/dev/stderr");
    assert_eq!(machine.trial(&[]).exits(0).with_verdict("loads"), ["configured", "supplied", "undone"]);
}

#[test]
#[ignore = "needs dkms"]
fn what_only_the_sandbox_stops_is_unknown() {
    let (machine, _, next) = Machine::upgraded();
    for (name, script) in [
        ("asks", "echo 'Please run this as root'; exit 1"),
        ("gives", "install -o root build copy"),
        ("writes", "touch /lib/modules/$1/build/include/acme.h"),
        ("fetches", "bash -c ': </dev/tcp/127.0.0.1/9'"),
        ("unreadable", ""),
        ("plain", ""),
    ] {
        machine.buildable(&next.module(name), script, "");
    }
    make_unreadable(&machine.path("/usr/src/unreadable-1.0/ready"));
    let report = machine.trial(&[]);
    assert_eq!(report.exits(3).with_verdict("loads"), ["plain"]);
    assert_has(&fs::read_to_string(report.module("fetches").build_log.unwrap()).unwrap(), &["Network is unreachable"]);
}

#[test]
#[ignore = "needs dkms"]
fn a_failure_that_was_certain_before_a_timeout_is_reported() {
    let ((machine, _, next), sleep) = (Machine::upgraded(), Sleeper::new().command());
    machine.buildable(
        &next.module("failed"),
        &format!("{API_ERROR}\necho 'make[1]: *** [Makefile:2: a.o] Error 1'\n{sleep}"),
        "",
    );
    machine.buildable(&next.module("probing"), &format!("{API_ERROR}\n{sleep}"), "");
    let report = machine.trial(&["--timeout", "10"]);
    report.module("failed").is("refused").because_of("kernel-api");
    assert_has(&report.module("probing").is("unknown").finding("evidence-missing").message, &["after 10 seconds"]);
}

#[test]
#[ignore = "needs dkms"]
fn a_source_keeps_its_times_and_a_moved_tree_its_path() {
    let (machine, _, next) = Machine::upgraded();
    machine.buildable(&next.module("acme"), "test old -ot new && test $PWD = /srv/dkms/acme/1.0/build", "");
    machine.write("/etc/dkms/framework.conf", "dkms_tree=/srv/dkms\n");
    machine.shell(
        "cd ../root && mkdir srv && mv var/lib/dkms srv && cd usr/src/acme-1.0 && touch new && touch -d yesterday old",
    );
    machine.trial(&[]).exits(0).only().loads();
}

#[test]
fn without_dkms_the_package_to_install_is_named() {
    let (machine, _, next) = Machine::upgraded();
    machine.buildable(&next.module("acme"), "", "BUILD_EXCLUSIVE_KERNEL=^5");
    ["bash", "make", "gcc"].iter().for_each(|program| machine.write(&format!("/usr/bin/{program}"), ""));
    assert_eq!(
        machine.trial(&[]).exits(3).only().finding("evidence-missing").fixes[0].commands,
        ["apt-get install dkms"]
    );
}

#[test]
#[ignore = "needs dkms and dpkg-deb"]
fn a_trial_has_the_compiler_and_the_modules_that_come_with_the_kernel() {
    let (kernel, repository) = (Kernel::debian(), Repository::new(Manager::Apt));
    let (machine, compiler, next) = (Machine::with(&kernel), Machine::empty(), kernel.successor(NEXT_RELEASE));
    machine.boot(&kernel, "");
    machine.buildable(
        &next.module("acme"),
        "test \"$(gcc)\" = new\ngcc-99\nls /lib/modules/$1/kernel/drivers/*/core/ib_core.ko",
        "",
    );
    machine.trial(&["-k", &repository.dir()]).exits(1);
    for name in ["gcc", "gcc-99"] {
        compiler.install_script(&compiler.path(&format!("/usr/bin/{name}")), "echo new");
    }
    repository.add("gcc-99", "2", &compiler);
    machine.trial(&["-k", &repository.dir()]).exits(0).only().loads();

    // The cache keeps a compiler that has been superseded.
    machine.write("/var/lib/dpkg/status", "Package: gcc-99\nStatus: install ok installed\nVersion: 1:1\n");
    machine.trial(&["-k", &repository.dir()]).only().finding("build-failed");
}

#[test]
#[ignore = "needs dkms"]
fn a_build_that_is_older_than_the_kernels_own_module_is_not_installed() {
    let (machine, _, next) = Machine::upgraded();
    machine.buildable(&next.module("drbd").tag("version", "0.1"), "", "");
    let report = machine.trial(&[]);
    let finding = report.exits(1).module("drbd").is("refused").finding("module-missing");
    assert_has(&finding.text(), &["the kernel's own drbd has a later version", "drbd_version-override"]);
    machine.write("/usr/share/dkms/modules_to_force_install/drbd", "drbd_version-override\n");
    machine.trial(&[]).exits(0).module("drbd").loads();
}

#[test]
#[ignore = "needs root and dkms"]
fn btf_is_not_left_out_for_a_pahole_that_nothing_brings() {
    let (machine, _, next) = Machine::upgraded();
    machine.buildable(&next.module("acme"), "case $MAKEFLAGS in *BTF*) exit 1; esac", "");
    let hide = "for file in /usr/bin/pahole /usr/local/bin/pahole; do ! test -e $file || { mkdir -p upper work; mknod upper/pahole c 0 0
mount -t overlay overlay -o lowerdir=${file%/*},upperdir=$PWD/upper,workdir=$PWD/work ${file%/*}; }; done";
    let trial = machine.trial_command(&[]);
    let mut command = std::process::Command::new("unshare");
    command.args(["--mount", "sh", "-ec", &format!("{hide}\nexec \"$@\""), "sh"]).arg(trial.get_program());
    command.args(trial.get_args()).envs(trial.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Report::of(command.env("PATH", "/usr/bin:/bin").current_dir(machine.work(""))).exits(0).only().loads();
}

#[test]
#[ignore = "needs dkms"]
fn words_that_only_look_like_a_denial_leave_a_failure_certain() {
    let (machine, _, next) = Machine::upgraded();
    let words = "echo 'When done, run make install as root'; echo '    4 |  pr_err(\"permission denied\");'";
    machine.buildable(&next.module("api"), &format!("{words}; {API_ERROR}; exit 2"), "");
    machine.buildable(&next.module("asks"), "echo 'This must be run as root'; exit 1", "");
    machine.buildable(&next.module("private"), "", "AUTOINSTALL=\n[ ! -r /root/settings ] || . /root/settings");
    let report = machine.trial(&[]);
    assert_eq!(
        (report.with_verdict("refused"), report.with_verdict("unknown")),
        (vec!["api"], vec!["asks", "private"])
    );
}

#[test]
#[ignore = "needs dkms"]
fn a_directory_is_built_under_the_names_that_its_dkms_conf_gives() {
    let (machine, _, next) = Machine::upgraded();
    for (dir, version) in [("acme-1.0-rc1", "1.0"), ("checkout", "$(echo 2.5)")] {
        let make =
            "cp $source_tree/acme-$PACKAGE_VERSION/ready $dkms_tree/$PACKAGE_NAME/$PACKAGE_VERSION/build/acme.ko";
        let conf = format!("PACKAGE_NAME=acme PACKAGE_VERSION={version} DEST_MODULE_LOCATION=/updates CLEAN=true");
        machine.file(&format!("{dir}/dkms.conf"), format!("{conf}\nMAKE[0]=\"{make}\"\n"));
        machine.file(&format!("{dir}/ready"), next.module("acme").bytes());
        machine.trial(&[&format!("./{dir}")]).exits(0).only().loads();
    }
}
