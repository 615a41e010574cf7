//! The changes between two kernels' exports, by provider.

use super::grouped::title;
use super::page::{Page, Style};
use crate::model::diff::{Change, Diff, Exported, Kind};
use crate::model::prose::{count, list};
use crate::model::report::TargetSummary;

/// For each provider, without -v.
const CHANGES_SHOWN: usize = 5;
const PROVIDERS_SHOWN: usize = 12;

pub fn diff(diff: &Diff, verbose: bool) -> String {
    let mut page = Page::new(verbose);
    for (label, side) in [("A", &diff.a), ("B", &diff.b)] {
        page.labelled(Style::Heading, label, &side_title(side));
    }
    // What reaches the given modules is the answer itself, so none of it is cut.
    let is_whole = verbose || diff.changes.iter().any(|change| !change.modules.is_empty());
    let mut groups: Vec<&[Change]> = diff.changes.chunk_by(|a, b| a.provider() == b.provider()).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.iter().filter(|change| change.kind != Kind::Added).count()));
    let shown = if is_whole { groups.len() } else { PROVIDERS_SHOWN };
    for group in groups.iter().take(shown) {
        page.gap().labelled(Style::Heading, group[0].provider(), &tally(group));
        let mut changes: Vec<&Change> = group.iter().collect();
        changes.sort_by_key(|change| change.kind);
        let shown = if is_whole || changes.len() == CHANGES_SHOWN + 1 { changes.len() } else { CHANGES_SHOWN };
        page.rows("  ", &changes.iter().take(shown).map(|change| row(change)).collect::<Vec<_>>());
        if changes.len() > shown {
            page.line(format!("  ... {} more (-v lists them)", changes.len() - shown));
        }
    }
    if groups.len() > shown {
        page.gap().line(format!("... {} (-v lists them)", count(groups.len() - shown, "more provider")));
    }
    match diff.changes.is_empty() {
        true => page.gap().line("No difference."),
        false => page.gap().line(format!("In all: {}.", tally(&diff.changes))),
    };
    diff.notes.iter().for_each(|note| _ = page.labelled(Style::Note, "note", note));
    page.finish()
}

fn side_title(side: &TargetSummary) -> String {
    side.source.as_ref().map_or(title(side), |source| format!("{}, from {source}", title(side)))
}

fn tally(changes: &[Change]) -> String {
    let number = |kind: Kind| (changes.iter().filter(|change| change.kind == kind).count(), kind);
    let numbers = [Kind::Removed, Kind::Changed, Kind::Added].map(number);
    list(numbers.iter().filter(|(number, _)| *number > 0).map(|(number, kind)| format!("{number} {kind}")))
}

fn row(change: &Change) -> Vec<(Style, String)> {
    let value = |part: &str, export: &Exported| match part {
        "crc" => export.crc.clone().unwrap_or_default(),
        "licence" => if export.gpl_only { "GPL-only" } else { "any" }.to_owned(),
        "namespace" => export.namespace.clone().unwrap_or_else(|| "none".to_owned()),
        _ => export.provider.clone(),
    };
    let describe = |part: &&str| {
        let (a, b) = change.a.as_ref().zip(change.b.as_ref())?;
        Some(format!("{part} {} -> {}", value(part, a), value(part, b)))
    };
    let style = match change.kind {
        Kind::Removed => Style::Error,
        Kind::Changed => Style::Warning,
        Kind::Added => Style::Good,
    };
    let users = if change.modules.is_empty() { String::new() } else { format!("used by {}", list(&change.modules)) };
    let parts: Vec<String> = change.differs.iter().filter_map(describe).collect();
    let plain = [change.symbol.clone(), parts.join(", "), users].map(|text| (Style::Plain, text));
    [(style, change.kind.to_string())].into_iter().chain(plain).collect()
}
