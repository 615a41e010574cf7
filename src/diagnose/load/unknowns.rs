//! Rules that the kernel enforces and that could not be evaluated.

use super::analysis::Analysis;
use super::signature;
use crate::diagnose::cause::{Effect, Problem, Unknown};
use crate::diagnose::evidence::Evidence;
use crate::loader::MissingInput;
use crate::system::kernel::target::Target;

pub fn problems(target: &Target, analysis: &Analysis) -> Vec<Problem> {
    let unknown = |cause: Unknown| Problem::new(Effect::Undecided, cause);
    let (mut problems, mut imports, mut lacks_layout) = (Vec::new(), Vec::new(), false);
    for missing in &analysis.outcome.missing_inputs {
        match missing {
            MissingInput::Import(position) => {
                imports.push(analysis.symbol(&target.kernel, analysis.binding(*position)))
            }
            MissingInput::Layout => lacks_layout = true,
            MissingInput::Vermagic => problems.push(unknown(Unknown::Release)),
            MissingInput::Family => problems.push(unknown(Unknown::Family)),
            MissingInput::Option(option) => problems.push(unknown(Unknown::Option(option))),
            MissingInput::Enforcement => problems
                .push(unknown(Unknown::Enforcement).with(target.unread_policy.iter().cloned().map(Evidence::NotRead))),
            MissingInput::Keys | MissingInput::SignatureAlgorithm => {
                problems.push(signature::unverified(target, analysis, missing))
            }
            MissingInput::KernelBtf => problems.push(unknown(Unknown::KernelBtf)),
        }
    }
    if let number @ 1.. = imports.len() + usize::from(lacks_layout) {
        problems.insert(
            0,
            unknown(Unknown::Exports(target.exports.missing_exports(&target.inventory), number)).symbols(imports),
        );
    }
    problems.extend(signature::changed(target, analysis));
    problems
}
