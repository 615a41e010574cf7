//! What DKMS has been given, and has built.

use std::path::Path;

use super::machine::assignment;
use super::root::Root;
use crate::formats::kmod::module_stem;
use crate::model::release::Release;
use crate::model::{Name, module_name};

/// The administrator's settings, which DKMS reads as bash after a package's own `dkms.conf`.
pub const SETTINGS_FOLDER: &str = "/etc/dkms";
/// Files that name the packages which DKMS installs as if given `--force`.
pub const FORCE_LISTS: &str = "/usr/share/dkms/modules_to_force_install";

pub struct Dkms {
    /// The folder that holds the packages.
    pub tree: String,
    /// By name, and then oldest first.
    pub packages: Vec<Package>,
}

/// One version of one package.
pub struct Package {
    pub name: String,
    pub version: String,
    /// `/var/lib/dkms/NAME/VERSION`.
    pub folder: String,
    pub builds: Vec<Build>,
}

pub struct Build {
    pub kernel: String,
    pub arch: String,
    /// The folder that holds the modules.
    pub folder: String,
    pub modules: Vec<Name>,
    pub is_installed: bool,
}

impl Dkms {
    pub fn read(root: &Root) -> Dkms {
        let framework =
            ["/etc/dkms/framework.conf".to_owned()].into_iter().chain(root.glob("/etc/dkms/framework.conf.d/*.conf"));
        let framework: Vec<String> = framework.filter_map(|path| root.text(path)).collect();
        let tree = framework.iter().rev().find_map(|text| assignment(text, "dkms_tree")).unwrap_or("/var/lib/dkms");
        Dkms::in_tree(root, tree)
    }

    pub fn in_tree(root: &Root, tree: &str) -> Dkms {
        let mut packages = Vec::new();
        for name in root.names(tree) {
            let mut versions = root.names(format!("{tree}/{name}"));
            versions.retain(|version| !version.starts_with("kernel-") && version != "original_module");
            versions.sort_by_key(|version| Release::new(version));
            packages.extend(versions.into_iter().filter_map(|version| Package::read(root, tree, &name, version)));
        }
        Dkms { tree: tree.to_owned(), packages }
    }

    /// The package whose build a file is, or is a copy of in the kernel's folder.
    pub fn owner(&self, module: &str, kernel: &str, path: &Path, is_installed: bool) -> Option<&Package> {
        let holds = self.packages.iter().find(|package| path.starts_with(&package.folder));
        let claim = |package: &Package| {
            let builds = package.builds.iter().filter(|build| build.modules.iter().any(|name| name == module));
            builds.map(|build| (build.kernel == kernel, build.is_installed)).max()
        };
        holds.or_else(|| {
            self.packages
                .iter()
                .filter(|package| is_installed && claim(package).is_some())
                .max_by_key(|package| claim(package))
        })
    }

    /// The newest version of the first of these packages that DKMS has.
    pub fn newest(&self, names: &[String]) -> Option<&Package> {
        names.iter().find_map(|name| self.packages.iter().rfind(|package| package.name == *name))
    }
}

/// The file of settings that holds for every version of a package.
pub fn settings_file(name: &str) -> String {
    format!("{SETTINGS_FOLDER}/{name}.conf")
}

/// The lines of a shell script that are not comments.
pub fn statements(script: &str) -> impl Iterator<Item = &str> {
    script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn is_in_force_lists(root: &Root, word: &str) -> bool {
    let mut lists = root.glob(&format!("{FORCE_LISTS}/*")).into_iter().filter_map(|path| root.text(path));
    lists.any(|list| list.split_whitespace().any(|listed| listed == word))
}

/// Whether DKMS installs a package whatever its hook says.
pub fn is_always_forced(root: &Root, name: &str) -> bool {
    is_in_force_lists(root, name)
}

/// Whether DKMS installs a package's modules over those of the same or a later version.
pub fn ignores_versions(root: &Root, name: &str) -> bool {
    is_in_force_lists(root, &format!("{name}_version-override"))
}

impl Package {
    fn read(root: &Root, tree: &str, name: &str, version: String) -> Option<Package> {
        let folder = format!("{tree}/{name}/{version}");
        let mut builds = Vec::new();
        for kernel in root.names(&folder).into_iter().filter(|entry| entry != "source" && entry != "build") {
            for arch in root.names(format!("{folder}/{kernel}")) {
                let built = format!("{folder}/{kernel}/{arch}");
                let modules: Vec<Name> = root
                    .names(format!("{built}/module"))
                    .iter()
                    .filter_map(|file| module_stem(file))
                    .map(module_name)
                    .collect();
                let active = root.resolve(format!("{tree}/{name}/kernel-{kernel}-{arch}")).ok();
                let is_installed = active.is_some() && active == root.resolve(&built).ok();
                if !modules.is_empty() || is_installed {
                    builds.push(Build {
                        kernel: kernel.clone(),
                        arch,
                        folder: format!("{built}/module"),
                        modules,
                        is_installed,
                    });
                }
            }
        }
        let is_added = root.exists(format!("{folder}/source"));
        (is_added || !builds.is_empty()).then(|| Package { name: name.to_owned(), version, folder, builds })
    }

    /// `NAME/VERSION`, as the dkms command takes it.
    pub fn id(&self) -> String {
        format!("{}/{}", self.name, self.version)
    }

    pub fn build_for(&self, kernel: &str) -> Option<&Build> {
        self.builds.iter().find(|build| build.kernel == kernel)
    }

    /// Its `dkms.conf`, which is a shell script, and so can only be searched and not evaluated.
    pub fn config(&self, root: &Root) -> String {
        root.text(format!("{}/source/dkms.conf", self.folder)).unwrap_or_default()
    }

    /// The files for this version, or for one kernel, that DKMS reads after [`settings_file`], in its order.
    pub fn later_settings(&self, root: &Root) -> Vec<String> {
        let (of_version, of_kernel) = (format!("{}-{}", self.name, self.version), format!("{}--", self.name));
        let rank = |stem: &str| match stem.strip_prefix(&of_version) {
            Some(rest) if rest.is_empty() || rest.starts_with('-') => Some((false, stem.len())),
            _ => stem.starts_with(&of_kernel).then_some((true, stem.len())),
        };
        let files = root.names(SETTINGS_FOLDER).into_iter();
        let mut ranked: Vec<_> = files.filter_map(|file| Some((rank(file.strip_suffix(".conf")?)?, file))).collect();
        ranked.sort();
        ranked.into_iter().map(|(_, file)| format!("{SETTINGS_FOLDER}/{file}")).collect()
    }

    /// Whether DKMS builds it for each new kernel.
    pub fn is_autoinstalled(&self, root: &Root) -> bool {
        let script = self.config(root) + "\n" + &root.text(settings_file(&self.name)).unwrap_or_default();
        let words = statements(&script).flat_map(|line| line.split([' ', '\t', ';']));
        let value = words.filter_map(|word| word.strip_prefix("AUTOINSTALL=")).last().unwrap_or_default();
        value.trim_matches(['"', '\'']).starts_with(|first: char| !matches!(first, 'n' | 'N'))
    }

    /// The modules of its builds for any kernel or, if it has none, those that its `dkms.conf` names outright.
    pub fn modules(&self, root: &Root) -> Vec<Name> {
        let mut modules: Vec<Name> = self.builds.iter().flat_map(|build| build.modules.clone()).collect();
        if modules.is_empty() {
            let config = self.config(root);
            let values =
                config.lines().filter_map(|line| line.trim().strip_prefix("BUILT_MODULE_NAME")?.split_once('='));
            modules.extend(
                values
                    .map(|(_, value)| module_name(value.trim_matches(['"', '\''])))
                    .filter(|name| !name.contains('$')),
            );
        }
        modules.sort();
        modules.dedup();
        modules
    }
}
