//! What a snapshot keeps of each installed module: all that the loader and the header checks read from its bytes.

use rayon::prelude::*;

use super::writer::SnapshotWriter;
use crate::formats::btf::Base;
use crate::formats::signature::{Certificate, detach, verify};
use crate::formats::snapshot::{Admission, SavedEvidence, SavedFacts, SavedModule};
use crate::knowledge::provider::Provider;
use crate::model::error::{Error, Result};
use crate::model::export::VMLINUX;
use crate::model::module::Module;
use crate::model::signature::SignatureStatus;
use crate::system::kernel::inventory::Installed;
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::target::Target;

pub fn keep(target: &Target, writer: &mut SnapshotWriter<'_>) -> Result<()> {
    let inventory = &target.inventory;
    let base = target.btf(true).and_then(|btf| Base::parse(btf).ok());
    let keyrings = [target.keys.enrolled(), target.keys.built_in()];
    let reader = Reader {
        target,
        base: base.as_ref(),
        keys: keyrings.iter().flat_map(|keyring| keyring.certificates.clone()).collect(),
        has_every_key: keyrings.iter().all(|keyring| keyring.unread.is_empty()),
    };
    // Recognizing a stack reads files in parallel, which must not start inside the loop below.
    target.stacks();
    let copies: Vec<&Installed> =
        inventory.all_selected().flat_map(|selected| inventory.copies(&selected.name)).collect();
    let saved: Vec<Result<SavedModule>> = copies.par_iter().with_max_len(8).map(|copy| reader.save(copy)).collect();
    for (copy, saved) in copies.iter().zip(saved) {
        let saved = saved.map_err(|error| Error::new(format!("{error}, so the snapshot would be incomplete")))?;
        let path = inventory.path_of(&copy.relative);
        let resolved =
            writer.follow(&path).ok_or_else(|| Error::at(path, "a snapshot cannot hold a name that is not UTF-8"))?;
        writer.snapshot.modules.insert(resolved, saved);
    }
    inventory.dangling.iter().for_each(|link| _ = writer.follow(&link.path));
    Ok(())
}

struct Reader<'a> {
    target: &'a Target,
    base: Option<&'a Base<'a>>,
    keys: Vec<Certificate>,
    has_every_key: bool,
}

impl Reader<'_> {
    fn save(&self, copy: &Installed) -> Result<SavedModule> {
        let target = self.target;
        let file = target.inventory.open(copy)?;
        let came_with_kernel = file.is_in_tree() && file.module.built_for() == Some(&target.name);
        let needs_keys = target.kernel.enforcement.is_some()
            || (file.module.is_signed && !target.is_untouched(&file))
            || !came_with_kernel;
        let verified = needs_keys.then(|| Some(verify(&file.contents()?, &self.keys))).flatten();
        let tried_earlier = file.saved.as_ref().and_then(|saved| saved.admission.tried_every_key);
        let admission = Admission {
            tried_every_key: verified.as_ref().map(|_| self.has_every_key).or(tried_earlier),
            btf: (file.module.has_btf && !came_with_kernel).then(|| file.btf_admission(self.base)).flatten(),
        };
        let lacks_key = matches!(verified, Some(SignatureStatus::UnknownKey { .. }));
        let detached_signature = (lacks_key.then(|| detach(&file.contents()?)).flatten())
            .or_else(|| file.saved.as_ref()?.detached_signature.clone());
        let mut signature = verified.unwrap_or_else(|| file.signature.clone());
        if let Some(signer) = signature.signer_mut() {
            "a key whose name the snapshot leaves out".clone_into(signer);
        }
        let mut module = file.module.clone();
        module.info.retain(|(tag, _)| tag != "author");
        let left_out = if came_with_kernel { self.shrink(&mut module) } else { String::new() };
        let kernel_imports = file.saved.as_ref().map_or(Some(left_out), |saved| saved.kernel_imports.clone());
        let facts = SavedFacts {
            module,
            signature,
            signature_style: file.signature_style,
            signature_algorithms: file.signature_algorithms.clone(),
            admission,
            kernel_imports,
            detached_signature,
        };
        let size = target.root().stat(&file.display).map_or(0, |stat| stat.size);
        Ok(SavedModule::new(size, &facts, self.evidence(&file).as_ref()))
    }

    /// Most of a snapshot would be the in-tree modules agreeing with the kernel proper, which no provider changes.
    /// Returns the names of the imports that it takes out, between spaces.
    fn shrink(&self, module: &mut Module) -> String {
        module.build_id = None;
        module.info.retain(|(tag, _)| tag != "description" && tag != "srcversion");
        let is_in_tree = |name: &str| self.target.inventory.selected(name).is_some_and(|copy| copy.is_in_tree_path);
        let is_plain = module.faults.is_empty() && module.depends().all(|name| is_in_tree(&name));
        let Some(table) = self.target.exports.symbols().filter(|_| is_plain) else { return String::new() };
        let agreeing = module.imports.extract_if(.., |import| {
            table.get(&import.name).is_some_and(|row| row.owner == VMLINUX && row.crc == import.recorded.either())
        });
        let mut names: Vec<_> = agreeing.map(|import| import.name).collect();
        names.sort_unstable();
        names.join(" ")
    }

    fn evidence(&self, file: &ModuleFile) -> Option<SavedEvidence> {
        let target = self.target;
        // An in-tree module matters here only as a sample of the kernel's headers, or if it rests on a replaced one.
        let is_replaced = |name: &str| target.inventory.copies(name).iter().any(|copy| !copy.is_in_tree_path);
        let is_suspect = !file.is_in_tree()
            || target.kernel.modversions == Some(false)
            || file.module.depends().any(|name| is_replaced(&name));
        let is_concerned = |record: &&Provider| {
            let uses_it = file.module.depends().any(|name| record.modules.matches(&name));
            record.replaces_headers() && (record.modules.matches(&file.name) || (is_suspect && uses_it))
        };
        let records: Vec<&Provider> =
            target.database.providers().map(|record| &**record).filter(is_concerned).collect();
        if records.is_empty() && file.is_in_tree() && !is_replaced(&file.name) {
            return None;
        }
        let layouts = |record: &&Provider| (record.name.clone(), file.layouts(&target.name, record, self.base));
        let dirs = || records.iter().flat_map(|record| &record.devel.replaced_headers);
        let is_in_dirs = |path: &str| dirs().any(|dir| path.contains(dir));
        let mut evidence = SavedEvidence { layouts: records.iter().map(layouts).collect(), ..SavedEvidence::default() };
        evidence.warnings = file.warn_sites();
        evidence.warnings.retain(|site| site.file.contains("include/") || is_in_dirs(&site.file));
        if !records.is_empty() && !file.is_in_tree() {
            evidence.headers = file.headers_in_dwarf().into_iter().filter(|path| is_in_dirs(path)).collect();
        }
        Some(evidence)
    }
}
