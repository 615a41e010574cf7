//! Modules that load and do nothing.

use std::sync::Arc;

use super::analysis::Analysis;
use super::context::Context;
use crate::diagnose::cause::{Assumption, Defect, Effect, Problem};
use crate::knowledge::provider::{Provider, ProviderRelease};
use crate::model::report::Verdict;
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::stack::Stack;
use crate::system::kernel::target::Target;

pub fn problem(
    context: &Context<'_>,
    analysis: &Analysis,
    verdict_of: impl Fn(&Arc<ModuleFile>) -> Verdict,
) -> Option<Problem> {
    let (target, file) = (context.target, Some(&analysis.file).filter(|_| !analysis.is_in_tree())?);
    let Some(record) = target.database.providers().find(|record| is_placeholder(record, file)) else {
        return Some(Problem::new(Effect::Breaks, built_without_provider(target, file)?));
    };
    let real = record.placeholders.get(file.name.as_str()).and_then(|real| context.resolver.module(real));
    if let Some(real) = real.filter(|real| !is_placeholder(record, real) && verdict_of(real) == Verdict::Loads) {
        return Some(Problem::new(Effect::Notes, Assumption::OnlyAName(real.name.clone())));
    }
    let provider = target
        .stack(&record.name)
        .map_or(ProviderRelease { record: Arc::clone(record), version: None }, Stack::release);
    Some(Problem::new(Effect::Breaks, Defect::Dummy(provider, record.feature_of(&file.name).cloned())))
}

fn is_placeholder(record: &Provider, file: &ModuleFile) -> bool {
    file.module.tag("description").is_some_and(|description| record.describes_a_dummy(description))
}

fn built_without_provider(target: &Target, file: &ModuleFile) -> Option<Defect> {
    let project = target.database.project_of_module(&file.name)?;
    let dummy = project.dummy.as_ref().filter(|dummy| file.module.import(&dummy.without_import).is_none())?;
    let record = Arc::clone(target.database.provider(&dummy.provider)?);
    let is_in_kernel = target.exports.has(&dummy.without_import) && target.stack(&record.name).is_none();
    Some(Defect::Stub { project: Arc::clone(project), record, is_in_kernel })
}
