//! A package of pacman: a compressed tar archive that describes itself in `.PKGINFO`.

use std::io::Read;
use std::path::Path;

use super::{Wanted, decoded, dependency_name, walk_payload};
use crate::formats::archive::{self, tar};
use crate::model::error::ParseError;
use crate::model::package::Package;
use crate::model::version::PackageFormat;

/// `.PKGINFO` comes before the files, and only a list of them is ahead of it.
const LARGEST_START: u64 = 16 << 20;

pub fn read(bytes: &[u8], wanted: Option<Wanted<'_>>) -> Result<Package, ParseError> {
    let info = description(bytes).ok_or_else(|| ParseError::new("not a .deb or .rpm package, nor one of pacman"))?;
    let values = |key: &'static str| {
        info.lines().filter_map(move |line| line.split_once(" = ").filter(|(its, _)| *its == key).map(|(_, it)| it))
    };
    let value = |key| values(key).next().ok_or_else(|| ParseError::new(format!("its .PKGINFO has no {key}")));
    let unpack = |wanted| {
        archive::collect_contents(wanted, |collector| walk_payload(bytes, |stream| tar::walk(stream, collector)))
    };
    Ok(Package {
        format: PackageFormat::Pacman,
        name: value("pkgname")?.to_owned(),
        version: value("pkgver")?.to_owned(),
        depends: values("depend").filter_map(dependency_name).collect(),
        contents: wanted.map(unpack).transpose()?.unwrap_or_default(),
    })
}

fn description(bytes: &[u8]) -> Option<String> {
    let mut archive = ::tar::Archive::new(decoded(bytes).ok()?.take(LARGEST_START));
    let mut entries = archive.entries().ok()?.map_while(Result::ok);
    let entry = entries.find(|entry| entry.path().is_ok_and(|path| path.ends_with(Path::new(".PKGINFO"))))?;
    std::io::read_to_string(entry).ok()
}
