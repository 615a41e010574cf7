//! From each package's outlook to a diagnosis of each module that the machine has or needs.

use std::cell::LazyCell;

use crate::build::package::ModulePackage;
use crate::diagnose::build::outlook::{BuildEvidence, Outlook};
use crate::diagnose::build::setup;
use crate::diagnose::cause::{Assumption, Cause, Effect, Lost, Problem, Unproven};
use crate::diagnose::diagnosis::Diagnosis;
use crate::diagnose::evidence::Evidence;
use crate::diagnose::in_use::lost;
use crate::diagnose::load::analyzer::Analyzer;
use crate::diagnose::load::context::Options;
use crate::diagnose::load::of_file;
use crate::diagnose::policy::{self, Exemption};
use crate::model::package::PackageId;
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
    pub fn of_package(
        &self,
        analyzer: &Analyzer<'t>,
        evidence: &BuildEvidence<'_>,
        package: &ModulePackage,
        outlook: &Outlook,
    ) -> Vec<Diagnosis<'t>> {
        let is_used = |name: &str| self.needs.by_module.contains_key(name);
        let is_needed = package.modules.iter().any(|name| is_used(name)) || !self.needs.usage.unread.is_empty();
        let setup = setup::failure(evidence, package, outlook, is_needed);
        let is_skipped =
            setup.is_none() && policy::of_missing(package, outlook, self.target, &is_used) == Some(Exemption::Excluded);
        let of_module = |name: Name| {
            let copy = self.after.inventory.selected(&name).filter(|copy| !copy.is_in_tree_path);
            let is_made =
                outlook.has_modules() && (outlook.built.modules.is_empty() || outlook.built.modules.contains(&name));
            let mut diagnosis = match copy.filter(|_| is_made).map(|copy| self.after.inventory.open(copy)) {
                Some(Ok(file)) => of_file(analyzer, &file),
                Some(Err(error)) => {
                    Diagnosis::new(self.target, &name, vec![Problem::new(Effect::Undecided, Unproven::NotTried(error))])
                }
                None => Diagnosis::new(self.target, &name, self.why_absent(&name, package, outlook, is_skipped)?),
            };
            // The kernel's installation runs depmod.
            diagnosis.problems.retain(|it| {
                self.after.source.is_none() || !matches!(it.cause, Cause::Assumption(Assumption::DepmodRuns))
            });
            if diagnosis.file.is_some() {
                diagnosis.problems.extend(outlook.problems.iter().cloned().chain(self.signature(&name)));
            }
            diagnosis.problems.extend(setup.clone());
            Some(Diagnosis { package: Some(package.id.clone()), is_by_akmods: package.is_akmod(), ..diagnosis })
        };
        distinct(outlook.built.modules.iter().chain(&package.modules).cloned())
            .into_iter()
            .filter_map(of_module)
            .collect()
    }

    /// Nothing if its absence from a package that does build is no loss.
    fn why_absent(
        &self,
        name: &Name,
        package: &ModulePackage,
        outlook: &Outlook,
        is_skipped: bool,
    ) -> Option<Vec<Problem>> {
        let has_in_tree_copy = self.target.inventory.has(name);
        let mut problems = match self.left.get(name).filter(|_| !package.is_rebuilt()) {
            _ if package.removal.is_some() => {
                let is_kept = self.after.inventory.copies(name).iter().any(|copy| copy.is_in_tree_path);
                return (self.needs.by_module.contains_key(name) && !is_kept).then(|| outlook.problems.clone());
            }
            Some(problem) => vec![problem.clone()],
            None if !outlook.has_modules() => outlook.problems.clone(),
            None if !package.is_rebuilt() => vec![Problem::new(Effect::Refuses, Lost::NotRebuilt)],
            None if has_in_tree_copy || !self.needs.by_module.contains_key(name) => return None,
            None => vec![Problem::new(Effect::Refuses, Lost::NoLongerBuilt)],
        };
        for problem in problems.iter_mut().filter(|problem| problem.effect == Effect::Refuses) {
            if is_skipped {
                problem.effect = Effect::Skipped;
            }
            problem
                .evidence
                .extend((has_in_tree_copy && !package.present.is_empty()).then_some(Evidence::InTreeTakesOver));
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
        (trusted != Some(true)).then(|| Problem::new(Effect::Undecided, Unproven::Signing))
    }

    /// Those in use that the kernel lacks, or that a provider breaks by replacing what is under them.
    pub fn in_tree(&self, analyzer: &Analyzer<'t>) -> Vec<Diagnosis<'t>> {
        let inventory = &self.after.inventory;
        let lost = self.present.map(|present| lost::in_tree(self.after, present, self.needs)).unwrap_or_default();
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
        let package = Some(PackageId { name: KERNEL.into(), version: self.target.name.as_str().into() });
        lost.chain(broken).map(|diagnosis| Diagnosis { package: package.clone(), ..diagnosis }).collect()
    }
}
