//! Whether a DKMS build may be installed.

mod consumers;

use std::sync::Arc;

use rayon::prelude::*;

use super::check::report_for;
use super::scan::with_decision;
use crate::build::versions;
use crate::diagnose::load::analyzer::Analyzer;
use crate::diagnose::load::context::{LoadTime, Options};
use crate::diagnose::load::of_file;
use crate::diagnose::policy::{Action, Policy};
use crate::formats::kmod::module_stem;
use crate::model::command::Command;
use crate::model::error::{Error, Result};
use crate::model::prose::{count, list};
use crate::model::report::{ModuleResult, Report};
use crate::system::dkms::{Build, Package};
use crate::system::io::file::{BINARY_LIMIT, unreadable};
use crate::system::kernel::module_file::{Location, ModuleFile};
use crate::system::kernel::target::Target;
use crate::system::machine::settings::{self, Config};
use crate::wording;

/// What DKMS is about to do with a module that is already installed at the same or a later version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacing {
    /// Leave it in place.
    OnlyOlder,
    /// Replace it, because the gate said so. The gate must then stop the downgrades that DKMS would have.
    AllForTheGate,
    /// Replace it, because the administrator or the package said so.
    All,
}

pub struct Outcome {
    /// A result for each module of the build.
    pub report: Report,
    /// The action of each result.
    pub actions: Vec<Action>,
    /// What is wrong with installing the build, though with none of its modules.
    pub findings: Vec<(Action, String)>,
}

impl Outcome {
    pub fn action(&self) -> Action {
        let findings = self.findings.iter().map(|(action, _)| *action);
        self.actions.iter().copied().chain(findings).max().unwrap_or(Action::Allow)
    }

    /// The names of the modules whose action passes a test.
    pub fn modules(&self, is_wanted: impl Fn(Action) -> bool) -> Vec<&str> {
        let decided = self.report.results.iter().zip(&self.actions);
        decided.filter(|(_, action)| is_wanted(**action)).filter_map(|(result, _)| result.module.as_deref()).collect()
    }
}

pub fn check(target: &Target, package: &Package, build: &Build, replacing: Replacing) -> Result<Outcome> {
    let files = read(target, build)?;
    let mut report = report_for(target);
    // A slip in that file must not open the gate.
    let config = settings::config(target.root()).unwrap_or_else(|error| {
        report.warnings.push(format!("{error}; no failure is taken as accepted"));
        Config::default()
    });
    let (results, actions): (Vec<ModuleResult>, Vec<Action>) = check_set(target, &config, &files).into_iter().unzip();
    report.results = results;
    let mut outcome = Outcome { report: Report::of_targets(vec![report]), actions, findings: Vec::new() };
    if outcome.action() == Action::Block {
        return Ok(outcome);
    }

    let force = Command::new(["dkms", "install", &package.id(), "-k", &target.name, "--force"]);
    let mut installed = files.clone();
    match replacing {
        Replacing::All => {}
        Replacing::AllForTheGate => {
            let older = list(files.iter().filter(|file| versions::is_older(target, file)).map(|file| &file.name));
            let finding = format!("a later version of {older} is installed; to replace it, run: {force}");
            outcome.findings.extend((!older.is_empty()).then_some((Action::Block, finding)));
        }
        Replacing::OnlyOlder => {
            let kept: Vec<_> = installed.extract_if(.., |file| versions::is_left_out(target, file)).collect();
            outcome.findings.extend(mixture(target, &config, &installed, &kept, &force));
        }
    }
    let broken = consumers::broken_by(target, &installed)?;
    if !broken.is_empty() {
        let scan = Command::new(["modcheck", "scan", "-k", &target.name]);
        let (number, names) = (count(broken.len(), "installed module"), list(&broken));
        let finding = format!("it breaks {number}: {names}. Once it is installed, `{scan}` gives the fixes");
        outcome.findings.push((Action::Warn, finding));
    }
    Ok(outcome)
}

/// Whatever DKMS will install under a module's name is checked as a module, however damaged.
fn read(target: &Target, build: &Build) -> Result<Vec<Arc<ModuleFile>>> {
    let root = target.root();
    let read = |name: &String| {
        let path = format!("{}/{name}", build.dir);
        let resolved = root.resolve(&path).map_err(|error| unreadable(&path, &error))?;
        let bytes = root.read_resolved(&resolved, BINARY_LIMIT).map_err(|error| unreadable(&path, &error))?;
        let place = Location::Given(root.host_path(&resolved).map_err(|error| unreadable(&path, &error))?);
        ModuleFile::parse(path, place, bytes).map(Arc::new)
    };
    let mut names = root.names(&build.dir);
    names.retain(|name| module_stem(name).is_some());
    if names.is_empty() {
        return Err(Error::at(&build.dir, "has no kernel module in it"));
    }
    names.par_iter().map(read).collect()
}

fn check_set(target: &Target, config: &Config, files: &[Arc<ModuleFile>]) -> Vec<(ModuleResult, Action)> {
    let analyzer = Analyzer::new(target, Options { time: LoadTime::OnDisk, ..Options::default() }, files.to_vec());
    // Withholding a package for its dummies would withhold its real modules too.
    let policy = Policy { accepted: &config.accepted, is_in_use: Some(&|_| false) };
    let decide = |file: &Arc<ModuleFile>| {
        let diagnosis = of_file(&analyzer, file);
        let decision = policy.decide(&diagnosis);
        (
            with_decision(wording::result(&diagnosis, &target.database, false), &decision, &config.accepted),
            decision.action,
        )
    };
    files.par_iter().map(decide).collect()
}

/// A build that is sound as a whole can still fail beside the installed modules that DKMS leaves in place.
fn mixture(
    target: &Target,
    config: &Config,
    new: &[Arc<ModuleFile>],
    kept: &[Arc<ModuleFile>],
    force: &Command,
) -> Option<(Action, String)> {
    if kept.is_empty() {
        return None;
    }
    let old: Vec<Arc<ModuleFile>> = kept.iter().filter_map(|file| target.inventory.module(&file.name)?.ok()).collect();
    let decided = check_set(target, config, &[new, &old].concat());
    let stopped = decided.iter().filter(|(_, action)| *action == Action::Block);
    let failing = list(stopped.filter_map(|(result, _)| result.module.as_ref()));
    let kept = list(kept.iter().map(|file| &file.name));
    let finding = format!(
        "DKMS would keep the installed {kept}, whose version is no older, and {failing} would then fail; \
         to install the whole build, run: {force}"
    );
    (!failing.is_empty()).then_some((Action::Block, finding))
}
