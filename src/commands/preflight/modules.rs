//! From each package's fate to a diagnosis of each module that the machine has or needs.

use std::cell::LazyCell;

use super::fates::Fate;
use crate::build::added::{Added, Maker};
use crate::diagnose::cause::{Assumption, Build, Cause, Effect, Problem};
use crate::diagnose::diagnosis::Diagnosis;
use crate::diagnose::evidence::Evidence;
use crate::diagnose::load::analyzer::Analyzer;
use crate::diagnose::load::context::Options;
use crate::diagnose::load::of_file;
use crate::diagnose::package::cause::Package;
use crate::diagnose::upgrade::cause::Upgrade;
use crate::diagnose::upgrade::in_tree;
use crate::model::log::{BuildFault, DkmsPackage};
use crate::model::report::Verdict;
use crate::model::{Map, Name, distinct};
use crate::system::kernel::target::Target;
use crate::system::machine::needs::Needs;

/// The package of in-tree modules, whatever the distribution calls it.
const KERNEL: &str = "kernel";

pub struct Modules<'t> {
    pub target: &'t Target,
    /// The same with every module that will be linked or built. It requires no signature of those of a trial.
    pub after: &'t Target,
    pub present: Option<&'t Target>,
    pub needs: &'t Needs,
    pub left: &'t Map<Name, Problem>,
    pub options: Options,
}

impl<'t> Modules<'t> {
    pub fn of_package(&self, analyzer: &Analyzer<'t>, added: &Added, fate: &Fate) -> Vec<Diagnosis<'t>> {
        let is_used = |name: &Name| self.needs.by_module.contains_key(name);
        let is_skipped = !added.modules.iter().any(|name| is_used(name) && !self.target.inventory.has(name));
        let of_module = |name: Name| {
            let copy = self.after.inventory.selected(&name).filter(|copy| !copy.is_in_tree_path);
            let is_made = fate.has_modules && (fate.built.is_empty() || fate.built.contains(&name));
            let mut diagnosis = match copy.filter(|_| is_made).map(|copy| self.after.inventory.open(copy)) {
                Some(Ok(file)) => of_file(analyzer, &file),
                Some(Err(error)) => {
                    Diagnosis::new(self.target, &name, vec![Problem::new(Effect::Undecided, Upgrade::NotTried(error))])
                }
                None => Diagnosis::new(self.target, &name, self.why_absent(&name, added, fate, is_skipped)?),
            };
            // The kernel's installation runs depmod.
            diagnosis.problems.retain(|it| {
                self.after.source.is_none() || !matches!(it.cause, Cause::Assumption(Assumption::DepmodRuns))
            });
            if diagnosis.file.is_some() {
                diagnosis.problems.extend(fate.problems.iter().cloned().chain(self.signature(&name)));
            }
            Some(Diagnosis {
                package: Some(added.id.clone()),
                is_by_akmods: matches!(added.maker, Maker::Akmods(_)),
                ..diagnosis
            })
        };
        distinct(fate.built.iter().chain(&added.modules).cloned()).into_iter().filter_map(of_module).collect()
    }

    /// Nothing if its absence from a package that does build is no loss.
    fn why_absent(&self, name: &Name, added: &Added, fate: &Fate, is_skipped: bool) -> Option<Vec<Problem>> {
        let has_namesake = self.target.inventory.has(name);
        let mut problems = match self.left.get(name).filter(|_| !added.is_rebuilt()) {
            Some(problem) => vec![problem.clone()],
            None if !fate.has_modules => fate.problems.clone(),
            None if !added.is_rebuilt() => vec![Problem::new(Effect::Refuses, Upgrade::NotRebuilt)],
            None if has_namesake || !self.needs.by_module.contains_key(name) => return None,
            None => vec![Problem::new(Effect::Refuses, Upgrade::NoLongerBuilt)],
        };
        for problem in problems.iter_mut().filter(|problem| problem.effect == Effect::Refuses) {
            let is_exclusion = matches!(
                problem.cause,
                Cause::Package(Package::Excluded(_)) | Cause::Build(Build::Fault(BuildFault::Excluded { .. }))
            );
            if is_exclusion && is_skipped {
                problem.effect = Effect::Skipped;
            }
            problem.evidence.extend((has_namesake && !added.present.is_empty()).then_some(Evidence::InTreeTakesOver));
        }
        Some(problems)
    }

    /// A trial's modules are unsigned, so the present kernel's copy has to show how the machine signs them.
    fn signature(&self, name: &str) -> Option<Problem> {
        self.target.kernel.enforcement.as_ref().filter(|_| self.after.kernel.enforcement.is_none())?;
        let trusted = self.present.filter(|present| present.kernel.enforcement.is_some()).and_then(|present| {
            let file = present.inventory.module(name)?.ok().filter(|file| !file.is_in_tree())?;
            Some(Analyzer::new(present, self.options, Vec::new()).analyze(&file).verdict > Verdict::Refused)
        });
        (trusted != Some(true)).then(|| Problem::new(Effect::Undecided, Upgrade::Signing))
    }

    /// Those in use that the kernel lacks, or that a provider breaks by replacing what is under them.
    pub fn in_tree(&self, analyzer: &Analyzer<'t>) -> Vec<Diagnosis<'t>> {
        let inventory = &self.after.inventory;
        let lost = self.present.map(|present| in_tree::lost(self.after, present, self.needs)).unwrap_or_default();
        let lost = lost.into_iter().map(|(name, problem)| Diagnosis::new(self.target, &name, vec![problem]));
        let replaces = inventory.added().any(|copy| inventory.copies(&copy.name).iter().any(|it| it.is_in_tree_path));
        let used = inventory
            .all_selected()
            .filter(|it| replaces && it.is_in_tree_path && self.needs.by_module.contains_key(&it.name));
        let before = LazyCell::new(|| self.present.map(|present| Analyzer::new(present, self.options, Vec::new())));
        let worked = |name: &str| {
            let file = self.present.and_then(|present| present.inventory.module(name)?.ok());
            before.as_ref().zip(file).is_none_or(|(before, file)| before.analyze(&file).verdict > Verdict::Defective)
        };
        let checked = inventory.open_all(used).into_iter().map(|file| of_file(analyzer, &file));
        let broken = checked.filter(|it| it.verdict() <= Verdict::Defective && worked(it.name()));
        let package = Some(DkmsPackage { name: KERNEL.into(), version: self.target.name.as_str().into() });
        lost.chain(broken).map(|diagnosis| Diagnosis { package: package.clone(), ..diagnosis }).collect()
    }
}
