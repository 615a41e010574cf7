//! Refusals that concern the file as a whole.

use super::analysis::Analysis;
use super::{signature, stack};
use crate::diagnose::cause::{BadFile, Blocked, Cause, Effect, Linking, Problem};
use crate::loader::Refusal;
use crate::model::export::VMLINUX;
use crate::model::finding::Symbol;
use crate::model::{Name, distinct};
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::target::Target;

/// Nothing for a refusal that another cause accounts for.
pub fn problem(target: &Target, analysis: &Analysis, refusal: &Refusal) -> Option<Problem> {
    let is_for_other_kernel =
        || analysis.outcome.refusals.iter().any(|other| matches!(other, Refusal::Layout(_) | Refusal::Vermagic));
    let cause: Cause = match refusal {
        Refusal::Signature => return Some(signature::problem(target, analysis)),
        Refusal::WrongArch => BadFile::WrongArch(analysis.file.module.arch.zip(target.kernel.arch)).into(),
        Refusal::Elf(fault) => BadFile::Elf(Some(fault.clone())).into(),
        Refusal::Blacklisted => Blocked::ByCommandLine.into(),
        Refusal::ModuleNamespace(namespace) => Linking::ModuleNamespace(namespace.clone()).into(),
        // A stack that moves exports between its modules is one cause with all that it replaces.
        Refusal::DuplicateExports if stack::moved_exports(target, analysis).is_none() => {
            return Some(duplicates(analysis));
        }
        Refusal::BuiltIn => Linking::BuiltIn.into(),
        // Another kernel's BTF is only one more sign of that.
        Refusal::Btf if !is_for_other_kernel() => {
            BadFile::Btf(analysis.btf_rejection.clone().map(|rejection| rejection.reason)).into()
        }
        Refusal::StructSize
        | Refusal::Layout(_)
        | Refusal::Vermagic
        | Refusal::NoVermagic
        | Refusal::Livepatch
        | Refusal::ExportsUnflagged
        | Refusal::ExportsUnversioned
        | Refusal::Import(..)
        | Refusal::DuplicateExports
        | Refusal::Btf => return None,
    };
    Some(Problem::new(Effect::Refuses, cause))
}

fn duplicates(analysis: &Analysis) -> Problem {
    let owners = distinct(analysis.duplicates.iter().map(|(_, owner)| owner.clone()));
    let is_needed =
        |owner: &Name| owner == VMLINUX || analysis.dependencies.iter().any(|below| below.file.name == owner);
    let symbol = |(name, owner): &(Name, Name)| Symbol { provider: Some(owner.to_string()), ..Symbol::named(&**name) };
    let is_separable = !owners.iter().any(is_needed);
    Problem::new(Effect::Refuses, Linking::Duplicate { owners, is_separable })
        .symbols(analysis.duplicates.iter().map(symbol))
}

/// What comes of a checksum that modprobe could verify and the kernel cannot. It depends on which of them decompresses.
pub fn xz_check(target: &Target, file: &ModuleFile) -> Option<Effect> {
    if !file.module.has_long_xz_check || target.kernel.options.decompresses_xz != Some(true) {
        return None;
    }
    target.machine.kmod_defers_to_kernel().map_or(Some(Effect::Warns), |defers| defers.then_some(Effect::Refuses))
}
