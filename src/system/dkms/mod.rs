//! What DKMS has been given, and has built.

pub mod akmods;
pub mod logs;

use std::path::Path;

use super::io::root::Root;
use crate::formats::kmod::module_stem;
use crate::formats::shell::Script;
use crate::model::error::{Error, Result};
use crate::model::log::DkmsPackage;
use crate::model::release::Release;
use crate::model::{Name, module_name};

/// The administrator's settings, which DKMS reads as bash after a package's own `dkms.conf`.
pub const SETTINGS_DIR: &str = "/etc/dkms";
/// Files that name the packages which DKMS installs as if given `--force`.
pub const FORCE_LISTS: &str = "/usr/share/dkms/modules_to_force_install";
/// dkms itself, which is a script.
pub const PROGRAM: &str = "/usr/sbin/dkms";
/// The release that added the minimum, the maximum and the options of `BUILD_EXCLUSIVE`.
pub const RANGES_FROM: &str = "3.0.11";
/// Before this release, `--force` neither builds nor installs anything a second time.
const FORCE_REPEATS_FROM: &str = "3.0.7";

pub struct Dkms {
    /// The directory that holds the packages.
    pub tree: String,
    /// By name, and then oldest first.
    pub packages: Vec<Package>,
    /// What could not be read, and may hold more.
    pub unread: Vec<Error>,
}

/// One version of one package.
pub struct Package {
    root: Root,
    pub name: String,
    pub version: String,
    /// `/var/lib/dkms/NAME/VERSION`.
    pub dir: String,
    pub builds: Vec<Build>,
}

pub struct Build {
    pub kernel: String,
    pub arch: String,
    /// The directory that holds the modules.
    pub dir: String,
    pub modules: Vec<Name>,
    pub is_installed: bool,
}

impl Dkms {
    pub fn read(root: &Root) -> Dkms {
        let mut unread: Vec<Error> = Vec::new();
        let texts = framework_files(root).filter_map(|path| root.probe_text(path).noting(&mut unread));
        let framework = texts.fold(Script::default(), |script, text| script.followed_by(&text));
        let mut dkms = Dkms::in_tree(root, framework.value("dkms_tree").unwrap_or("/var/lib/dkms"));
        dkms.unread.append(&mut unread);
        dkms
    }

    pub fn in_tree(root: &Root, tree: &str) -> Dkms {
        let (mut packages, mut unread) = (Vec::new(), Vec::new());
        for name in root.list(tree, &mut unread) {
            let mut versions = root.list(format!("{tree}/{name}"), &mut unread);
            versions.retain(|version| !version.starts_with("kernel-") && version != "original_module");
            versions.sort_by_key(|version| Release::new(version));
            packages.extend(
                versions.into_iter().filter_map(|version| Package::read(root, tree, &name, version, &mut unread)),
            );
        }
        Dkms { tree: tree.to_owned(), packages, unread }
    }

    /// A version whose link to its source leads nowhere. Before 3.0.13, autoinstall gives up at that.
    pub fn stopping_version(&self, root: &Root) -> Option<DkmsPackage> {
        let dirs = (!obeys(root, "is_module_broken", "3.0.13")).then(|| root.glob(&format!("{}/*/*", self.tree)));
        dirs.into_iter().flatten().find_map(|dir| {
            let link = format!("{dir}/source");
            root.link_at(Path::new(&link)).filter(|_| root.probe(format!("{link}/dkms.conf")).is_absent())?;
            let mut parts = dir.rsplit('/');
            parts.next().zip(parts.next()).and_then(|(version, name)| DkmsPackage::new(name, version))
        })
    }

    /// For a command that answers for every package.
    pub fn whole(self) -> Result<Dkms> {
        self.unread.first().cloned().map_or(Ok(self), Err)
    }

    /// The package whose build a file is, or is a copy of in the kernel's directory.
    pub fn owner(&self, module: &str, kernel: &str, path: &Path, is_installed: bool) -> Option<&Package> {
        let holds = self.packages.iter().find(|package| path.starts_with(&package.dir));
        let claim = |package: &Package| {
            let builds = package.builds.iter().filter(|build| build.modules.iter().any(|name| name == module));
            // A rebuild that failed leaves the installed modules, and no build.
            let is_left = || package.is_marked_installed(kernel) && package.modules().iter().any(|name| name == module);
            builds
                .map(|build| (build.kernel == kernel, build.is_installed))
                .max()
                .or_else(|| is_left().then_some((true, true)))
        };
        holds.or_else(|| {
            self.packages
                .iter()
                .filter(|package| is_installed && claim(package).is_some())
                .max_by_key(|package| claim(package))
        })
    }

    /// The version of one of these packages that DKMS has built for a kernel.
    pub fn built_for(&self, names: &[String], kernel: &str) -> Option<&Package> {
        let packages = self.packages.iter().filter(|package| names.contains(&package.name));
        let built = packages.filter_map(|package| Some((package, package.build_for(kernel)?)));
        built.max_by_key(|(_, build)| build.is_installed).map(|(package, _)| package)
    }

    /// The newest package that builds a module.
    pub fn builder_of(&self, module: &str) -> Option<&Package> {
        self.packages.iter().rfind(|package| package.modules().iter().any(|name| name == module))
    }

    /// The newest version of each package, which is the one that DKMS builds for a new kernel.
    pub fn newest_of_each(&self) -> impl Iterator<Item = &Package> {
        self.packages.chunk_by(|a, b| a.name == b.name).filter_map(<[Package]>::last)
    }

    /// The newest version of the first of these packages that DKMS has.
    pub fn newest(&self, names: &[String]) -> Option<&Package> {
        names.iter().find_map(|name| self.packages.iter().rfind(|package| package.name == *name))
    }
}

/// The file of settings that holds for every version of a package.
pub fn settings_file(name: &str) -> String {
    format!("{SETTINGS_DIR}/{name}.conf")
}

pub fn framework_files(root: &Root) -> impl Iterator<Item = String> {
    ["/etc/dkms/framework.conf".to_owned()].into_iter().chain(root.glob("/etc/dkms/framework.conf.d/*.conf"))
}

/// The release that `dkms --version` prints, if the program is there.
pub fn version(root: &Root) -> Option<String> {
    let script = root.text(PROGRAM)?;
    let after_name =
        script.match_indices("\"dkms").filter_map(|(at, name)| script[at + name.len()..].strip_prefix(['-', ':']));
    let mut words = after_name.filter_map(|rest| rest.trim_start().split('"').next());
    words.find(|word| word.starts_with(|c: char| c.is_ascii_digit())).map(str::to_owned)
}

/// Whether this machine's dkms is known to build and install again when given `--force`.
pub fn force_repeats(root: &Root) -> bool {
    version(root).is_some_and(|version| Release::new(version) >= Release::new(FORCE_REPEATS_FROM))
}

/// Whether this machine's dkms obeys a setting that came in the release `from`. Distributions backport, so its text
/// counts where all of that is there. A machine without dkms is taken to get a current one.
pub fn obeys(root: &Root, setting: &str, from: &str) -> bool {
    match root.text(PROGRAM).filter(|script| script.contains("BUILD_EXCLUSIVE_ARCH")) {
        Some(script) => script.contains(setting),
        None => version(root).is_none_or(|version| Release::new(version) >= Release::new(from)),
    }
}

/// Whether this machine's dkms waits for a package in `BUILD_DEPENDS` that it does not have.
pub fn waits_for_absent(root: &Root) -> bool {
    !obeys(root, "known_modules", "3.0.11")
}

/// Whether this machine's dkms is known to tell `AUTOINSTALL=no` from `yes`.
pub fn understands_no(root: &Root) -> bool {
    obeys(root, "check_yes_no_value", "3.2.0")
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
    fn read(root: &Root, tree: &str, name: &str, version: String, unread: &mut Vec<Error>) -> Option<Package> {
        let dir = format!("{tree}/{name}/{version}");
        let mut builds = Vec::new();
        for kernel in root.list(&dir, unread).into_iter().filter(|entry| entry != "source" && entry != "build") {
            for arch in root.list(format!("{dir}/{kernel}"), unread) {
                let built = format!("{dir}/{kernel}/{arch}");
                let modules: Vec<Name> = root
                    .list(format!("{built}/module"), unread)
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
                        dir: format!("{built}/module"),
                        modules,
                        is_installed,
                    });
                }
            }
        }
        let is_added = root.exists(format!("{dir}/source"));
        (is_added || !builds.is_empty()).then(|| Package {
            root: root.clone(),
            name: name.to_owned(),
            version,
            dir,
            builds,
        })
    }

    /// `NAME/VERSION`, as the dkms command takes it.
    pub fn id(&self) -> String {
        format!("{}/{}", self.name, self.version)
    }

    pub fn name_and_version(&self) -> DkmsPackage {
        DkmsPackage { name: self.name.as_str().into(), version: self.version.as_str().into() }
    }

    pub fn build_for(&self, kernel: &str) -> Option<&Build> {
        self.builds.iter().find(|build| build.kernel == kernel)
    }

    /// Its `dkms.conf`, and then the administrator's files, in the order that DKMS reads them.
    pub fn script_files(&self) -> Vec<String> {
        [self.config_file(), settings_file(&self.name)].into_iter().chain(self.later_settings()).collect()
    }

    pub fn config_file(&self) -> String {
        format!("{}/source/dkms.conf", self.dir)
    }

    pub fn lacks_source(&self) -> bool {
        self.root.probe(self.config_file()).is_absent()
    }

    pub fn script(&self) -> Script {
        let texts = self.script_files().into_iter().filter_map(|file| self.root.text(file));
        texts.fold(Script::default(), |script, text| script.followed_by(&text))
    }

    /// The link by which DKMS marks the build that is installed for a kernel, if it names this version.
    pub fn is_marked_installed(&self, kernel: &str) -> bool {
        let (parent, prefix) = (format!("{}/..", self.dir), format!("kernel-{kernel}-"));
        let mut links = self.root.names(&parent).into_iter().filter(|name| name.starts_with(&prefix));
        links.any(|name| {
            self.root.link_at(Path::new(&format!("{parent}/{name}"))).is_some_and(|to| to.starts_with(&self.version))
        })
    }

    /// The files for this version, or for one kernel, that DKMS reads after [`settings_file`], in its order.
    pub fn later_settings(&self) -> Vec<String> {
        let (of_version, of_kernel) = (format!("{}-{}", self.name, self.version), format!("{}--", self.name));
        let rank = |stem: &str| match stem.strip_prefix(&of_version) {
            Some(rest) if rest.is_empty() || rest.starts_with('-') => Some((false, stem.len())),
            _ => stem.starts_with(&of_kernel).then_some((true, stem.len())),
        };
        let files = self.root.names(SETTINGS_DIR).into_iter();
        let mut ranked: Vec<_> = files.filter_map(|file| Some((rank(file.strip_suffix(".conf")?)?, file))).collect();
        ranked.sort();
        ranked.into_iter().map(|(_, file)| format!("{SETTINGS_DIR}/{file}")).collect()
    }

    /// Whether DKMS builds it for each new kernel.
    pub fn is_autoinstalled(&self) -> bool {
        self.script()
            .value("AUTOINSTALL")
            .is_some_and(|value| value.starts_with(|first: char| !matches!(first, 'n' | 'N')))
    }

    /// The modules of its builds for any kernel or, if it has none, those that its `dkms.conf` names outright.
    pub fn modules(&self) -> Vec<Name> {
        let mut modules: Vec<Name> = self.builds.iter().flat_map(|build| build.modules.clone()).collect();
        if modules.is_empty() {
            let script = self.script();
            let built = script.of("BUILT_MODULE_NAME").filter(|name| name.is_exact).map(|name| name.value.as_str());
            // DKMS takes the package's name for its only module's.
            let implied = script.of("BUILT_MODULE_NAME").next().is_none().then_some(self.name.as_str());
            modules.extend(built.chain(implied.filter(|_| !script.includes_another)).map(module_name));
        }
        modules.sort();
        modules.dedup();
        modules
    }
}
