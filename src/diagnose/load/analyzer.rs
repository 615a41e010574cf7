//! Puts a module and everything under it through the loader, each once.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::analysis::Analysis;
use super::context::{Context, Options};
use super::failure::Failures;
use super::resolve::Origin;
use super::{
    dependencies, dummy, duplicates, file, headers, imports, kernel, modprobe, provenance, provider, signature, stack,
    unknowns,
};
use crate::diagnose::cause::{self, BadFile, Cause, Dependency, Effect, Problem, Unknown};
use crate::formats::btf::BtfRejection;
use crate::loader::{self, Attempt, Btf, Lookup, MissingInput, Refusal};
use crate::model::Map;
use crate::model::report::Verdict;
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::target::Target;
use crate::system::machine::initramfs::Initramfs;

/// Real chains are a dozen modules long. What lies deeper than this is not followed.
const LONGEST_CHAIN: usize = 1000;
/// The stack that one module's checks may need, and how much more to take when less is left.
const STACK: (usize, usize) = (512 << 10, 8 << 20);
const XZ_CHECK_LOG: &str = "decompression failed with status 6";

pub struct Analyzer<'t> {
    pub context: Context<'t>,
    initramfs: OnceLock<Option<Initramfs<'t>>>,
    /// By the file's address, which the analysis keeps from being reused.
    known: Mutex<Map<usize, Arc<Analysis>>>,
}

impl<'t> Analyzer<'t> {
    pub fn new(target: &'t Target, options: Options, set: Vec<Arc<ModuleFile>>) -> Analyzer<'t> {
        Analyzer { context: Context::new(target, options, set), initramfs: OnceLock::new(), known: Mutex::default() }
    }

    pub fn initramfs(&self) -> Option<&Initramfs<'t>> {
        self.initramfs.get_or_init(|| Initramfs::find(self.context.target)).as_ref()
    }

    pub fn analyze(&self, file: &Arc<ModuleFile>) -> Arc<Analysis> {
        self.analyze_below(file, &[])
    }

    /// `users` are the modules that are waiting for this one.
    fn analyze_below(&self, file: &Arc<ModuleFile>, users: &[&Arc<ModuleFile>]) -> Arc<Analysis> {
        let (known, key) = (|| self.known.lock().unwrap_or_else(PoisonError::into_inner), Arc::as_ptr(file).addr());
        let cut_off = |effect: Effect, cause: Dependency| {
            let problems = vec![Problem::new(effect, cause)];
            Arc::new(Analysis { verdict: cause::verdict(&problems), problems, ..Analysis::new(file) })
        };
        if let Some(analysis) = known().get(&key) {
            return Arc::clone(analysis);
        }
        if users.iter().any(|user| Arc::ptr_eq(user, file)) {
            return cut_off(Effect::Refuses, Dependency::Loop(Vec::new()));
        }
        if users.len() > LONGEST_CHAIN {
            return cut_off(Effect::Undecided, Dependency::ChainTooLong(LONGEST_CHAIN));
        }
        let users = [users, &[file]].concat();
        let analysis =
            Arc::new(stacker::maybe_grow(STACK.0, STACK.1, || self.with_problems(self.load(file, &users), &users)));
        // Most modules have no users, and are asked for once.
        if users.len() == 1 && file.module.exports.is_empty() {
            analysis
        } else {
            Arc::clone(known().entry(key).or_insert(analysis))
        }
    }

    fn load(&self, file: &Arc<ModuleFile>, users: &[&Arc<ModuleFile>]) -> Analysis {
        let (context, target, module) = (&self.context, self.context.target, &file.module);
        let (origins, mut lookups): (Vec<Origin>, Vec<Lookup>) = context.resolver.resolve(file).into_iter().unzip();
        let (mut dependencies, mut refused): (Vec<Arc<Analysis>>, Vec<usize>) = (Vec::new(), Vec::new());
        for (position, origin) in origins.iter().enumerate() {
            let Origin::File(provider) = origin else { continue };
            let at = dependencies.iter().position(|below| Arc::ptr_eq(&below.file, provider)).unwrap_or_else(|| {
                dependencies.push(self.analyze_below(provider, users));
                dependencies.len() - 1
            });
            if let Lookup::Found { proprietary, .. } = &mut lookups[position] {
                *proprietary = dependencies[at].outcome.proprietary;
            }
            refused.extend((dependencies[at].verdict == Verdict::Refused).then_some(position));
        }

        let is_all_in_tree = file.is_in_tree() && dependencies.iter().all(|below| below.is_all_in_tree);
        let duplicates = duplicates::taken(context, file, &dependencies, is_all_in_tree);
        let (signature, keys) = signature::status(context, file);
        let (btf, btf_rejection) = self.btf_of(file);
        let attempt = Attempt {
            kernel: &target.kernel,
            module,
            length: (!module.faults.is_empty() && !module.is_signed).then(|| Some(file.contents()?.len())).flatten(),
            signature: &signature,
            signature_style: file.signature_style,
            signature_algorithms: &file.signature_algorithms,
            keys,
            layout: target.layout,
            imports: &lookups,
            duplicates: &duplicates,
            btf,
            built_in: target.inventory.built_in.contains(&module.name),
        };
        let mut outcome = loader::load(&attempt);
        outcome
            .missing_inputs
            .retain(|missing| !(*missing == MissingInput::Enforcement && file.is_in_tree() && module.is_signed));
        if file::xz_check(target, file) == Some(Effect::Refuses) {
            outcome.log = vec![XZ_CHECK_LOG.to_owned()];
        } else if !refused.is_empty() {
            let mut remaining = lookups.clone();
            refused.into_iter().for_each(|position| remaining[position] = Lookup::Absent);
            outcome.log = loader::load(&Attempt { imports: &remaining, ..attempt }).log;
        }
        if module.has_btf && !file.is_in_tree() && target.kernel.options.btf_mismatch_is_fatal.is_none() {
            outcome.unchecked.push("btf");
        }
        let blank = Analysis::new(file);
        let analysis = Analysis {
            origins,
            lookups,
            dependencies,
            duplicates,
            signature,
            btf_rejection,
            outcome,
            is_all_in_tree,
            ..blank
        };
        Analysis { provenance: provenance::of(target, &analysis), ..analysis }
    }

    fn with_problems(&self, analysis: Analysis, users: &[&Arc<ModuleFile>]) -> Analysis {
        let (context, target, file) = (&self.context, self.context.target, &analysis.file);
        let mut problems = of_refusals(context, &analysis);
        let xz_check = || file::xz_check(target, file).filter(|effect| *effect == Effect::Refuses);
        let before_the_loader = modprobe::refusal(target, file).or_else(|| dependencies::clash(&analysis));
        problems.extend(before_the_loader.or_else(|| Some(Problem::new(xz_check()?, BadFile::XzCheck))));
        let is_refused = !problems.is_empty();
        // A refusal that no rebuild fixes, such as a signature's, must not hide a crash behind it.
        let leaves_code_alone = |refusal: &Refusal| {
            matches!(refusal, Refusal::Signature | Refusal::Blacklisted | Refusal::DuplicateExports | Refusal::BuiltIn)
        };
        if analysis.outcome.refusals.iter().all(leaves_code_alone) {
            problems.extend(headers::problems(context, &analysis));
            problems.extend(dummy::problem(context, &analysis, |real| self.analyze_below(real, users).verdict));
            problems.extend(kernel::unchecked_size(target, &analysis));
        }
        if !is_refused {
            problems.extend(unknowns::problems(target, &analysis));
        }

        // An image that only root can read is no reason to doubt the modules that came with it.
        let is_inherited = |problem: &&Problem| {
            !(file.is_in_tree() && matches!(problem.cause, Cause::Unknown(Unknown::Keys(_) | Unknown::Algorithm(_))))
        };
        let own = cause::verdict(problems.iter().filter(is_inherited));
        problems.extend(dependencies::problems(context, &analysis));
        let worst = analysis.needed().min_by_key(|below| below.verdict).filter(|below| below.verdict < own);
        let failed_dependency = worst.map(|below| Arc::clone(below.root()));
        Analysis {
            verdict: cause::verdict(problems.iter().filter(is_inherited)),
            problems,
            failed_dependency,
            ..analysis
        }
    }

    fn btf_of(&self, file: &ModuleFile) -> (Btf, Option<BtfRejection>) {
        let target = self.context.target;
        let is_fatal = target.kernel.options.btf_mismatch_is_fatal == Some(true);
        if !is_fatal || !file.module.has_btf || file.came_with_kernel(&target.name) {
            return (Btf::Acceptable, None);
        }
        match file.btf_admission(self.context.kernel_types(true)) {
            None => (Btf::Unknown, None),
            Some(Ok(())) => (Btf::Acceptable, None),
            Some(Err(rejection)) => (Btf::Rejected { errno: rejection.errno }, Some(rejection)),
        }
    }
}

/// From the widest cause to the narrowest: each takes the imports that it accounts for.
fn of_refusals(context: &Context<'_>, analysis: &Analysis) -> Vec<Problem> {
    let (target, refusals) = (context.target, &analysis.outcome.refusals);
    if refusals.is_empty() {
        return Vec::new();
    }
    let mut problems: Vec<Problem> =
        refusals.iter().filter_map(|refusal| file::problem(target, analysis, refusal)).collect();
    let mut failed = Failures::of(target, analysis);
    let is_for_other_kernel = kernel::is_another(analysis, &failed);
    let of_stacks = stack::problems(context, analysis, &mut failed, is_for_other_kernel);
    let moved = stack::moved_exports(target, analysis).filter(|_| of_stacks.is_empty());
    problems.extend(moved.map(|stack| Problem::new(Effect::Refuses, stack::in_tree(analysis, stack))));
    let of_provider = provider::problem(context, analysis, &mut failed, is_for_other_kernel);
    problems.extend(kernel::problem(target, analysis, &mut failed));
    problems.extend(of_stacks.into_iter().chain(of_provider));
    problems.extend(imports::problems(context, analysis, failed));
    // The verdict comes from the causes, so a new rule of the loader's must not be left without one.
    debug_assert!(!problems.is_empty(), "no cause accounts for {refusals:?}");
    problems.extend(problems.is_empty().then(|| Problem::new(Effect::Refuses, BadFile::Elf(None))));
    problems
}
