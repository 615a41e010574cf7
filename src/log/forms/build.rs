//! What make, the compiler and modpost say.

use super::Action::{Does, Says};
use super::Form;
use super::recipe::{kernel_of_headers, other_kernel, stopped};
use super::toolchain::no_tool;
use crate::failures::headers::is_among_headers;
use crate::failures::unsupported_kernel::rejects_kernel;
use crate::failures::{BuildFailure, Headers, Toolchain, Unrecognized, UnsupportedKernel};
use crate::formats::log_pattern::{Found, LONGEST_LINE, flowed, in_lines};
use crate::log::compiler_error;
use crate::log::fold::{Fold, kernel_in_path};
use crate::log::messages::{BuildMessage, Fact, Message};

/// How far before make's error its cause can stand, with other jobs' lines between them.
const CAUSE_REACH: u64 = 4 << 10;
/// The shell's status for a command that it did not find.
const NOT_FOUND: &str = " 127";
/// Its status for one that was killed, as the kernel does for want of memory.
const KILLED: &str = " 137";
/// How far below a compiler's error its notes can stand.
const NOTES_REACH: usize = 3 << 10;
/// How far above make's error a line that no form knows is looked for. So much of the log is always in memory.
const UNKNOWN_REACH: usize = 1000;

pub const FORMS: &[Form] = &[
    // make and the compiler.
    ("^*** [{token} {token} Error {number}", Does(failed)),
    ("^*** [{token} Error {number}", Does(failed)),
    ("^*** {path}: No such file or directory", Does(no_build_dir)),
    ("^***", Does(other_stars)),
    ("{path}:{number}:{number}: ^error:", Does(compiler)),
    ("{path}:{number}:{number}: fatal ^error:", Does(compiler)),
    ("{path}:{number}: ^error:", Does(compiler)),
    ("Skipping ^BTF generation for {file}", Says(|_| Message::Fact(Fact::NoBtf))),
    // modpost, and the tables that it reads.
    ("cannot ^stat '{path}'", Does(no_table)),
    ("{path}: No such file or ^directory", Does(no_table)),
    ("'{word}' [{file}] ^undefined!", Says(undefined)),
    (
        "^GPL-incompatible module {file} uses GPL-only symbol '{word}'",
        Says(|found| Message::Build(BuildMessage::GplOnly(found.name(1)))),
    ),
    ("module {module} uses symbol {word} from ^namespace {token}, but does not import it.", Says(namespace)),
    ("{file}: symbol '{word}' exported ^twice. Previous export was in {path}", Says(exported_twice)),
    ("{file}: '{word}' exported ^twice. Previous export was in {path}", Says(exported_twice)),
];

fn no_build_dir(found: &mut Found<'_>, fold: &mut Fold) {
    if found.is_commented() {
        return;
    }
    if let Some(kernel) = kernel_in_path(found.bytes(0)).or_else(|| kernel_of_headers(&found.text(0))) {
        match other_kernel(&kernel, fold) {
            Some(fault) => fold.add_fault(found.whole(), fault),
            None => fold.add_for(Some(kernel), found, Message::Build(Headers::Absent.into())),
        }
    } else {
        fold.add_fault(found.whole(), Unrecognized::Error);
    }
}

/// make's other errors, and its usual one in another language.
fn other_stars(found: &mut Found<'_>, fold: &mut Fold) {
    let text = flowed(found.line_ahead(LONGEST_LINE));
    if text.starts_with('[') && text.ends_with(" Killed") {
        fold.add_fault(found.line(), Toolchain::NoMemory);
    } else if text.starts_with('[') && text.contains("] ") && found.text_behind(12).contains("make") {
        found.end += found.line_ahead(LONGEST_LINE).len();
        failed(found, fold);
    } else {
        stopped(found, fold);
    }
}

fn failed(found: &mut Found<'_>, fold: &mut Fold) {
    // Each make above the one that ran a probe fails in turn, with status 2.
    let repeats_probe =
        |probe: u64| fold.position - probe < CAUSE_REACH && (found.whole().ends_with(" 2") || is_probe(&found.whole()));
    let is_ignored = found.rest().starts_with(b" (ignored)") || found.whole().ends_with(')');
    // DKMS cleans before it builds, and goes on if that fails.
    let is_cleaning = found.whole().contains("clean]") && fold.package.is_some();
    if found.is_commented() || is_ignored || is_cleaning || fold.build.probe.is_some_and(repeats_probe) {
        return;
    }
    fold.build.probe = None;
    let is_not_found = found.whole().ends_with(NOT_FOUND);
    let explains = |(fault, _, position): &mut (BuildFailure, String, u64)| {
        fold.position - *position < CAUSE_REACH
            && (is_not_found || !matches!(fault, BuildFailure::Toolchain(Toolchain::NotFound(_))))
    };
    if let Some((fault, text, _)) = fold.pending_error.take_if(explains) {
        fold.add_fault(text, fault);
    } else if found.whole().ends_with(KILLED) {
        fold.add_fault(found.line(), Toolchain::NoMemory);
    } else if let Some(text) = unknown_error(found) {
        fold.add_fault(text, Unrecognized::Error);
    }
    fold.add(found, Message::Build(BuildMessage::Failed));
}

/// The first line that reads as an error, of those just above make's own.
fn unknown_error(found: &Found<'_>) -> Option<String> {
    let behind = found.behind();
    let start = behind.len().saturating_sub(UNKNOWN_REACH);
    let text = in_lines(&behind[start..]);
    let is_error = |line: &&str| {
        let line = line.to_lowercase();
        ["error:", "error!", "fatal:", "undefined reference"].iter().any(|words| line.contains(words))
            && !line.starts_with("// ")
            && !line.contains("echo ")
            && !is_probe(&line)
    };
    text.lines().skip(usize::from(start > 0)).find(is_error).map(|line| flowed(line.as_bytes()))
}

/// Autoconf's name for its probes, which other configure scripts have taken over.
fn is_probe(path: &str) -> bool {
    path.contains("conftest")
}

fn compiler(found: &mut Found<'_>, fold: &mut Fold) {
    if [b".c", b".h", b".S"].iter().any(|suffix| found.bytes(0).ends_with(*suffix)) {
        if found.is_commented() {
            return;
        }
        fold.build.probe = is_probe(&found.text(0)).then_some(fold.position);
        if fold.build.probe.is_some() {
            return;
        }
        // An error that names two types is longer than the part that is quoted.
        let with_notes = in_lines(found.ahead(NOTES_REACH));
        let (line, end) = (found.line_ahead(160), found.end);
        found.end += line.len();
        let error: String = String::from_utf8_lossy(line.trim_ascii()).into();
        let ends_in = |causes: [&str; 2]| causes.iter().any(|cause| error.ends_with(cause));
        let fault = match () {
            () if ends_in(["No space left on device", "Disk quota exceeded"]) => Toolchain::NoSpace.into(),
            () if ends_in(["Permission denied", "Read-only file system"]) => Toolchain::NoAccess.into(),
            () if error.starts_with("#error") && rejects_kernel(&error) => {
                UnsupportedKernel::Rejected { interface: None }.into()
            }
            () => {
                let (whole, after) = with_notes.split_at(with_notes.find('\n').unwrap_or(with_notes.len()));
                let compiler_error = compiler_error::parse(&found.text(0), whole.trim(), after);
                BuildMessage::Compiler { file: found.text(0).into(), error, compiler_error }
            }
        };
        fold.add(found, Message::Build(fault));
        found.read_to = found.end;
        // Without line breaks, the next message lies in what was taken.
        found.end = end;
    }
}

fn no_table(found: &mut Found<'_>, fold: &mut Fold) {
    if found.bytes(0).ends_with(b".symvers") {
        fold.add(found, Message::Build(BuildMessage::NoSymbolTable));
    } else if found.line_behind(12).windows(4).any(|word| word == b"make") || is_among_headers(&found.text(0)) {
        no_tool(found, fold);
    }
}

/// modpost has the same words for a warning and an error, and only the nearest of the two labels tells.
fn is_fatal(found: &Found<'_>) -> bool {
    let behind = found.line_behind(24);
    !behind.windows(7).any(|part| part == b"WARNING")
}

fn undefined(found: &mut Found<'_>) -> Message {
    Message::Build(BuildMessage::Undefined { symbol: found.name(0), is_fatal: is_fatal(found) })
}

fn namespace(found: &mut Found<'_>) -> Message {
    Message::Build(BuildMessage::Namespace {
        symbol: found.name(1),
        namespace: found.name(2),
        is_fatal: is_fatal(found),
    })
}

fn exported_twice(found: &mut Found<'_>) -> Message {
    let (symbol, owner) = (found.name(1), found.module(2));
    Message::Build(BuildMessage::ExportedTwice { symbol, owner, is_fatal: is_fatal(found) })
}
