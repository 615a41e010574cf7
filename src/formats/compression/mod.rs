//! Compressed files, recognized by their first bytes.

mod blocks;
mod lz4_frames;
mod streams;
#[cfg(test)]
pub(crate) mod tests;
mod xz_index;

use std::io::{self, BufRead, Read};

use liblzma::stream::{MtStreamBuilder, Stream};

use self::blocks::{Blocks, LZ4_MAGIC, LZOP_MAGIC};
pub use self::lz4_frames::{LZ4_FRAME_MAGIC, Lz4Frames};
pub use self::streams::Streams;
use crate::model::error::ParseError;

/// How much is kept of data that has not declared its size. Anything larger is counted first, and then decoded again.
const HELD_ON_TRUST: u64 = 64 << 20;
/// How much room is made on the word of a header. Reading may fill all spare room with zeros, even for a file of a few bytes.
pub const RESERVED_ON_TRUST: u64 = 64 << 20;
/// Kernels use dictionaries of up to 128 MiB.
const LZMA_MEMORY: u64 = 272 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Codec {
    Gzip,
    Xz,
    Zstd,
    Bzip2,
    Lzma,
    /// The legacy frame, which is the only one that the kernel reads.
    Lz4,
    Lzo,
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

/// Whether this is an xz stream whose check is neither CRC32 nor none.
pub fn has_long_xz_check(bytes: &[u8]) -> bool {
    const CRC32: u8 = 1;
    Codec::detect(bytes) == Some(Codec::Xz) && matches!(bytes.get(6..8), Some([0, check]) if *check > CRC32)
}

impl Codec {
    /// One of the three codecs that a module may have.
    pub fn detect(bytes: &[u8]) -> Option<Codec> {
        Codec::detect_any(bytes).filter(|codec| matches!(codec, Codec::Gzip | Codec::Xz | Codec::Zstd))
    }

    /// Any codec that a kernel, an initramfs or a package may have.
    pub fn detect_any(bytes: &[u8]) -> Option<Codec> {
        match bytes {
            [0x1f, 0x8b, ..] => Some(Codec::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Codec::Xz),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Codec::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Codec::Bzip2),
            [0x5d, 0, 0, ..] => Some(Codec::Lzma),
            _ if bytes.starts_with(&LZ4_MAGIC) => Some(Codec::Lz4),
            _ if bytes.starts_with(&LZOP_MAGIC) => Some(Codec::Lzo),
            _ => None,
        }
    }

    /// A reader of the first stream of `input`, which leaves what follows it unread.
    pub fn reader<'a>(self, input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let lzma = liblzma::bufread::XzDecoder::new_stream;
        Ok(match self {
            Codec::Gzip => Box::new(flate2::bufread::GzDecoder::new(input)),
            Codec::Xz => Box::new(lzma(input, Stream::new_stream_decoder(LZMA_MEMORY, 0)?)),
            Codec::Zstd => Box::new(zstd::Decoder::with_buffer(input)?.single_frame()),
            Codec::Bzip2 => Box::new(bzip2::bufread::BzDecoder::new(input)),
            Codec::Lzma => Box::new(lzma(input, Stream::new_lzma_decoder(LZMA_MEMORY)?)),
            Codec::Lz4 => Box::new(Blocks::lz4(input)?),
            Codec::Lzo => Box::new(Blocks::lzop(input)?),
        })
    }

    /// A reader of every stream in `input`, for a file that is too large to hold.
    pub fn concatenated<'a>(self, input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Codec::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Codec::Xz => {
                let stream = Stream::new_stream_decoder(LZMA_MEMORY, liblzma::stream::CONCATENATED)?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream))
            }
            Codec::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            Codec::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            _ => self.reader(input)?,
        })
    }

    /// A reader of all the streams of this codec that `bytes` begins with. Parallel compressors write several.
    pub fn streams(self, bytes: &[u8]) -> io::Result<Streams<'_>> {
        Streams::new(self, bytes, Codec::reader)
    }

    /// The same for a package, whose xz blocks are decoded side by side, as dpkg does.
    pub fn streams_on_all_cores(self, bytes: &[u8]) -> io::Result<Streams<'_>> {
        const MEMORY_FOR_THREADS: u64 = 128 << 20;
        // Each thread holds whole blocks, and the smaller packages of a kernel are read at the same time.
        const SMALLEST: usize = 16 << 20;
        if self != Codec::Xz || bytes.len() < SMALLEST {
            return self.streams(bytes);
        }
        Streams::new(self, bytes, |_, input| {
            let (mut builder, cores) =
                (MtStreamBuilder::new(), std::thread::available_parallelism().map_or(1, usize::from));
            builder.threads(cores as u32).memlimit_threading(MEMORY_FOR_THREADS).memlimit_stop(LZMA_MEMORY);
            Ok(Box::new(liblzma::bufread::XzDecoder::new_stream(input, builder.decoder()?)))
        })
    }

    /// Decodes a whole file, unless it would come to more than `limit` bytes.
    pub fn decode(self, bytes: &[u8], limit: u64) -> Result<Vec<u8>, DecodeError> {
        self.decode_holding(bytes, HELD_ON_TRUST, limit)
    }

    /// The same, for data that is expected to be large: up to `on_trust` bytes are decoded in one pass.
    pub fn decode_holding(self, bytes: &[u8], on_trust: u64, limit: u64) -> Result<Vec<u8>, DecodeError> {
        let declared = self.declared_size(bytes).unwrap_or(0);
        if declared > limit {
            return Err(DecodeError::TooLarge(limit));
        }
        let held = on_trust.max(declared).min(limit);
        match self.collect(bytes, declared.min(RESERVED_ON_TRUST), held) {
            Err(DecodeError::TooLarge(_)) if held < limit => {
                let size = self.drain(bytes, limit, |stream| io::copy(stream, &mut io::sink()))?;
                self.collect(bytes, size, limit)
            }
            outcome => outcome,
        }
    }

    fn collect(self, bytes: &[u8], expected: u64, limit: u64) -> Result<Vec<u8>, DecodeError> {
        let mut decoded = Vec::new();
        decoded.try_reserve_exact(expected as usize).map_err(|_| DecodeError::OutOfMemory)?;
        self.drain(bytes, limit, |stream| stream.read_to_end(&mut decoded).map(|count| count as u64))?;
        Ok(decoded)
    }

    /// Hands the decoded data to `drain`, which counts it.
    fn drain(
        self,
        bytes: &[u8],
        limit: u64,
        drain: impl FnOnce(&mut dyn Read) -> io::Result<u64>,
    ) -> Result<u64, DecodeError> {
        match self.streams(bytes).and_then(|streams| drain(&mut streams.take(limit.saturating_add(1)))) {
            Ok(size) if size > limit => Err(DecodeError::TooLarge(limit)),
            Ok(size) => Ok(size),
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory => Err(DecodeError::OutOfMemory),
            Err(error) => Err(DecodeError::Damaged(self, error)),
        }
    }

    /// The decoded size that the file claims, so that a huge one is refused before any work.
    fn declared_size(self, bytes: &[u8]) -> Option<u64> {
        match self {
            Codec::Xz => xz_index::decoded_size(bytes),
            Codec::Zstd => zstd::zstd_safe::get_frame_content_size(bytes).ok().flatten(),
            // Any four bytes would pass for gzip's, so a cut file would be called huge.
            _ => None,
        }
    }
}
