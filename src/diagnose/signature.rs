//! Tries a module's signature against the kernel's keys, and says what to do about a refusal.

use super::install;
use super::judge::{Case, Judge};
use super::rebuild::Rebuild;
use crate::formats::signature::{Certificate, parse_certificates, verify};
use crate::loader::{Gap, Keys};
use crate::model::command::Command;
use crate::model::finding::{Code, Finding, Fix};
use crate::model::signature::SignatureStatus;
use crate::system::file::TEXT_LIMIT;
use crate::system::module_file::ModuleFile;
use crate::system::target::Target;

/// The private key and certificate that DKMS makes, and those that Ubuntu's shim-signed makes for it.
const LOCAL_KEYS: [(&str, &str); 2] = [
    ("/var/lib/dkms/mok.key", "/var/lib/dkms/mok.pub"),
    ("/var/lib/shim-signed/mok/MOK.priv", "/var/lib/shim-signed/mok/MOK.der"),
];

/// The kernel's image is unpacked for its keys only where they can change the verdict, or on request.
pub fn status(judge: &Judge<'_>, file: &ModuleFile) -> (SignatureStatus, Keys) {
    let target = judge.target;
    let is_wanted = target.kernel.enforcement.is_some() || judge.policy.verify_signatures;
    let needs_a_key = matches!(file.signature, SignatureStatus::UnknownKey { .. });
    let Some(bytes) = (is_wanted && needs_a_key).then(|| file.contents(target.root())).flatten() else {
        return (file.signature.clone(), Keys::NotTried);
    };
    let enrolled = target.enrolled_keys();
    let status = verify(&bytes, &enrolled.certificates);
    if !matches!(status, SignatureStatus::UnknownKey { .. }) {
        return (status, Keys::Some);
    }
    let built_in = target.built_in_keys();
    let keys = if enrolled.unread.is_empty() && built_in.unread.is_empty() { Keys::All } else { Keys::Some };
    (verify(&bytes, &built_in.certificates), keys)
}

pub fn finding(judge: &Judge<'_>, case: &Case) -> Finding {
    let target = judge.target;
    let refused = |message: &str| {
        let reason = target.kernel.enforcement.as_ref().map(|enforcement| enforcement.reason);
        Finding::error(Code::Signature, message)
            .details(reason.map(|reason| format!("It does so because of {reason}.")))
    };
    let damaged = |message: &str| {
        let finding =
            Finding::error(Code::Signature, message).detail("That is refused even where no signature is needed.");
        Rebuild::of_case(judge, case).mend(finding)
    };
    let lacked = target.kernel.first_algorithm_with(Some(false), &case.file.signature_algorithms);
    match &case.signature {
        SignatureStatus::Malformed | SignatureStatus::StrayFields => damaged("its signature is malformed"),
        SignatureStatus::BadDigest { .. } => damaged("it was changed after it was signed"),
        _ if lacked.is_some() => refused("the kernel insists on a signature, and cannot verify this kind")
            .details(
                lacked.map(|algorithm| format!("It uses {algorithm}, which this kernel does not take in a signature.")),
            )
            .fixes(sign(target, &case.file)),
        SignatureStatus::UnknownKey { signer } => {
            refused("its key is not trusted, and the kernel insists on a trusted signature")
                .detail(format!("It was signed by \"{signer}\"."))
                .fixes(enrol(target, &case.file, signer))
                .fixes(sign(target, &case.file))
                .note("If the kernel does trust that key, give its certificate with --cert FILE.")
        }
        SignatureStatus::Unsigned => {
            refused("it is not signed, and the kernel insists on a signature").fixes(sign(target, &case.file))
        }
        _ => refused("its signature is of a kind that this kernel does not know").fixes(sign(target, &case.file)),
    }
}

pub fn unverified(judge: &Judge<'_>, case: &Case, gap: &Gap) -> Finding {
    let missing = |message: &str| Finding::warning(Code::EvidenceMissing, message);
    let (Gap::Keys, SignatureStatus::UnknownKey { signer }) = (gap, &case.signature) else {
        let doubt = match judge.target.kernel.first_algorithm_with(None, &case.file.signature_algorithms) {
            Some(algorithm) => format!("nothing shows whether it can verify one with {algorithm}"),
            None => "modcheck does not know this one's algorithm".to_owned(),
        };
        return missing(&format!("the kernel insists on a signature, and {doubt}"))
            .fix(Fix::new("try the load on a spare machine, or sign the module with RSA and SHA-256"));
    };
    let keyrings = [judge.target.enrolled_keys(), judge.target.built_in_keys()];
    missing("the kernel insists on a trusted signature, and not all of its keys could be read")
        .detail(format!("It was signed by \"{signer}\"."))
        .details(keyrings.iter().flat_map(|keyring| &keyring.unread).map(|error| format!("Not read: {error}.")))
        .fix(Fix::new("run modcheck as root, or give the trusted certificate with --cert FILE"))
}

fn certificates_at(target: &Target, path: &str) -> Vec<Certificate> {
    target.root().read(path, TEXT_LIMIT).ok().and_then(|der| parse_certificates(&der).ok()).unwrap_or_default()
}

fn import_key(certificate: &str) -> Command {
    Command::new(["mokutil", "--import", certificate])
}

/// Only under Secure Boot does the kernel take keys from the firmware.
fn enrol(target: &Target, file: &ModuleFile, signer: &str) -> Option<Fix> {
    let bytes = file.contents(target.root()).filter(|_| target.machine.live.secure_boot)?;
    let signed_it =
        |path: &&str| matches!(verify(&bytes, &certificates_at(target, path)), SignatureStatus::Valid { .. });
    Some(match LOCAL_KEYS.iter().map(|(_, certificate)| *certificate).find(signed_it) {
        Some(certificate) => Fix::new("enrol its key, and confirm that at the next boot").run(import_key(certificate)),
        None => {
            Fix::new(format!("get the certificate of \"{signer}\" from the vendor, and enrol it with mokutil --import"))
        }
    })
}

fn sign(target: &Target, file: &ModuleFile) -> Vec<Fix> {
    let root = target.root();
    if file.is_stock() {
        return vec![install::kernel_again(target)];
    }
    if !target.machine.live.secure_boot {
        let reason = target.kernel.enforcement.as_ref().map_or("enforcement", |enforcement| enforcement.reason);
        return vec![
            Fix::new(
                "have it signed with the key that this kernel was built with; without Secure Boot it trusts no other",
            ),
            Fix::new(format!("boot a kernel without {reason}")),
        ];
    }
    let existing = LOCAL_KEYS.iter().find(|(_, certificate)| root.exists(certificate));
    let (key, certificate) = existing.copied().unwrap_or(("/root/module-signing.key", "/root/module-signing.der"));
    let is_enrolled =
        certificates_at(target, certificate).iter().any(|own| target.enrolled_keys().certificates.contains(own));
    let mut fix = Fix::new(match is_enrolled {
        true => "sign it with your key, which is enrolled",
        false => "sign it with a key of your own, enrol that key, and confirm that at the next boot",
    });
    if !root.exists(certificate) {
        let request = ["openssl", "req", "-new", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "36500"];
        let files = ["-subj", "/CN=Module signing key", "-keyout", key, "-outform", "DER", "-out", certificate];
        fix = fix.run(Command::new(request).args(files));
    }
    // The signature goes inside the compression.
    let path = file.command_path(root).to_string_lossy().into_owned();
    let (plain, suffix) =
        path.rsplit_once(".ko").map_or((path.clone(), ""), |(stem, suffix)| (format!("{stem}.ko"), suffix));
    // These tools refuse a link, such as one in weak-updates. Forced, they replace it and leave its target.
    let is_link = file.is_installed() && root.link_at(std::path::Path::new(&path)).is_some();
    let decompress = if is_link { "-df" } else { "-d" };
    let unpack = match suffix {
        ".xz" => Some(Command::new(["xz", decompress, &path])),
        ".gz" => Some(Command::new(["gzip", decompress, &path])),
        ".zst" => Some(Command::new(["zstd", decompress, "--rm", &path])),
        _ => None,
    };
    let reindex = (unpack.is_some() && file.is_installed()).then(|| install::depmod(target));
    let tool = format!("{}/scripts/sign-file", super::rebuild::kernel_build(target));
    let fix = (fix.run_all(super::rebuild::missing_headers(target)).run_all(unpack))
        .run(Command::new([&tool, "sha256", key, certificate, &plain]))
        .run_all(reindex)
        .run_all((!is_enrolled).then(|| import_key(certificate)));
    vec![fix]
}
