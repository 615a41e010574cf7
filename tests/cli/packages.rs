//! Packages made by the real `dpkg-deb` and `rpmbuild`, as inputs, as kernels and as providers.

use std::process::Command;

use crate::support::*;

/// Packs everything in a machine's root, into the work directory of `into`.
fn deb(contents: &Machine, into: &Machine, name: &str, compression: &str) -> String {
    contents.write(
        "/DEBIAN/control",
        format!("Package: {name}\nVersion: 1\nArchitecture: amd64\nMaintainer: a test\nDescription: a stand-in\n"),
    );
    let package = into.work(&format!("{name}.deb"));
    let mut dpkg = Command::new("dpkg-deb");
    Run::of(dpkg.args(["--root-owner-group", "-Z", compression, "--build", &contents.root(), &package])).exits(0);
    contents.remove("/DEBIAN");
    package
}

fn rpm(contents: &Machine, into: &Machine, name: &str, payload: &str) -> String {
    let spec = format!(
        "%define __os_install_post %{{nil}}\n%define _build_id_links none\n%define _binary_payload {payload}\n\
         %define _build_name_fmt {name}.rpm\nName: {name}\nVersion: 1\nRelease: 1\nSummary: a stand-in\n\
         License: MIT\nAutoReqProv: no\n%description\n%install\ncp -a {}/. %{{buildroot}}\n%files\n/*\n",
        contents.root()
    );
    let dirs = [format!("_topdir {}", contents.work("rpm")), format!("_rpmdir {}", into.work(""))];
    let mut rpmbuild = Command::new("rpmbuild");
    rpmbuild.args(["-bb", "--define", &dirs[0], "--define", &dirs[1], &contents.file("spec", spec)]);
    Run::of(&mut rpmbuild).exits(0);
    into.work(&format!("{name}.rpm"))
}

/// A core, and a transport that needs it and was built for the in-tree RDMA stack.
fn storage_driver(kernel: &Kernel) -> Machine {
    let (contents, core) = (Machine::empty(), kernel.module("store").export("store_attach", OWN));
    contents.install(kernel, "extra", &core);
    contents.install_as(kernel, "extra/store_rdma.ko.xz", &kernel.rdma_user("store_rdma", KERNEL).uses(&core));
    contents
}

#[test]
#[ignore = "needs dpkg-deb and rpmbuild"]
fn the_modules_of_a_package_are_checked_as_a_set_in_every_compression() {
    let (machine, kernel) = Machine::with_ofed();
    let contents = storage_driver(&kernel);
    let debs = ["none", "gzip", "xz", "zstd"].map(|codec| deb(&contents, &machine, codec, codec));
    let payloads = ["w0.ufdio", "w9.gzdio", "w9.bzdio", "w6.xzdio", "w6.lzdio", "w3.zstdio"];
    let rpms = payloads.map(|payload| rpm(&contents, &machine, &payload[3..], payload));
    for package in debs.iter().chain(&rpms) {
        let report = machine.check(&[package]);
        report.exits(1).module("store").loads();
        let transport = report.module("store_rdma");
        assert_eq!(transport.refused_for("ofed-mismatch").symbol_names(), changed_rdma_symbols(), "{package}");
        assert_has(&transport.path.unwrap(), &[&format!("{package}:/"), "extra/store_rdma.ko.xz"]);
    }
    assert_eq!(std::fs::read_dir(machine.work("")).unwrap().count(), debs.len() + rpms.len(), "nothing is unpacked");
}

#[test]
#[ignore = "needs dpkg-deb and rpmbuild"]
fn a_package_that_is_cut_short_or_has_no_module_is_an_error() {
    let (machine, kernel) = Machine::with_ofed();
    let (driver, source) = (storage_driver(&kernel), Machine::empty());
    source.write("/usr/src/store-1/dkms.conf", "PACKAGE_NAME=store\n");
    for whole in [deb(&driver, &machine, "whole", "xz"), rpm(&driver, &machine, "whole", "w6.xzdio")] {
        let (bytes, cut) = (std::fs::read(&whole).unwrap(), whole.replace("whole", "cut"));
        std::fs::write(&cut, &bytes[..bytes.len() - 300]).unwrap();
        machine.run(&["check", &cut]).cannot_run(&[&cut]);
    }
    machine.run(&["check", &deb(&source, &machine, "source", "xz")]).cannot_run(&["source for DKMS"]);
    machine.run(&["check", &rpm(&Machine::empty(), &machine, "bare", "w6.xzdio")]).cannot_run(&["no kernel module"]);
}

#[test]
#[ignore = "needs dpkg-deb and rpmbuild"]
fn packages_stand_for_a_kernel_and_its_provider() {
    for kernel in [Kernel::debian(), Kernel::new(Family::Rhel, "5.14.0-427.13.1.el9_4.x86_64")] {
        let builder = Machine::empty();
        let pack = |contents: &Machine, name: &str| match kernel.family {
            Family::Debian => deb(contents, &builder, name, "xz"),
            _ => rpm(contents, &builder, name, "w3.zstdio"),
        };
        let (image, headers, ofed) = (Machine::with(&kernel), Machine::with(&kernel), Machine::empty());
        image.remove("/usr/src");
        headers.remove(&format!("{}/kernel", kernel.dir()));
        ofed.install_ofed(&kernel, &Ofed { dir: "updates", ..Ofed::default() });
        let (image, headers, ofed) = (pack(&image, "image"), pack(&headers, "headers"), pack(&ofed, "ofed"));
        let driver = pack(&storage_driver(&kernel), "store");

        let stock = builder.check(&["-k", &image, "-k", &headers, &driver]);
        assert_eq!(stock.exits(0).with_verdict("loads"), ["store", "store_rdma"]);
        assert_eq!(stock.targets.iter().map(|target| &target.kernel).collect::<Vec<_>>(), [&kernel.release]);

        let with_ofed = builder.check(&["-k", &image, "-k", &headers, "--with", &ofed, &driver]);
        let fix = with_ofed.exits(1).module("store_rdma").refused_for("ofed-mismatch").commands();
        assert_has(&fix, &[&kbuild_settings(&Ofed::default().tree_for(&kernel))]);

        let nothing = pack(&Machine::empty(), "meta");
        builder.run(&["check", "-k", &nothing, &driver]).cannot_run(&["has no kernel in it"]);
    }
}

#[test]
#[ignore = "needs dpkg-deb and rpmbuild"]
fn a_debian_kernel_may_be_split_and_its_image_package_empty() {
    let kernel = Kernel::new(Family::Debian, "7.2.13+deb14-amd64");
    let (machine, empty) = (Machine::empty(), Machine::empty());
    let image = deb(&empty, &machine, &format!("linux-image-{}", kernel.release), "xz");
    let rest = deb(&Machine::with(&kernel), &machine, &format!("linux-modules-{}", kernel.release), "xz");
    let module = machine.built(&kernel.module("user"));
    machine.check(&["-k", &image, "-k", &rest, &module]).only().loads();
    machine.run(&["-k", &image, &module]).cannot_run(&["linux-binary-7.2.13", "linux-modules-7.2.13"]);
}

#[test]
#[ignore = "needs dpkg-deb and rpmbuild"]
fn suse_ranks_weak_updates_above_the_kernels_own_and_rhel_below() {
    for (family, release, verdict) in
        [(Family::Suse, "5.14.21-150500.55.65-default", "unknown"), (Family::Rhel, "5.14.0-427.el9.x86_64", "refused")]
    {
        let kernel = Kernel::new(family, release);
        let (machine, own, vendors) = (Machine::empty(), Machine::with(&kernel), Machine::empty());
        own.remove("/etc");
        let core = kernel.rdma_core(OWN)[0].clone();
        vendors.write("/lib/modules/5.14.0-1-earlier/updates/ib_core.ko", core.bytes());
        let (own, vendors) = (rpm(&own, &machine, "kernel", "w1.gzdio"), rpm(&vendors, &machine, "core", "w1.gzdio"));
        // Where the vendor's ib_core wins, the CRCs agree, and only the module's headers are in doubt.
        machine
            .check(&["-k", &own, "--with", &vendors, &machine.built(&kernel.module("user").uses(&core))])
            .only()
            .is(verdict);
    }
}

#[test]
#[ignore = "needs dpkg-deb and rpmbuild"]
fn no_command_names_a_member_of_a_package() {
    let kernel = Kernel::debian().enable("MODULE_SIG");
    let (machine, contents) = (Machine::with(&kernel), Machine::empty());
    contents.install(&kernel, "updates", &kernel.module("helper").export("help", "new"));
    let package = deb(&contents, &machine, "helper", "xz");
    let user = machine.built(&kernel.module("user").uses(&kernel.module("helper").export("help", "old")));
    let commands = machine.check(&[&user, &package]).module("user").refused_for("provider-mismatch").commands();
    assert_has(&commands, &[&format!(" {package} >")]);
    machine.write("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c", [6, 0, 0, 0, 1]);
    assert_eq!(machine.check(&[&package]).only().refused_for("signature").commands(), "");
}
