//! The keys that a kernel trusts for modules.

use std::io::ErrorKind;
use std::path::Path;

use super::file::{self, TEXT_LIMIT, unreadable};
use super::target::Target;
use crate::formats::signature::{Certificate, find_certificates, parse_certificates};
use crate::model::error::{Error, Result};
use crate::model::kernel::Trait;

const MOK_LISTS: [&str; 2] = [
    "/sys/firmware/efi/mok-variables/MokListRT",
    "/sys/firmware/efi/efivars/MokListRT-605dab50-e046-4300-abb6-3dd810dd8b23",
];
const MOKS_TRUSTED: &str = "/sys/firmware/efi/mok-variables/MokListTrustedRT";
const FIRMWARE_KEYS: &str = "/sys/firmware/efi/efivars/db-d719b2cb-3d3a-4596-a3bc-dad00e67656f";

#[derive(Clone, Default)]
pub struct Keyring {
    pub certificates: Vec<Certificate>,
    /// Why there may be more keys than these.
    pub unread: Vec<Error>,
}

pub fn given(path: &Path) -> Result<Vec<Certificate>> {
    let certificates = parse_certificates(&file::read_given(path, TEXT_LIMIT)?).map_err(|error| error.in_file(path))?;
    if certificates.is_empty() { Err(Error::at(path, "has no certificate in it")) } else { Ok(certificates) }
}

/// The keys that need no unpacking: those given, and those that the firmware hands over.
pub fn enrolled(target: &Target) -> Keyring {
    let root = target.root();
    let mut keyring = Keyring { certificates: target.extras.certificates.clone(), unread: Vec::new() };
    if let Some(saved) = &target.machine.saved {
        keyring.certificates.extend(saved.enrolled_keys.certificates.clone());
        return Keyring { unread: saved.enrolled_keys.unread.clone(), ..keyring };
    }
    // Without Secure Boot nothing vouches for these lists, and the kernel leaves them alone.
    if !target.machine.live.secure_boot {
        return keyring;
    }
    let trusts_platform = target.kernel.has(Trait::PlatformKeysTrusted);
    let has_machine_keyring = target.config.as_ref().is_some_and(|config| config.enabled("INTEGRITY_MACHINE_KEYRING"));
    let trusts_moks = trusts_platform || (has_machine_keyring && root.exists(MOKS_TRUSTED));
    let lists = [(trusts_moks, &MOK_LISTS[..]), (trusts_platform, &[FIRMWARE_KEYS])];
    for (_, copies) in lists.into_iter().filter(|(is_trusted, _)| *is_trusted) {
        let read = |path: &&str| match root.read(path, TEXT_LIMIT) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => Some(Err(unreadable(path, &error))),
            Ok(bytes) => Some(parse_certificates(&bytes).map_err(|error| error.in_file(path))),
        };
        match copies.iter().filter_map(read).min_by_key(Result::is_err) {
            Some(Ok(certificates)) => keyring.certificates.extend(certificates),
            Some(Err(error)) => keyring.unread.push(error),
            None => {}
        }
    }
    keyring
}

pub fn built_in(target: &Target) -> Keyring {
    if let Some(saved) = &target.machine.saved {
        return saved.built_in_keys.clone();
    }
    match target.image.unpacked(target.root()).map(|unpacked| find_certificates(unpacked)) {
        Ok(certificates) if certificates.is_empty() => {
            Keyring { certificates, unread: vec![Error::new("no certificate was found in the kernel's image")] }
        }
        Ok(certificates) => Keyring { certificates, unread: Vec::new() },
        Err(error) => Keyring { certificates: Vec::new(), unread: vec![error] },
    }
}
