//! A log's diagnosis, and from that on to the real check where this machine shows the same failure.

use std::cell::LazyCell;
use std::path::Path;

use super::check;
use crate::diagnose::build::missing;
use crate::diagnose::build::outlook::{SkipReason, State};
use crate::diagnose::cause::{Cause, Installation};
use crate::diagnose::diagnosis::Diagnosis;
use crate::diagnose::load::context::Options;
use crate::diagnose::log::facts::{Machine, has_module};
use crate::formats::kmod::module_stem;
use crate::knowledge::Database;
use crate::log::messages::{Fact, Log, Message, Subject};
use crate::model::finding::{Code, Finding};
use crate::model::prose::list;
use crate::model::report::{ModuleResult, Report, Verdict};
use crate::system::inputs::Input;
use crate::system::kernel::target::Target;
use crate::{diagnose, wording};

/// One result for each module that the log shows failing.
pub fn results(log: &Log, database: &Database, machine: Machine<'_>) -> Vec<ModuleResult> {
    let join = |mut known: ModuleResult, later: ModuleResult| {
        known.findings.extend(later.findings);
        ModuleResult {
            package: known.package.or(later.package),
            kernel: known.kernel.or(later.kernel),
            verdict: known.verdict.min(later.verdict),
            ..known
        }
    };
    let result =
        |parts: Vec<Diagnosis<'_>>| parts.iter().map(|part| wording::result(part, database, false)).reduce(join);
    let mut modules = diagnose::log::explain(log, database, machine);
    machine.targets.iter().for_each(|target| add_failed_builds(modules.iter_mut().flatten(), machine, target));
    modules.into_iter().filter_map(result).collect()
}

/// Where the log misses a module whose build has failed on this machine, that failure is the cause.
fn add_failed_builds<'d, 't: 'd>(
    diagnoses: impl Iterator<Item = &'d mut Diagnosis<'t>>,
    machine: Machine<'_>,
    target: &Target,
) {
    let is_open = |it: &&mut Diagnosis<'_>| {
        let is_here = it.kernel.as_ref().map_or(machine.is_chosen, |kernel| *kernel == target.name);
        let cause = it.problems.first().map(|problem| &problem.cause);
        is_here && !it.has_blocker() && matches!(cause, Some(Cause::Installation(Installation::Missing { .. })))
    };
    let packages = LazyCell::new(|| missing::all(target));
    for diagnosis in diagnoses.filter(is_open) {
        let own = packages.iter().find(|(package, _)| package.modules.iter().any(|name| name == diagnosis.name()));
        let fails = |state: State| matches!(state, State::Fails | State::Skipped(SkipReason::Excluded));
        if let Some((package, outlook)) = own.filter(|(_, outlook)| fails(outlook.state)) {
            missing::explain(diagnosis, package, outlook);
        }
    }
}

/// The causes in the output of a build that has just failed.
pub fn failed_build(log: &Log, target: &Target) -> Report {
    let machine = Machine { targets: std::slice::from_ref(target), is_chosen: true };
    let on_target = |result: ModuleResult| ModuleResult { kernel: Some(target.name.clone()), ..result };
    let results = results(log, &target.database, machine).into_iter().map(on_target).collect();
    Report { targets: vec![target.summary()], results, ..Report::default() }
}

/// Replaces each result that the check on one of these kernels bears out. A log need not name its machine, so the
/// evidence that it is this one's is that the module fails here in the same way.
pub fn confirm(report: &mut Report, log: &Log, targets: &[Target], options: Options) {
    for target in targets {
        let position = report.targets.len();
        let is_open = |result: &&mut ModuleResult| {
            result.target.is_none() && result.kernel.as_ref().is_none_or(|kernel| *kernel == target.name)
        };
        for result in report.results.iter_mut().filter(is_open) {
            let Some(checked) = check_module(result, log, target, options) else { continue };
            if is_same_failure(result, &checked) {
                *result = ModuleResult { target: Some(position), ..with_rest_of(result, checked) };
            } else if let Some(note) = difference(result, &checked, target) {
                result.findings[0].notes.push(note);
            }
        }
        if report.results.iter().any(|result| result.target == Some(position)) {
            report.targets.push(target.summary());
        }
    }
}

fn check_module(result: &ModuleResult, log: &Log, target: &Target, options: Options) -> Option<ModuleResult> {
    let module = result.module.as_ref()?;
    let input = match given_to_insmod(log, module) {
        Some(file) => inserted_file(target, file)?,
        None if has_module(target, module) => Input::Name(module.clone()),
        None => return None,
    };
    let report = check::check(std::slice::from_ref(target), &[(module.clone(), input)], options);
    report.results.into_iter().find(|checked| checked.module == result.module)
}

/// Such a file need not be the installed module of its name.
fn given_to_insmod<'a>(log: &'a Log, module: &str) -> Option<&'a str> {
    let messages = log.subjects.get(&Subject::Module(module.into()))?;
    messages.keys().find(|message| matches!(message, Message::NotInserted { by_insmod: true, .. }))?;
    messages.keys().rev().find_map(|message| match message {
        Message::Fact(Fact::File(path)) => Some(path.as_str()),
        _ => None,
    })
}

fn inserted_file(target: &Target, file: &str) -> Option<Input> {
    module_stem(file.rsplit('/').next()?)?;
    let root = target.root();
    let path = match Path::new(file).is_absolute() {
        true => root.host_path(&root.resolve(file).ok()?).ok()?,
        false => file.into(),
    };
    Some(Input::read(path.as_os_str()))
}

fn is_same_failure(logged: &ModuleResult, checked: &ModuleResult) -> bool {
    let symbols = |result: &ModuleResult| -> Vec<String> {
        result.errors().flat_map(|finding| &finding.symbols).map(|symbol| symbol.name.clone()).collect()
    };
    let in_log = symbols(logged);
    let is_candidate = |found: &Finding| logged.findings.iter().any(|finding| finding.code == found.code);
    match checked.verdict {
        Verdict::Loads | Verdict::Unknown => false,
        _ if logged.kernel_log.iter().any(|line| checked.kernel_log.contains(line)) => true,
        _ if symbols(checked).iter().any(|symbol| in_log.contains(symbol)) => true,
        // A crash after a refusal is the module as it has been rebuilt since.
        Verdict::Defective => checked.errors().any(is_candidate),
        _ if !in_log.is_empty() => false,
        // modprobe's error alone leaves every refusal open.
        _ if logged.verdict == Verdict::Refused && logged.kernel_log.is_empty() => true,
        _ => checked.errors().any(is_candidate),
    }
}

/// Keeps what only a log can show, unless the check has found its cause.
fn with_rest_of(logged: &ModuleResult, mut checked: ModuleResult) -> ModuleResult {
    checked.package.clone_from(&logged.package);
    if let Some(first) = checked.findings.first_mut() {
        first
            .details
            .push("The module fails here as it does in the log, so this comes from checking its file.".to_owned());
    }
    if checked.errors().all(|finding| finding.code != Code::HeaderMix) {
        let only_in_logs = [Code::HeaderMix, Code::RuntimeFault, Code::BuildFailed, Code::InUse];
        checked.findings.extend(logged.errors().filter(|finding| only_in_logs.contains(&finding.code)).cloned());
    }
    checked
}

fn difference(logged: &ModuleResult, checked: &ModuleResult, target: &Target) -> Option<String> {
    let here = match checked.verdict {
        Verdict::Loads if logged.verdict == Verdict::Refused => "will load".to_owned(),
        Verdict::Loads | Verdict::Unknown => return None,
        _ => format!("fails in another way ({})", list(checked.errors().map(|finding| finding.code))),
    };
    let (module, kernel) = (logged.module.as_ref()?, &target.name);
    Some(format!(
        "On this machine's {kernel}, {module} {here}. The log may be from another machine, or from before a change."
    ))
}
