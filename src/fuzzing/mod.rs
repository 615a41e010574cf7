//! One entry for each target in `fuzz/`. Each hands any bytes to a parser, and panics if a promise is broken.

#[cfg(test)]
pub(crate) mod tests;

use crate::formats::compression::Codec;
use crate::formats::symvers::Columns;
use crate::formats::{self, kbuild_cmd, kmod, text, warn_sites};
use crate::knowledge::Database;
use crate::knowledge::project::parse_version;
use crate::model::arch::Arch;
use crate::model::kernel::{CommandLine, Config};
use crate::model::package::Member;

/// Stands between the two files of an input that has two.
pub(crate) const SEPARATOR: &[u8] = b"\n--next--\n";

fn two_files(bytes: &[u8]) -> (&[u8], &[u8]) {
    memchr::memmem::find(bytes, SEPARATOR).map_or((bytes, &[]), |at| (&bytes[..at], &bytes[at + SEPARATOR.len()..]))
}

/// A module's ELF file.
pub fn ko(bytes: &[u8]) {
    let Ok(module) = formats::ko::parse(bytes) else { return };
    assert!(module.arch.is_some() || !module.faults.is_empty(), "an unreadable module has no fault");
    formats::ko::aliases(bytes);
    warn_sites::read(bytes);
}

/// `Module.symvers`. What is read must be read the same once it has been written.
pub fn symvers(bytes: &[u8]) {
    let text = text(bytes);
    Columns::of(&text);
    let Ok(table) = formats::symvers::parse(&text) else { return };
    assert!(table.rows().all(|row| table.get(row.name).is_some()));
    let again = formats::symvers::parse(&formats::symvers::write(&table, Columns::NamespaceLast)).unwrap();
    assert_eq!(again.rows().collect::<Vec<_>>(), table.rows().collect::<Vec<_>>());
}

/// kmod's text files, stablelists, and the kernel's configuration and command line.
pub fn settings(bytes: &[u8]) {
    let text = text(bytes);
    let mut depmod = Default::default();
    kmod::add_depmod_config(&mut depmod, &text, "6.1.0-47-amd64");
    depmod.rank("updates/dkms/ib_core");
    kmod::add_modprobe_config(&mut Default::default(), &text, "fuzz.conf");
    assert!(kmod::paths(&text).all(|path| !path.is_empty()));
    kmod::aliases(&text).for_each(drop);
    kmod::boot_modules(&text).for_each(drop);
    kmod::dependencies(&text).flat_map(|(_, below)| below).for_each(drop);
    drop(formats::stablelist::parse(&text));
    if let Some(config) = Config::new(&text) {
        config.options();
        Arch::from_config(|option| config.enabled(option));
    }
    let kept = CommandLine::parse(&text).to_string();
    assert_eq!(CommandLine::parse(&kept).to_string(), kept);
}

/// A C header, and Kbuild's list of them.
pub fn headers(bytes: &[u8]) {
    let text = text(bytes);
    let lines = text.split('\n').count() as u32;
    assert!(warn_sites::header_lines(&text).iter().all(|span| !span.is_empty() && *span.end() <= lines));
    kbuild_cmd::headers(&text);
}

/// Every codec. Counting the data first must give what holding it on trust gives.
pub fn compression(bytes: &[u8]) {
    const LIMIT: u64 = 1 << 20;
    let Some(codec) = Codec::detect_any(bytes) else { return };
    let Ok(decoded) = codec.decode(bytes, LIMIT) else { return };
    assert!(decoded.len() as u64 <= LIMIT);
    assert!(codec.decode_holding(bytes, 16, LIMIT).unwrap() == decoded);
}

/// A kernel image, in its container or out of it.
pub fn image(bytes: &[u8]) {
    let unpacked = formats::image::unpack(bytes);
    let kernel = unpacked.as_deref().unwrap_or(bytes);
    drop(formats::image::read(kernel));
    formats::image::btf(kernel);
    formats::signature::find_certificates(kernel);
}

/// A module with BTF, and the kernel's BTF.
pub fn btf(bytes: &[u8]) {
    let (module, kernel) = two_files(bytes);
    let base = formats::btf::Base::parse(kernel).ok();
    formats::btf::needs_base(module);
    if let Ok(layouts) = formats::btf::layouts(module, base.as_ref(), &|name| name.starts_with("ib_")) {
        assert_eq!(layouts.differences(&layouts), []);
    }
    if let Some(base) = base {
        drop(formats::btf::validate(module, &base));
    }
}

/// A module with DWARF.
pub fn dwarf(bytes: &[u8]) {
    drop(formats::dwarf::layouts(bytes, &|_| true));
    drop(formats::dwarf::header_paths(bytes));
}

/// A signed module, and a file of certificates.
pub fn signature(bytes: &[u8]) {
    let (module, keys) = two_files(bytes);
    let trusted = formats::signature::parse_certificates(keys).unwrap_or_default();
    formats::signature::verify(module, &trusted);
    formats::signature::style(module);
    formats::signature::algorithms(module);
    formats::signature::find_certificates(keys);
}

/// A `.deb` or an `.rpm`.
pub fn package(bytes: &[u8]) {
    if let Ok(package) = formats::package::read(bytes, formats::archive::Wanted::in_memory(&is_module)) {
        check_members(&package.contents.members);
    }
}

/// An initramfs.
pub fn initramfs(bytes: &[u8]) {
    check_members(&formats::initramfs::members(bytes, &is_module).unwrap_or_default());
}

fn is_module(path: &str) -> bool {
    kmod::module_stem(path).is_some()
}

/// Only what was asked for is kept, once, and no path climbs out of the root.
fn check_members(members: &[Member]) {
    assert!(members.is_sorted_by(|member, next| member.path < next.path));
    for Member { path, .. } in members {
        assert!(is_module(path) && path.starts_with('/') && !path.contains("/../"), "{path:?}");
    }
}

/// A snapshot, and also its body alone, which the checksum would otherwise shield.
pub fn snapshot(bytes: &[u8]) {
    drop(formats::snapshot::read(bytes));
    let Ok(snapshot) = formats::snapshot::read_body(bytes) else { return };
    assert!(snapshot.modules.keys().all(|path| path.starts_with('/')));
    snapshot.modules.values().for_each(|module| drop((module.facts(), module.evidence())));
}

/// A record of `modules-db`.
pub fn records(bytes: &[u8]) {
    let (text, mut database) = (text(bytes), Database::default());
    parse_version(&text);
    match database.add("fuzz", &text) {
        Ok(()) => drop((database.check_references(), database.project_of_module("drbd_transport_rdma"))),
        Err(error) => assert!(error.line.is_none_or(|line| line <= text.split('\n').count())),
    }
}

/// A log, of which no contents are an error.
pub fn log(bytes: &[u8]) {
    crate::log::read(bytes).unwrap();
}
