//! `modcheck dkms check`, and `modcheck dkms hook`, which DKMS runs before an install.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::no_such_package;
use crate::cli::output;
use crate::commands::gate::{self, Outcome, Replacing};
use crate::diagnose::policy::Action;
use crate::hooks::gate::{added_packages, of_package, run_own_hook};
use crate::model::command::Command;
use crate::model::error::{Error, Result};
use crate::model::prose::{count, first_of, list};
use crate::model::report::Status;
use crate::report::{self, Page, Style, TextOptions};
use crate::system::dkms::{self, Dkms, Package};
use crate::system::kernel::target::Target;
use crate::system::kernel::target_options::TargetOptions;

const NAMES_SHOWN: usize = 12;

#[derive(clap::Args)]
struct WhichBuild {
    /// The package; without a version, the newest that is built for the kernel
    #[arg(value_name = "NAME[/VERSION]")]
    package: String,
    /// The kernel that it was built for [default: the running kernel]
    #[arg(short, long, value_name = "RELEASE")]
    kernel: Option<PathBuf>,
    /// The architecture that it was built for, if there are several
    #[arg(long)]
    arch: Option<String>,
    /// DKMS's tree, if it is not the configured one
    #[arg(long, value_name = "DIR")]
    tree: Option<String>,
    /// Give status 1 for a warning too, as a strict gate does
    #[arg(long)]
    strict: bool,
}

/// Check a build as its gate would, before `dkms install --force` bypasses the gate
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 it may be installed, 1 the gate would stop it, 2 the check could not run.")]
pub struct Check {
    #[command(flatten)]
    build: WhichBuild,
}

// Gates on disk hold these options, so every later release must take them.
/// What a gate has DKMS run as PRE_INSTALL
#[derive(clap::Args)]
pub struct Hook {
    #[command(flatten)]
    build: WhichBuild,
    /// The gate has told DKMS to replace every module, whatever its version
    #[arg(long)]
    whole: bool,
    /// DKMS will install the build whatever the hook's status
    #[arg(long)]
    forced: bool,
    /// The package's own PRE_INSTALL, to run if the install goes on
    #[arg(last = true, value_name = "SCRIPT")]
    own_hook: Vec<OsString>,
}

impl WhichBuild {
    fn name(&self) -> &str {
        self.package.split('/').next().unwrap_or_default()
    }

    /// The package's `NAME/VERSION`, the kernel's release, and the outcome.
    fn check(&self, choice: &TargetOptions, replacing: Replacing) -> Result<(String, String, Outcome)> {
        let choice = TargetOptions { kernels: self.kernel.iter().cloned().collect(), ..choice.clone() };
        let target: Target = choice.only_target("dkms check")?;
        let elsewhere = self.tree.as_ref().map(|tree| Dkms::in_tree(target.root(), tree));
        let dkms = elsewhere.as_ref().unwrap_or_else(|| target.machine.dkms());
        let is_named = |package: &&Package| package.name == self.package || package.id() == self.package;
        let versions: Vec<&Package> = dkms.packages.iter().filter(is_named).collect();
        let Some(newest) = versions.last() else {
            dkms.unread.first().cloned().map_or(Ok(()), Err)?;
            let ids = dkms.packages.iter().filter(|package| package.name == self.name()).map(Package::id);
            let known = Some(ids.collect::<Vec<_>>()).filter(|ids| !ids.is_empty());
            return Err(Error::new(no_such_package(&self.package, &known.unwrap_or_else(|| added_packages(dkms)))));
        };
        let mut builds = versions.iter().flat_map(|package| package.builds.iter().map(move |build| (package, build)));
        let (package, build) = builds
            .rfind(|(_, build)| {
                build.kernel == target.name && self.arch.as_ref().is_none_or(|arch| *arch == build.arch)
            })
            .ok_or_else(|| {
                let build = Command::new(["dkms", "build", &newest.id(), "-k", &target.name]);
                Error::new(format!("{} is not built for {}; run: {build}", self.package, target.name))
            })?;
        Ok((package.id(), target.name.clone(), gate::check(&target, package, build, replacing)?))
    }
}

pub fn check(choice: TargetOptions, Check { build }: Check) -> Result<Status> {
    let is_strict =
        build.strict || of_package(&choice.root()?, build.name()).ok().flatten().is_some_and(|gate| gate.strict);
    let (package, kernel, outcome) = build.check(&choice, Replacing::All)?;
    let stops = announce(&format!("{package} for {kernel}"), outcome, is_strict, false)?;
    Ok(if stops { Status::Failed } else { Status::Passed })
}

pub fn run(choice: TargetOptions, hook: Hook) -> Result<Status> {
    let (root, build) = (choice.root()?, &hook.build);
    let is_forced = hook.forced || dkms::is_always_forced(&root, build.name());
    let replacing = match () {
        () if is_forced || dkms::ignores_versions(&root, build.name()) => Replacing::All,
        () if hook.whole => Replacing::AllForTheGate,
        () => Replacing::OnlyOlder,
    };
    let stops = match build.check(&choice, replacing) {
        Ok((package, kernel, outcome)) => {
            announce(&format!("{package} for {kernel}"), outcome, build.strict, is_forced)?
        }
        // Like `unknown`, this says nothing against the build.
        Err(error) => {
            let stops = build.strict && !is_forced;
            let outcome = if stops { "the gate is strict, so the install is stopped" } else { "the install goes on" };
            output::error(&format!("{} could not be checked ({error}); {outcome}", build.package));
            stops
        }
    };
    let Some((script, arguments)) = hook.own_hook.split_first().filter(|_| !stops) else {
        return Ok(if stops { Status::Failed } else { Status::Passed });
    };
    let tree = build.tree.clone().unwrap_or_else(|| Dkms::read(&root).tree);
    let succeeded = run_own_hook(&root, &format!("{tree}/{}/source", build.package), Path::new(script), arguments);
    let script = script.to_string_lossy();
    match succeeded {
        None => output::error(&format!("the package's own PRE_INSTALL, {script}, is not executable and was not run")),
        Some(false) => output::error(&format!("the package's own PRE_INSTALL, {script}, failed")),
        Some(true) => {}
    }
    Ok(if succeeded == Some(false) { Status::Failed } else { Status::Passed })
}

/// Prints the findings that matter and what comes of them. Tells whether the install stops.
fn announce(build: &str, mut outcome: Outcome, is_strict: bool, is_forced: bool) -> Result<bool> {
    let (action, limit) = (outcome.action(), if is_strict { Action::Warn } else { Action::Block });
    let mut page = Page::new(false);
    for (action, finding) in &outcome.findings {
        let (style, label) =
            if *action == Action::Block { (Style::Error, "error") } else { (Style::Warning, "warning") };
        page.labelled(style, label, finding);
    }
    let accepted = outcome.report.results.iter().filter(|result| result.accepted);
    let accepted = first_of(NAMES_SHOWN, accepted.filter_map(|result| result.module.as_ref()));
    if !accepted.is_empty() {
        page.labelled(
            Style::Note,
            "note",
            &format!("dummies, disabled modules and accepted failures do not count: {accepted}"),
        );
    }
    let modules = count(outcome.actions.len(), "module");
    let (style, result) = match action {
        _ if action >= limit && is_forced => (Style::Warning, "would be stopped, but the install is forced".to_owned()),
        Action::Block => (Style::Error, "is stopped".to_owned()),
        Action::Warn if is_strict => (Style::Error, "is stopped for a warning, since the gate is strict".to_owned()),
        Action::Warn => (Style::Warning, format!("may be installed, with warnings ({modules} checked)")),
        _ => (Style::Good, format!("may be installed ({modules} checked)")),
    };
    page.labelled(style, "modcheck", &format!("{build} {result}"));
    let stops = action >= limit && !is_forced;
    let withheld = outcome.modules(|action| action < limit);
    if stops && !withheld.is_empty() {
        page.line(format!("DKMS installs a package whole, so this also withholds {}.", list(withheld)));
    }

    let mut actions = outcome.actions.iter();
    outcome.report.results.retain(|_| actions.next().is_some_and(|action| *action >= Action::Warn));
    let findings = report::text(&outcome.report, TextOptions::default());
    let gap = if findings.is_empty() { "" } else { "\n" };
    output::print(&format!("{findings}{gap}{}", page.finish()))?;
    Ok(stops)
}
