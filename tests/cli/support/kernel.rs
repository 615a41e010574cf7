//! A kernel described in a few lines, and where each family installs its files.

use std::collections::BTreeMap;

use super::{Export, KERNEL, Ko, Machine, RELEASE, bytes, crc, exports_of, fixture};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    I386,
    Arm64,
    Arm,
    Ppc64le,
    S390x,
    Riscv64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Upstream,
    Debian,
    Ubuntu,
    Rhel,
    Fedora,
    Suse,
    ArchLinux,
}

#[derive(Clone, Debug)]
pub struct Kernel {
    pub release: String,
    pub family: Family,
    pub arch: Arch,
    /// Without `CONFIG_`. Each is `y` or `n`.
    pub config: BTreeMap<String, bool>,
    pub vmlinux: Vec<Export>,
    pub has_headers: bool,
    /// Follows `.ko` in the names of its own modules: `.xz`, say.
    pub compression: &'static str,
    /// Its modules beyond the usual ones, each with its directory under `kernel/`.
    pub more_modules: Vec<(String, Ko)>,
}

impl Kernel {
    /// Debian 12's kernel for x86-64, with its headers.
    pub fn debian() -> Kernel {
        Kernel::new(Family::Debian, RELEASE)
    }

    pub fn new(family: Family, release: &str) -> Kernel {
        let gpl = exports_of("vmlinux_gpl", KERNEL).into_iter().map(Export::gpl);
        let vmlinux = [exports_of("vmlinux", KERNEL), exports_of("vmlinux_spare", KERNEL), gpl.collect()].concat();
        let options = ["MODULES", "MODULE_UNLOAD", "MODVERSIONS", "SMP", "PREEMPT_BUILD", "DEBUG_BUGVERBOSE"];
        Kernel {
            release: release.into(),
            family,
            arch: Arch::X86_64,
            config: options.into_iter().map(|option| (option.into(), true)).collect(),
            vmlinux,
            has_headers: true,
            compression: "",
            more_modules: Vec::new(),
        }
    }

    pub fn arch(self, arch: Arch) -> Kernel {
        Kernel { arch, ..self }
    }

    pub fn enable(mut self, option: &str) -> Kernel {
        self.config.insert(option.into(), true);
        self
    }

    pub fn disable(mut self, option: &str) -> Kernel {
        self.config.insert(option.into(), false);
        self
    }

    pub fn without_headers(self) -> Kernel {
        Kernel { has_headers: false, ..self }
    }

    pub fn compressed(self, compression: &'static str) -> Kernel {
        Kernel { compression, ..self }
    }

    /// Adds an export to vmlinux, in place of any of that name.
    pub fn exporting(mut self, export: Export) -> Kernel {
        self.vmlinux.retain(|other| other.name != export.name);
        self.vmlinux.push(export);
        self
    }

    /// Adds a module of the in-tree one, in a directory under `kernel/`.
    pub fn shipping(mut self, dir: &str, module: Ko) -> Kernel {
        self.more_modules.push((dir.into(), module));
        self
    }

    fn version(&self) -> (u32, u32) {
        let mut numbers = self.release.split(['.', '-']).map(|number| number.parse().unwrap());
        (numbers.next().unwrap(), numbers.next().unwrap())
    }

    pub fn vermagic(&self) -> String {
        let modversions = if self.config["MODVERSIONS"] { "modversions " } else { "" };
        format!("{} SMP preempt mod_unload {modversions}{}", self.release, self.arch_facts().0)
    }

    /// The end of its vermagic, and the options that name its architecture.
    fn arch_facts(&self) -> (&'static str, &'static [&'static str]) {
        match self.arch {
            Arch::X86_64 => ("", &["X86", "X86_64", "64BIT"]),
            Arch::I386 => ("686 ", &["X86", "X86_32", "M686"]),
            Arch::Arm64 => ("aarch64", &["ARM64", "64BIT"]),
            Arch::Arm => ("ARMv7 p2v8 ", &["ARM", "CPU_V7", "ARM_PATCH_PHYS_VIRT"]),
            Arch::Ppc64le => ("mprofile-kernel relocatable", &["PPC", "PPC64", "64BIT", "CPU_LITTLE_ENDIAN"]),
            Arch::S390x => ("", &["S390", "64BIT", "CPU_BIG_ENDIAN"]),
            Arch::Riscv64 => ("riscv", &["RISCV", "64BIT"]),
        }
    }

    /// An out-of-tree module that loads on this kernel. It imports `_printk`.
    pub fn module(&self, name: &str) -> Ko {
        let versioned = self.config["MODVERSIONS"];
        let tags = [
            ("license", "GPL"),
            ("description", "A stand-in made for modcheck's tests"),
            ("depends", ""),
            ("retpoline", "Y"),
            ("name", name),
            ("vermagic", &self.vermagic()),
        ];
        let module = Ko {
            name: name.into(),
            arch: self.arch,
            tags: tags.map(|(key, value)| (key.into(), value.into())).into(),
            imports: Vec::new(),
            exports: Vec::new(),
            layout: self.vmlinux.iter().find(|export| export.name == "module_layout").map(|export| export.crc),
            has_versions: versioned,
            has_export_crcs: versioned,
            has_export_flags: self.version() >= (7, 1),
            has_arch_sections: true,
            struct_size: 896,
            warnings: Vec::new(),
            sections: Vec::new(),
            common_symbol: false,
            relocation_filler: 0,
        };
        module.import("_printk", KERNEL)
    }

    /// A module that imports all of `ib_core` and `rdma_cm`, with the CRCs of `origin`.
    pub fn rdma_user(&self, name: &str, origin: &str) -> Ko {
        let [ib_core, rdma_cm] = self.rdma_core(origin);
        self.module(name).uses(&ib_core).uses(&rdma_cm)
    }

    /// `ib_core` and `rdma_cm`, with the CRCs of `origin`.
    pub fn rdma_core(&self, origin: &str) -> [Ko; 2] {
        let ib_core = self.module("ib_core").exports(exports_of("ib_core", origin));
        let rdma_cm = self.module("rdma_cm").uses(&ib_core).exports(exports_of("rdma_cm", origin));
        [ib_core, rdma_cm]
    }

    /// Its own modules, by their paths under `kernel/` without a suffix.
    pub fn own_modules(&self) -> Vec<(String, Ko)> {
        let [ib_core, rdma_cm] = self.rdma_core(KERNEL);
        let drbd = self.module("drbd").tag("version", "8.4.11").exports(exports_of("drbd_states", KERNEL));
        let usual = [
            ("drivers/block", self.module("loop").import("kfree", KERNEL)),
            ("drivers/block/drbd", drbd),
            ("drivers/infiniband/core", ib_core),
            ("drivers/infiniband/core", rdma_cm),
            ("drivers/infiniband/ulp/isert", self.rdma_user("ib_isert", KERNEL)),
            ("net/sunrpc/xprtrdma", self.rdma_user("rpcrdma", KERNEL)),
        ];
        let all = usual.map(|(dir, module)| (dir.to_owned(), module)).into_iter().chain(self.more_modules.clone());
        all.map(|(dir, module)| (format!("{dir}/{}", module.name), module.tag("intree", "Y"))).collect()
    }

    pub fn own_module(&self, name: &str) -> Ko {
        self.own_modules().into_iter().map(|(_, module)| module).find(|module| module.name == name).unwrap()
    }

    /// Its `Module.symvers`.
    pub fn symvers(&self) -> String {
        let modules = self.own_modules();
        let of_modules = modules.iter().flat_map(|(path, ko)| ko.exports.iter().map(move |export| (&**path, export)));
        let all = self.vmlinux.iter().map(|export| ("vmlinux", export)).chain(of_modules);
        all.map(|(owner, export)| self.row(export, owner)).collect()
    }

    /// A line of a table built for this kernel.
    pub fn row(&self, export: &Export, owner: &str) -> String {
        let crc = if self.config["MODVERSIONS"] { export.crc } else { 0 };
        let row = Export { crc, ..export.clone() }.row(owner);
        if self.version() < (5, 4) { row.replace("\t\n", "\n") } else { row }
    }

    pub fn config_text(&self) -> String {
        let arch = self.arch_facts().1.iter().map(|option| (*option, true));
        let line = |(option, set)| match set {
            true => format!("CONFIG_{option}=y\n"),
            false => format!("# CONFIG_{option} is not set\n"),
        };
        arch.chain(self.config.iter().map(|(option, set)| (option.as_str(), *set))).map(line).collect()
    }

    /// Its modules' directory, as the target machine names it.
    pub fn dir(&self) -> String {
        format!("/lib/modules/{}", self.release)
    }

    /// The tree that external modules are built in.
    pub fn headers(&self) -> String {
        let release = &self.release;
        match self.family {
            Family::Debian | Family::Ubuntu => format!("/usr/src/linux-headers-{release}"),
            Family::Rhel | Family::Fedora => format!("/usr/src/kernels/{release}"),
            Family::Suse => format!("/usr/src/linux-{}-obj/x86_64/default", release.trim_end_matches("-default")),
            Family::ArchLinux => format!("/usr/lib/modules/{release}/build"),
            Family::Upstream => format!("/usr/src/linux-{release}"),
        }
    }

    /// The tree that holds `include/`, which Debian and SUSE share between flavours.
    pub fn sources(&self) -> String {
        let shared = self.release.rsplit_once('-').map_or(&*self.release, |(shared, _)| shared);
        match self.family {
            Family::Debian => format!("/usr/src/linux-headers-{shared}-common"),
            Family::Suse => format!("/usr/src/linux-{shared}"),
            _ => self.headers(),
        }
    }

    fn os_release(&self) -> String {
        let enterprise = self.release.split_once(".el").map(|(_, rest)| rest.split(['_', '.']).next().unwrap());
        match self.family {
            Family::Upstream => "ID=linux\n".into(),
            Family::Debian => "ID=debian\nVERSION_ID=\"12\"\n".into(),
            Family::Ubuntu => "ID=ubuntu\nID_LIKE=debian\nVERSION_ID=\"22.04\"\n".into(),
            Family::Rhel => format!("ID=\"rhel\"\nID_LIKE=\"fedora\"\nVERSION_ID=\"{}\"\n", enterprise.unwrap()),
            Family::Fedora => "ID=fedora\nVERSION_ID=40\n".into(),
            Family::Suse => "ID=\"sles\"\nID_LIKE=\"suse\"\nVERSION_ID=\"15.5\"\n".into(),
            Family::ArchLinux => "ID=arch\n".into(),
        }
    }

    /// Where the kernel's own package puts its table and its configuration, if anywhere.
    fn packaged_files(&self) -> (Option<String>, Option<String>) {
        let (release, dir) = (&self.release, self.dir());
        let in_boot = (Some(format!("/boot/symvers-{release}.gz")), Some(format!("/boot/config-{release}")));
        match self.family {
            Family::Upstream | Family::Debian | Family::Ubuntu => (None, in_boot.1),
            Family::Rhel if release.contains(".el7") => in_boot,
            Family::Suse => in_boot,
            Family::Rhel => (Some(format!("{dir}/symvers.gz")), Some(format!("{dir}/config"))),
            Family::Fedora => (Some(format!("{dir}/symvers.xz")), Some(format!("{dir}/config"))),
            Family::ArchLinux => (None, None),
        }
    }

    /// The same kernel after a change of ABI, under another release.
    pub fn successor(&self, release: &str) -> Kernel {
        let layout = Export { crc: crc(release, "module_layout"), ..Export::new("module_layout", KERNEL) };
        Kernel { release: release.into(), ..self.clone() }.exporting(layout)
    }
}

impl Machine {
    /// Installs a kernel as its family does, and runs depmod.
    pub fn install_kernel(&self, kernel: &Kernel) {
        let dir = kernel.dir();
        self.write("/etc/os-release", kernel.os_release());
        let mut order = String::new();
        for (path, module) in kernel.own_modules() {
            self.install_as(kernel, &format!("kernel/{path}.ko{}", kernel.compression), &module);
            order += &format!("kernel/{path}.ko\n");
        }
        self.write(&format!("{dir}/modules.order"), order);
        self.write(&format!("{dir}/modules.builtin"), "kernel/fs/ext4/ext4.ko\n");
        let (table, config) = kernel.packaged_files();
        table.inspect(|path| self.write(path, kernel.symvers()));
        config.inspect(|path| self.write(path, kernel.config_text()));
        match kernel.family {
            Family::Rhel => self.write("/etc/depmod.d/dist.conf", "search updates extra built-in weak-updates\n"),
            Family::Ubuntu => self.write("/etc/depmod.d/ubuntu.conf", "search updates ubuntu built-in\n"),
            _ => {}
        }
        if kernel.has_headers {
            self.install_headers(kernel);
        }
        self.depmod(kernel);
    }

    /// Installs the committed x86-64 image, which has BTF and trusts the key `built-in`.
    pub fn install_image(&self, kernel: &Kernel) -> String {
        let path = format!("/boot/vmlinuz-{}", kernel.release);
        self.write(&path, bytes::bzimage(&fixture("images/vmlinux"), "gz"));
        self.path(&path)
    }

    pub fn install_headers(&self, kernel: &Kernel) {
        let (headers, sources) = (kernel.headers(), kernel.sources());
        self.write(&format!("{headers}/Module.symvers"), kernel.symvers());
        self.write(&format!("{headers}/.config"), kernel.config_text());
        self.write(&format!("{headers}/Makefile"), "# A stand-in.\n");
        self.write(&format!("{headers}/include/config/kernel.release"), &kernel.release);
        let verbs = include_str!("../../fixtures/src/headers/kernel/include/rdma/ib_verbs.h");
        self.write(&format!("{sources}/include/rdma/ib_verbs.h"), verbs);
        if kernel.family != Family::ArchLinux {
            self.link(&format!("{}/build", kernel.dir()), &headers);
        }
        if sources != headers {
            self.link(&format!("{}/source", kernel.dir()), &sources);
        }
    }
}
