//! A local repository, made with its package manager's own tools.

use crate::support::*;

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Manager {
    Apt,
    Dnf,
    Dnf5,
    Zypper,
    Pacman,
}

impl Manager {
    /// The running kernel of a machine that has it, and the next.
    pub fn kernels(self) -> (Kernel, Kernel) {
        let (family, running, next) = match self {
            Manager::Apt => (Family::Debian, RELEASE, "6.12.9+deb12-amd64"),
            Manager::Dnf => (Family::Rhel, "5.14.0-427.el9.x86_64", "5.14.0-503.el9.x86_64"),
            Manager::Dnf5 => (Family::Fedora, "6.11.4-301.fc41.x86_64", "6.12.9-200.fc41.x86_64"),
            Manager::Zypper => (Family::Suse, "5.14.21-150500.55.65-default", "6.4.0-150600.23.7-default"),
            Manager::Pacman => (Family::ArchLinux, "6.11.4-arch1-1", "6.12.9-arch1-1"),
        };
        let running = Kernel::new(family, running);
        (running.clone(), running.successor(next))
    }

    /// The names of a kernel's package and of its headers'.
    pub fn kernel_packages(self, kernel: &Kernel) -> [String; 2] {
        match self {
            Manager::Apt => ["image", "headers"].map(|part| format!("linux-{part}-{}", kernel.release)),
            Manager::Dnf | Manager::Dnf5 => ["kernel-core", "kernel-devel"].map(String::from),
            Manager::Zypper => ["kernel-default", "kernel-default-devel"].map(String::from),
            Manager::Pacman => ["linux", "linux-headers"].map(String::from),
        }
    }
}

pub struct Repository {
    pub manager: Manager,
    builder: Machine,
}

impl Repository {
    pub fn empty(manager: Manager) -> Repository {
        let repository = Repository { manager, builder: Machine::empty() };
        std::fs::create_dir(repository.dir()).unwrap();
        repository
    }

    /// With the next kernel and its headers.
    pub fn new(manager: Manager) -> Repository {
        let (repository, (_, kernel)) = (Repository::empty(manager), manager.kernels());
        let (image, headers) = (Machine::with(&kernel.clone().without_headers()), Machine::empty());
        image.remove("/etc");
        headers.install_headers(&kernel);
        let names = manager.kernel_packages(&kernel);
        repository.add(&names[0], "2", &image);
        repository.add(&names[1], "2", &headers);
        repository
    }

    pub fn dir(&self) -> String {
        self.builder.work("repository")
    }

    /// Packs all that is in a machine's root.
    pub fn add(&self, name: &str, version: &str, contents: &Machine) {
        self.add_with(name, version, "", contents);
    }

    /// `fields` are more lines of a .deb's control file.
    pub fn add_with(&self, name: &str, version: &str, fields: &str, contents: &Machine) {
        contents.remove("/lib");
        let (root, dir) = (contents.root(), self.dir());
        contents.shell(&match self.manager {
            Manager::Apt => {
                let fields = format!("{fields}Architecture: all\nMaintainer: a test\nDescription: a stand-in");
                contents.write("/DEBIAN/control", format!("Package: {name}\nVersion: {version}\n{fields}\n"));
                format!("dpkg-deb --root-owner-group -Zgzip --build {root} {dir}")
            }
            Manager::Dnf | Manager::Dnf5 | Manager::Zypper => {
                let spec = format!(
                    "%define __os_install_post %{{nil}}\n%define _build_id_links none\n\
                     %define _binaries_in_noarch_packages_terminate_build 0\n%define _build_name_fmt {name}-{version}.rpm\n\
                     Name: {name}\nVersion: {version}\nRelease: 1\nSummary: a stand-in\nLicense: MIT\n\
                     BuildArch: noarch\nAutoReqProv: no\n%description\n%install\ncp -a {root}/. %{{buildroot}}\n%files\n/*\n"
                );
                contents.file("spec", spec);
                format!("rpmbuild -bb --define \"_topdir $PWD\" --define '_rpmdir {dir}' spec")
            }
            Manager::Pacman => {
                contents.write("/.PKGINFO", format!("pkgname = {name}\npkgver = {version}-1\narch = any\nsize = 1\n"));
                format!("cd {root} && bsdtar --zstd -cf {dir}/{name}-{version}-1-any.pkg.tar.zst .PKGINFO *")
            }
        });
    }

    pub fn index(&self) {
        let command = match self.manager {
            Manager::Apt => "dpkg-scanpackages --multiversion . >Packages",
            Manager::Dnf | Manager::Dnf5 | Manager::Zypper => "createrepo_c --no-database .",
            Manager::Pacman => "repo-add test.db.tar.gz *.pkg.tar.zst",
        };
        self.builder.shell(&format!("cd {} && {command}", self.dir()));
    }
}
