//! The fixes that sign a module, or enroll the key that did.

use std::path::Path;

use super::install::{self, Site};
use super::kinds::{Action, Remedy};
use crate::formats::snapshot::SigningKey;
use crate::model::command::Command;
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::target::Target;

/// Given on standard input, since RHEL 7's openssl has no `-addext`. SUSE's kernels want the codeSigning usage.
const CERTIFICATE_CONFIG: [&str; 11] = [
    "[req]",
    "prompt=no",
    "distinguished_name=name",
    "x509_extensions=usage",
    "[name]",
    "CN=Module signing key",
    "[usage]",
    "basicConstraints=CA:TRUE",
    "extendedKeyUsage=codeSigning",
    "subjectKeyIdentifier=hash",
    "authorityKeyIdentifier=keyid:always",
];

fn import_key(certificate: &str) -> Command {
    Command::new(["mokutil", "--import", certificate])
}

/// Only under Secure Boot does the kernel take keys from shim.
pub fn enroll(target: &Target, file: &ModuleFile, signer: &str) -> Option<Remedy> {
    let keys = Some(&target.keys).filter(|_| target.machine.live.secure_boot)?;
    if let Some(usual) = Some(keys.for_signing()).filter(|usual| file.is_signed_by(usual.public.as_slice())) {
        return Some(Remedy::new(Action::Enroll).run(import_key(&usual.certificate)));
    }
    match keys
        .local_pairs()
        .into_iter()
        .map(|pair| pair.certificate)
        .find(|path| file.is_signed_by(&keys.certificates_at(path)))
    {
        Some(path) => keys
            .certificates_at(&path)
            .iter()
            .any(|own| keys.is_usable(own))
            .then(|| Remedy::new(Action::Enroll).run(import_key(&path))),
        None => Some(Remedy::new(Action::EnrollVendorKey(signer.to_owned()))),
    }
}

/// Each file is made only if it is absent when the command runs, since modcheck may not be able to see it.
fn make_key(SigningKey { key, certificate, .. }: &SigningKey) -> [Command; 2] {
    let generate =
        Command::default().syntax("( umask 077 &&").args(["openssl", "genrsa", "-out", key, "2048"]).syntax(")");
    let request = ["openssl", "req", "-config", "/dev/stdin", "-new", "-x509", "-sha256", "-days", "36500"];
    let certify = Command::new(request).args(["-key", key, "-outform", "DER", "-out", certificate]);
    let certify = Command::new(["printf", "%s\\n"]).args(CERTIFICATE_CONFIG).join("|", certify);
    [generate.only_if(Command::is_absent(key)), certify.only_if(Command::is_absent(certificate))]
}

/// The signature goes inside the compression.
fn decompress(path: &Path, is_link: bool) -> Option<Command> {
    // These tools refuse a link, such as one in weak-updates. Forced, they replace it and leave its target.
    let option = if is_link { "-df" } else { "-d" };
    let command = match path.extension()?.to_str()? {
        "xz" => Command::new(["xz", option]),
        "gz" => Command::new(["gzip", option]),
        "zst" => Command::new(["zstd", option, "--rm"]),
        _ => return None,
    };
    Some(command.arg(path).only_if(Command::is_absent(path.with_extension(""))))
}

pub fn sign(target: &Target, file: &ModuleFile) -> Vec<Remedy> {
    let root = target.root();
    if file.is_in_tree() {
        return vec![install::in_tree_again(target, &file.name)];
    }
    if !target.machine.live.secure_boot {
        let reason = target.kernel.enforcement.as_ref().map_or("enforcement", |enforcement| enforcement.reason);
        return vec![Remedy::new(Action::SignWithKernelKey), Remedy::new(Action::BootWithout(reason))];
    }
    let Some((path, build)) = file.command_path(root).zip(install::kernel_build(target)) else {
        return vec![Remedy::new(Action::SignInPackage), Remedy::new(Action::InstallThenSign)];
    };
    let key = target.keys.for_signing();
    let unpack = decompress(&path, file.is_installed() && root.link_at(&path).is_some());
    let plain = if unpack.is_some() { path.with_extension("") } else { path };
    let reindex = (unpack.is_some() && file.is_installed()).then(|| Site::on(target).depmod());
    let remedy = Remedy::new(Action::Sign { is_enrolled: key.is_enrolled })
        .run_all(install::missing_headers(target))
        .run_all((!key.exists).then(|| make_key(&key)).into_iter().flatten())
        .run_all(unpack)
        // Before the signing, so that modprobe finds the file even if that fails.
        .run_all(reindex)
        .run(Command::new([&format!("{build}/scripts/sign-file"), "sha256", &key.key, &key.certificate]).arg(plain))
        .run_all((!key.is_enrolled).then(|| import_key(&key.certificate)));
    vec![remedy]
}
