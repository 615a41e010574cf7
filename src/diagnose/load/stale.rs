//! Copies that are not the one on disk: in the running kernel, or in the initramfs.

use std::sync::Arc;

use super::analysis::Analysis;
use super::analyzer::Analyzer;
use super::context::{Context, LoadTime, Options};
use crate::diagnose::cause::{Effect, Installation, Problem};
use crate::diagnose::diagnosis::Diagnosis;
use crate::diagnose::evidence::Evidence;
use crate::model::report::Verdict;
use crate::system::kernel::module_file::ModuleFile;
use crate::system::machine::initramfs::Initramfs;

pub fn add_problems(analyzer: &Analyzer<'_>, analysis: &Analysis, diagnosis: &mut Diagnosis<'_>) {
    let (context, target) = (&analyzer.context, analyzer.context.target);
    let is_stale =
        target.is_running() && !target.machine.live.loaded.is_empty() && loaded(context, analysis, diagnosis);
    if let Some(initramfs) = analyzer.initramfs() {
        at_boot(context, analysis, initramfs, is_stale, diagnosis);
    }
}

/// The log of the first of `waiting` to be refused, if these copies were loaded in place of the files on disk.
fn against(context: &Context<'_>, waiting: &[&Arc<ModuleFile>], copies: Vec<Arc<ModuleFile>>) -> Option<Vec<String>> {
    let is_not_replaced = |file: &&Arc<ModuleFile>| !copies.iter().any(|copy| copy.name == file.name);
    let set = context.resolver.set().iter().filter(is_not_replaced).chain(&copies).cloned().collect();
    let with_copies = Analyzer::new(context.target, Options { time: LoadTime::OnDisk, ..context.options }, set);
    let mut analyses = waiting.iter().rev().copied().filter(is_not_replaced).map(|file| with_copies.analyze(file));
    analyses.find(|analysis| !analysis.outcome.refusals.is_empty()).map(|analysis| analysis.outcome.log.clone())
}

/// Returns whether any loaded copy is stale.
fn loaded(context: &Context<'_>, analysis: &Analysis, diagnosis: &mut Diagnosis<'_>) -> bool {
    let (machine, inventory, providers) = (&context.target.machine, &context.target.inventory, analysis.files_below());
    // Each file whose loaded build is another, with that build if it is still installed.
    let differing = |file: &Arc<ModuleFile>| {
        let identity = machine.loaded(&file.name).filter(|identity| identity.is(&file.module) == Some(false))?;
        let mut copies = inventory.copies(&file.name).iter().filter_map(|copy| inventory.open(copy).ok());
        Some((Arc::clone(file), copies.find(|copy| identity.is(&copy.module) == Some(true))))
    };
    let stale: Vec<_> = providers.iter().filter_map(|file| differing(file)).collect();
    let itself = differing(&analysis.file).filter(|_| analysis.file.is_installed());
    if stale.is_empty() && itself.is_none() {
        return false;
    }

    // A new build of a set replaces the loaded one as a whole, so only installed providers stand in its way.
    let is_loaded = |file: &ModuleFile| machine.live.loaded.contains_key(&file.name);
    let may_block =
        context.options.time == LoadTime::Now && diagnosis.verdict() > Verdict::Defective && !is_loaded(&analysis.file);
    let mut effect = Effect::Warns;
    if may_block && stale.iter().any(|(file, _)| file.is_installed()) {
        // What is loaded already has got past the stale copy.
        let waiting: Vec<_> = [&analysis.file].into_iter().chain(providers).filter(|file| !is_loaded(file)).collect();
        let imports = || waiting.iter().flat_map(|user| &user.module.imports);
        if let Some(log) = against(context, &waiting, stale.iter().filter_map(|(_, copy)| copy.clone()).collect()) {
            (effect, diagnosis.kernel_log) = (Effect::Refuses, log);
        } else if stale
            .iter()
            .any(|(file, copy)| copy.is_none() && imports().any(|import| file.export(&import.name).is_some()))
        {
            effect = Effect::Undecided;
        }
    }
    let evidence = stale.iter().chain(&itself).map(|(file, copy)| Evidence::LoadedCopy {
        name: file.name.clone(),
        loaded: copy.as_ref().map(|copy| copy.display.clone()),
        on_disk: file.display.clone(),
    });
    let names = stale.iter().chain(&itself).map(|(file, _)| file.name.clone()).collect();
    diagnosis.problems.push(Problem::new(effect, Installation::OtherCopyLoaded(names)).with(evidence));
    true
}

fn at_boot(
    context: &Context<'_>,
    analysis: &Analysis,
    initramfs: &Initramfs<'_>,
    is_suspect: bool,
    diagnosis: &mut Diagnosis<'_>,
) {
    let all: Vec<&Arc<ModuleFile>> = [&analysis.file].into_iter().chain(analysis.files_below()).collect();
    let files: Vec<&Arc<ModuleFile>> = all.iter().copied().filter(|file| file.is_installed()).collect();
    let is_asked = context.options.time == LoadTime::NextBoot;
    let Some(copies) =
        (is_asked || is_suspect || initramfs.is_worth_reading(&files)).then(|| initramfs.modules()).flatten()
    else {
        return diagnosis.unchecked.extend(files.iter().any(|file| !file.is_in_tree()).then_some("initramfs"));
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
    let (image, modules) = (initramfs.path.clone(), stale.iter().map(|copy| copy.name.clone()).collect());
    let refusal = (diagnosis.verdict() > Verdict::Defective).then(|| against(context, &all, stale)).flatten();
    let mut problem = Problem::new(
        Effect::Warns,
        Installation::OtherCopyInInitramfs { image, modules, conflicts: refusal.is_some() },
    );
    if let Some(log) = refusal.filter(|_| is_asked) {
        (problem.effect, diagnosis.kernel_log) = (Effect::Refuses, log);
    }
    diagnosis.problems.push(problem);
}
