//! akmods, which rebuilds a module's source RPM for each kernel.

use crate::formats::kmod::module_stem;
use crate::model::package::PackageId;
use crate::model::{Name, distinct, module_name};
use crate::system::io::root::Root;

const SOURCES: &str = "/usr/src/akmods";
const LOGS: &str = "/var/cache/akmods";

pub struct Package {
    pub id: PackageId,
    pub source_rpm: String,
}

pub fn packages(root: &Root) -> Vec<Package> {
    let package = |link: String| {
        let name = link.rsplit('/').next()?.strip_suffix("-kmod.latest")?;
        let file = root.resolve(&link).ok()?;
        // NAME-kmod-VERSION-RELEASE.src.rpm
        let version = file.file_name()?.to_str()?.strip_suffix(".src.rpm").and_then(|stem| stem.rsplit('-').nth(1));
        Some(Package { id: PackageId::new(name, version.unwrap_or("unknown"))?, source_rpm: link.clone() })
    };
    source_links(root).into_iter().filter_map(package).collect()
}

impl Package {
    /// Those that it has installed for the kernels that match a pattern.
    pub fn modules(&self, root: &Root, kernels: &str) -> Vec<Name> {
        let files = root.glob(&format!("/lib/modules/{kernels}/extra/{}/*", self.id.name));
        distinct(files.iter().filter_map(|path| module_stem(path)).map(module_name))
    }

    /// The logs of this version's failed builds.
    pub fn failed_logs(&self, root: &Root, kernels: &str) -> Vec<String> {
        let PackageId { name, version } = &self.id;
        root.glob(&format!("{LOGS}/{name}/{version}-*-for-{kernels}.failed.log"))
    }
}

/// The package whose build put a file at this path below a kernel's directory.
pub fn owner<'p>(root: &Root, relative: &'p str) -> Option<&'p str> {
    let (name, _) = relative.strip_prefix("extra/")?.split_once('/')?;
    root.exists(format!("{SOURCES}/{name}-kmod.latest")).then_some(name)
}

/// Before `--rebuild`, akmods left a package alone once it was built.
pub fn can_rebuild(root: &Root) -> bool {
    root.text("/usr/sbin/akmods").is_none_or(|script| script.contains("--rebuild"))
}

pub fn source_links(root: &Root) -> Vec<String> {
    root.glob(&format!("{SOURCES}/*-kmod.latest"))
}
