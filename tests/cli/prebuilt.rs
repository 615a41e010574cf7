//! The distributions' packages of built modules, and kernels under other names.

use crate::package_managers::repository::{Manager, Repository};
use crate::support::*;

fn with_modules(kernel: &Kernel, dir: &str, modules: &[&Ko]) -> Machine {
    let contents = Machine::empty();
    modules.iter().for_each(|module| _ = contents.install(kernel, dir, module));
    contents
}

fn running(repository: &Repository) -> (Machine, Kernel, Kernel) {
    let (kernel, next) = repository.manager.kernels();
    let machine = Machine::with(&kernel);
    machine.boot(&kernel, "");
    (machine, kernel, next)
}

fn preflight(machine: &Machine, repository: &Repository) -> Report {
    machine.preflight_with_rpm(&repository.dir())
}

#[test]
#[ignore = "needs dpkg-deb, rpmbuild and bsdtar"]
fn a_package_of_any_name_is_seen_by_the_modules_that_it_lists() {
    for repository in [Manager::Apt, Manager::Dnf5, Manager::Pacman].map(Repository::new) {
        let (machine, kernel, next) = running(&repository);
        machine.install_all(&kernel, &[&kernel.module("gpu")]);
        preflight(&machine, &repository).module("gpu").is("refused");
        let (contents, dir) = (with_modules(&next, "updates", &[&next.module("gpu")]), repository.dir());
        match repository.manager {
            Manager::Apt => contents.pack_deb("gpu-open", "2", "", &dir),
            Manager::Pacman => {
                contents.write("/.PKGINFO", "pkgname = gpu-open\npkgver = 2-1\n");
                let list = "bsdtar -czf .MTREE --format=mtree usr";
                contents.shell(&format!("cd ../root && {list} && bsdtar -cf {dir}/a.pkg.tar .MTREE .PKGINFO usr"));
            }
            _ => repository.add("gpu-open", "2", &contents),
        }
        preflight(&machine, &repository).module("gpu").loads();
    }
}

#[test]
#[ignore = "needs bsdtar"]
fn archs_modules_come_in_a_package_for_each_kernel() {
    let repository = Repository::new(Manager::Pacman);
    let (machine, kernel, next) = running(&repository);
    machine.install(&kernel, "extramodules", &kernel.module("nvidia"));
    machine.pacman_lists("nvidia-open", &[], &[&format!("usr/lib/modules/{}/extramodules/nvidia.ko", kernel.release)]);
    let absent = preflight(&machine, &repository).module("nvidia");
    assert_has(&absent.is("unknown").finding("module-missing").commands(), &["pacman -S nvidia-open"]);
    repository.add("nvidia-open", "2", &with_modules(&next, "extramodules", &[&next.module("nvidia")]));
    preflight(&machine, &repository).exits(0).module("nvidia").loads();
}

#[test]
#[ignore = "needs dpkg-deb"]
fn ubuntus_nvidia_is_linked_by_a_package_for_each_kernel() {
    let repository = Repository::new(Manager::Apt);
    let (machine, kernel, next) = running(&repository);
    machine.install(&kernel, "kernel/nvidia-535", &kernel.module("nvidia"));
    let name = |part: &str, kernel: &Kernel| format!("linux-{part}-nvidia-535-{}", kernel.release);
    let bits = |kernel: &Kernel| format!("/lib/modules/{}/kernel/nvidia-535/bits", kernel.release);
    machine.dpkg_lists(&name("objects", &kernel), "", &[&format!("{}/BUILD", bits(&kernel))]);
    machine.dpkg_lists(&name("modules", &kernel), &name("objects", &kernel), &[]);
    let in_transaction = || {
        let files = glob::glob(&format!("{}/*.deb", repository.dir())).unwrap();
        let files: Vec<String> = files.map(|file| format!("--transaction={}", file.unwrap().display())).collect();
        machine.json(&["preflight"].into_iter().chain(files.iter().map(String::as_str)).collect::<Vec<_>>())
    };
    let objects = Machine::empty();
    objects.write(&format!("{}/nvidia.mod.o", bits(&next)), "an object");
    objects.pack_deb(&name("objects", &next), "2", "", &repository.dir());
    let lost = in_transaction().module("nvidia").refused_for("module-missing");
    assert_has(&lost.commands(), &[&format!("apt-get install {}", name("modules", &next))]);

    Machine::empty().pack_deb(&name("modules", &next), "2", &name("objects", &next), &repository.dir());
    assert_eq!(in_transaction().exits(3).module("nvidia").is("unknown").codes("warning"), [""; 0]);
}

#[test]
#[ignore = "needs rpm and rpmbuild"]
fn suse_links_only_whole_kmps_of_the_kernels_flavor() {
    let (repository, installed) = (Repository::empty(Manager::Zypper), Repository::empty(Manager::Zypper));
    let (machine, kernel, next) = running(&repository);
    repository.add("kernel-default", "2", &Machine::with(&Kernel { release: next.release, ..kernel.clone() }));
    let [fits, sibling, other, by_hand] = ["fits", "sibling", "other", "by_hand"].map(|name| kernel.module(name));
    let mismatched = kernel.module("mismatched").import("gone", "old");
    for (name, modules) in
        [("a-kmp-default", &[&fits][..]), ("b-kmp-default", &[&sibling, &mismatched]), ("c-kmp-rt", &[&other])]
    {
        installed.add(name, "1", &with_modules(&kernel, "updates", modules));
    }
    machine.install_all(&kernel, &[&fits, &sibling, &mismatched, &other, &by_hand]);
    assert_eq!(preflight(&machine, &repository).with_verdict("unknown").len(), 5);

    let database = machine.path("/usr/lib/sysimage/rpm");
    machine.shell(&format!("rpm --dbpath {database} -i --justdb --nodeps {}/*.rpm", installed.dir()));
    let report = preflight(&machine, &repository);
    assert_eq!(report.with_verdict("loads"), ["fits"]);
    assert_eq!(report.with_verdict("refused"), ["by_hand", "mismatched", "other", "sibling"]);
}

#[test]
#[ignore = "needs rpmbuild"]
fn a_kernels_package_may_have_any_name() {
    let (repository, (kernel, next)) = (Repository::empty(Manager::Dnf5), Manager::Dnf5.kernels());
    let contents = Machine::with(&next);
    contents.remove("/etc");
    repository.add("vendor-os6.12", "2", &contents);
    assert_eq!(preflight(&Machine::with(&kernel), &repository).exits(0).targets[0].kernel, next.release);
}
