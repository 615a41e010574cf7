//! Whether a DKMS build may be installed.

mod consumers;
mod versions;
mod weight;

use std::sync::Arc;

use rayon::prelude::*;

pub use self::weight::Weight;
use super::check::report_for;
use super::judge::{Judge, Policy, Question};
use crate::formats::kmod::module_stem;
use crate::model::command::Command;
use crate::model::error::{Error, Result};
use crate::model::prose::{count, list};
use crate::model::report::{ModuleResult, Report};
use crate::system::dkms::{Build, Package};
use crate::system::file::{BINARY_LIMIT, unreadable};
use crate::system::module_file::{ModuleFile, Place};
use crate::system::settings::{self, Config};
use crate::system::target::Target;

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

pub struct Judgement {
    /// A result for each module of the build.
    pub report: Report,
    /// The weight of each result.
    pub weights: Vec<Weight>,
    /// What is wrong with installing the build, though with none of its modules.
    pub concerns: Vec<(Weight, String)>,
}

impl Judgement {
    pub fn weight(&self) -> Weight {
        let concerns = self.concerns.iter().map(|(weight, _)| *weight);
        self.weights.iter().copied().chain(concerns).max().unwrap_or(Weight::Nothing)
    }

    /// The names of the modules whose weight passes a test.
    pub fn modules(&self, is_wanted: impl Fn(Weight) -> bool) -> Vec<&str> {
        let weighed = self.report.results.iter().zip(&self.weights);
        weighed.filter(|(_, weight)| is_wanted(**weight)).filter_map(|(result, _)| result.module.as_deref()).collect()
    }
}

pub fn judge(target: &Target, package: &Package, build: &Build, replacing: Replacing) -> Result<Judgement> {
    let files = read(target, build)?;
    let mut report = report_for(target);
    // A slip in that file must not open the gate.
    let config = settings::config(target.root()).unwrap_or_else(|error| {
        report.warnings.push(format!("{error}; no failure is taken as accepted"));
        Config::default()
    });
    let (results, weights): (Vec<ModuleResult>, Vec<Weight>) = weigh_set(target, &config, &files).into_iter().unzip();
    report.results = results;
    let mut judgement = Judgement { report: Report::of_targets(vec![report]), weights, concerns: Vec::new() };
    if judgement.weight() == Weight::Stops {
        return Ok(judgement);
    }

    let force = Command::new(["dkms", "install", &package.id(), "-k", &target.name, "--force"]);
    let mut installed = files.clone();
    match replacing {
        Replacing::All => {}
        Replacing::AllForTheGate => {
            let older = list(files.iter().filter(|file| versions::is_older(target, file)).map(|file| &file.name));
            let concern = format!("a later version of {older} is installed; to replace it, run: {force}");
            judgement.concerns.extend((!older.is_empty()).then_some((Weight::Stops, concern)));
        }
        Replacing::OnlyOlder => {
            let kept: Vec<_> = installed.extract_if(.., |file| versions::is_left_out(target, file)).collect();
            judgement.concerns.extend(mixture(target, &config, &installed, &kept, &force));
        }
    }
    let broken = consumers::broken_by(target, &installed)?;
    if !broken.is_empty() {
        let scan = Command::new(["modcheck", "scan", "-k", &target.name]);
        let (number, names) = (count(broken.len(), "installed module"), list(&broken));
        let concern = format!("it breaks {number}: {names}. Once it is installed, `{scan}` gives the fixes");
        judgement.concerns.push((Weight::Warns, concern));
    }
    Ok(judgement)
}

/// Whatever DKMS will install under a module's name is judged as a module, however damaged.
fn read(target: &Target, build: &Build) -> Result<Vec<Arc<ModuleFile>>> {
    let root = target.root();
    let read = |name: &String| {
        let path = format!("{}/{name}", build.folder);
        let resolved = root.resolve(&path).map_err(|error| unreadable(&path, &error))?;
        let bytes = root.read_resolved(&resolved, BINARY_LIMIT).map_err(|error| unreadable(&path, &error))?;
        let place = Place::Given(root.host_path(&resolved).map_err(|error| unreadable(&path, &error))?);
        ModuleFile::parse(path, place, bytes).map(Arc::new)
    };
    let mut names = root.names(&build.folder);
    names.retain(|name| module_stem(name).is_some());
    if names.is_empty() {
        return Err(Error::at(&build.folder, "has no kernel module in it"));
    }
    names.par_iter().map(read).collect()
}

fn weigh_set(target: &Target, config: &Config, files: &[Arc<ModuleFile>]) -> Vec<(ModuleResult, Weight)> {
    let judge = Judge::new(target, Policy { question: Question::Installed, ..Policy::default() }, files.to_vec());
    files.par_iter().map(|file| weight::of(&judge, config, file)).collect()
}

/// A build that is sound as a whole can still fail beside the installed modules that DKMS leaves in place.
fn mixture(
    target: &Target,
    config: &Config,
    new: &[Arc<ModuleFile>],
    kept: &[Arc<ModuleFile>],
    force: &Command,
) -> Option<(Weight, String)> {
    if kept.is_empty() {
        return None;
    }
    let old: Vec<Arc<ModuleFile>> = kept.iter().filter_map(|file| target.winner(&file.name)?.ok()).collect();
    let weighed = weigh_set(target, config, &[new, &old].concat());
    let stopped = weighed.iter().filter(|(_, weight)| *weight == Weight::Stops);
    let failing = list(stopped.filter_map(|(result, _)| result.module.as_ref()));
    let kept = list(kept.iter().map(|file| &file.name));
    let concern = format!(
        "DKMS would keep the installed {kept}, whose version is no older, and {failing} would then fail; \
         to install the whole build, run: {force}"
    );
    (!failing.is_empty()).then_some((Weight::Stops, concern))
}
