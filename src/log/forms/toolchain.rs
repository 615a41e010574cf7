//! Programs and packages that a build lacks, where the lines around them matter.

use super::Action::Does;
use super::Form;
use crate::failures::headers::is_among_headers;
use crate::failures::{BuildFailure, Headers, Toolchain, Unrecognized};
use crate::formats::log_pattern::{Found, LONGEST_LINE, flowed, in_lines};
use crate::log::fold::Fold;
use crate::model::Name;

pub const FORMS: &[Form] = &[
    (
        "The kernel was ^built by:",
        Does(|found, fold| fold.build.earlier.kernel_compiler = Some(flowed(found.line_ahead(160)))),
    ),
    ("^--releasever={token}", Does(|found, fold| fold.build.earlier.releasever = Some(found.name(0)))),
    ("{path}: command not ^found", Does(no_tool)),
    ("{path}: Command not ^found", Does(no_tool)),
    ("{path}: not ^found", Does(no_tool)),
    ("Failed build ^dependencies:", Does(rpm_dependencies)),
    ("Unmet build ^dependencies:", Does(deb_dependencies)),
];

pub fn no_tool(found: &mut Found<'_>, fold: &mut Fold) {
    match &*found.text(0) {
        _ if found.is_commented() => {}
        "make" if fold.package.is_some() => fold.add_fault(found.whole(), Toolchain::NotFound(found.name(0))),
        path if is_among_headers(path) => fold.add_if_make_fails(found.whole(), Headers::Incomplete(None)),
        _ => fold.add_if_make_fails(found.whole(), Toolchain::NotFound(found.name(0))),
    }
}

/// To a package manager, a leading hyphen is an option and a trailing one means "remove".
fn is_package(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '/') && !word.ends_with('-')
}

fn add_packages(text: String, names: Vec<Name>, fold: &mut Fold) {
    let is_headers = |name: &Name| name.starts_with("kernel-devel") || name.starts_with("linux-headers");
    let (headers, others): (Vec<Name>, Vec<Name>) = names.into_iter().partition(is_headers);
    let faults: [Option<BuildFailure>; 3] = [
        (!headers.is_empty()).then_some(Headers::Absent.into()),
        (headers.is_empty() && others.is_empty()).then_some(Unrecognized::Error.into()),
        (!others.is_empty()).then_some(Toolchain::NoPackages(others).into()),
    ];
    faults.into_iter().flatten().for_each(|fault| fold.add_fault(text.clone(), fault));
}

/// Each has a line, which akmods gives a prefix.
fn rpm_dependencies(found: &mut Found<'_>, fold: &mut Fold) {
    let ahead = in_lines(found.ahead(4 * LONGEST_LINE));
    let lines = ahead.lines().filter(|line| !line.trim().is_empty()).map_while(|line| {
        let start = line[..line.find(" is needed by ")?].rfind(": ").map_or(0, |colon| colon + 2);
        Some(line[start..].trim())
    });
    let lines: Vec<&str> = lines.collect();
    let names = lines.iter().filter_map(|line| line.split(' ').next()).filter(|name| is_package(name));
    add_packages(format!("{} {}", found.whole(), lines.join("; ")), names.map(Name::from).collect(), fold);
}

/// Versions stand in brackets, and alternatives after a bar.
fn deb_dependencies(found: &mut Found<'_>, fold: &mut Fold) {
    let list = flowed(found.line_ahead(LONGEST_LINE));
    let words: Vec<&str> = list.split(' ').collect();
    let is_wanted = |(index, word): &(usize, &&str)| {
        is_package(word) && !word.contains(['(', ')', '/']) && (*index == 0 || words[index - 1] != "|")
    };
    add_packages(
        found.line(),
        words.iter().enumerate().filter(is_wanted).map(|(_, word)| (*word).into()).collect(),
        fold,
    );
}
