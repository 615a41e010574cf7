//! The first step: the signature.

use super::outcome::Step;
use super::{Attempt, Keys, MissingInput, Refusal};
use crate::model::kernel::Trait;
use crate::model::signature::{Algorithm, SignatureStatus, SignatureStyle};

/// The kernel puts the loading process's name in it.
const LOCKDOWN: &str = "Lockdown: insmod: unsigned module loading is restricted; see man kernel_lockdown.7";
const EARLY_LOCKDOWN: &str = "Lockdown: insmod: Loading of untrusted modules is restricted; see man kernel_lockdown.7";

pub(super) fn check(attempt: &Attempt<'_>, step: &mut Step<'_>) {
    let kernel = attempt.kernel;
    if kernel.options.signatures == Some(false) {
        return;
    }
    let known_style = if kernel.has(Trait::Pkcs7Signatures) { SignatureStyle::Pkcs7 } else { SignatureStyle::X509 };
    let is_foreign = attempt.signature_style.is_some_and(|style| style != known_style);
    let signature = if is_foreign { &SignatureStatus::Unsupported } else { attempt.signature };
    let gives_reasons = kernel.has(Trait::SignatureReasons);
    // RHEL 8 names the module before it knows the name.
    let (name, start) = if gives_reasons { ("module", "") } else { ("(null)", "Module is ") };
    let compiler_error = match signature {
        SignatureStatus::StrayFields => Some(format!("{name}: PKCS#7 signature info has unexpected non-zero params")),
        SignatureStatus::Unsupported if attempt.signature_style != Some(SignatureStyle::Pkcs7) => {
            Some(format!("{name}: {start}not signed with expected PKCS#7 message"))
        }
        _ => None,
    };
    let complains = gives_reasons || kernel.has(Trait::EarlyLockdown);
    if let Some(line) = compiler_error.filter(|_| complains && known_style == SignatureStyle::Pkcs7) {
        step.log(line);
    }
    // These are fatal even where an unsigned module would load.
    let is_damaged = match signature {
        SignatureStatus::Malformed | SignatureStatus::StrayFields | SignatureStatus::BadDigest { .. } => true,
        SignatureStatus::Unsupported => !gives_reasons,
        _ => false,
    };
    if is_damaged {
        let ignored = (kernel.options.signatures.is_some() || kernel.enforcement.is_some()).then_some(false);
        step.refuse_unless(ignored, "CONFIG_MODULE_SIG", Refusal::Signature, None);
        return;
    }

    let Some(enforcement) = &kernel.enforcement else {
        if kernel.may_enforce && !matches!(signature, SignatureStatus::Valid { .. }) {
            return step.missing(MissingInput::Enforcement);
        }
        if attempt.module.is_signed
            && (attempt.keys != Keys::All && !matches!(signature, SignatureStatus::Valid { .. }))
        {
            step.outcome.unchecked.push("signature");
        }
        return;
    };
    let first_with = |answer: Option<bool>| kernel.first_algorithm_with(answer, attempt.signature_algorithms);
    let lacked = first_with(Some(false));
    let reason = match signature {
        SignatureStatus::Unsigned => "unsigned module",
        SignatureStatus::Unsupported => "module with unsupported crypto",
        // The kernel reads such a signature, but dropped its key at boot.
        _ if lacked == Some(Algorithm::Ecdsa) && kernel.has(Trait::EcdsaSignatures) => "module with unavailable key",
        _ if lacked.is_some() => "module with unsupported crypto",
        SignatureStatus::UnknownKey { .. } if attempt.keys == Keys::All => "module with unavailable key",
        SignatureStatus::UnknownKey { .. } => return step.missing(MissingInput::Keys),
        SignatureStatus::Unverifiable { .. } => return step.missing(MissingInput::SignatureAlgorithm),
        _ if first_with(None).is_some() => return step.missing(MissingInput::SignatureAlgorithm),
        _ => return,
    };
    let line = match enforcement.by_lockdown_only {
        true if kernel.has(Trait::EarlyLockdown) => Some(EARLY_LOCKDOWN.to_owned()),
        true => gives_reasons.then(|| LOCKDOWN.to_owned()),
        false => gives_reasons.then(|| format!("Loading of {reason} is rejected")),
    };
    step.refuse(Refusal::Signature, line);
}
