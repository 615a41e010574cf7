//! The keys that a kernel trusts for modules, and the one that the machine's owner signs with.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::Machine;
use super::keyring::{KeyFault, Keyring};
use crate::formats::signature::{Certificate, find_certificates, is_revoked, parse_certificates};
use crate::formats::snapshot::SigningKey;
use crate::knowledge::family::{Family, KeyPair};
use crate::model::error::{Error, Result};
use crate::model::kernel::Config;
use crate::model::probe::Probe;
use crate::system::io::file::{self, Bytes, TEXT_LIMIT};
use crate::system::kernel::kernel_files::Image;

/// shim publishes each of its lists twice, and one of the two may be for root alone.
const MOKS: [&str; 2] = [
    "/sys/firmware/efi/mok-variables/MokListRT",
    "/sys/firmware/efi/efivars/MokListRT-605dab50-e046-4300-abb6-3dd810dd8b23",
];
const REVOKED_MOKS: [&str; 2] = [
    "/sys/firmware/efi/mok-variables/MokListXRT",
    "/sys/firmware/efi/efivars/MokListXRT-605dab50-e046-4300-abb6-3dd810dd8b23",
];
const MOKS_TRUSTED: &str = "/sys/firmware/efi/mok-variables/MokListTrustedRT";
const IGNORE_DB: &str = "/sys/firmware/efi/efivars/MokIgnoreDB-605dab50-e046-4300-abb6-3dd810dd8b23";
const DB: [&str; 1] = ["/sys/firmware/efi/efivars/db-d719b2cb-3d3a-4596-a3bc-dad00e67656f"];
const DBX: [&str; 1] = ["/sys/firmware/efi/efivars/dbx-d719b2cb-3d3a-4596-a3bc-dad00e67656f"];

pub struct Keys {
    pub machine: Arc<Machine>,
    pub family: &'static Family,
    pub config: Option<Arc<Config>>,
    pub image: Arc<Image>,
    pub kernel_build: Option<String>,
    pub trusts_platform: bool,
    /// With `--cert`.
    pub given: Vec<Certificate>,
    pub read: [OnceLock<Keyring>; 2],
    pub local: OnceLock<Vec<Certificate>>,
}

pub fn given(path: &Path) -> Result<Vec<Certificate>> {
    let certificates = parse_certificates(&file::read_given(path, TEXT_LIMIT)?).map_err(|error| error.in_file(path))?;
    if certificates.is_empty() { Err(Error::at(path, "has no certificate in it")) } else { Ok(certificates) }
}

/// The pairs that a fix makes. A later one is for when an earlier one's name is taken by something of no use.
fn own_pairs() -> impl Iterator<Item = KeyPair> {
    (1..100).map(|number: u32| {
        let stem =
            if number == 1 { "/root/module-signing".to_owned() } else { format!("/root/module-signing-{number}") };
        KeyPair { key: format!("{stem}.key"), certificate: format!("{stem}.der") }
    })
}

impl Keys {
    pub fn enrolled(&self) -> &Keyring {
        self.read[0].get_or_init(|| self.read_enrolled())
    }

    pub fn built_in(&self) -> &Keyring {
        self.read[1].get_or_init(|| self.read_built_in())
    }

    /// The certificates that this machine signs with, and the one in the kernel's headers. The kernel may trust none.
    pub fn local(&self) -> &[Certificate] {
        self.local.get_or_init(|| {
            let of_kernel = self.kernel_build.iter().map(|dir| format!("{dir}/certs/signing_key.x509"));
            let paths = self.local_pairs().into_iter().map(|pair| pair.certificate).chain(of_kernel);
            let saved = self.machine.saved.as_ref().and_then(|saved| saved.signing_key.as_ref()?.public.clone());
            paths.flat_map(|path| self.certificates_at(&path)).chain(saved).collect()
        })
    }

    fn add(&self, keyring: &mut Keyring, certificate: Certificate) {
        match self.is_usable(&certificate) {
            true => keyring.certificates.push(certificate),
            false => keyring.rejected.push((certificate, KeyFault::NotForCodeSigning)),
        }
    }

    /// SUSE's kernels take a key only if its certificate says that it is for signing code.
    pub fn is_usable(&self, certificate: &Certificate) -> bool {
        certificate.signs_code || !self.config.as_ref().is_some_and(|config| config.enabled("CHECK_CODESIGN_EKU"))
    }

    /// The keys that need no unpacking: those given, and those that the firmware hands over.
    fn read_enrolled(&self) -> Keyring {
        let mut keyring = match &self.machine.saved {
            Some(saved) => saved.enrolled_keys.clone(),
            None => self.of_firmware(),
        };
        self.given.iter().for_each(|certificate| self.add(&mut keyring, certificate.clone()));
        keyring
    }

    fn of_firmware(&self) -> Keyring {
        let (root, mut keyring) = (&self.machine.root, Keyring::default());
        let on = |option: &str| self.config.as_ref().map(|config| config.enabled(option));
        let trusts_platform = self.trusts_platform;
        // Without Secure Boot nothing vouches for shim's lists, and the kernel leaves them alone.
        let reads_moks = self.machine.live.secure_boot;
        let trusts_moks =
            trusts_platform || (on("INTEGRITY_MACHINE_KEYRING") == Some(true) && root.exists(MOKS_TRUSTED));
        let mut read = |is_read: bool, copies: &[&'static str]| -> Option<(&str, Bytes)> {
            let copies = copies.iter().filter(|_| is_read);
            Probe::first(copies.map(|path| root.probe_bytes(path, TEXT_LIMIT).map(|bytes| (*path, bytes))))
                .noting(&mut keyring.unread)
        };
        let trusted = [read(reads_moks && trusts_moks, &MOKS), read(trusts_platform && !root.exists(IGNORE_DB), &DB)];
        let has_any = trusted.iter().any(Option::is_some);
        let revocations = [read(has_any, &DBX), read(has_any && reads_moks, &REVOKED_MOKS)];
        for (path, bytes) in trusted.into_iter().flatten() {
            let certificates = parse_certificates(&bytes).unwrap_or_else(|error| {
                keyring.unread.push(error.in_file(path));
                Vec::new()
            });
            for certificate in certificates {
                let revokes = |(_, list): &(&str, Bytes)| {
                    is_revoked(&certificate, list, on("SYSTEM_REVOCATION_LIST") != Some(false))
                };
                match revocations.iter().flatten().any(revokes) {
                    true => keyring.rejected.push((certificate, KeyFault::Revoked)),
                    false => self.add(&mut keyring, certificate),
                }
            }
        }
        keyring
    }

    fn read_built_in(&self) -> Keyring {
        if let Some(saved) = &self.machine.saved {
            return saved.built_in_keys.clone();
        }
        let unread = |error: Error| Keyring { unread: vec![error], ..Keyring::default() };
        match self.image.unpacked().map(|unpacked| find_certificates(unpacked)) {
            Ok(certificates) if certificates.is_empty() => {
                unread(Error::new("no certificate was found in the kernel's image"))
            }
            Ok(certificates) => Keyring { certificates, ..Keyring::default() },
            Err(error) => unread(error),
        }
    }

    pub fn certificates_at(&self, path: &str) -> Vec<Certificate> {
        self.machine.root.read(path, TEXT_LIMIT).ok().and_then(|der| parse_certificates(&der).ok()).unwrap_or_default()
    }

    /// The pairs of which there is a certificate on this machine.
    pub fn local_pairs(&self) -> Vec<KeyPair> {
        let has_certificate = |pair: &KeyPair| self.machine.root.exists(&pair.certificate);
        let of_tools = self.family.signing_keys().filter(|pair| has_certificate(pair)).cloned();
        of_tools.chain(own_pairs().take_while(has_certificate)).collect()
    }

    /// The key to sign with: one that is enrolled, or one that could be, or else a new one.
    pub fn for_signing(&self) -> SigningKey {
        if let Some(saved) = self.machine.saved.as_ref().and_then(|saved| saved.signing_key.clone()) {
            return saved;
        }
        let keyring = self.enrolled();
        let usable = |KeyPair { key, certificate }: KeyPair| {
            let own = self.certificates_at(&certificate).into_iter().next().filter(|own| self.is_usable(own))?;
            let is_lost =
                self.machine.root.probe(&key).is_absent() || keyring.rejected.iter().any(|(other, _)| *other == own);
            (!is_lost).then(|| SigningKey {
                key,
                certificate,
                exists: true,
                is_enrolled: keyring.certificates.contains(&own),
                public: Some(own),
            })
        };
        let existing = self.local_pairs().into_iter().filter_map(usable).min_by_key(|found| !found.is_enrolled);
        existing.unwrap_or_else(|| {
            let free = own_pairs().find(|pair| !self.machine.root.exists(&pair.certificate));
            let KeyPair { key, certificate } = free.or(own_pairs().next()).expect("there are pairs");
            SigningKey { key, certificate, exists: false, is_enrolled: false, public: None }
        })
    }
}
