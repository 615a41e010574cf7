//! What is wrong with a kernel itself. It comes before anything about modules.

use super::finding;
use super::page::{Page, Style};
use crate::model::finding::Code;
use crate::model::report::{ModuleResult, Verdict};

pub fn write(page: &mut Page, result: &ModuleResult) {
    let outcome = match result.verdict {
        _ if result.findings.iter().all(|it| it.code == Code::FallbackKernel) => None,
        Verdict::Refused | Verdict::Defective => Some(" will not be safe to boot"),
        Verdict::Unknown => Some(" may not be safe to boot"),
        Verdict::Loads => None,
    };
    if let Some((kernel, outcome)) = result.kernel.as_ref().zip(outcome) {
        let accepted = result.accepted_reason.as_ref().map_or(String::new(), |it| format!(" (accepted: {it})"));
        page.gap().styled(&[(Style::Heading, kernel), (result.verdict.into(), outcome), (Style::Plain, &accepted)]);
    }
    result.findings.iter().for_each(|one| finding::write(page, one));
    page.gap();
}
