//! The causes that a module's file shows, against one kernel.

pub mod analysis;
pub mod analyzer;
mod cautions;
pub mod context;
mod dependencies;
mod dummy;
mod duplicates;
mod failure;
mod file;
mod headers;
mod imports;
mod index;
mod kernel;
mod modprobe;
pub mod provenance;
mod provider;
pub mod resolve;
mod signature;
mod stack;
mod stale;
mod unknowns;
pub mod uses;

use std::sync::Arc;

use self::analyzer::Analyzer;
use super::cause::{Assumption, Effect, Installation, Problem};
use super::diagnosis::Diagnosis;
use crate::model::report::Verdict;
use crate::system::kernel::modprobe::Named;
use crate::system::kernel::module_file::ModuleFile;

pub fn diagnose<'t>(analyzer: &Analyzer<'t>, module: &Named) -> Diagnosis<'t> {
    let (name, problem) = match module {
        Named::File(file) => return of_file(analyzer, file),
        Named::BuiltIn(name) => (name, Problem::new(Effect::Notes, Assumption::BuiltIn)),
        Named::Dangling(link) => {
            (&link.name, Problem::new(Effect::Refuses, Installation::Dangling(Some(link.clone()))))
        }
    };
    Diagnosis::new(analyzer.context.target, name, vec![problem])
}

/// Adds to its analysis what bears only on the module that is asked for, and not on its users.
pub fn of_file<'t>(analyzer: &Analyzer<'t>, file: &Arc<ModuleFile>) -> Diagnosis<'t> {
    let (context, analysis) = (&analyzer.context, analyzer.analyze(file));
    let mut diagnosis = Diagnosis::of(context.target, &analysis);
    diagnosis.problems.extend(cautions::problems(context, &analysis));
    stale::add_problems(analyzer, &analysis, &mut diagnosis);
    diagnosis.problems.extend(modprobe::refusal_now(context, file));
    diagnosis.problems.extend(index::problem(context, &analysis));
    if diagnosis.verdict() > Verdict::Defective {
        diagnosis.problems.extend(modprobe::unread_configuration(context.target, file));
    }
    diagnosis
}
