//! What becomes of each package on a new kernel, by forecast or by a trial build.

use std::time::Duration;

use crate::build::added::{Added, Maker};
use crate::build::trial::{Outcome, Trial};
use crate::diagnose::cause::{self, Build, Effect, Problem};
use crate::diagnose::package::missing;
use crate::diagnose::upgrade::cause::Upgrade;
use crate::diagnose::upgrade::rebuild::Forecast;
use crate::formats::shell::Script;
use crate::model::error::Result;
use crate::model::log::BuildFault;
use crate::model::report::Verdict;
use crate::model::{Map, Name};
use crate::system::io::root::Node;
use crate::system::kernel::target::Target;

#[derive(Default)]
pub struct Fate {
    /// Whether the kernel has, or will have, its modules. If not, the problems say why.
    pub has_modules: bool,
    /// The modules that a trial build made, and all that it adds to the machine.
    pub built: Vec<Name>,
    pub files: Vec<(String, Node)>,
    pub problems: Vec<Problem>,
    pub build_log: Option<String>,
}

pub struct Fates<'a> {
    pub forecast: Forecast<'a>,
    /// The kernel with what weak-modules links into it, and why the rest is left.
    pub linked: &'a Target,
    pub left: &'a Map<Name, Problem>,
    /// The limit on each trial build. With none, nothing is built.
    pub timeout: Option<Duration>,
    pub progress: &'a dyn Fn(&str),
}

impl Fate {
    fn lacking(problems: Vec<Problem>) -> Fate {
        Fate { problems, ..Fate::default() }
    }

    fn is_buildable(&self) -> bool {
        !self.has_modules && self.problems.iter().all(|problem| problem.effect >= Effect::Warns)
    }

    /// Whether it is not known yet if there will be modules.
    fn is_open(&self) -> bool {
        !self.has_modules && cause::verdict(&self.problems) >= Verdict::Unknown
    }
}

impl Fates<'_> {
    /// One for each package.
    pub fn of(&self, all: &[Added]) -> Result<Vec<Fate>> {
        let Forecast { upgrade, target, .. } = self.forecast;
        let mut fates: Vec<Fate> = all.iter().map(|added| self.without_trial(added)).collect();
        let can_try = |added: &Added, fate: &Fate| added.is_rebuilt() && fate.is_buildable();
        let to_try: Vec<&Added> =
            all.iter().zip(&fates).filter(|(added, fate)| can_try(added, fate)).map(|(it, _)| it).collect();
        let mut trial =
            self.timeout.filter(|_| !to_try.is_empty()).map(|_| Trial::new(upgrade, target, &to_try)).transpose()?;
        let mut number = 0;
        for (position, added) in all.iter().enumerate() {
            let (earlier, [fate, ..]) = fates.split_at_mut(position) else { continue };
            let providers: Vec<(&Added, &Fate)> =
                all.iter().zip(&*earlier).filter(|(it, _)| added.needs(it, &target.database)).collect();
            let is_needed_first =
                |name: &Name| added.recipe().is_some_and(|it| it.build_depends().any(|first| first == name));
            let failed = providers
                .iter()
                .find(|(it, fate)| !fate.has_modules && !fate.is_open() && is_needed_first(&it.id.name));
            let awaited =
                providers.iter().find(|(_, fate)| fate.is_open()).map(|(it, _)| Upgrade::Awaits(it.id.name.clone()));
            if !added.is_rebuilt() || fate.has_modules {
                if let Some(awaited) = awaited.filter(|_| fate.has_modules) {
                    *fate = Fate::lacking(vec![Problem::new(Effect::Unbuilt, awaited)]);
                }
                continue;
            }
            if let Some((provider, _)) = failed.filter(|_| fate.is_open()) {
                *fate = Fate::lacking(vec![Problem::new(
                    Effect::Refuses,
                    Build::Fault(BuildFault::Needs(provider.id.name.to_string())),
                )]);
            }
            match trial.as_mut().zip(self.timeout).filter(|_| can_try(added, fate)) {
                Some(_) if awaited.is_some() => {
                    fate.problems.extend(awaited.map(|it| Problem::new(Effect::Unbuilt, it)))
                }
                Some((trial, timeout)) => {
                    number += 1;
                    (self.progress)(&format!(
                        "[{number}/{}] building {} {} for {}",
                        to_try.len(),
                        added.id.name,
                        added.id.version,
                        target.name
                    ));
                    *fate = self.by_trial(added, trial, timeout);
                }
                None if fate.is_open() => self.add_risks(added, fate),
                None => {}
            }
            let rebuilt = providers.iter().filter(|(_, fate)| fate.is_open() || !fate.built.is_empty());
            let too_early = rebuilt.filter_map(|(provider, _)| self.forecast.too_early(added, provider)).next();
            let will_be_built = fate.is_open() || fate.has_modules;
            fate.problems.extend(too_early.filter(|_| will_be_built));
        }
        Ok(fates)
    }

    fn without_trial(&self, added: &Added) -> Fate {
        let (upgrade, target) = (self.forecast.upgrade, self.forecast.target);
        let is_there = |name: &Name| self.linked.inventory.selected(name).is_some_and(|copy| !copy.is_in_tree_path);
        let is_whole = !added.is_rebuilt() || !added.modules.iter().any(|name| self.left.contains_key(name));
        if !added.is_new
            && is_whole
            && added.modules.iter().any(is_there)
            && (target.machine.saved.is_none() || !added.is_rebuilt())
        {
            return Fate { has_modules: true, ..Fate::default() };
        }
        Fate::lacking(match &added.maker {
            Maker::Dkms(_) | Maker::Akmods(_) => self.forecast.obstacles(added),
            Maker::PackagePerKernel(name) => {
                let old = added.present.iter().find_map(|file| file.module.built_for()).unwrap_or(name);
                let effect =
                    if upgrade.is_whole || target.source.is_none() { Effect::Refuses } else { Effect::Undecided };
                vec![Problem::new(effect, Upgrade::PackagePerKernel(name.replace(old, &target.name)))]
            }
            Maker::Nothing => vec![Problem::new(Effect::Refuses, Upgrade::NotRebuilt)],
        })
    }

    fn add_risks(&self, added: &Added, fate: &mut Fate) {
        let failure = self.forecast.past_failure(added);
        if cause::verdict(&failure) == Verdict::Refused {
            return fate.problems = failure;
        }
        let is_buildable = fate.is_buildable();
        fate.problems.extend(failure.into_iter().chain(self.forecast.risks(added)));
        fate.problems.extend(is_buildable.then(|| Problem::new(Effect::Unbuilt, Upgrade::Unbuilt)));
    }

    fn by_trial(&self, added: &Added, trial: &mut Trial<'_>, timeout: Duration) -> Fate {
        let (target, undecided) = (self.forecast.target, |cause: Upgrade| vec![Problem::new(Effect::Undecided, cause)]);
        match trial.build(added, timeout) {
            Ok(Outcome::Built(built, files)) => {
                let has_hook = added
                    .recipe()
                    .is_some_and(|recipe| Script::read(&recipe.conf()).of("PRE_INSTALL").next().is_some());
                let problems =
                    has_hook.then(|| Problem::new(Effect::Warns, Upgrade::InstallHook)).into_iter().collect();
                Fate { has_modules: true, built, files, problems, build_log: None }
            }
            Ok(Outcome::NoAutoinstall) => Fate::lacking(vec![Problem::new(Effect::Refuses, Upgrade::NoAutoinstall)]),
            Ok(Outcome::Excluded) => {
                let excluded = Problem::new(Effect::Refuses, Build::Fault(BuildFault::Excluded { is_fatal: true }));
                Fate::lacking(vec![missing::with_ways_out(excluded, &added.id, &target.name, target)])
            }
            Ok(Outcome::Failed { log, kept }) => Fate {
                build_log: Some(kept),
                ..Fate::lacking(self.forecast.of_failed_trial(added, &log, trial.is_faithful()))
            },
            Ok(Outcome::TimedOut { kept }) => {
                Fate { build_log: Some(kept), ..Fate::lacking(undecided(Upgrade::TimedOut(timeout.as_secs()))) }
            }
            Err(error) => Fate::lacking(undecided(Upgrade::NotTried(error))),
        }
    }
}
