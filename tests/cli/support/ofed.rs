//! A stand-in for OFED, in any of its layouts.

use super::{Export, KERNEL, Kernel, Ko, Machine, OFED, exports_of};

/// The header directory of [`Machine::with_ofed`] and of the example.
pub const OFED_TREE: &str = "/usr/src/ofa_kernel/x86_64/6.1.0-47-amd64";

#[derive(Clone, Debug)]
pub struct Ofed {
    /// The version of `mlx5_core`. None leaves that module out.
    pub version: Option<&'static str>,
    /// The origin of its CRCs.
    pub origin: &'static str,
    /// Where its modules go, under the kernel's directory.
    pub dir: &'static str,
    /// Its header directory, with `$K` for the release.
    pub tree: Option<&'static str>,
    pub has_compat: bool,
}

impl Default for Ofed {
    /// OFED 23.10 as Debian's DKMS package installs it.
    fn default() -> Ofed {
        Ofed {
            version: Some("23.10-3.2.2"),
            origin: OFED,
            dir: "updates/dkms",
            tree: Some("/usr/src/ofa_kernel/x86_64/$K"),
            has_compat: true,
        }
    }
}

impl Ofed {
    /// The lines of the warnings in OFED's stand-in `ib_verbs.h`.
    pub const WARNINGS: [u16; 2] = [22, 27];
    /// The same in the kernel's.
    pub const KERNEL_WARNINGS: [u16; 2] = [20, 25];

    pub fn tree_for(&self, kernel: &Kernel) -> String {
        self.tree.unwrap().replace("$K", &kernel.release)
    }

    pub fn compat(&self, kernel: &Kernel) -> Ko {
        kernel.module("mlx_compat").exports(exports_of("mlx_compat", OFED).into_iter().map(Export::gpl))
    }

    pub fn modules(&self, kernel: &Kernel) -> Vec<Ko> {
        let mut modules = Vec::from(kernel.rdma_core(self.origin));
        modules.extend(self.version.map(|version| kernel.module("mlx5_core").tag("version", version)));
        if self.has_compat {
            let compat = self.compat(kernel);
            modules = modules.into_iter().map(|module| module.uses(&compat)).collect();
            modules.push(compat);
        }
        modules
    }

    pub fn symvers(&self, kernel: &Kernel) -> String {
        let rows = |module: &Ko| {
            let owner = format!("/var/lib/dkms/mlnx-ofed-kernel/23.10/build/drivers/{}", module.name);
            module.exports.iter().map(|export| kernel.row(export, &owner)).collect::<String>()
        };
        self.modules(kernel).iter().map(rows).collect()
    }

    /// One of its placeholders.
    pub fn dummy(&self, kernel: &Kernel, name: &str) -> Ko {
        kernel.module(name).uses(&self.compat(kernel)).tag("description", &format!("{name} dummy kernel module"))
    }
}

/// The 17 symbols whose CRCs differ between the kernel and OFED, sorted.
pub fn changed_rdma_symbols() -> Vec<String> {
    let exports = |origin| [exports_of("ib_core", origin), exports_of("rdma_cm", origin)].concat();
    let pairs = exports(KERNEL).into_iter().zip(exports(OFED));
    let mut names: Vec<_> = pairs.filter(|(own, ofed)| own.crc != ofed.crc).map(|(own, _)| own.name).collect();
    names.sort();
    names
}

/// The arguments for make that are known to build any GPL module rightly against OFED, from Linux 6.1.
pub fn kbuild_settings(tree: &str) -> String {
    format!(
        "KBUILD_EXTRA_SYMBOLS={tree}/Module.symvers NOSTDINC_FLAGS+=-nostdinc NOSTDINC_FLAGS+=-I{tree}/include \
         NOSTDINC_FLAGS+=-I{tree}/include/uapi"
    )
}

impl Machine {
    /// What `flags` prints for a module that would otherwise keep no evidence of its headers.
    pub fn tagging_flags(&self, tree: &str) -> String {
        format!("NOSTDINC_FLAGS+=-I{} {}", self.work("cache/modcheck-headers"), kbuild_settings(tree))
    }

    /// Installs OFED's modules and its header directory. It does not run depmod.
    pub fn install_ofed(&self, kernel: &Kernel, ofed: &Ofed) {
        for module in ofed.modules(kernel) {
            self.install(kernel, ofed.dir, &module);
        }
        if ofed.tree.is_some() {
            self.install_ofed_tree(kernel, ofed);
        }
    }

    pub fn install_ofed_tree(&self, kernel: &Kernel, ofed: &Ofed) {
        let tree = ofed.tree_for(kernel);
        self.write(&format!("{tree}/Module.symvers"), ofed.symvers(kernel));
        self.write(&format!("{tree}/configure.mk.kernel"), format!("KVERSION={}\n", kernel.release));
        let verbs = include_str!("../../fixtures/src/headers/ofed/include/rdma/ib_verbs.h");
        self.write(&format!("{tree}/include/rdma/ib_verbs.h"), verbs);
        self.write(&format!("{tree}/include/uapi/rdma/ib_user_verbs.h"), "/* A stand-in. */\n");
        self.write(&format!("{tree}/include/linux/compat-2.6.h"), "/* A stand-in. */\n");
    }

    /// Debian's kernel under the default OFED, after depmod: the machine of the main job.
    pub fn with_ofed() -> (Machine, Kernel) {
        let kernel = Kernel::debian();
        let machine = Machine::with(&kernel);
        machine.install_ofed(&kernel, &Ofed::default());
        machine.depmod(&kernel);
        (machine, kernel)
    }
}
