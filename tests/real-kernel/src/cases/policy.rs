//! What depends on how the kernel was booted: signatures and the blacklist.

use super::built;
use crate::case::{Case, Intent};
use crate::kernel::Kernel;
use crate::patch::Module;

const MAGIC: &[u8] = b"~Module signature appended~\n";
const DESCRIPTOR: usize = 12;
const ID_TYPE: usize = 2;
const LENGTH: usize = 8;

pub fn cases(kernel: &Kernel) -> Vec<Case> {
    let mut cases = optional_signatures(kernel);
    cases.extend(enforced_signatures(kernel, "sig-enforce", "module.sig_enforce=1"));
    cases.extend(enforced_signatures(kernel, "lockdown", "lockdown=integrity"));
    cases.extend(blacklist(kernel));
    cases
}

fn signed(kernel: &Kernel) -> Module {
    built(kernel, "signed/mc_hello.ko")
}

fn trusted(kernel: &Kernel) -> Module {
    built(kernel, "stock/nls_cp850.ko")
}

fn tampered(kernel: &Kernel) -> Module {
    trusted(kernel).edit_section(".rodata", |table| table[100] ^= 1)
}

fn descriptor_byte(module: Module, offset: usize, value: u8) -> Module {
    module.edit_file(|file| {
        assert!(file.ends_with(MAGIC), "the module is not signed");
        let descriptor = file.len() - MAGIC.len() - DESCRIPTOR;
        file[descriptor + offset] = value;
    })
}

fn optional_signatures(kernel: &Kernel) -> Vec<Case> {
    let verified = |case: Case| case.with_options(&["--verify-signatures"]).with_debian_files();
    let refused = |name, module| Case::refused(name, "signature", module);
    // Until refusals had reasons, an unsupported signature was worse than none.
    let unsupported = Intent::refused_if(!kernel.features.mentions("module with unsupported crypto"), "signature");
    vec![
        Case::loads("signature/unknown-key", signed(kernel)),
        Case::new("signature/other-id-type", unsupported, descriptor_byte(signed(kernel), ID_TYPE, 1)),
        refused("signature/length", descriptor_byte(signed(kernel), LENGTH, 0x7f)),
        refused("signature/descriptor", descriptor_byte(signed(kernel), 0, 1)),
        verified(Case::loads("signature/unknown-key-verified", signed(kernel))),
        Case::loads("signature/trusted", trusted(kernel)).with_debian_files(),
        refused("signature/flipped-bit", tampered(kernel)).with_debian_files(),
    ]
}

fn enforced_signatures(kernel: &Kernel, group: &str, parameters: &'static str) -> Vec<Case> {
    let hello = || built(kernel, "mc_hello.ko");
    let refused = |name, module| Case::refused(&format!("{group}/{name}"), "signature", module);
    let cases = [
        Case::loads(&format!("{group}/trusted"), trusted(kernel)).with_debian_files(),
        refused("flipped-bit", tampered(kernel)).with_debian_files(),
        refused("unknown-key", signed(kernel)).with_debian_files(),
        refused("unsigned", hello()),
        refused("other-id-type", descriptor_byte(signed(kernel), ID_TYPE, 1)),
        refused("before-crc", hello().wrong_crc("module_layout")),
        refused("before-elf", hello().edit_file(|file| file.truncate(1000))),
    ];
    cases.map(|case| case.booted_with(parameters)).into()
}

fn blacklist(kernel: &Kernel) -> Vec<Case> {
    let hello = || built(kernel, "mc_hello.ko");
    let listed = |name, module| Case::refused(name, "blacklisted", module);
    let cases = [
        listed("blacklist/listed", hello()),
        listed("blacklist/before-crc", hello().wrong_crc("module_layout")),
        Case::loads("blacklist/prefix-of-an-item", hello().named("mc_hell")),
        Case::loads("blacklist/dash-is-not-underscore", built(kernel, "mc_kernel_user.ko")),
        Case::refused("blacklist/provider", "dependency-refused", built(kernel, "mc_user.ko"))
            .after(built(kernel, "mc_provider.ko")),
    ];
    let parameters = "module_blacklist=mc_provider,mc-kernel-user,mc_hello";
    cases.map(|case| case.booted_with(parameters)).into()
}
