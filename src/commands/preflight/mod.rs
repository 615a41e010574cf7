//! Says what a kernel that is not yet installed, or not yet booted, will break.

mod fates;
mod modules;
mod weak_modules;

use std::time::Duration;

use self::fates::Fates;
use self::modules::Modules;
use super::check::report_for;
use super::scan::with_decision;
use crate::build::added;
use crate::build::trial;
use crate::build::upgrade::Upgrade;
use crate::diagnose::cause::Effect;
use crate::diagnose::diagnosis::Diagnosis;
use crate::diagnose::load::analyzer::Analyzer;
use crate::diagnose::load::context::{LoadTime, Options};
use crate::diagnose::policy::Policy;
use crate::diagnose::source::Checker;
use crate::diagnose::upgrade::rebuild::Forecast;
use crate::model::error::Result;
use crate::model::finding::{Code, Severity};
use crate::model::report::{ModuleResult, NeededBy, Report, Status, TargetSummary, Verdict};
use crate::remedy::hold::hold;
use crate::system::kernel::target::Target;
use crate::system::machine::Machine;
use crate::system::machine::needs::Needs;
use crate::system::machine::settings;
use crate::wording;

pub struct Preflight<'a> {
    pub upgrade: &'a Upgrade,
    /// The limit on each trial build. With none, nothing is built.
    pub timeout: Option<Duration>,
    pub options: Options,
    pub progress: &'a dyn Fn(&str),
}

impl Preflight<'_> {
    pub fn run(&self) -> Result<Report> {
        let parts = self.upgrade.kernels.iter().map(|target| self.on(target));
        let mut report = Report::of_targets(parts.collect::<Result<_>>()?);
        for error in &self.upgrade.now.dkms().unread {
            report.add_error(None, format!("{error}, so not all of DKMS's packages are known"));
        }
        Ok(report)
    }

    fn on(&self, target: &Target) -> Result<Report> {
        let (upgrade, options) = (self.upgrade, Options { time: LoadTime::OnDisk, ..self.options });
        let present = upgrade.present(target);
        let present = present.as_ref();
        let (all, needs) =
            rayon::join(|| added::all(upgrade, target, present), || Needs::of(present.unwrap_or(target)));
        let carried = weak_modules::carry_over(upgrade, target, &all, options)?;
        let linked = (!carried.files.is_empty()).then(|| target.with_files(&carried.files)).transpose()?;
        let linked = linked.as_ref().unwrap_or(target);

        let builder = self.timeout.map(|_| trial::builder(&upgrade.now.root).map(Machine::new)).transpose()?;
        let forecast = Forecast {
            upgrade,
            target,
            present,
            builder: builder.as_ref().unwrap_or(&upgrade.now),
            sources: Checker::new(target),
        };
        let fates = Fates { forecast, linked, left: &carried.left, timeout: self.timeout, progress: self.progress };
        let fates = fates.of(&all)?;
        let files: Vec<_> = fates.iter().flat_map(|fate| fate.files.clone()).collect();
        let mut built = (!files.is_empty()).then(|| linked.with_files(&files)).transpose()?;
        built.iter_mut().for_each(|built| built.kernel.enforcement = None);
        let after = built.as_ref().unwrap_or(linked);

        let modules = Modules { target, after, present, needs: &needs, left: &carried.left, options };
        let (analyzer, accepted) =
            (Analyzer::new(after, options, Vec::new()), settings::config(&upgrade.now.root)?.accepted);
        let is_in_use = |name: &str| needs.by_module.contains_key(name) || !needs.usage.unread.is_empty();
        let policy = Policy { accepted: &accepted, is_in_use: Some(&is_in_use) };
        let hold = hold(target, present).map(|hold| wording::upgrade::hold(&hold));
        let result = |diagnosis: &Diagnosis<'_>, build_log: Option<String>, is_given: bool| {
            let worded = wording::result(diagnosis, &target.database, options.explain_types);
            let mut result = with_decision(worded, &policy.decide(diagnosis), &accepted);
            if diagnosis.problems.iter().any(|problem| problem.effect == Effect::Skipped) {
                result.accept("it excludes this kernel, and nothing here needs it");
            }
            let needed_by = needs.by_module.get(diagnosis.name()).copied();
            let is_threat = result.status(false) != Status::Passed && (!is_given || needed_by.is_some());
            let first = result
                .findings
                .iter_mut()
                .find(|it| is_threat && it.severity != Severity::Note && it.code != Code::EvidenceMissing);
            first.into_iter().for_each(|first| first.fixes.extend(hold.clone()));
            ModuleResult { in_use: Some(needed_by.is_some()), needed_by, build_log, ..result }
        };
        let mut packages: Vec<Vec<ModuleResult>> = Vec::new();
        for (added, fate) in all.iter().zip(&fates) {
            let diagnoses = modules.of_package(&analyzer, added, fate);
            packages.push(diagnoses.iter().map(|it| result(it, fate.build_log.clone(), added.is_given)).collect());
        }
        if upgrade.given.is_empty() {
            packages.push(modules.in_tree(&analyzer).iter().map(|it| result(it, None, false)).collect());
        }
        let need = |result: &ModuleResult| (result.needed_by.unwrap_or(NeededBy::Other), result.verdict);
        packages.iter_mut().for_each(|results| results.sort_by_key(need));
        packages.sort_by_key(|results| results.first().map_or((NeededBy::Other, Verdict::Loads), need));

        let mut report = Report { results: packages.concat(), ..report_for(target) };
        report.targets = vec![TargetSummary { source: target.source.clone(), ..after.summary() }];
        if upgrade.given.is_empty() && present.is_some() && !target.inventory.has_in_tree() {
            report.warnings.push(format!(
                "the modules of {} were not given, so the in-tree ones in use were not checked",
                target.name
            ));
        }
        report
            .warnings
            .extend(needs.usage.unread.iter().map(|error| format!("{error}, so not all that is in use is known")));
        Ok(report)
    }
}
