//! Opens a log. Unlike any other input it may be a pipe, and of any size.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use super::file::unreadable;
use crate::formats::compression::{Codec, LZ4_FRAME_MAGIC, Lz4Frames};
use crate::log::messages::{Log, Text};
use crate::model::error::{Error, Result};

/// Files that people take for logs, and in which none of the messages would be found.
const NOT_LOGS: [(&[u8], &str); 3] = [
    (b"\x7fELF", "is a module or a program, not a log; to check a module, use `modcheck check`"),
    (b"LPKSHHRH", "is a binary journal; use `journalctl --file FILE | modcheck explain`"),
    (b"PK\x03\x04", "is a zip archive; unpack the log from it"),
];

const NOT_TEXT: &str = "is not text in UTF-8, or in UTF-16 with a byte order mark; unpack it, or convert it with iconv";
const LONGEST_MAGIC: u64 = 16;

/// Reads a file or, with no path, standard input.
pub fn read(path: Option<&Path>) -> Result<Log> {
    let name = path.unwrap_or(Path::new("standard input"));
    let read = match path {
        Some(path) => File::open(path).and_then(|file| read_from(BufReader::new(file))),
        None => read_from(io::stdin().lock()),
    };
    read.map_err(|error| match error.kind() {
        io::ErrorKind::IsADirectory => Error::at(name, "is a directory, not a log"),
        _ => unreadable(name, &error),
    })
}

/// A program's output.
pub fn of_text(text: &[u8]) -> io::Result<Log> {
    crate::log::read(text)
}

/// logrotate compresses the older logs.
fn read_from(mut input: impl BufRead) -> io::Result<Log> {
    let start = start_of(&mut input)?;
    let mut input = start.as_slice().chain(input);
    let decoder = match Codec::detect_any(&start) {
        Some(codec) => codec.concatenated(&mut input)?,
        None if start.starts_with(&LZ4_FRAME_MAGIC) => Box::new(Lz4Frames::new(&mut input)),
        None => return read_plain(input),
    };
    let mut error = None;
    let log = read_plain(UpToError { decoder, error: &mut error })?;
    let has_more = input.fill_buf()?.iter().any(|byte| *byte != 0);
    let cut = error.map(|error| error.to_string()).or_else(|| has_more.then(|| "other data follows".to_owned()));
    Ok(Log { cut, ..log })
}

fn read_plain(mut input: impl Read) -> io::Result<Log> {
    let start = start_of(&mut input)?;
    if let Some((_, problem)) = NOT_LOGS.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(io::Error::other(*problem));
    }
    let log = crate::log::read(Cursor::new(start).chain(input))?;
    if log.text == Text::Hardly { Err(io::Error::other(NOT_TEXT)) } else { Ok(log) }
}

/// A pipe may give its first bytes one at a time.
fn start_of(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    input.take(LONGEST_MAGIC).read_to_end(&mut start).map(|_| start)
}

/// Ends where the compressed data is cut or damaged, so that what came before can still be diagnosed.
struct UpToError<'a> {
    decoder: Box<dyn Read + 'a>,
    error: &'a mut Option<io::Error>,
}

impl Read for UpToError<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.error.is_some() {
            return Ok(0);
        }
        self.decoder.read(out).or_else(|error| match error.kind() {
            io::ErrorKind::Interrupted => Err(error),
            _ => {
                *self.error = Some(error);
                Ok(0)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::formats::compression::tests::{CODECS, encode};

    const LOG: &[u8] = b"Module acme is blacklisted\nand a later line\n";

    #[test]
    fn every_codec_is_read_and_none_hides_a_cut() {
        let mut frame = lz4_flex::frame::FrameEncoder::new(Vec::new());
        frame.write_all(LOG).unwrap();
        for encoded in CODECS.map(|codec| encode(codec, LOG)).into_iter().chain([frame.finish().unwrap()]) {
            let log = read_from(BufReader::with_capacity(8, encoded.as_slice())).unwrap();
            assert_eq!((log.subjects.len(), log.cut), (1, None), "{encoded:x?}");
            assert!(read_from(&encoded[..encoded.len() - 2]).unwrap().cut.is_some(), "{encoded:x?}");
            let twice = read_from(encoded.repeat(2).as_slice()).unwrap();
            assert!(twice.cut.is_some() || twice.subjects[0][0].count == 2, "{encoded:x?}");
        }
    }
}
