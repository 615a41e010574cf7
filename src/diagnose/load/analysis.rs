//! One module's way through the loader, and the causes that hold whenever it is loaded.

use std::sync::Arc;

use super::resolve::Origin;
use crate::diagnose::cause::Problem;
use crate::formats::btf::BtfRejection;
use crate::loader::{Lookup, Outcome, recorded_crc};
use crate::model::finding::Symbol;
use crate::model::kernel::Kernel;
use crate::model::module::Import;
use crate::model::report::Verdict;
use crate::model::signature::SignatureStatus;
use crate::model::{Name, Set};
use crate::system::kernel::module_file::ModuleFile;

pub struct Analysis {
    pub file: Arc<ModuleFile>,
    pub provenance: Provenance,
    /// One of each for each import. [`Analysis::bindings`] joins them.
    pub origins: Vec<Origin>,
    pub lookups: Vec<Lookup>,
    pub dependencies: Vec<Arc<Analysis>>,
    /// Exports that are taken, each with its owner.
    pub duplicates: Vec<(Name, Name)>,
    pub signature: SignatureStatus,
    pub btf_rejection: Option<BtfRejection>,
    /// As if every dependency loaded, so that the module's own faults show. The log is the real one.
    pub outcome: Outcome,
    pub problems: Vec<Problem>,
    /// What its users inherit.
    pub verdict: Verdict,
    /// The module below it whose fault that verdict is, if it is not its own.
    pub failed_dependency: Option<Arc<Analysis>>,
    /// It and all below it are in the in-tree places.
    pub is_all_in_tree: bool,
}

/// Whether a module came with the kernel. A copy of one that did is in-tree too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    InTree,
    OutOfTree,
}

/// An undefined symbol, and the export that it binds to.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    pub import: &'a Import,
    pub export: &'a Lookup,
    pub origin: &'a Origin,
}

impl<'a> Binding<'a> {
    /// The module that exports it, or `vmlinux`.
    pub fn owner(&self) -> Option<&'a Name> {
        if let Lookup::Found { owner, .. } = self.export { Some(owner) } else { None }
    }

    pub fn is_from(&self, provider: &Arc<ModuleFile>) -> bool {
        self.origin.file().is_some_and(|file| Arc::ptr_eq(file, provider))
    }
}

impl Analysis {
    pub fn new(file: &Arc<ModuleFile>) -> Analysis {
        Analysis {
            file: Arc::clone(file),
            provenance: Provenance::OutOfTree,
            origins: Vec::new(),
            lookups: Vec::new(),
            dependencies: Vec::new(),
            duplicates: Vec::new(),
            signature: SignatureStatus::Unsigned,
            btf_rejection: None,
            outcome: Outcome::default(),
            problems: Vec::new(),
            verdict: Verdict::Unknown,
            failed_dependency: None,
            is_all_in_tree: false,
        }
    }

    pub fn is_in_tree(&self) -> bool {
        self.provenance == Provenance::InTree
    }

    /// `position` is the import's, as the loader gives it.
    pub fn binding(&self, position: usize) -> Binding<'_> {
        Binding {
            import: &self.file.module.imports[position],
            export: &self.lookups[position],
            origin: &self.origins[position],
        }
    }

    pub fn bindings(&self) -> impl Iterator<Item = Binding<'_>> {
        (0..self.origins.len()).map(|position| self.binding(position))
    }

    pub fn symbol(&self, kernel: &Kernel, binding: Binding<'_>) -> Symbol {
        Symbol {
            wanted: recorded_crc(kernel, &self.file.module, binding.import.recorded).map(|crc| crc.to_string()),
            found: binding.export.crc().map(|crc| crc.to_string()),
            provider: binding.owner().map(Name::to_string),
            provider_path: binding.origin.file().map(|file| file.display.clone()),
            ..Symbol::named(&*binding.import.name)
        }
    }

    /// The dependencies that it cannot do without: those with an import that is not weak.
    pub fn needed(&self) -> impl Iterator<Item = &Arc<Analysis>> {
        let needs = |below: &&Arc<Analysis>| {
            self.bindings().any(|binding| !binding.import.weak && binding.is_from(&below.file))
        };
        self.dependencies.iter().filter(needs)
    }

    /// The module whose own fault the verdict is.
    pub fn root(self: &Arc<Analysis>) -> &Arc<Analysis> {
        self.failed_dependency.as_ref().unwrap_or(self)
    }

    /// The files of all that it needs, directly or not.
    pub fn files_below(&self) -> Vec<&Arc<ModuleFile>> {
        with_all_below(&self.dependencies).into_iter().map(|below| &below.file).collect()
    }
}

/// These modules and all that they need, each once.
pub fn with_all_below<'a>(modules: impl IntoIterator<Item = &'a Arc<Analysis>>) -> Vec<&'a Arc<Analysis>> {
    let mut found: Vec<&Arc<Analysis>> = modules.into_iter().collect();
    let mut seen: Set<*const ModuleFile> = found.iter().map(|module| Arc::as_ptr(&module.file)).collect();
    let mut next = 0;
    while let Some(module) = found.get(next).copied() {
        found.extend(module.dependencies.iter().filter(|below| seen.insert(Arc::as_ptr(&below.file))));
        next += 1;
    }
    found
}
