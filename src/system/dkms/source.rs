//! A source for DKMS, wherever it is: registered on the machine, in a package, or in a directory.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::formats::dkms_conf::DkmsConf;
use crate::model::Map;
use crate::model::package::{Attributes, PackageId};
use crate::system::io::root::Root;

/// For a directory whose version only its packaging fills in.
const NO_VERSION: &str = "0";

#[derive(Clone)]
pub struct SourceTree {
    pub root: Root,
    pub dir: String,
    /// Of the files that are held in memory.
    pub attributes: Arc<Map<String, Attributes>>,
}

impl SourceTree {
    pub fn on_disk(root: Root, dir: String) -> SourceTree {
        SourceTree { root, dir, attributes: Arc::default() }
    }

    /// Nothing unless it is a regular file, or a link to one.
    pub fn attributes_of(&self, file: &Path) -> Option<Attributes> {
        let on_disk = || {
            let found = self.root.resolve(file).and_then(|path| self.root.host_path(&path)?.metadata()).ok()?;
            let modified = Duration::new(found.mtime().max(0) as u64, found.mtime_nsec() as u32);
            found.is_file().then(|| Attributes::new(found.mode(), modified))
        };
        self.attributes.get(&*file.to_string_lossy()).copied().or_else(on_disk)
    }

    pub fn conf_file(&self) -> String {
        format!("{}/dkms.conf", self.dir)
    }

    /// Its own `dkms.conf`, with none of a machine's settings.
    pub fn conf(&self) -> DkmsConf {
        self.root.text(self.conf_file()).map(|text| DkmsConf::of_one(&text)).unwrap_or_default()
    }

    /// Nothing if it has no `dkms.conf`.
    pub fn named(self) -> Option<(PackageId, SourceTree)> {
        self.root.resolve(self.conf_file()).ok()?;
        Some((name_and_version(&self.conf(), self.dir.rsplit('/').next()?)?, self))
    }

    /// The same for a directory that is in no package, which `dkms add` names by its `dkms.conf`.
    pub fn named_by_conf(self) -> Option<(PackageId, SourceTree)> {
        let DkmsConf { name, version, .. } = self.conf();
        let (id, source) = self.named()?;
        Some((name.zip(version).and_then(|(name, version)| PackageId::new(&name, &version)).unwrap_or(id), source))
    }
}

/// DKMS takes both from the directory's name, where that is `NAME-VERSION`.
fn name_and_version(conf: &DkmsConf, dir: &str) -> Option<PackageId> {
    let name = conf.name.as_deref();
    let version_in_dir = name.and_then(|name| dir.strip_prefix(name)?.strip_prefix('-'));
    let version_in_dir = version_in_dir.filter(|version| version.contains(char::is_numeric));
    // Both parts may hold hyphens and digits, as in adv-17v35x-5.0.7.
    let starts_version =
        |at: &usize| dir[at + 1..].split(['.', '-']).next().is_some_and(|first| first.parse::<u64>().is_ok());
    let split = dir.match_indices('-').map(|(at, _)| at).find(starts_version).map(|at| (&dir[..at], &dir[at + 1..]));
    let candidates =
        [name.zip(version_in_dir), name.zip(conf.version.as_deref()), split, Some((name.unwrap_or(dir), NO_VERSION))];
    candidates.into_iter().flatten().find_map(|(name, version)| PackageId::new(name, version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_named_as_dkms_would_name_it() {
        for (conf, dir, id) in [
            ("PACKAGE_NAME=acme\nPACKAGE_VERSION=1.0", "acme-1.0-2", "acme/1.0-2"),
            ("PACKAGE_NAME=acme\nPACKAGE_VERSION=1.0", "acme-main", "acme/1.0"),
            ("PACKAGE_NAME=$(cat NAME)", "adv-17v35x-5.0.7", "adv-17v35x/5.0.7"),
            ("PACKAGE_NAME=acme\nPACKAGE_VERSION='#MODULE_VERSION#'", "checkout", "acme/0"),
            ("PACKAGE_NAME=../../etc\nPACKAGE_VERSION=1", "checkout-2", "checkout/2"),
        ] {
            assert_eq!(name_and_version(&DkmsConf::of_one(conf), dir).unwrap().id(), id);
        }
    }
}
