//! `.deb` and `.rpm` packages, read in memory.

mod deb;
mod rpm;
#[cfg(test)]
pub(crate) mod tests;

use std::io::{self, BufReader, Read};

use super::archive;
use super::compression::Codec;
use crate::model::error::ParseError;
use crate::model::package::Package;

/// A package, with those members whose absolute paths are wanted.
pub fn read(bytes: &[u8], wanted: &dyn Fn(&str) -> bool) -> Result<Package, ParseError> {
    if bytes.starts_with(deb::MAGIC) {
        deb::read(bytes, wanted)
    } else if bytes.starts_with(rpm::MAGIC) {
        rpm::read(bytes, wanted)
    } else {
        Err(ParseError::new("not a .deb or .rpm package"))
    }
}

/// Runs `walk` over a payload, compressed or not, and then reads on to its checksum.
fn walk_payload(payload: &[u8], walk: impl FnOnce(&mut dyn Read) -> io::Result<()>) -> io::Result<()> {
    let mut stream: Box<dyn Read> = match Codec::detect_any(payload) {
        Some(codec) => Box::new(BufReader::with_capacity(1 << 16, codec.streams(payload)?)),
        None => Box::new(payload),
    };
    walk(&mut stream)?;
    archive::drain(&mut stream)
}
