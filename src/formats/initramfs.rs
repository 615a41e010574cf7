//! The initramfs: cpio archives one after the other, each compressed in its own way or not at all.

use std::cell::{Cell, RefCell};
use std::io::ErrorKind::UnexpectedEof;
use std::io::{self, BufRead, BufReader};

use super::archive::{self, Collector, cpio};
use super::compression::Codec;
use super::kmod::module_stem;
use crate::model::error::ParseError;
use crate::model::package::Member;
use crate::model::{Name, Set, module_name};

/// Where dracut puts the rest, when it is told to squash it.
const NESTED_ROOTS: [&str; 4] = ["/squash/root.img", "/squash-root.img", "/squashfs-root.img", "/erofs-root.img"];

/// The members whose absolute paths are wanted, sorted. As at boot, a later archive overwrites an earlier one.
pub fn members(bytes: &[u8], wanted: &dyn Fn(&str) -> bool) -> Result<Vec<Member>, ParseError> {
    read(bytes, wanted, &Cell::new(false))
}

/// What an initramfs can load.
pub enum Listing {
    Modules(Set<Name>),
    /// Its files are in the image of a file system, which is not read.
    Nested,
    /// It is empty, or ends too soon.
    Cut,
}

/// Reads all of it, for the modules of one kernel.
pub fn list(bytes: &[u8], release: &str) -> Result<Listing, ParseError> {
    let (names, is_nested, is_cut) = (RefCell::new(Set::default()), Cell::new(false), Cell::new(false));
    let dir = format!("lib/modules/{release}/");
    let note = |path: &str| {
        names.borrow_mut().extend(path.split_once(&dir).and_then(|(_, file)| module_stem(file)).map(module_name));
        is_nested.set(is_nested.get() || NESTED_ROOTS.contains(&path));
        false
    };
    match read(bytes, &note, &is_cut) {
        Err(_) if is_cut.get() => Ok(Listing::Cut),
        Err(error) => Err(error),
        Ok(_) if is_nested.get() => Ok(Listing::Nested),
        Ok(_) => Ok(Listing::Modules(names.into_inner())),
    }
}

/// After an error, `is_cut` tells whether the input had run out.
fn read(bytes: &[u8], wanted: &dyn Fn(&str) -> bool, is_cut: &Cell<bool>) -> Result<Vec<Member>, ParseError> {
    let bytes = without_boot_configuration(bytes);
    if bytes.iter().all(|byte| *byte == 0) {
        is_cut.set(true);
        return Err(ParseError::new("the initramfs is empty"));
    }
    archive::collect(wanted, |collector| {
        let mut rest = bytes;
        while skip_padding(&mut rest, collector)? {
            match Codec::detect_any(rest) {
                None => walk(&mut rest, collector).inspect_err(|error| is_cut.set(error.kind() == UnexpectedEof))?,
                Some(codec) => {
                    let mut decoded = BufReader::with_capacity(1 << 16, codec.streams(rest)?);
                    let outcome = walk_all(&mut decoded, collector);
                    rest = decoded.get_ref().rest();
                    outcome.inspect_err(|error| is_cut.set(rest.is_empty() || error.kind() == UnexpectedEof))?;
                }
            }
        }
        Ok(())
    })
}

fn walk_all(stream: &mut impl BufRead, collector: &mut Collector<'_>) -> io::Result<()> {
    while skip_padding(stream, collector)? {
        walk(stream, collector)?;
    }
    Ok(())
}

fn walk(stream: &mut impl BufRead, collector: &mut Collector<'_>) -> io::Result<()> {
    cpio::walk(stream, &mut |_| None, collector)
}

/// `bootconfig` appends its text, the text's size, a checksum and a marker.
fn without_boot_configuration(bytes: &[u8]) -> &[u8] {
    let strip = || {
        let (rest, footer) = bytes.strip_suffix(b"#BOOTCONFIG\n")?.split_last_chunk::<8>()?;
        rest.get(..rest.len().checked_sub(u32::from_le_bytes(*footer.first_chunk()?) as usize)?)
    };
    strip().unwrap_or(bytes)
}

/// Passes over zeros, and tells whether anything follows them.
fn skip_padding(stream: &mut impl BufRead, collector: &mut Collector<'_>) -> io::Result<bool> {
    const MOST_PADDING: usize = 16 << 20;
    let mut skipped = 0;
    while skipped <= MOST_PADDING {
        let ahead = stream.fill_buf()?;
        let zeros = ahead.iter().take_while(|byte| **byte == 0).count();
        if zeros == 0 {
            return Ok(!ahead.is_empty());
        }
        stream.consume(zeros);
        collector.count(zeros as u64)?;
        skipped += zeros;
    }
    Err(io::Error::other("it has over 16 MiB of zeros where an archive should begin"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::archive::testing::{FILE, LINK, cpio, file, is_module, link};
    use crate::formats::compression::tests::{CODECS, encode};

    #[test]
    fn later_archives_add_to_earlier_ones_in_every_codec() {
        let early = cpio(&[("kernel/microcode.bin", FILE, 0, "x"), ("lib/a.ko", FILE, 0, "old")]);
        let main = cpio(&[("./lib//a.ko", FILE, 0, "new"), ("lib/l.ko", LINK, 0, "../a.ko")]);
        let (second, last) = (cpio(&[("../../b.ko", FILE, 0, "b")]), cpio(&[("lib/x/../c.ko", FILE, 0, "")]));
        let expected =
            [file("/b.ko", "b"), file("/lib/a.ko", "new"), file("/lib/c.ko", ""), link("/lib/l.ko", "../a.ko")];
        for codec in CODECS {
            let packed = encode(codec, &[&main[..], &[0; 512], &second].concat());
            let parts = [
                &early[..],
                &[0; 300],
                &packed,
                &[0; 4],
                &encode(Codec::Gzip, &last),
                b"a=1\0\x04\0\0\0sum.#BOOTCONFIG\n",
            ];
            assert_eq!(members(&parts.concat(), &is_module).unwrap(), expected, "{codec}");
        }
    }

    #[test]
    fn a_hard_link_has_the_contents_whichever_name_holds_them() {
        let first = cpio(&[("a.ko", FILE, 1, ""), ("b.ko", FILE, 1, ""), ("other", FILE, 1, "last")]);
        let second = cpio(&[("other", FILE, 1, "first"), ("c.ko", FILE, 1, ""), ("d.ko", FILE, 2, "")]);
        let expected = [file("/a.ko", "last"), file("/b.ko", "last"), file("/c.ko", "first"), file("/d.ko", "")];
        assert_eq!(members(&[first, second].concat(), &is_module).unwrap(), expected);
    }

    #[test]
    fn a_cut_archive_is_an_error() {
        let plain = cpio(&[("a.ko", FILE, 0, "contents"), ("other", FILE, 0, "contents")]);
        for bytes in [encode(Codec::Gzip, &plain), encode(Codec::Lz4, &plain), plain] {
            assert!((0..bytes.len()).all(|cut| members(&bytes[..cut], &is_module).is_err()));
        }
    }

    #[test]
    fn a_cut_is_told_from_a_form_that_is_not_known() {
        let plain = cpio(&[("usr/lib/modules/6.1/a-b.ko.xz", FILE, 0, "x"), ("lib/modules/6.10/c.ko", FILE, 0, "y")]);
        for bytes in CODECS.into_iter().map(|codec| encode(codec, &plain)).chain([plain.clone()]) {
            let Ok(Listing::Modules(names)) = list(&bytes, "6.1") else { panic!("{bytes:?}") };
            assert_eq!(Vec::from_iter(names), [Name::from("a_b")]);
            assert!(matches!(list(&bytes[..bytes.len() / 2], "6.1"), Ok(Listing::Cut)), "{bytes:?}");
        }
        assert!(list(b"the header of some boot loader", "6.1").is_err());
        assert!(matches!(list(&cpio(&[("squash-root.img", FILE, 0, "x")]), "6.1"), Ok(Listing::Nested)));
    }

    #[test]
    fn the_paths_that_are_kept_have_limits() {
        let deep = cpio(&[(&format!("{}a.ko", "x/".repeat(64)), FILE, 0, "")]);
        assert!(members(&deep, &is_module).unwrap_err().message.ends_with("limit of 64 parts"));
        assert_eq!(members(&deep, &|_| false), Ok(vec![]));
        let many = cpio(&[("a.ko", LINK, 0, &"x".repeat(16_000))]).repeat(2100);
        assert!(members(&many, &is_module).unwrap_err().message.ends_with("limit of 32 MiB"));
    }

    #[test]
    fn padding_counts_towards_what_is_unpacked() {
        let outcome = archive::collect(&is_module, |collector| {
            collector.count(16 << 30)?;
            skip_padding(&mut &[0][..], collector).map(drop)
        });
        assert!(outcome.unwrap_err().message.ends_with("limit of 16 GiB"));
    }

    #[test]
    fn a_huge_member_is_refused_by_its_header() {
        let mut bytes = cpio(&[("a.ko", FILE, 0, "")]);
        bytes[54..62].copy_from_slice(b"F0000000");
        assert!(members(&bytes, &is_module).unwrap_err().message.ends_with("more than the limit of 2 GiB"));
    }
}
