//! A package of pacman: a compressed tar archive that describes itself in `.PKGINFO`.

use std::io::Read;

use super::{Wanted, decoded, dependency_name, walk_payload};
use crate::formats::archive::{self, tar};
use crate::model::error::ParseError;
use crate::model::package::{Holds, Package};
use crate::model::version::PackageFormat;

/// `.PKGINFO` comes before the files, and only a list of them is ahead of it.
const LARGEST_START: u64 = 16 << 20;
const LARGEST_LIST: u64 = 64 << 20;

pub fn read(bytes: &[u8], wanted: Option<Wanted<'_>>) -> Result<Package, ParseError> {
    let (info, holds) =
        description(bytes).ok_or_else(|| ParseError::new("not a .deb or .rpm package, nor one of pacman"))?;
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
        holds,
        contents: wanted.map(unpack).transpose()?.unwrap_or_default(),
    })
}

/// `.PKGINFO`, and what `.MTREE` lists. In a package without that, the files at its start stand for all.
fn description(bytes: &[u8]) -> Option<(String, Holds)> {
    let mut archive = ::tar::Archive::new(decoded(bytes).ok()?.take(LARGEST_START));
    let (mut info, mut holds, mut is_listed) = (None, Holds::default(), false);
    for mut entry in archive.entries().ok()?.map_while(Result::ok) {
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        match path.trim_start_matches("./") {
            ".PKGINFO" => info = Some(std::io::read_to_string(entry).ok()?),
            ".MTREE" => {
                let (mut packed, mut list) = (Vec::new(), Vec::new());
                entry.read_to_end(&mut packed).ok()?;
                is_listed = decoded(&packed).and_then(|it| it.take(LARGEST_LIST).read_to_end(&mut list)).is_ok();
                let list = String::from_utf8_lossy(&list);
                holds = list.lines().filter_map(|line| line.split(' ').next()).fold(holds, Holds::with);
            }
            path => holds = holds.with(path),
        }
        if info.is_some() && (is_listed || holds.kernel_files) {
            break;
        }
    }
    Some((info?, holds))
}
