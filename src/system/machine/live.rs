//! What a running machine says in `/proc` and `/sys`.

use std::collections::{BTreeMap, BTreeSet};

use crate::formats;
use crate::model::error::Error;
use crate::model::kernel::{CommandLine, Config, Enforcement, Trait};
use crate::model::module::Module;
use crate::model::release::Release;
use crate::model::{Name, module_name};
use crate::system::io::file::TEXT_LIMIT;
use crate::system::io::root::Root;

const SECURE_BOOT: &str = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";
/// 1 after `mokutil --disable-validation`. The kernel then takes Secure Boot as off.
const SHIM_STATE: [&str; 2] = [
    "/sys/firmware/efi/efivars/MokSBStateRT-605dab50-e046-4300-abb6-3dd810dd8b23",
    "/sys/firmware/efi/mok-variables/MokSBStateRT",
];
const SIG_ENFORCE: &str = "/sys/module/module/parameters/sig_enforce";
const LOCKDOWN: &str = "/sys/kernel/security/lockdown";
/// The files that say whether signatures are enforced.
pub const POLICY_FILES: [&str; 5] = [SECURE_BOOT, SHIM_STATE[0], SHIM_STATE[1], SIG_ENFORCE, LOCKDOWN];

/// Empty for a root that is not running.
pub struct Live {
    pub release: Option<Release>,
    pub command_line: CommandLine,
    /// Each loaded module, and the loaded modules that use it.
    pub loaded: BTreeMap<Name, Vec<Name>>,
    pub modules_disabled: bool,
    pub secure_boot: bool,
    /// What could not be read of the files that say whether signatures are enforced, and what is in use.
    pub unread_policy: Vec<Error>,
    pub unread_usage: Vec<Error>,
    sig_enforce: Option<bool>,
    locked_down: Option<bool>,
}

/// What tells one build of a loaded module from another.
pub struct Identity {
    build_id: Option<String>,
    srcversion: Option<String>,
    pub version: Option<String>,
}

impl Live {
    pub fn read(root: &Root) -> Live {
        let banner = || Some(root.text("/proc/version")?.split_whitespace().nth(2)?.to_owned());
        let release = root.text("/proc/sys/kernel/osrelease").or_else(banner).filter(|text| !text.trim().is_empty());
        let loaded = |line: &str| {
            let mut fields = line.split_whitespace();
            let name = module_name(fields.next()?);
            let users = fields.nth(2).unwrap_or("").split(',').filter(|user| user.starts_with(char::is_alphanumeric));
            Some((name, users.map(module_name).collect()))
        };
        let (mut unread_policy, mut unread_usage) = (Vec::new(), Vec::new());
        let command_line = root.probe_text("/proc/cmdline").noting(&mut unread_usage).unwrap_or_default();
        unread_policy.clone_from(&unread_usage);
        let modules = root.probe_text("/proc/modules").noting(&mut unread_usage).unwrap_or_default();
        let mut policy = |path: &str| root.probe_text(path).noting(&mut unread_policy);
        // In efivars, four bytes of attributes come before the value.
        let is_set = |variable: String| variable.ends_with('\u{1}');
        let skips_validation = || SHIM_STATE.iter().filter_map(|path| root.text(path)).any(is_set);
        Live {
            release: release.map(|text| Release::new(text.trim())),
            command_line: CommandLine::parse(&command_line),
            loaded: modules.lines().filter_map(loaded).collect(),
            modules_disabled: root.text("/proc/sys/kernel/modules_disabled").is_some_and(|text| text.starts_with('1')),
            secure_boot: policy(SECURE_BOOT).is_some_and(is_set) && !skips_validation(),
            sig_enforce: policy(SIG_ENFORCE).map(|text| text.starts_with(['Y', '1'])),
            // Some kernels show this to root alone. What turns it on is read too.
            locked_down: root.text(LOCKDOWN).map(|text| !text.contains("[none]")),
            unread_policy,
            unread_usage,
        }
    }

    /// Whether the running kernel itself says that it needs no signature.
    pub fn denies_enforcement(&self, release: &Release) -> bool {
        self.release.as_ref() == Some(release) && self.sig_enforce == Some(false) && self.locked_down == Some(false)
    }

    /// Whether a kernel requires signed modules on this machine. Another kernel is assumed to boot as this one did.
    pub fn enforcement(
        &self,
        release: &Release,
        config: Option<&Config>,
        traits: &BTreeSet<Trait>,
    ) -> Option<Enforcement> {
        let on = |option: &str| config.is_some_and(|config| config.enabled(option));
        // The running kernel's own word beats inference: shim can be told to ignore Secure Boot.
        let denies = |state: Option<bool>| self.release.as_ref() == Some(release) && state == Some(false);
        let forced_down =
            ["LOCK_DOWN_KERNEL_FORCE_INTEGRITY", "LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY", "LOCK_DOWN_MANDATORY"]
                .into_iter()
                .any(on);
        let can_lock_down = config.is_none() || on("SECURITY_LOCKDOWN_LSM") || on("LOCK_DOWN_KERNEL");
        let is_asked_to = self.command_line.locks_down(!traits.contains(&Trait::EarlyLockdown));
        let secure_boot_enforces = traits.contains(&Trait::SecureBootEnforces);
        let reasons = [
            (on("MODULE_SIG_FORCE"), false, "CONFIG_MODULE_SIG_FORCE"),
            (self.command_line.enforces_signatures(), false, "module.sig_enforce on its command line"),
            (self.secure_boot && on("IMA_ARCH_POLICY") && !denies(self.sig_enforce), false, "Secure Boot"),
            (self.sig_enforce == Some(true), false, "module.sig_enforce"),
            (
                self.secure_boot
                    && (secure_boot_enforces || on("LOCK_DOWN_IN_EFI_SECURE_BOOT"))
                    && !denies(self.locked_down),
                true,
                "Secure Boot",
            ),
            (forced_down || self.locked_down == Some(true) || (can_lock_down && is_asked_to), true, "lockdown"),
        ];
        reasons
            .into_iter()
            .find(|(applies, ..)| *applies)
            .map(|(_, by_lockdown_only, reason)| Enforcement { by_lockdown_only, reason })
    }

    /// The loaded modules that must go for these to be unloaded, in the order to unload them.
    pub fn unload_order(&self, names: &[Name]) -> Vec<Name> {
        let (mut order, mut seen) = (Vec::new(), Vec::new());
        let mut pending: Vec<(&Name, bool)> = names.iter().map(|name| (name, false)).collect();
        while let Some((name, users_are_done)) = pending.pop() {
            if users_are_done {
                order.push(name.clone());
            } else if !seen.contains(&name) {
                seen.push(name);
                pending.push((name, true));
                pending.extend(self.loaded.get(name).into_iter().flatten().map(|user| (user, false)));
            }
        }
        order
    }
}

impl Identity {
    pub fn of_loaded(root: &Root, name: &str) -> Identity {
        let text = |file: &str| Some(root.text(format!("/sys/module/{name}/{file}"))?.trim().to_owned());
        let note = root.read(format!("/sys/module/{name}/notes/.note.gnu.build-id"), TEXT_LIMIT);
        Identity {
            build_id: note.ok().and_then(|note| formats::build_id(&note)),
            srcversion: text("srcversion"),
            version: text("version"),
        }
    }

    /// Nothing if there is no telling: equal source versions do not cover headers or configuration.
    pub fn is(&self, module: &Module) -> Option<bool> {
        if let (Some(loaded), Some(file)) = (&self.build_id, &module.build_id) {
            return Some(loaded == file);
        }
        let differs = |loaded: &Option<String>, tag: &str| loaded.is_some() && loaded.as_deref() != module.tag(tag);
        (differs(&self.srcversion, "srcversion") || differs(&self.version, "version")).then_some(false)
    }
}
