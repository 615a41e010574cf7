//! Compressed files, recognised by their first bytes.

use std::io::{self, BufRead, Read};

use crate::model::error::ParseError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Codec {
    Gzip,
    Xz,
    Zstd,
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("decodes to more than the limit of {} MiB", .0 >> 20)]
    TooLarge(u64),
    #[error("there is not enough memory to decode it")]
    OutOfMemory,
    #[error("damaged {0} data: {1}")]
    Damaged(Codec, io::Error),
}

impl From<DecodeError> for ParseError {
    fn from(error: DecodeError) -> ParseError {
        ParseError::new(error)
    }
}

impl Codec {
    pub fn detect(bytes: &[u8]) -> Option<Codec> {
        match bytes {
            [0x1f, 0x8b, ..] => Some(Codec::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Codec::Xz),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Codec::Zstd),
            _ => None,
        }
    }

    /// A reader of the first stream of `input`, which leaves what follows it unread.
    pub fn reader<'a>(self, input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Codec::Gzip => Box::new(flate2::bufread::GzDecoder::new(input)),
            Codec::Xz => Box::new(liblzma::bufread::XzDecoder::new(input)),
            Codec::Zstd => Box::new(zstd::Decoder::with_buffer(input)?.single_frame()),
        })
    }

    /// Decodes a whole file, unless it would come to more than `limit` bytes.
    pub fn decode(self, mut bytes: &[u8], limit: u64) -> Result<Vec<u8>, DecodeError> {
        let declared = self.declared_size(bytes).unwrap_or(0);
        if declared > limit {
            return Err(DecodeError::TooLarge(limit));
        }
        let mut decoded = Vec::new();
        decoded.try_reserve_exact(declared as usize).map_err(|_| DecodeError::OutOfMemory)?;
        // Parallel compressors write several streams, one after the other.
        loop {
            let room = limit + 1 - decoded.len() as u64;
            self.reader(&mut bytes).and_then(|reader| reader.take(room).read_to_end(&mut decoded)).map_err(
                |error| match error.kind() {
                    io::ErrorKind::OutOfMemory => DecodeError::OutOfMemory,
                    _ => DecodeError::Damaged(self, error),
                },
            )?;
            if decoded.len() as u64 > limit {
                return Err(DecodeError::TooLarge(limit));
            }
            if Codec::detect(bytes) != Some(self) {
                return Ok(decoded);
            }
        }
    }

    /// The decoded size that the file claims, so that a huge one is refused before any work.
    fn declared_size(self, bytes: &[u8]) -> Option<u64> {
        match self {
            // Any four bytes would pass for gzip's, so a cut file would be called huge.
            Codec::Gzip | Codec::Xz => None,
            Codec::Zstd => zstd::zstd_safe::get_frame_content_size(bytes).ok().flatten(),
        }
    }
}
