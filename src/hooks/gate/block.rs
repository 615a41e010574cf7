//! The lines that `enable` adds to `/etc/dkms/NAME.conf`.
//!
//! They stay on machines for years. A block is recognized by being exactly its format's text, so any change to that
//! text is a new format, and the old ones must still be read.

use std::ops::Range;

use crate::model::command::is_plain;

const FORMAT_1: &str = include_str!("format-1.conf");
const BEGIN: &str = "# BEGIN modcheck gate";
const END: &str = "# END modcheck gate";

/// Where the block looks for modcheck, after the place that it records.
pub const USUAL_PROGRAMS: [&str; 2] = ["/usr/local/bin/modcheck", "/usr/bin/modcheck"];
/// How many directories the hook's path climbs from the package's source.
pub const DEEPEST_SOURCE: usize = 24;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// An absolute path that needs no quoting, since DKMS honours none.
    pub program: String,
    pub strict: bool,
}

/// Why the block of a file cannot be understood, and so must be left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("its gate has been edited; delete the lines from `{BEGIN}` to `{END}`, and enable it again")]
    Edited,
    #[error("its gate was written by a later modcheck; use that one, or delete the lines from `{BEGIN}` to `{END}`")]
    LaterFormat,
}

/// A file's bytes, which need not be UTF-8, parted at its block.
pub struct SplitFile<'a> {
    before: &'a [u8],
    pub block: Option<Block>,
    pub after: &'a [u8],
}

impl Block {
    pub fn can_name(program: &str) -> bool {
        program.starts_with('/') && is_plain(program)
    }

    /// The block comes last, so that it sees the administrator's hook.
    pub fn after(&self, own: Option<Vec<u8>>) -> Vec<u8> {
        // The newline ends a last line that has none, and tells an empty file from one that was not there.
        let before = own.map(|own| [own, vec![b'\n']].concat());
        [before.unwrap_or_default(), self.text().into_bytes()].concat()
    }

    fn text(&self) -> String {
        FORMAT_1.replacen("@OPTIONS@", if self.strict { "--strict" } else { "" }, 1).replacen(
            "@PROGRAM@",
            &self.program,
            1,
        )
    }

    fn parse(text: &str) -> Result<Block, Damage> {
        let format = text.strip_prefix(BEGIN).and_then(|rest| rest.strip_prefix(", format ")?.split('.').next());
        if format.and_then(|number| number.parse::<u32>().ok()).is_some_and(|number| number > 1) {
            return Err(Damage::LaterFormat);
        }
        let program = text.split_once("\nfor modcheck_program in ").and_then(|(_, rest)| rest.split(' ').next());
        let program = program.filter(|program| Block::can_name(program)).ok_or(Damage::Edited)?;
        let blocks = [false, true].map(|strict| Block { program: program.to_owned(), strict });
        blocks.into_iter().find(|block| block.text().trim_end() == text.trim_end()).ok_or(Damage::Edited)
    }
}

impl<'a> SplitFile<'a> {
    pub fn of(file: &'a [u8]) -> Result<SplitFile<'a>, Damage> {
        match (&lines_starting(file, BEGIN)[..], &lines_starting(file, END)[..]) {
            ([], []) => Ok(SplitFile { before: file, block: None, after: &[] }),
            ([first], [last]) if first.start < last.start => {
                let block = Block::parse(&String::from_utf8_lossy(&file[first.start..last.end]))?;
                Ok(SplitFile { before: &file[..first.start], block: Some(block), after: &file[last.end..] })
            }
            _ => Err(Damage::Edited),
        }
    }

    /// The administrator's own bytes. None if the file is nothing but the block, as one that `enable` made is.
    pub fn own(&self) -> Option<Vec<u8>> {
        let is_separator = self.block.is_some() && (self.after.is_empty() || self.before.ends_with(b"\n\n"));
        let before = self.before.strip_suffix(b"\n").filter(|_| is_separator).unwrap_or(self.before);
        let is_only_block = self.block.is_some() && self.before.is_empty() && self.after.is_empty();
        (!is_only_block).then(|| [before, self.after].concat())
    }
}

fn lines_starting(file: &[u8], start: &str) -> Vec<Range<usize>> {
    let mut end = 0;
    let lines = file.split_inclusive(|byte| *byte == b'\n').map(|line| {
        end += line.len();
        end - line.len()..end
    });
    lines.filter(|line| file[line.clone()].starts_with(start.as_bytes())).collect()
}
