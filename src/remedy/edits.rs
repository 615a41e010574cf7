//! Commands that change a file. None loses what was in it, and none does anything more when it is run again.

use std::ffi::{OsStr, OsString};

use crate::model::command::Command;

/// A change that lasts, and the line that takes it back.
pub struct Reversible {
    pub commands: Vec<Command>,
    pub undo: Command,
}

/// Appends lines under a comment that names them, unless that is there already. `round` tells apart the times that
/// the same lines are wanted.
pub fn append(lines: &[String], file: &str, round: usize) -> Command {
    let mut sum = flate2::Crc::new();
    sum.update(format!("{round}{}", lines.concat()).as_bytes());
    let marker = format!("# modcheck fix {:08x}", sum.sum());
    // The empty line first ends a last line that has no newline.
    let print = Command::new(["printf", "%s\\n", "", &marker]).args(lines).syntax(">>").arg(file);
    print.unless(Command::new(["grep", "-qsxF", &marker, file]))
}

pub fn make_dir_of(file: &str) -> Option<Command> {
    Some(Command::new(["mkdir", "-p", file.rsplit_once('/')?.0]))
}

pub fn with_suffix(path: impl AsRef<OsStr>, suffix: &str) -> OsString {
    [path.as_ref(), suffix.as_ref()].into_iter().collect()
}

/// Keeps a file as it is now, before a command changes it in place.
pub fn keep_copy(file: impl AsRef<OsStr>) -> Command {
    let copy = with_suffix(&file, ".before-modcheck");
    Command::new(["cp", "-p"]).arg(file).arg(&copy).only_if(Command::is_absent(&copy))
}
