//! Whether DKMS or akmods will build a package for a kernel: before any trial, and after one that failed.

use super::cause::Upgrade;
use crate::build::added::Added;
use crate::build::recipe::Recipe;
use crate::diagnose::cause::{Build, Cause, Effect, Problem};
use crate::diagnose::evidence::Evidence;
use crate::diagnose::package::cause::{Doubt, HeadersFault, Package};
use crate::diagnose::package::{self, missing};
use crate::diagnose::{log, source};
use crate::model::complaint::words;
use crate::model::finding::{Code, Reason, Severity};
use crate::model::log::{BuildFault, Log};
use crate::system::dkms;
use crate::system::kernel::target::Target;
use crate::system::machine::Machine;
use crate::system::machine::toolchain;
use crate::system::machine::toolchain::Role;

pub struct Forecast<'a> {
    pub upgrade: &'a crate::build::upgrade::Upgrade,
    pub target: &'a Target,
    pub present: Option<&'a Target>,
    /// The machine whose programs will build.
    pub builder: &'a Machine,
    pub sources: source::Checker<'a>,
}

impl Forecast<'_> {
    /// What is certain to keep it from being built, and what keeps a trial from telling.
    pub fn obstacles(&self, added: &Added) -> Vec<Problem> {
        let Forecast { upgrade, target, .. } = self;
        if let Some(recipe) = added.recipe() {
            if recipe.lacks_source() {
                return vec![Problem::new(Effect::Refuses, Build::Fault(BuildFault::NoSource))];
            }
            if let Some(excluded) = package::exclusion(&recipe.script, target).filter(|it| it.effect == Effect::Refuses)
            {
                return vec![self.with_ways_out(excluded, added)];
            }
            // A new version is built by its package's own script, for the kernels that are there.
            if !added.is_new && self.skips(recipe) == Some(true) {
                return vec![Problem::new(Effect::Refuses, Upgrade::NoAutoinstall)];
            }
            if let Some(problem) = self.of_dkms_tree(recipe).filter(|_| !added.is_given) {
                return vec![problem];
            }
        }
        let lacks_part = || {
            let is_partial = upgrade.builds && toolchain::missing_header_file(target).is_some();
            is_partial.then(|| Problem::new(Effect::Undecided, Package::Headers(HeadersFault::NotGiven)))
        };
        let headers = package::headers(target).or_else(lacks_part).map(|problem| match problem.cause {
            _ if target.machine.saved.is_some() => {
                Problem::new(Effect::Undecided, Package::Headers(HeadersFault::NotGiven))
            }
            Cause::Package(Package::Headers(HeadersFault::NotGiven)) if upgrade.is_whole => {
                Problem::new(Effect::Refuses, Package::Headers(HeadersFault::Absent))
            }
            _ => problem,
        });
        let mut commands = added.recipe().into_iter().flat_map(|recipe| recipe.script.of("MAKE"));
        let chooses_tools =
            commands.any(|make| ["CC=", "LLVM=", "BTF"].iter().any(|setting| make.value.contains(setting)));
        // A trial does without BTF, if pahole is yet to come.
        let matters = |problem: &Problem| !matches!(&problem.cause, Cause::Package(Package::NoTool(tool)) if tool.role == Role::Btf && self.comes(&tool.program));
        let tools =
            package::toolchain(target, self.builder).into_iter().filter(matters).map(|problem| match &problem.cause {
                Cause::Package(Package::NoTool(tool)) if self.comes(&tool.program) => {
                    Problem::new(Effect::Undecided, Upgrade::ToolComes(tool.program.clone()))
                }
                Cause::Package(Package::NoTool(_)) if chooses_tools => problem.if_error(Effect::Warns),
                _ => problem,
            });
        headers.into_iter().chain(tools).filter(|problem| problem.effect <= Effect::Warns).collect()
    }

    /// What else DKMS has or lacks that stops its autoinstall.
    fn of_dkms_tree(&self, recipe: &Recipe) -> Option<Problem> {
        let (root, tree) = (&self.upgrade.now.root, self.upgrade.now.dkms());
        let comes = |name: &str| {
            self.upgrade.incoming.iter().flat_map(|it| Recipe::in_package(it, root)).any(|it| it.id.name == name)
        };
        let is_absent = |name: &&str| tree.packages.iter().all(|package| package.name != *name) && !comes(name);
        let is_sure =
            recipe.script.of("BUILD_DEPENDS").all(|set| !set.is_conditional && !set.value.contains(['$', '`']));
        let absent = recipe.build_depends().filter(|_| is_sure && dkms::waits_for_absent(root)).find(is_absent);
        let stopped = tree.stopping_version(root).map(|stale| Problem::new(Effect::Refuses, Upgrade::StoppedBy(stale)));
        stopped.or(absent.map(|name| Problem::new(Effect::Refuses, Build::Fault(BuildFault::Needs(name.to_owned())))))
    }

    /// Whether autoinstall passes it over. An old dkms takes any value for a yes, even "no".
    fn skips(&self, recipe: &Recipe) -> Option<bool> {
        let Some(last) = recipe.script.of("AUTOINSTALL").next_back() else {
            return Some(!recipe.script.includes_another);
        };
        match last.value.chars().next() {
            _ if last.is_conditional => None,
            None => Some(true),
            Some('n' | 'N') => dkms::understands_no(&self.upgrade.now.root).then_some(true),
            Some(_) => Some(false),
        }
    }

    fn comes(&self, program: &str) -> bool {
        toolchain::package_of(program, self.target.family.packaging()).is_some_and(|name| self.upgrade.brings(name))
    }

    fn with_ways_out(&self, problem: Problem, added: &Added) -> Problem {
        missing::with_ways_out(problem, &added.id, &self.target.name, self.target)
    }

    /// What the machine's own attempt for this kernel has shown.
    pub fn past_failure(&self, added: &Added) -> Vec<Problem> {
        let is_its = |missing: &missing::Missing| missing.package == added.id;
        let tried = (self.target.source.is_none() && !added.is_new).then(|| missing::all(self.target));
        tried.into_iter().flatten().find(is_its).map(|missing| missing.obstacles).unwrap_or_default()
    }

    /// What speaks against a build that has not been tried.
    pub fn risks(&self, added: &Added) -> Vec<Problem> {
        let (target, id) = (self.target, &added.id);
        let recorded = target.database.kernel_support(&id.name, &id.version, &target.name).and_then(|it| it.stated);
        let stated = recorded.or_else(|| source::stated_range(added.recipe()?));
        let out_of_range =
            stated.filter(|it| !it.covers(&target.name)).map(|it| Problem::new(Effect::Warns, Upgrade::OutOfRange(it)));
        let may_exclude = added.recipe().and_then(|recipe| self.may_exclude(recipe));
        let of_source = added.recipe().map(|recipe| self.sources.risks(recipe, &added.present)).unwrap_or_default();
        let may_skip = added.recipe().filter(|it| !added.is_new && self.skips(it).is_none());
        let may_skip = may_skip.map(|_| Problem::new(Effect::Warns, Upgrade::NoAutoinstall));
        out_of_range
            .into_iter()
            .chain(may_skip)
            .chain(may_exclude)
            .chain(of_source)
            .map(|it| self.with_ways_out(it, added))
            .collect()
    }

    /// A `dkms.conf` that reads the kernel's configuration decides by its options. That is a risk only where those differ
    /// from the present kernel's.
    fn may_exclude(&self, recipe: &Recipe) -> Option<Problem> {
        let problem = package::exclusion(&recipe.script, self.target)?;
        let conf = recipe.conf();
        let options: Vec<&str> = words(&conf).filter(|word| word.starts_with("CONFIG_")).collect();
        let states = |kernel: &Target| -> Vec<bool> {
            let switches = kernel.config.as_ref().map(|config| config.switches()).unwrap_or_default();
            options.iter().map(|option| switches.contains(&format!("{option}="))).collect()
        };
        let needs_run =
            matches!(&problem.cause, Cause::Package(Package::Excluded(it)) if it.doubt == Some(Doubt::NeedsRun));
        let goes_by_options = needs_run && !options.is_empty();
        (!goes_by_options || self.present.is_some_and(|present| states(present) != states(self.target)))
            .then_some(problem)
    }

    /// `is_faithful` is whether the trial had the machine's paths.
    pub fn of_failed_trial(&self, added: &Added, log: &Log, is_faithful: bool) -> Vec<Problem> {
        let mut problems = log::of_build(log, self.target);
        if problems.iter().all(|problem| problem.code() != Code::BuildFailed) {
            let cause = problems.first().and_then(Problem::reason).map(Build::Modpost);
            problems.push(Problem::new(Effect::Fails, cause.unwrap_or(Build::Unexplained { holds_make_log: true })));
        }
        let is_of_trial = |problem: &Problem| match &problem.cause {
            Cause::Build(Build::Fault(BuildFault::NoSpace | BuildFault::NoMemory | BuildFault::NoAccess)) => true,
            // The transaction may bring a newer C library or compiler with the kernel.
            Cause::Build(Build::Fault(BuildFault::OldLibc | BuildFault::NoLibrary { .. })) => {
                self.target.source.is_some()
            }
            Cause::Build(Build::Fault(BuildFault::NoTool(program))) => self.comes(program),
            Cause::Build(Build::Fault(BuildFault::OtherCompiler(_) | BuildFault::UnknownOption { .. })) => {
                self.upgrade.brings("gcc")
            }
            _ if problem.evidence.iter().any(is_about_access) => true,
            _ => !is_faithful && !matches!(problem.reason(), Some(Reason::KernelApi | Reason::UnsupportedKernel)),
        };
        let is_certain = problems.iter().any(|problem| problem.severity() == Severity::Error && !is_of_trial(problem));
        let effect = if is_certain { Effect::Refuses } else { Effect::Undecided };
        let doubt = (!is_certain).then(|| Problem::new(Effect::Unbuilt, Upgrade::Inconclusive));
        problems.into_iter().map(|problem| self.with_ways_out(problem.if_error(effect), added)).chain(doubt).collect()
    }

    /// DKMS builds in the order of the alphabet, unless `BUILD_DEPENDS` or modcheck's setting gives another.
    pub fn too_early(&self, added: &Added, provider: &Added) -> Option<Problem> {
        let (recipe, name) = (added.recipe().filter(|_| !added.is_given)?, &provider.id.name);
        let settings = self.upgrade.now.root.text(dkms::settings_file(&added.id.name)).unwrap_or_default();
        let is_ordered = recipe.build_depends().any(|it| it == name) || settings.contains(&format!("-m {name}"));
        (provider.recipe().is_some() && added.id.name < *name && !is_ordered)
            .then(|| Problem::new(Effect::Warns, Upgrade::BuiltTooEarly(name.clone())))
    }
}

/// The real build runs as root, and may write anywhere.
fn is_about_access(evidence: &Evidence) -> bool {
    let errors = ["Read-only file system", "Permission denied", "Operation not permitted"];
    matches!(evidence, Evidence::Logged(seen) if errors.iter().any(|error| seen.text.contains(error)))
}
