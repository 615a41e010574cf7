//! Opens a log. Unlike any other input it may be a pipe, and of any size.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use super::file::unreadable;
use crate::formats;
use crate::formats::compression::Codec;
use crate::model::error::{Error, Result};
use crate::model::log::Log;

/// Files that people take for logs, and in which none of the messages would be found.
const NOT_LOGS: [(&[u8], &str); 3] = [
    (b"\x7fELF", "is a module or a program, not a log; to judge a module, use `modcheck check`"),
    (b"LPKSHHRH", "is a binary journal; use `journalctl --file FILE | modcheck explain`"),
    (b"PK\x03\x04", "is a zip archive; unpack the log from it"),
];

/// Reads a file or, with no path, standard input.
pub fn read(path: Option<&Path>) -> Result<Log> {
    let name = path.unwrap_or(Path::new("standard input"));
    let read = match path {
        Some(path) => File::open(path).and_then(|file| read_from(BufReader::new(file))),
        None => read_from(io::stdin().lock()),
    };
    read.map_err(|error| match error.kind() {
        io::ErrorKind::IsADirectory => Error::at(name, "is a folder, not a log"),
        _ => unreadable(name, &error),
    })
}

/// logrotate compresses the older logs.
fn read_from(mut input: impl BufRead) -> io::Result<Log> {
    match Codec::detect(input.fill_buf()?) {
        Some(codec) => read_plain(BufReader::new(codec.concatenated(input)?)),
        None => read_plain(input),
    }
}

fn read_plain(mut input: impl BufRead) -> io::Result<Log> {
    let start = input.fill_buf()?;
    match NOT_LOGS.iter().find(|(magic, _)| start.starts_with(magic)) {
        Some((_, problem)) => Err(io::Error::other(*problem)),
        None => formats::log::read(input),
    }
}
