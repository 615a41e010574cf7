//! Builds that failed, or that modpost warned of.

use std::sync::Arc;

use super::candidates::{self, candidates, fails, fails_if, sorted};
use super::module_log::ModuleLog;
use crate::diagnose::api_change;
use crate::diagnose::cause::{Build, Linking, Mismatch, OtherKernel, Problem};
use crate::diagnose::evidence::Evidence;
use crate::diagnose::package::missing;
use crate::knowledge::provider::Provider;
use crate::knowledge::support::KernelSupport;
use crate::model::api_change::ChangeKind;
use crate::model::complaint::Complaint;
use crate::model::finding::Reason;
use crate::model::log::{BuildFault, Message, Ordered, Seen, Speaker, Subject};
use crate::model::release::Release;
use crate::model::{Name, distinct};
use crate::system::kernel::target::Target;

/// The directories of `include` that only the kernel fills.
const KERNEL_DIRS: [&str; 10] =
    ["linux", "asm", "asm-generic", "uapi", "net", "drm", "media", "scsi", "sound", "crypto"];
/// Every module's build reads these, so they are missing only from a broken package of headers.
const BASIC_HEADERS: [&str; 4] = ["generated/autoconf.h", "generated/utsrelease.h", "asm/types.h", "asm/rwonce.h"];

pub fn explain(log: &ModuleLog<'_>) -> Vec<Problem> {
    let mut kinds: Ordered<_, Vec<(&BuildFault, &Seen)>> = Ordered::default();
    for (message, seen) in &log.messages {
        if let Message::Build(fault) = message {
            kinds.entry(std::mem::discriminant(fault)).or_default().push((fault, seen));
        }
    }
    kinds.values_mut().for_each(|faults| faults.sort_by_key(|(fault, _)| fault.may_be_probe()));
    kinds.retain(|_, faults| !is_accounted_for(log, faults[0].0, faults[0].1));
    let problems = kinds.values().flat_map(|faults| {
        let unknown = unknown_error(log).filter(|_| *faults[0].0 == BuildFault::Failed);
        match unknown {
            Some(seen) => candidates(vec![fails(Build::Fault(BuildFault::Unrecognized))], Some(seen), None),
            None => candidates(causes(log, faults), Some(faults[0].1), None),
        }
    });
    problems.map(|problem| with_ways_out(log, problem)).collect()
}

/// The first error of the package's own make.log that is no known message.
fn unknown_error<'a>(log: &ModuleLog<'a>) -> Option<&'a Seen> {
    let errors = log.facts.log.unknown_errors.iter().filter(|_| holds_make_log(log));
    errors.filter(|error| error.speaker == Speaker::Build).map(|error| &error.seen).next()
}

fn holds_make_log(log: &ModuleLog<'_>) -> bool {
    let make_logs = &log.facts.log.make_logs;
    log.subject.package().map_or(!make_logs.is_empty(), |package| make_logs.contains(package))
}

fn with_ways_out(log: &ModuleLog<'_>, problem: Problem) -> Problem {
    let misfits = matches!(problem.reason(), Some(Reason::KernelApi | Reason::UnsupportedKernel));
    let Some(package) = log.package().filter(|_| misfits) else { return problem };
    // With no kernel named, only what the releases state can be said.
    let kernel = log.kernel().unwrap_or_default();
    let support = log.facts.database.kernel_support(&package.name, &package.version, kernel);
    let support = support.map(|it| KernelSupport { supporting: it.supporting.filter(|_| !kernel.is_empty()), ..it });
    let built_for = own_target(log, log.kernel()).and_then(|target| missing::built_for(package, kernel, target));
    problem.with(support.map(|it| Evidence::Support(Box::new(it)))).with(built_for)
}

/// The kernel here that the build was for. Another kernel's headers are no evidence.
fn own_target<'a>(log: &ModuleLog<'a>, kernel: Option<&str>) -> Option<&'a Target> {
    let machine = log.facts.machine;
    machine.target(kernel).filter(|target| kernel.map_or(machine.is_chosen, |name| name == target.name))
}

/// The causes of faults of one kind.
fn causes(log: &ModuleLog<'_>, faults: &[(&BuildFault, &Seen)]) -> Vec<Problem> {
    let named = faults.iter().filter_map(|(fault, _)| match fault {
        BuildFault::Undefined { symbol, .. } | BuildFault::GplOnly(symbol) => Some((symbol.as_str(), None)),
        BuildFault::Namespace { symbol, namespace: name, .. }
        | BuildFault::ExportedTwice { symbol, owner: name, .. } => Some((symbol.as_str(), Some(name.clone()))),
        _ => None,
    });
    let (symbols, names): (Vec<&str>, Vec<_>) = named.unzip();
    let (names, is_failure) = (sorted(names.into_iter().flatten()), faults.iter().any(|(fault, _)| fault.is_fatal()));
    let of_modpost = |cause: Linking, reason: Reason| {
        let stopped = is_failure.then_some(Evidence::Modpost(reason));
        fails_if(is_failure, cause).symbols(candidates::symbols(&symbols)).with(stopped)
    };
    let changed = |kind: ChangeKind| {
        let change = symbols.iter().find_map(|symbol| api_change::of_export(symbol, kind, log.kernel()));
        change.filter(|_| is_failure).map(|change| fails(Build::ChangedApi(Box::new(change), None)))
    };
    vec![match faults[0].0 {
        BuildFault::Failed => fails(Build::Unexplained { holds_make_log: holds_make_log(log) }),
        fault @ BuildFault::Excluded { .. } => fails_if(is_failure, Build::Fault(fault.clone())),
        fault @ (BuildFault::NoKernelHeaders | BuildFault::SkippedKernel) => no_headers(log, fault, faults[0].1),
        BuildFault::Compiler { file, error, complaint } => compiler(log, file, error, complaint.as_ref(), faults[0].1),
        BuildFault::NoSymbolTable => {
            let recipes = log.built_project().into_iter().flat_map(|project| &project.recipes);
            fails(Build::NoSymvers(distinct(
                recipes.filter_map(|recipe| Some(log.facts.database.provider(&recipe.provider)?.title.clone())),
            )))
        }
        BuildFault::Undefined { .. } => {
            return changed(ChangeKind::Unexported).map_or_else(|| undefined(log, &symbols, is_failure), |it| vec![it]);
        }
        BuildFault::GplOnly(_) => changed(ChangeKind::GplOnly)
            .unwrap_or_else(|| of_modpost(Linking::GplOnly { license: None }, Reason::KernelApi)),
        BuildFault::Namespace { .. } => {
            of_modpost(Linking::Namespace { missing: names, reserved: Vec::new() }, Reason::KernelApi)
        }
        BuildFault::ExportedTwice { .. } => {
            of_modpost(Linking::Duplicate { owners: names, is_separable: false }, Reason::Recipe)
        }
        fault => fails(Build::Fault(fault.clone())),
    }]
}

/// Whether another message says more of the same build. Those of modpost and of wrappers do not name their package.
fn is_accounted_for(log: &ModuleLog<'_>, fault: &BuildFault, seen: &Seen) -> bool {
    let (vagueness, is_named) = (fault.vagueness(), log.subject.package().is_some());
    let is_alone = || log.facts.only_package().is_some();
    vagueness > 0
        && log.facts.messages_near(log.subject).any(|(subject, message, _)| {
            let Message::Build(other) = message else { return false };
            let is_same_build = match subject {
                _ if subject == log.subject => true,
                Subject::Kernel(kernel) => seen.kernel.as_ref().is_none_or(|own| own == kernel),
                _ => !is_named || (subject.package().is_none() && is_alone()),
            };
            let names_more = other.vagueness() == vagueness && !is_named && subject.package().is_some();
            let is_reason =
                other.is_fatal() || (subject == log.subject && matches!(other, BuildFault::Excluded { .. }));
            is_same_build && is_reason && (other.vagueness() < vagueness || names_more)
        })
}

fn no_headers(log: &ModuleLog<'_>, fault: &BuildFault, seen: &Seen) -> Problem {
    let is_later = |other: &&Name| seen.kernel.as_ref().is_some_and(|it| Release::new(&***other) > Release::new(&**it));
    let here = own_target(log, seen.kernel.as_deref()).and_then(|target| target.machine.live.release.as_ref());
    let running = log.facts.log.running.clone().or(here.map(|release| release.as_str().into()));
    let later = log.facts.log.with_headers.iter().find(is_later);
    // To DKMS, a kernel that it passes over is no error.
    let is_failure = *fault == BuildFault::NoKernelHeaders;
    match running.as_ref().filter(is_later) {
        Some(running) => fails_if(is_failure, Build::OldKernel(running.clone())),
        None => fails_if(is_failure || later.is_none() || running.is_some(), Build::Fault(fault.clone()))
            .with(later.cloned().map(Evidence::HasHeaders)),
    }
}

fn compiler(log: &ModuleLog<'_>, file: &str, error: &str, complaint: Option<&Complaint>, seen: &Seen) -> Problem {
    let is_in = |provider: &&Arc<Provider>| file.split('/').any(|dir| provider.names_dir(dir)) && file.ends_with(".h");
    let is_own_build = |provider: &Provider| matches!(log.subject, Subject::Dkms(package) if provider.dkms.iter().any(|name| *name == package.name));
    let clash = log.facts.providers().find(is_in).filter(|provider| !is_own_build(provider));
    let kernel = seen.kernel.as_deref().or_else(|| log.kernel());
    let target = own_target(log, kernel);
    let kernel = kernel.or(target.map(|target| target.name.as_str()));
    let changed = || {
        let changed = api_change::find(complaint?, kernel, target.map_or(&[], |target| target.headers_with_older()))?;
        let suggestion = error.split_once("did you mean '").and_then(|(_, rest)| rest.split('\'').next());
        Some(Build::ChangedApi(Box::new(changed), suggestion.map(Into::into)))
    };
    let cause = match (complaint, clash) {
        (Some(Complaint::NoHeader(header)), _) if BASIC_HEADERS.contains(&header.as_str()) => {
            Build::Fault(BuildFault::IncompleteHeaders)
        }
        (Some(Complaint::NoHeader(header)), _) if ["gelf.h", "libelf.h"].contains(&header.as_str()) => {
            Build::Fault(BuildFault::NoLibelf)
        }
        (Some(Complaint::NoHeader(header)), _) => changed().unwrap_or_else(|| Build::HeaderNotFound {
            header: header.clone(),
            is_in_kernel_dir: header.split_once('/').is_some_and(|(dir, _)| KERNEL_DIRS.contains(&dir)),
            ignores_extra_cflags: kernel
                .is_some_and(|kernel| api_change::series(kernel) >= Release::new(api_change::NO_EXTRA_CFLAGS)),
        }),
        (_, Some(provider)) => Build::HeadersClash(Arc::clone(provider)),
        (Some(Complaint::Redeclared { name, header }), _) => {
            Build::NameTaken { name: name.clone(), header: header.clone() }
        }
        _ => changed().unwrap_or(Build::Fault(BuildFault::Unrecognized)),
    };
    let traps = log.facts.database.projects().flat_map(|project| &project.traps);
    fails(cause).with(
        traps
            .filter(|trap| trap.compiler_error().is_some_and(|words| error.contains(words)))
            .map(|trap| Evidence::Trap(trap.text.clone())),
    )
}

fn undefined(log: &ModuleLog<'_>, symbols: &[&str], is_failure: bool) -> Vec<Problem> {
    let provider = symbols.iter().find_map(|symbol| log.facts.provider_of(symbol));
    let provider = provider.filter(|provider| !log.uses_in_tree(provider, symbols));
    let are_own = provider.is_some_and(|provider| log.are_own(provider, symbols));
    let unseen =
        provider.filter(|provider| !are_own && !log.facts.shows(provider)).cloned().map(Evidence::ProviderUnseen);
    let problem =
        fails_if(is_failure, Build::Undefined(provider.cloned())).with(unseen).symbols(candidates::symbols(symbols));
    [problem]
        .into_iter()
        .chain((is_failure && !are_own).then(|| fails(Mismatch::Kernel(OtherKernel::MoreExports))))
        .collect()
}
