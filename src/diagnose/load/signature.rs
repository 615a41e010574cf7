//! Tries a module's signature against the kernel's keys.

use super::analysis::Analysis;
use super::context::Context;
use crate::diagnose::cause::{BadSignature, Effect, Problem, Unknown};
use crate::diagnose::evidence::Evidence;
use crate::loader::{Keys, MissingInput};
use crate::model::signature::SignatureStatus;
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::target::Target;
use crate::system::machine::keyring::{KeyFault, Keyring};

/// The kernel's image is unpacked for its keys only where they can change the verdict, or on request. A kernel that
/// requires no signature still refuses one that does not fit, if it has the key and the algorithms.
pub fn status(context: &Context<'_>, file: &ModuleFile) -> (SignatureStatus, Keys) {
    let keys = &context.target.keys;
    let with_enrolled = || file.try_keys(&keys.enrolled().certificates);
    if let Some(every_key) = file.saved.as_ref().and_then(|saved| saved.admission.tried_every_key) {
        return (
            with_enrolled().unwrap_or_else(|| file.signature.clone()),
            if every_key { Keys::All } else { Keys::Some },
        );
    }
    let target = context.target;
    let is_enforced = target.kernel.enforcement.is_some();
    let is_wanted =
        is_enforced || (can_verify(target, file) && (context.options.verify_signatures || !target.is_untouched(file)));
    match is_wanted.then(with_enrolled).flatten() {
        None => (file.signature.clone(), Keys::NotTried),
        // An intact signature does no harm, whether or not the kernel has its key.
        Some(status @ SignatureStatus::UnknownKey { .. })
            if !is_enforced && !target.kernel.may_enforce && file.is_signed_by(keys.local()) =>
        {
            (status, Keys::All)
        }
        Some(status @ SignatureStatus::UnknownKey { .. }) => {
            let is_whole = keys.enrolled().unread.is_empty() && keys.built_in().unread.is_empty();
            let tried = if is_whole || key_fault(keys.enrolled(), file).is_some() { Keys::All } else { Keys::Some };
            (file.try_keys(&keys.built_in().certificates).unwrap_or(status), tried)
        }
        Some(status) => (status, Keys::Some),
    }
}

fn can_verify(Target { kernel, .. }: &Target, file: &ModuleFile) -> bool {
    file.module.is_signed
        && kernel.options.signatures != Some(false)
        && kernel.first_algorithm_with(Some(false), &file.signature_algorithms).is_none()
}

/// A certificate on this machine shows that it was changed, and the kernel's keys that could not be read may hold it.
pub fn changed(target: &Target, analysis: &Analysis) -> Option<Problem> {
    let (keys, file) = (&target.keys, &analysis.file);
    let is_open =
        analysis.outcome.unchecked.contains(&"signature") && can_verify(target, file) && !target.is_untouched(file);
    let is_changed = is_open && matches!(file.try_keys(keys.local())?, SignatureStatus::BadDigest { .. });
    let unread = || keys.enrolled().unread.iter().chain(&keys.built_in().unread).cloned().map(Evidence::NotRead);
    is_changed.then(|| Problem::new(Effect::Undecided, Unknown::KeyOfChanged).with(unread()))
}

/// Why the key that signed it does not count, though the machine has it.
fn key_fault(keyring: &Keyring, file: &ModuleFile) -> Option<KeyFault> {
    keyring.rejected.iter().find(|(key, _)| file.is_signed_by(std::slice::from_ref(key))).map(|(_, fault)| *fault)
}

fn not_saved(target: &Target, file: &ModuleFile) -> Option<Evidence> {
    let lacks_signature = file.saved.as_ref().is_some_and(|saved| saved.detached_signature.is_none());
    (lacks_signature && !target.keys.given.is_empty()).then_some(Evidence::SignatureNotSaved)
}

pub fn problem(target: &Target, Analysis { file, signature, .. }: &Analysis) -> Problem {
    let cause = match (signature, target.kernel.first_algorithm_with(Some(false), &file.signature_algorithms)) {
        (SignatureStatus::Malformed | SignatureStatus::StrayFields, _) => {
            return Problem::new(Effect::Refuses, BadSignature::Malformed);
        }
        (SignatureStatus::BadDigest { .. }, _) => return Problem::new(Effect::Refuses, BadSignature::Modified),
        (_, Some(lacked)) => BadSignature::Algorithm(lacked),
        (SignatureStatus::UnknownKey { signer }, _) => {
            BadSignature::Untrusted { signer: signer.clone(), fault: key_fault(target.keys.enrolled(), file) }
        }
        (SignatureStatus::Unsigned, _) => BadSignature::Unsigned,
        _ => BadSignature::UnknownKind,
    };
    let not_saved = not_saved(target, file).filter(|_| matches!(cause, BadSignature::Untrusted { .. }));
    let enforcement = target.kernel.enforcement.as_ref().map(|enforcement| Evidence::Enforcement(enforcement.reason));
    Problem::new(Effect::Refuses, cause).with(enforcement).with(not_saved)
}

pub fn unverified(target: &Target, Analysis { file, signature, .. }: &Analysis, missing: &MissingInput) -> Problem {
    let (MissingInput::Keys, SignatureStatus::UnknownKey { signer }) = (missing, signature) else {
        return Problem::new(
            Effect::Undecided,
            Unknown::Algorithm(target.kernel.first_algorithm_with(None, &file.signature_algorithms)),
        );
    };
    let unread = target.keys.enrolled().unread.iter().chain(&target.keys.built_in().unread).cloned();
    Problem::new(Effect::Undecided, Unknown::Keys(signer.clone()))
        .with(unread.map(Evidence::NotRead))
        .with(not_saved(target, file))
}
