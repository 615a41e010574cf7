//! What a module file shows of the headers that it was compiled with, and of its signature.

use super::module_file::ModuleFile;
use crate::formats::btf::{self, Base, BtfRejection};
use crate::formats::signature::{Certificate, verify};
use crate::formats::{dwarf, warn_sites};
use crate::knowledge::provider::Provider;
use crate::model::evidence::{HEADERS_TAG, WarnSite};
use crate::model::signature::SignatureStatus;
use crate::model::types::Layouts;

impl ModuleFile {
    pub fn has_types(&self) -> bool {
        self.module.has_btf || self.module.has_dwarf
    }

    /// The layouts of a provider's structures in this module: from BTF, which is quick, and from DWARF.
    pub fn layouts(&self, release: &str, record: &Provider, base: Option<&Base<'_>>) -> Layouts {
        if let Some(saved) = &self.saved {
            return saved.evidence().layouts.get(&record.name).cloned().unwrap_or_default();
        }
        let Some(bytes) = self.has_types().then(|| self.contents()).flatten() else {
            return Layouts::default();
        };
        let wanted = |name: &str| record.devel.types.matches(name);
        // Split BTF is numbered after one exact build of the kernel. Over any other it reads as nonsense.
        let base = base.filter(|_| self.module.built_for() == Some(release));
        let is_readable = !btf::needs_base(&bytes) || base.is_some_and(|base| btf::validate(&bytes, base).is_ok());
        let from_btf = is_readable.then(|| btf::layouts(&bytes, base, &wanted).ok()).flatten();
        let mut layouts = from_btf.unwrap_or_default();
        // BTF can hide one object's layouts among the others', which matters in a user of the provider.
        if layouts.is_empty() || !(self.is_in_tree() || record.modules.matches(&self.name)) {
            layouts.merge(dwarf::layouts(&bytes, &wanted).unwrap_or_default());
        }
        layouts
    }

    /// Whether the kernel will take its BTF. Nothing if there is no telling.
    pub fn btf_admission(&self, base: Option<&Base<'_>>) -> Option<Result<(), BtfRejection>> {
        match &self.saved {
            Some(saved) => saved.admission.btf.clone(),
            None => Some(btf::validate(&self.contents()?, base?)),
        }
    }

    /// What a kernel that trusts these keys makes of a signature that needs one. Nothing if it cannot be tried.
    pub fn try_keys(&self, keys: &[Certificate]) -> Option<SignatureStatus> {
        let SignatureStatus::UnknownKey { signer } = &self.signature else { return None };
        match &self.saved {
            Some(saved) => Some(saved.detached_signature.as_ref()?.verify(signer.clone(), keys)),
            None => Some(verify(&self.contents()?, keys)),
        }
    }

    pub fn is_signed_by(&self, keys: &[Certificate]) -> bool {
        matches!(self.try_keys(keys), Some(SignatureStatus::Valid { .. }))
    }

    pub fn warn_sites(&self) -> Vec<WarnSite> {
        if let Some(saved) = &self.saved {
            return saved.evidence().warnings.clone();
        }
        self.contents().map(|bytes| warn_sites::read(&bytes)).unwrap_or_default()
    }

    /// Where the compiler found the provider's main header, for each object that was built with modcheck's settings.
    pub fn headers_in_tags(&self, record: &Provider) -> Vec<String> {
        let header = record.main_header().unwrap_or_default();
        let path = |tag: &str| Some(format!("{}/{}", tag.split_once("/../")?.0, header.rsplit('/').next()?));
        self.module.tags(HEADERS_TAG).filter_map(path).filter(|path| path.ends_with(&header)).collect()
    }

    pub fn headers_in_dwarf(&self) -> Vec<String> {
        if let Some(saved) = &self.saved {
            return saved.evidence().headers.clone();
        }
        let bytes = self.module.has_dwarf.then(|| self.contents()).flatten();
        bytes.and_then(|bytes| dwarf::header_paths(&bytes).ok()).unwrap_or_default()
    }
}
