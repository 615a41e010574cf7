//! A cluster's reports: its kernels with their providers, and then each cause once.

use super::finding;
use super::grouped::title;
use super::page::{Page, Style};
use crate::model::distinct;
use crate::model::finding::Code;
use crate::model::prose::{count, first_of};
use crate::model::summary::{Setup, Summary};

const NAMES_SHOWN: usize = 6;

pub fn summary(summary: &Summary, verbose: bool) -> String {
    let mut page = Page::new(verbose);
    let names = |names: &[String]| first_of(if verbose { usize::MAX } else { NAMES_SHOWN }, names);
    let failing = distinct(summary.setups.iter().flat_map(|setup| &setup.failing)).len();
    let unchecked = distinct(summary.errors.iter().map(|error| &error.input)).len();
    let unchecked = if unchecked == 0 { String::new() } else { format!(", {unchecked} not fully checked") };
    page.labelled(Style::Heading, &count(summary.nodes.len(), "node"), &format!("{failing} failing{unchecked}"));

    if let Some(upgrade) = &summary.upgrade {
        let groups = [
            (Style::Good, "safe to upgrade", &upgrade.safe),
            (Style::Error, "not safe", &upgrade.not_safe),
            (Style::Warning, "not known", &upgrade.not_known),
        ];
        let rows = groups.map(|(style, label, nodes)| {
            vec![(style, label.to_owned()), (Style::Plain, nodes.len().to_string()), (Style::Plain, names(nodes))]
        });
        page.gap().rows("", &rows);
    }

    let row = |setup: &Setup| {
        let style = if setup.failing.is_empty() { Style::Good } else { Style::Error };
        let cells =
            [title(&setup.target), setup.nodes.len().to_string(), setup.failing.len().to_string(), names(&setup.nodes)];
        [Style::Plain, Style::Plain, style, Style::Plain].into_iter().zip(cells).collect()
    };
    let headings = ["kernel", "nodes", "failing", ""].map(|text| (Style::Heading, text.to_owned())).to_vec();
    page.gap().table("", &[headings].into_iter().chain(summary.setups.iter().map(row)).collect::<Vec<_>>());

    for cause in &summary.causes {
        page.gap().labelled(cause.severity.into(), &format!("{}[{}]", cause.severity, cause.code), &cause.message);
        if let Some(reason) = cause.reason.as_ref().filter(|_| cause.code == Code::BuildFailed.to_string()) {
            page.line(format!("  reason: {reason}"));
        }
        page.line(format!("  {}: {}", count(cause.nodes.len(), "node"), names(&cause.nodes)));
        page.line(format!("  {}: {}", count(cause.modules.len(), "module"), names(&cause.modules)));
        match &cause.fix {
            Some(fix) => finding::fix(&mut page, "fix", fix),
            None => _ = page.labelled(Style::Good, "fix", "see each node's own report"),
        }
    }
    for (warning, nodes) in &summary.warnings {
        page.gap().labelled(Style::Warning, "warning", warning);
        page.line(format!("  {}: {}", count(nodes.len(), "node"), names(nodes)));
    }
    page.finish()
}
