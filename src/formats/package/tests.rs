//! The packages here are stand-ins for those of dpkg-deb and rpmbuild, with only the parts that are read.

use std::io::Seek;

use tar::EntryType;

use super::*;
use crate::formats::archive::testing::{FILE, LINK, cpio, file, is_module, link};
use crate::formats::compression::tests::{CODECS, encode};
use crate::model::package::Contents;
use crate::model::version::PackageFormat;

fn read(bytes: &[u8], is_wanted: &dyn Fn(&str) -> bool) -> Result<Package, ParseError> {
    super::read(bytes, Wanted::in_memory(is_wanted))
}

fn without_attributes(mut package: Package) -> Package {
    assert_eq!(std::mem::take(&mut package.contents.attributes).len(), 2);
    package
}

fn expected(format: PackageFormat) -> Package {
    let members = vec![file("/lib/a.ko", "module"), file("/lib/hard.ko", "shared"), link("/lib/soft.ko", "a.ko")];
    Package {
        format,
        name: "demo".into(),
        version: "1.0-2".into(),
        contents: Contents { members, ..Contents::default() },
        ..Package::default()
    }
}

fn tar(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, kind, text) in entries {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(*kind);
        header.set_size(if kind.is_file() { text.len() as u64 } else { 0 });
        match kind {
            EntryType::Regular => archive.append_data(&mut header, path, text.as_bytes()).unwrap(),
            _ => archive.append_link(&mut header, path, text).unwrap(),
        }
    }
    archive.into_inner().unwrap()
}

fn deb(data: &[u8]) -> Vec<u8> {
    deb_with("Description: x\n Version: no\nPackage: demo\nversion:1.0-2\r\n", data)
}

fn deb_with(control: &str, data: &[u8]) -> Vec<u8> {
    let control = tar(&[("./control", EntryType::Regular, control)]);
    let mut bytes = b"!<arch>\n".to_vec();
    for (name, part) in
        [("debian-binary", &b"2.0\n"[..]), ("control.tar.gz", &encode(Codec::Gzip, &control)), ("data.tar", data)]
    {
        bytes.resize(bytes.len().next_multiple_of(2), b'\n');
        bytes.extend(format!("{name:16}{0:<12}{0:<6}{0:<6}{1:<8}{2:<10}`\n", 0, 644, part.len()).bytes());
        bytes.extend(part);
    }
    bytes
}

fn deb_data() -> Vec<u8> {
    let long = format!("./lib/{}", "x".repeat(200));
    let (regular, hard, soft) = (EntryType::Regular, EntryType::Link, EntryType::Symlink);
    tar(&[
        ("./lib/a.ko", regular, "module"),
        (&long, regular, "shared"),
        ("./lib/hard.ko", hard, &long),
        ("./lib/soft.ko", soft, "a.ko"),
    ])
}

fn rpm(file_tags: &[(u32, u32, Vec<u8>)], payload: &[u8]) -> Vec<u8> {
    let header = |tags: &[(u32, u32, Vec<u8>)]| {
        let (mut index, mut store) = (Vec::new(), Vec::<u8>::new());
        for (tag, count, values) in tags {
            index.extend([*tag, 0, store.len() as u32, *count]);
            store.extend(values);
        }
        let words = [0x8ead_e801, 0, tags.len() as u32, store.len() as u32].into_iter().chain(index);
        words.flat_map(u32::to_be_bytes).chain(store).collect::<Vec<u8>>()
    };
    let names = [(rpm::NAME, "demo\0"), (rpm::VERSION, "1.0\0"), (rpm::RELEASE, "2\0")]
        .map(|(tag, text)| (tag, 1, text.into()));
    [rpm::MAGIC, &[0; 92], &header(&[(1, 1, vec![0; 3])]), &[0; 5], &header(&[&names, file_tags].concat()), payload]
        .concat()
}

fn rpm_data() -> Vec<u8> {
    cpio(&[
        ("./lib/a.ko", FILE, 0, "module"),
        ("./lib/hard.ko", FILE, 7, ""),
        ("./lib/x", FILE, 7, "shared"),
        ("./lib/soft.ko", LINK, 0, "a.ko"),
    ])
}

#[test]
fn both_kinds_read_alike_in_every_compression() {
    let in_two_streams = |codec, data: &[u8]| [encode(codec, &data[..200]), encode(codec, &data[200..])].concat();
    let packed = CODECS.map(|codec| [deb(&encode(codec, &deb_data())), rpm(&[], &in_two_streams(codec, &rpm_data()))]);
    for bytes in packed.into_iter().flatten().chain([deb(&deb_data()), rpm(&[], &rpm_data())]) {
        let format = if bytes.starts_with(b"!<arch>") { PackageFormat::Deb } else { PackageFormat::Rpm };
        assert_eq!(without_attributes(read(&bytes, &is_module).unwrap()), expected(format));
    }
    assert!(read(b"!<arch>\nlibrary.o/", &|_| true).is_err());
}

fn stripped_rpm() -> Vec<u8> {
    let numbers = |tag, width: usize, values: [u32; 4]| {
        (tag, 4, values.iter().flat_map(|value| u64::from(*value).to_be_bytes()[8 - width..].to_vec()).collect())
    };
    let tags = [
        (rpm::BASE_NAMES, 4, "a.ko\0hard.ko\0soft.ko\0x\0".into()),
        (rpm::DIR_NAMES, 2, "/etc/\0/lib/\0".into()),
        numbers(rpm::DIR_INDEXES, 4, [1, 1, 1, 0]),
        numbers(rpm::FILE_MODES, 2, [FILE, FILE, LINK, FILE]),
        numbers(rpm::FILE_FLAGS, 4, [0; 4]),
        numbers(rpm::FILE_INODES, 4, [1, 2, 3, 2]),
        numbers(rpm::LONG_FILE_SIZES, 8, [6, 6, 4, 6]),
    ];
    let entries = [(0, "module\0\0"), (2, "a.ko"), (1, ""), (3, "shared\0\0")];
    let payload = entries.map(|(number, data)| format!("07070X{number:08x}\0\0{data}")).concat();
    rpm(&tags, &[payload.as_bytes(), &cpio(&[])].concat())
}

pub fn samples() -> Vec<Vec<u8>> {
    let packed = CODECS.map(|codec| [deb(&encode(codec, &deb_data())), rpm(&[], &encode(codec, &rpm_data()))]);
    packed.into_iter().flatten().chain([deb(&deb_data()), rpm(&[], &rpm_data()), stripped_rpm()]).collect()
}

#[test]
fn a_stripped_payload_takes_its_names_from_the_header() {
    assert_eq!(without_attributes(read(&stripped_rpm(), &is_module).unwrap()), expected(PackageFormat::Rpm));
}

#[test]
fn a_spool_gets_the_same_files_hard_links_too() {
    for bytes in samples() {
        let mut spool = tempfile::tempfile().unwrap();
        let Contents { members, spooled, .. } =
            super::read(&bytes, Wanted { is_wanted: &is_module, spool: Some(&spool) }).unwrap().contents;
        let text = spool.rewind().and_then(|()| io::read_to_string(&spool)).unwrap();
        let files = spooled.into_iter().map(|(path, range)| file(&path, &text[range]));
        assert_eq!(files.chain(members).collect::<Vec<_>>(), read(&bytes, &is_module).unwrap().contents.members);
    }
}

#[test]
fn a_cut_package_is_an_error() {
    for bytes in [deb(&encode(Codec::Gzip, &deb_data())), rpm(&[], &encode(Codec::Gzip, &rpm_data()))] {
        assert!((0..bytes.len()).all(|cut| read(&bytes[..cut], &is_module).is_err()));
    }
    assert!(read(&deb(&deb_data()[..1024]), &is_module).is_err());
}

#[test]
fn a_huge_control_file_is_refused() {
    let refusal = read(&deb_with(&"\n".repeat(2 << 20), &deb_data()), &is_module).unwrap_err();
    assert!(refusal.message.ends_with("limit of 1 MiB"), "{refusal}");
}

#[test]
fn an_endless_name_or_a_lost_hard_link_is_an_error() {
    let refusal = |entry| read(&deb(&tar(&[entry])), &is_module).unwrap_err().message;
    let name = "x".repeat(2 << 20);
    assert!(refusal((&name, EntryType::Regular, "")).ends_with("header is too long"));
    assert!(refusal(("a.ko", EntryType::Link, "gone")).ends_with("leads to no file"));
}
