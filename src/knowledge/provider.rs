//! The record of a provider: a stack of modules, such as OFED, that others are built against.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use super::family::Packaging;
use super::support::Stated;
use super::template::{Patterns, Template, matches};
use crate::model::finding::Code;
use crate::model::module::Module;
use crate::model::release::{Release, ReleaseRange};

/// Package names, the usual one first.
pub type Packages = BTreeMap<Packaging, Vec<Template>>;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    #[serde(skip)]
    pub name: String,
    pub title: String,
    /// Where its facts were read.
    #[serde(rename = "source")]
    pub _source: String,
    /// The part of the kernel that it takes the place of, if any: "RDMA stack".
    pub replaces: Option<String>,
    /// It is present if this module is out of tree and depmod selects it.
    pub core: String,
    /// If there are any, one of them or a matching header directory must be present too.
    #[serde(default)]
    pub markers: Vec<String>,
    pub modules: Patterns,
    /// Names that suggest, in a log, that a module uses it.
    #[serde(default)]
    pub likely_users: Patterns,
    /// Its exports, for logs and for machines that lack it.
    #[serde(default)]
    pub symbols: Patterns,
    /// The exports that the in-tree modules do not have.
    #[serde(default)]
    pub own_symbols: Patterns,
    /// Those of them that do nothing, and that its headers make every module import.
    #[serde(default)]
    pub marker_symbols: Patterns,
    #[serde(default)]
    pub dkms: Vec<String>,
    #[serde(default)]
    pub releases: Vec<Stated>,
    /// Modules whose version is the provider's.
    #[serde(default)]
    pub version_from: Vec<String>,
    /// The names of its source directories, up to the version.
    #[serde(default)]
    pub source_folders: Vec<String>,
    /// The description of its modules that do nothing.
    pub dummy_description: Option<String>,
    pub installer: Option<String>,
    pub install_hint: Option<String>,
    #[serde(default)]
    pub codes: Codes,
    #[serde(default)]
    pub devel: Devel,
    #[serde(default)]
    pub addon_packages: Packages,
    /// Modules that never do anything, and the module to check for each.
    #[serde(default)]
    pub placeholders: BTreeMap<String, String>,
    #[serde(default, rename = "feature")]
    pub features: Vec<Feature>,
    #[serde(default)]
    pub dropped_hardware: Vec<DroppedHardware>,
}

/// A provider, at the release that a machine or a log shows.
#[derive(Clone, Debug)]
pub struct ProviderRelease {
    pub record: Arc<Provider>,
    pub version: Option<String>,
}

impl ProviderRelease {
    /// "MLNX_OFED 23.10".
    pub fn title(&self) -> String {
        self.version.iter().fold(self.record.title.clone(), |title, version| format!("{title} {version}"))
    }

    pub fn is_in(&self, releases: &ReleaseRange) -> bool {
        self.version.as_ref().is_some_and(|version| releases.contains(&Release::new(version)))
    }

    pub fn lacks(&self, feature: &Feature) -> bool {
        feature.absent_from.as_ref().is_some_and(|releases| self.is_in(releases))
    }
}

/// The finding codes for this provider's three failures.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Codes {
    pub mismatch: Code,
    pub missing: Code,
    pub in_tree: Code,
}

impl Default for Codes {
    fn default() -> Codes {
        Codes { mismatch: Code::ProviderMismatch, missing: Code::MissingSymbol, in_tree: Code::ProviderMismatch }
    }
}

/// What a module needs to be built against the provider.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Devel {
    /// Header directories, best first. A part of a path may hold `*`.
    pub trees: Vec<Template>,
    /// Trees that were made for other kernels.
    pub other_trees: Vec<Template>,
    /// Its `Module.symvers`, if that is neither in the tree nor with its DKMS build.
    pub tables: Vec<Template>,
    pub kernel_named_in: Option<Assignment>,
    /// Directories of the tree to search for headers before the kernel's.
    pub include: Vec<String>,
    /// A header to include in every file of a GPL module, if the tree has it.
    pub gpl_preamble: Option<String>,
    /// The kernels for which that header is needed, if not all.
    pub gpl_preamble_kernels: Option<ReleaseRange>,
    /// Directories of headers that both the tree and the kernel have. Mixing the two is `header-mix`.
    pub replaced_headers: Vec<String>,
    /// The one of those headers that every user includes, if it is not named after the core.
    pub main_header: Option<String>,
    /// Further directories of its headers. A source that includes one needs the provider.
    pub more_headers: Vec<String>,
    /// The structures that those headers define.
    pub types: Patterns,
    pub packages: Packages,
}

/// A line `KEY=value` in a file of the tree.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Assignment {
    pub file: String,
    pub key: String,
}

/// Something that the in-tree modules do, and that is lost with the stack under them.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Feature {
    pub title: String,
    pub modules: Patterns,
    /// The provider's package that restores it.
    pub addon: Option<String>,
    pub installer_flag: Option<String>,
    /// The provider's releases that cannot do it at all.
    pub absent_from: Option<ReleaseRange>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DroppedHardware {
    pub title: String,
    /// Patterns of `modalias`.
    pub devices: Patterns,
    pub driver: String,
    pub releases: ReleaseRange,
    pub advice: String,
}

/// A database has one record of each name.
impl PartialEq for Provider {
    fn eq(&self, other: &Provider) -> bool {
        self.name == other.name
    }
}

impl Eq for Provider {}

impl std::hash::Hash for Provider {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Provider {
    /// A stand-in record for some in-tree modules that an unknown build has replaced.
    pub fn of_replaced(core: &str, modules: Vec<String>) -> Provider {
        let devel = Devel { replaced_headers: vec!["include".to_owned()], ..Devel::default() };
        Provider {
            title: core.to_owned(),
            core: core.to_owned(),
            modules: modules.into(),
            devel,
            ..Provider::default()
        }
    }

    /// Whether `--ofed` is the option that names its header directory.
    pub fn is_ofed(&self) -> bool {
        self.codes.mismatch == Code::OfedMismatch
    }

    pub fn feature_of(&self, module: &str) -> Option<&Feature> {
        self.features.iter().find(|feature| feature.modules.matches(module))
    }

    /// Whether an import is this provider's, going by its name.
    pub fn exports_to(&self, user: &Module, symbol: &str) -> bool {
        // Other projects' compatibility layers have used the same markers.
        let is_anothers = || user.depends().next().is_some() && !user.depends().any(|name| self.modules.matches(&name));
        (self.symbols.matches(symbol) || self.own_symbols.matches(symbol))
            && !(self.marker_symbols.matches(symbol) && is_anothers())
    }

    pub fn describes_a_dummy(&self, description: &str) -> bool {
        self.dummy_description.as_ref().is_some_and(|pattern| matches(pattern, description.trim()))
    }

    pub fn replaces_headers(&self) -> bool {
        !self.devel.replaced_headers.is_empty()
    }

    /// As a path in the tree.
    pub fn main_header(&self) -> Option<String> {
        let named_after_core = || Some(format!("{}/{}.h", self.devel.replaced_headers.first()?, self.core));
        self.devel.main_header.clone().or_else(named_after_core)
    }

    pub fn is_marker(&self, module: &str) -> bool {
        self.markers.iter().any(|marker| marker == module)
    }

    /// Whether a directory's name is one that the provider builds or installs in.
    pub fn names_dir(&self, dir: &str) -> bool {
        self.source_folders.iter().any(|prefix| dir.starts_with(prefix.trim_end_matches('-')))
    }

    /// The version in a directory's name, such as `mlnx-ofa_kernel-4.9`.
    pub fn version_in_dir<'a>(&self, dir: &'a str) -> Option<&'a str> {
        let mut versions = self.source_folders.iter().filter_map(|prefix| dir.strip_prefix(prefix.as_str()));
        versions.find(|version| version.starts_with(|c: char| c.is_ascii_digit()))
    }
}
