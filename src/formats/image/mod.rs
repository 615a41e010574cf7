//! Kernel images, for machines that have no headers.

mod container;
mod flat;
mod linked;
mod records;
#[cfg(test)]
pub(crate) mod tests;

use memchr::memmem;

pub use self::container::unpack;
use self::records::Form;
use super::bytes::{ByteOrder, c_string};
use super::compression::Codec;
use super::elf::Elf;
use crate::model::arch::Arch;
use crate::model::error::ParseError;
use crate::model::image::ImageFacts;

/// Reads what [`unpack`] gave. Fails rather than give exports that may be incomplete.
pub fn read(unpacked: &[u8]) -> Result<ImageFacts, ParseError> {
    let unreadable = || ParseError::new("the kernel's export table could not be read from its image");
    let vermagic = vermagic(unpacked);
    let (exports, arch) = if unpacked.starts_with(b"\x7fELF") {
        let elf = Elf::parse(unpacked)?;
        (linked::exports(&elf).ok_or_else(unreadable)?, Some(elf.arch))
    } else {
        let (exports, form) = flat::exports(unpacked).ok_or_else(unreadable)?;
        (exports, container::flat_arch(unpacked).or_else(|| headerless_arch(form, vermagic.as_deref()?)))
    };
    Ok(ImageFacts { exports, vermagic, arch, config: config(unpacked) })
}

/// Of the two architectures whose flat images have no header, arm names itself in its vermagic and s390 is big-endian.
fn headerless_arch(form: Form, vermagic: &str) -> Option<Arch> {
    let option = if vermagic.contains(" ARMv") { "ARM" } else { form.order.big.then_some("S390")? };
    Arch::from_config(|name| name == option || (form.order.big && name == "CPU_BIG_ENDIAN"))
}

/// The release in the kernel's banner, with the space after it.
fn release(unpacked: &[u8]) -> Option<&[u8]> {
    const BANNER: &[u8] = b"Linux version ";
    memmem::find_iter(unpacked, BANNER).find_map(|at| {
        let banner = c_string(unpacked, at + BANNER.len(), 1024)?;
        let release = &banner[..=memmem::find(banner, b" (")?];
        (release[0].is_ascii_digit() && !release[..release.len() - 1].contains(&b' ')).then_some(release)
    })
}

fn vermagic(unpacked: &[u8]) -> Option<String> {
    const FIRST_WORDS: [&str; 4] = ["SMP ", "preempt", "mod_unload ", "modversions "];
    let release = release(unpacked)?;
    memmem::find_iter(unpacked, release).find_map(|at| {
        let text = str::from_utf8(c_string(unpacked, at, 256)?).ok()?;
        let options = text.get(release.len()..)?;
        FIRST_WORDS.iter().any(|word| options.starts_with(word)).then(|| text.to_owned())
    })
}

fn config(unpacked: &[u8]) -> Option<String> {
    const LARGEST: u64 = 16 << 20;
    let at = memmem::find(unpacked, b"IKCFG_ST\x1f\x8b")?;
    String::from_utf8(Codec::Gzip.decode(&unpacked[at + b"IKCFG_ST".len()..], LARGEST).ok()?).ok()
}

/// The kernel's BTF, from an ELF file, a flat image or `/sys/kernel/btf/vmlinux`.
pub fn btf(unpacked: &[u8]) -> Option<&[u8]> {
    if unpacked.starts_with(b"\x7fELF") {
        return Elf::parse(unpacked).ok()?.contents(".BTF");
    }
    // Built-in BPF programs bring small BTF of their own.
    let headers = [(b"\x9f\xeb\x01\0", false), (b"\xeb\x9f\x01\0", true)];
    let at = |start: usize, big| btf_at(&unpacked[start..], ByteOrder { big });
    let raw = headers.iter().find_map(|(magic, big)| at(0, *big).filter(|_| unpacked.starts_with(*magic)));
    raw.or_else(|| {
        let found =
            headers.map(|(magic, big)| memmem::find_iter(unpacked, magic).filter_map(move |start| at(start, big)));
        let largest = found.into_iter().flatten().max_by_key(|btf| btf.len())?;
        memmem::find(largest, b"\0task_struct\0").map(|_| largest)
    })
}

fn btf_at(bytes: &[u8], order: ByteOrder) -> Option<&[u8]> {
    let [header, types, _, strings, strings_length] = [4, 8, 12, 16, 20].map(|at| order.u32(bytes, at));
    let start = header.filter(|length| (24..=64).contains(length))?.checked_add(strings?)? as usize;
    let btf = bytes.get(..start.checked_add(strings_length? as usize)?)?;
    (types? == 0 && btf.get(start) == Some(&0) && btf.ends_with(&[0])).then_some(btf)
}
