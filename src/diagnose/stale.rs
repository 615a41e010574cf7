//! Copies that are not the one on disk: in the running kernel, or in the initramfs.

use std::sync::Arc;

use super::install;
use super::judge::{Case, Judge, Policy, Question, with_all_below};
use crate::model::Name;
use crate::model::command::Command;
use crate::model::error::Result;
use crate::model::finding::{Code, Finding, Fix, Severity};
use crate::model::prose::list;
use crate::model::report::{ModuleResult, Verdict};
use crate::system::initramfs;
use crate::system::live::Identity;
use crate::system::module_file::ModuleFile;
use crate::system::target::Target;

/// An initramfs up to this size is unpacked without a reason to doubt it.
const QUICK_TO_UNPACK: u64 = 1 << 20;

/// The modules of the initramfs that may differ from those on disk.
pub type BootCopies = Result<Vec<Arc<ModuleFile>>>;

pub fn add_findings(judge: &Judge<'_>, case: &Case, result: &mut ModuleResult) {
    let target = judge.target;
    let has_loaded = target.is_running() && !target.machine.live.loaded.is_empty();
    let image = judge.initramfs();
    if !has_loaded && image.is_none() {
        return;
    }
    let providers = with_all_below(&case.dependencies);
    let is_stale = has_loaded && loaded(judge, case, &providers, result);
    if let Some(image) = image {
        at_boot(judge, case, &providers, image, is_stale, result);
    }
}

/// The log of the first of `waiting` to be refused, if these copies were loaded in place of the files on disk.
fn against(judge: &Judge<'_>, waiting: &[&Arc<ModuleFile>], copies: Vec<Arc<ModuleFile>>) -> Option<Vec<String>> {
    let is_not_replaced = |file: &&Arc<ModuleFile>| !copies.iter().any(|copy| copy.name == file.name);
    let set = judge.resolver.set().iter().filter(is_not_replaced).chain(&copies).cloned().collect();
    let with_copies = Judge::new(judge.target, Policy { question: Question::Installed, ..judge.policy }, set);
    let mut outcomes = waiting.iter().rev().copied().filter(is_not_replaced).map(|file| with_copies.case(file).outcome);
    outcomes.find(|outcome| !outcome.refusals.is_empty()).map(|outcome| outcome.log)
}

/// The installed copy that is the loaded one, if it is still there.
fn loaded_file(target: &Target, name: &str, identity: &Identity) -> Option<Arc<ModuleFile>> {
    let mut copies = target.inventory.copies(name).iter().filter_map(|copy| target.read(copy).ok());
    copies.find(|file| identity.is(&file.module) == Some(true))
}

/// Returns whether any loaded copy is stale.
fn loaded(judge: &Judge<'_>, case: &Case, providers: &[&Arc<ModuleFile>], result: &mut ModuleResult) -> bool {
    let (target, live) = (judge.target, &judge.target.machine.live);
    let differing = |file: &Arc<ModuleFile>| {
        let identity = live.loaded.contains_key(&file.name).then(|| Identity::of_loaded(target.root(), &file.name))?;
        (identity.is(&file.module) == Some(false))
            .then(|| (Arc::clone(file), loaded_file(target, &file.name, &identity)))
    };
    let stale: Vec<_> = providers.iter().filter_map(|file| differing(file)).collect();
    let itself = differing(&case.file).filter(|_| case.file.is_installed());
    let names: Vec<Name> = stale.iter().chain(&itself).map(|(file, _)| file.name.clone()).collect();
    if names.is_empty() {
        return false;
    }

    let describe = |(file, copy): &(Arc<ModuleFile>, Option<Arc<ModuleFile>>)| match copy {
        Some(copy) => format!("The loaded {} is {}, not {}.", file.name, copy.shown, file.shown),
        None => format!("The loaded {} is a build that is no longer installed, not {}.", file.name, file.shown),
    };
    let unload = Command::new(["rmmod"]).args(live.unload_order(&names).iter().map(Name::as_str));
    let mut finding = Finding::warning(Code::StaleCopy, "a module that is loaded now is not the copy on disk")
        .details(stale.iter().chain(&itself).map(describe))
        .fix(Fix::new("stop what uses these modules, and unload them").run(unload))
        .fix(Fix::new("reboot"));

    // A new build of a set replaces the loaded one as a whole, so only installed providers stand in its way.
    let blocks = judge.policy.question == Question::Now
        && result.verdict == Verdict::Loads
        && !live.loaded.contains_key(&case.file.name)
        && stale.iter().any(|(file, _)| file.is_installed());
    if blocks {
        // What is loaded already has got past the stale copy.
        let unloaded = providers.iter().copied().filter(|file| !live.loaded.contains_key(&file.name));
        let waiting: Vec<&Arc<ModuleFile>> = [&case.file].into_iter().chain(unloaded).collect();
        let is_direct = |file: &Arc<ModuleFile>| {
            waiting.iter().any(|user| user.module.imports.iter().any(|import| file.export(&import.name).is_some()))
        };
        if let Some(log) = against(judge, &waiting, stale.iter().filter_map(|(_, copy)| copy.clone()).collect()) {
            (result.verdict, result.kernel_log, finding.severity) = (Verdict::Refused, log, Severity::Error);
            finding.message =
                "it will load after a reboot, but not now: another build of what it needs is loaded".into();
        } else if stale.iter().any(|(file, copy)| copy.is_none() && is_direct(file)) {
            result.verdict = Verdict::Unknown;
            finding.message =
                "it will load after a reboot, but perhaps not now: another build of what it needs is loaded".into();
        }
    }
    result.findings.push(finding);
    true
}

fn at_boot(
    judge: &Judge<'_>,
    case: &Case,
    providers: &[&Arc<ModuleFile>],
    image: &str,
    is_suspect: bool,
    result: &mut ModuleResult,
) {
    let (target, root) = (judge.target, judge.target.root());
    let files: Vec<&Arc<ModuleFile>> =
        providers.iter().copied().chain([&case.file]).filter(|file| file.is_installed()).collect();
    let is_worth_reading = || {
        let Some(made) = root.stat(image) else { return false };
        let is_newer = |file: &&Arc<ModuleFile>| root.stat(&file.shown).is_none_or(|stat| !stat.precedes(&made));
        made.size <= QUICK_TO_UNPACK || files.iter().filter(|file| !file.is_stock()).any(is_newer)
    };
    let is_read = match judge.policy.question {
        Question::NextBoot => true,
        _ => is_suspect || is_worth_reading(),
    };
    let Some(Ok(copies)) = is_read.then(|| judge.read_boot_copies(image)) else {
        result.unchecked.extend(files.iter().any(|file| !file.is_stock()).then(|| "initramfs".to_owned()));
        return;
    };
    let differs = |copy: &&Arc<ModuleFile>| {
        let is_other = |file: &&Arc<ModuleFile>| match (&copy.module.build_id, &file.module.build_id) {
            (Some(there), Some(here)) => there != here,
            _ => copy.module.exports != file.module.exports || copy.module.imports != file.module.imports,
        };
        files.iter().filter(|file| file.name == copy.name).any(is_other)
    };
    let stale: Vec<Arc<ModuleFile>> = copies.iter().filter(differs).cloned().collect();
    if stale.is_empty() {
        return;
    }

    let regenerate = install::distribution_command(target, |commands| &commands.regenerate_initramfs);
    let mut finding = Finding::warning(Code::StaleCopy, "the initramfs holds another build than the one on disk")
        .detail(format!(
            "{image} has another {}. If that is loaded at boot, it stays.",
            list(stale.iter().map(|copy| &copy.name))
        ))
        .fix(Fix::new("regenerate the initramfs").run_all(regenerate));
    let refusal = (result.verdict == Verdict::Loads)
        .then(|| against(judge, &[&[&case.file], providers].concat(), stale))
        .flatten();
    if let Some(log) = refusal {
        finding.message = "it fits the modules on disk, but not the other build that the initramfs holds".into();
        if judge.policy.question == Question::NextBoot {
            (result.verdict, result.kernel_log, finding.severity) = (Verdict::Refused, log, Severity::Error);
        }
    }
    result.findings.push(finding);
}

impl Judge<'_> {
    /// The warning for an initramfs that had to be read, and could not be.
    pub(super) fn unread_initramfs(&self) -> Option<String> {
        let error = self.boot_copies.get()?.as_ref().err()?;
        Some(format!("{error}; the modules in the initramfs were not compared with those on disk"))
    }

    fn initramfs(&self) -> Option<&str> {
        self.initramfs.get_or_init(|| initramfs::path(self.target)).as_deref()
    }

    fn read_boot_copies(&self, image: &str) -> &BootCopies {
        self.boot_copies.get_or_init(|| Ok(initramfs::modules(self.target, image)?.into_iter().map(Arc::new).collect()))
    }
}
