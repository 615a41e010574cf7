//! Compressors, containers and edits of binary files.

use std::io::Write;

/// Compresses as the suffix of `name` says, if it names a compression.
pub fn compressed(name: &str, data: &[u8]) -> Vec<u8> {
    match name.rsplit('.').next() {
        Some("gz") => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(data).unwrap();
            encoder.finish().unwrap()
        }
        Some("xz") => liblzma::encode_all(data, 0).unwrap(),
        Some("zst") => zstd::encode_all(data, 1).unwrap(),
        _ => data.to_vec(),
    }
}

/// Replaces each `old`, of which there must be one, by a `new` of the same length.
#[track_caller]
pub fn replaced(data: &[u8], old: impl AsRef<[u8]>, new: impl AsRef<[u8]>) -> Vec<u8> {
    let places: Vec<_> = memchr::memmem::find_iter(data, old.as_ref()).collect();
    assert!(!places.is_empty(), "nothing to replace");
    assert_eq!(old.as_ref().len(), new.as_ref().len());
    places.into_iter().fold(data.to_vec(), |data, place| overwritten(&data, place, new.as_ref()))
}

pub fn overwritten(data: &[u8], offset: usize, new: &[u8]) -> Vec<u8> {
    [&data[..offset], new, &data[offset + new.len()..]].concat()
}

pub fn note(kind: u32, description: &[u8]) -> Vec<u8> {
    let header = [4, description.len() as u32, kind].map(u32::to_le_bytes).concat();
    [&header, &b"GNU\0"[..], description].concat()
}

/// An x86 boot image around `vmlinux`, compressed as `suffix` says.
pub fn bzimage(vmlinux: &[u8], suffix: &str) -> Vec<u8> {
    let mut payload = compressed(suffix, vmlinux);
    if suffix != "gz" {
        payload.extend((vmlinux.len() as u32).to_le_bytes());
    }
    let fields: [(usize, &[u8]); 5] = [
        (0x1f1, &[1]),
        (0x1fe, &[0x55, 0xaa]),
        (0x202, b"HdrS\x0f\x02"),
        (0x248, &64u32.to_le_bytes()),
        (0x24c, &(payload.len() as u32).to_le_bytes()),
    ];
    let setup = fields.iter().fold(vec![0; 1024 + 64], |setup, (offset, field)| overwritten(&setup, *offset, field));
    [setup, payload].concat()
}

/// An EFI zboot image around an arm64 `Image`.
pub fn zboot(image: &[u8]) -> Vec<u8> {
    let payload = compressed("gz", image);
    let place = [64, payload.len() as u32].map(u32::to_le_bytes).concat();
    let mut header = [&b"MZ\0\0zimg"[..], &place, &[0; 8], b"gzip"].concat();
    header.resize(64, 0);
    [header, payload].concat()
}

/// A cpio archive in the `newc` form, as an initramfs holds.
pub fn cpio(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = Vec::new();
    for (inode, (name, data)) in files.iter().chain(&[("TRAILER!!!", &[][..])]).enumerate() {
        let fields = [inode + 1, 0o100644, 0, 0, 1, 0, data.len(), 0, 0, 0, 0, name.len() + 1, 0];
        let header = format!("070701{}{name}\0", fields.map(|field| format!("{field:08x}")).concat());
        for part in [header.as_bytes(), data] {
            archive.extend(part);
            archive.resize(archive.len().next_multiple_of(4), 0);
        }
    }
    archive.resize(archive.len().next_multiple_of(512), 0);
    archive
}

/// An `EFI_SIGNATURE_LIST` of one X.509 certificate, as `MokListRT` holds.
pub fn signature_list(certificate: &[u8]) -> Vec<u8> {
    let x509_guid = b"\xa1\x59\xc0\xa5\xe4\x94\xa7\x4a\x87\xb5\xab\x15\x5c\x2b\xf0\x72";
    let entry = 16 + certificate.len() as u32;
    let sizes = [28 + entry, 0, entry].map(u32::to_le_bytes).concat();
    [&x509_guid[..], &sizes, &[0; 16], certificate].concat()
}

/// The `modules.dep.bin` of a `modules.dep`: a trie of its lines, by the names of their modules.
pub fn dep_index(text: &str) -> Vec<u8> {
    fn node(lines: &[(&[u8], &str)], index: &mut Vec<u8>) -> u32 {
        let firsts = || lines.iter().filter_map(|(key, _)| key.first().copied());
        let mut own: Vec<u8> = firsts().min().into_iter().chain(firsts().max()).collect();
        for letter in firsts().min().unwrap_or(1)..=firsts().max().unwrap_or(0) {
            let below: Vec<_> =
                lines.iter().filter_map(|(key, it)| Some((key.strip_prefix(&[letter])?, *it))).collect();
            own.extend(if below.is_empty() { 0 } else { node(&below, index) }.to_be_bytes());
        }
        let value = lines.iter().find(|(key, _)| key.is_empty()).map(|(_, line)| line);
        let place = index.len() as u32 | u32::from(!own.is_empty()) << 29 | u32::from(value.is_some()) << 30;
        index.extend(own);
        index.extend(value.iter().flat_map(|line| [&[0, 0, 0, 1, 0, 0, 0, 0], line.as_bytes(), &[0]].concat()));
        place
    }
    let name = |line| Some((str::split(line, ".ko").next()?.rsplit('/').next()?.as_bytes(), line));
    let mut index = [0xb007_f457_u32, 0x2_0001, 0].map(u32::to_be_bytes).concat();
    let top = node(&text.lines().filter_map(name).collect::<Vec<_>>(), &mut index);
    overwritten(&index, 8, &top.to_be_bytes())
}
