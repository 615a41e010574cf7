//! The wrappers that kernels boot from.

use std::io::Read;

use crate::formats::bytes::ByteOrder;
use crate::formats::compression::{Codec, DecodeError};
use crate::formats::elf::Elf;
use crate::model::arch::Arch;
use crate::model::error::ParseError;

/// The most that a compressed kernel may decode to. Distributions' kernels come to under 100 MiB.
const LARGEST_KERNEL: u64 = 1 << 30;
const USUAL_KERNEL: u64 = 160 << 20;

const LITTLE: ByteOrder = ByteOrder { big: false };

enum Container {
    /// An ELF `vmlinux`, or a flat copy of the kernel's memory.
    Bare,
    /// A bare kernel in a compressed file.
    Compressed(Codec),
    BzImage,
    Zboot,
    /// A decompressor, with the kernel at a place that no header gives: arm's zImage and s390's bzImage.
    SelfExtracting,
}

fn has(bytes: &[u8], at: usize, magic: &[u8]) -> bool {
    bytes.get(at..).is_some_and(|tail| tail.starts_with(magic))
}

/// The architecture that the header of a flat image names.
pub fn flat_arch(bytes: &[u8]) -> Option<Arch> {
    if has(bytes, 0x38, b"ARMd") {
        return Some(Arch { big_endian: bytes[0x18] & 1 == 1, ..Arch::ARM64 });
    }
    let option = [(b"RSC\x05", "ARCH_RV64I"), (b"\xcd\x23\x82\x81", "LOONGARCH")];
    let (_, option) = option.into_iter().find(|(magic, _)| has(bytes, 0x38, *magic))?;
    Arch::from_config(|name| name == option)
}

fn container(bytes: &[u8]) -> Option<Container> {
    const ET_REL: [&[u8]; 2] = [&[1, 0], &[0, 1]];
    let is_linked_elf = |bytes: &[u8]| has(bytes, 0, b"\x7fELF") && !ET_REL.iter().any(|kind| has(bytes, 16, kind));
    if has(bytes, 0, b"MZ") && has(bytes, 4, b"zimg") {
        Some(Container::Zboot)
    } else if let Some(codec) = Codec::detect_any(bytes) {
        let mut head = [0; 64];
        codec.reader(bytes).ok()?.read_exact(&mut head).ok()?;
        (is_linked_elf(&head) || flat_arch(&head).is_some()).then_some(Container::Compressed(codec))
    } else if has(bytes, 0, b"\x7fELF") {
        (is_linked_elf(bytes) && Elf::parse(bytes).ok()?.contents("__ksymtab").is_some()).then_some(Container::Bare)
    } else if has(bytes, 0x202, b"HdrS") {
        Some(Container::BzImage)
    } else if has(bytes, 0x24, b"\x18\x28\x6f\x01") || has(bytes, 0x10008, b"S390EP") {
        Some(Container::SelfExtracting)
    } else {
        flat_arch(bytes).map(|_| Container::Bare)
    }
}

/// The kernel inside an image, as an ELF file or as a flat copy of its memory.
pub fn unpack(bytes: &[u8]) -> Result<Vec<u8>, ParseError> {
    let field = |at| LITTLE.u32(bytes, at).map(|value| value as usize);
    let payload = match container(bytes).ok_or_else(|| ParseError::new("not a kernel image of a known form"))? {
        Container::Bare => return Ok(bytes.to_vec()),
        Container::Compressed(codec) => return Ok(decode(codec, bytes)?),
        Container::SelfExtracting => return search(bytes),
        Container::Zboot => field(8).zip(field(12)).and_then(|(start, length)| bytes.get(start..)?.get(..length)),
        Container::BzImage => field(0x248).zip(field(0x24c)).and_then(|(start, length)| {
            let setup_sectors = if bytes[0x1f1] == 0 { 4 } else { usize::from(bytes[0x1f1]) };
            bytes.get((setup_sectors + 1) * 512..)?.get(start..)?.get(..length)
        }),
    };
    let payload = payload.ok_or_else(|| ParseError::new("the kernel image is cut short"))?;
    let codec = Codec::detect_any(payload).ok_or_else(|| ParseError::new("the kernel has an unknown compression"))?;
    Ok(decode(codec, payload)?)
}

fn decode(codec: Codec, payload: &[u8]) -> Result<Vec<u8>, DecodeError> {
    codec.decode_holding(payload, USUAL_KERNEL, LARGEST_KERNEL)
}

/// Tries each place near the start that looks like compressed data. The decompressor's own constants do too.
fn search(bytes: &[u8]) -> Result<Vec<u8>, ParseError> {
    const LARGEST_DECOMPRESSOR: usize = 1 << 20;
    const MOST_ATTEMPTS: usize = 256;
    let starts = (0..bytes.len().min(LARGEST_DECOMPRESSOR)).map(|at| &bytes[at..]);
    for (codec, payload) in starts.filter_map(|tail| Some((Codec::detect_any(tail)?, tail))).take(MOST_ATTEMPTS) {
        // Only the kernel itself goes on for this long.
        let mut head = [0; 1 << 16];
        let decodes = codec.reader(payload).and_then(|mut stream| stream.read_exact(&mut head)).is_ok();
        if decodes && head.iter().any(|byte| *byte != 0) {
            return Ok(decode(codec, payload)?);
        }
    }
    // s390 also offers no compression at all.
    match super::release(bytes) {
        Some(_) => Ok(bytes.to_vec()),
        None => Err(ParseError::new("no compressed kernel was found in the image")),
    }
}
