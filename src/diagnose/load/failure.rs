//! The imports that the kernel will not resolve. Each is claimed by exactly one cause.

use super::analysis::{Analysis, Binding};
use crate::diagnose::cause::{Cause, Effect, Problem};
use crate::diagnose::evidence::Evidence;
use crate::loader::{ImportFault, Refusal, VersionFault, recorded_crc};
use crate::model::Name;
use crate::model::export::{Crc, VMLINUX};
use crate::model::finding::Symbol;
use crate::system::kernel::target::Target;

pub struct Failure<'a> {
    pub binding: Binding<'a>,
    pub fault: ImportFault,
    /// The module that exports it or, if none does, the in-tree one that did.
    pub owner: Option<Name>,
    pub wanted: Option<Crc>,
    /// The CRC in the in-tree copy of its provider.
    in_tree: Option<Crc>,
    symbol: Symbol,
}

pub struct Failures<'a>(pub Vec<Failure<'a>>);

impl<'a> Failure<'a> {
    fn new(target: &Target, analysis: &'a Analysis, binding: Binding<'a>, fault: ImportFault) -> Failure<'a> {
        let (module, import) = (&analysis.file.module, binding.import);
        let in_table = target.exports.get(&import.name).map(|row| (row.module(), row.crc));
        let of_in_tree_copy = || {
            let names = binding.owner().cloned().into_iter().chain(module.depends());
            let mut copies = names.filter_map(|name| target.inventory.in_tree_copy(&name));
            copies.find_map(|file| Some((file.name.clone(), file.export(&import.name)?.crc)))
        };
        let (in_tree_owner, in_tree) = in_table.or_else(of_in_tree_copy).unzip();
        let mut symbol = analysis.symbol(&target.kernel, binding);
        symbol.kernel_own = in_tree.flatten().filter(|_| !binding.origin.is_in_tree()).map(|crc| crc.to_string());
        let (owner, wanted) =
            (binding.owner().cloned().or(in_tree_owner), recorded_crc(&target.kernel, module, import.recorded));
        Failure { binding, fault, owner, wanted, in_tree: in_tree.flatten(), symbol }
    }

    pub fn name(&self) -> &'a str {
        &self.binding.import.name
    }

    pub fn differs(&self) -> bool {
        self.fault == ImportFault::Version(VersionFault::Differs)
    }

    pub fn is_absent(&self) -> bool {
        self.fault == ImportFault::Absent
    }

    pub fn is_from_in_tree(&self) -> bool {
        self.binding.origin.is_in_tree()
    }

    pub fn is_from_vmlinux(&self) -> bool {
        self.is_from_in_tree() && self.owner.as_ref().is_none_or(|owner| owner == VMLINUX)
    }

    /// Whether it was built against the in-tree copy of its provider.
    pub fn wants_in_tree(&self) -> bool {
        self.wanted.is_some() && self.wanted == self.in_tree
    }
}

impl<'a> Failures<'a> {
    pub fn of(target: &Target, analysis: &'a Analysis) -> Failures<'a> {
        let failure = |refusal: &Refusal| match refusal {
            Refusal::Import(position, fault) => {
                Some(Failure::new(target, analysis, analysis.binding(*position), *fault))
            }
            _ => None,
        };
        Failures(analysis.outcome.refusals.iter().filter_map(failure).collect())
    }

    pub fn take(&mut self, is_claimed: impl Fn(&Failure<'a>) -> bool) -> Failures<'a> {
        Failures(self.0.extract_if(.., |failure| is_claimed(failure)).collect())
    }

    pub fn owners(&self) -> Vec<Name> {
        crate::model::distinct(self.0.iter().filter_map(|failure| failure.owner.clone()))
    }

    pub fn symbols(&self) -> Vec<Symbol> {
        let mut symbols: Vec<Symbol> = self.0.iter().map(|failure| failure.symbol.clone()).collect();
        symbols.sort_by(|a, b| a.name.cmp(&b.name));
        symbols
    }

    /// How many they are, `against` which files, and which `in_tree` modules they would all match.
    pub fn tally(&self, analysis: &Analysis, against: Vec<String>, in_tree: Vec<Name>) -> Option<Evidence> {
        let (total, absent) = (analysis.origins.len(), self.0.iter().filter(|failure| failure.is_absent()).count());
        (!self.0.is_empty()).then(|| Evidence::Imports {
            total,
            differing: self.0.len() - absent,
            absent,
            against,
            in_tree,
        })
    }

    /// A refusal over these imports.
    pub fn refused(&self, cause: impl Into<Cause>) -> Problem {
        Problem::new(Effect::Refuses, cause).symbols(self.symbols())
    }

    /// The same, with their number as its evidence.
    pub fn counted(&self, analysis: &Analysis, cause: impl Into<Cause>) -> Problem {
        self.refused(cause).with(self.tally(analysis, Vec::new(), Vec::new()))
    }
}
