//! One version of a package that DKMS has, or is about to get.

use std::path::Path;

use super::SETTINGS_DIR;
use super::rules::{DkmsRules, Rule};
use super::source::SourceTree;
use crate::formats::dkms_conf::DkmsConf;
use crate::formats::kmod::module_stem;
use crate::model::error::Error;
use crate::model::package::PackageId;
use crate::model::{Name, module_name};
use crate::system::io::root::Root;

#[derive(Clone)]
pub struct Package {
    /// The machine, which has its settings.
    root: Root,
    pub name: String,
    pub version: String,
    /// `NAME/VERSION` in DKMS's tree.
    pub dir: String,
    pub source: SourceTree,
    pub builds: Vec<Build>,
}

#[derive(Clone)]
pub struct Build {
    pub kernel: String,
    pub arch: String,
    /// The directory that holds the modules.
    pub dir: String,
    pub modules: Vec<Name>,
    pub is_installed: bool,
}

/// The file of settings that holds for every version of a package.
pub fn settings_file(name: &str) -> String {
    format!("{SETTINGS_DIR}/{name}.conf")
}

impl Package {
    /// One with no build yet.
    pub fn new(root: &Root, tree: &str, id: &PackageId, source: SourceTree) -> Package {
        let (name, version, dir) = (id.name.to_string(), id.version.to_string(), format!("{tree}/{}", id.id()));
        Package { root: root.clone(), name, version, dir, source, builds: Vec::new() }
    }

    pub(super) fn read(
        root: &Root,
        tree: &str,
        name: &str,
        version: String,
        unread: &mut Vec<Error>,
    ) -> Option<Package> {
        let dir = format!("{tree}/{name}/{version}");
        let mut builds = Vec::new();
        for kernel in root.list(&dir, unread).into_iter().filter(|entry| entry != "source" && entry != "build") {
            for arch in root.list(format!("{dir}/{kernel}"), unread) {
                let built = format!("{dir}/{kernel}/{arch}");
                let files = root.list(format!("{built}/module"), unread);
                let modules: Vec<Name> = files.iter().filter_map(|file| module_stem(file)).map(module_name).collect();
                let active = root.resolve(format!("{tree}/{name}/kernel-{kernel}-{arch}")).ok();
                let is_installed = active.is_some() && active == root.resolve(&built).ok();
                if !modules.is_empty() || is_installed {
                    let (kernel, dir) = (kernel.clone(), format!("{built}/module"));
                    builds.push(Build { kernel, arch, dir, modules, is_installed });
                }
            }
        }
        let source = SourceTree::on_disk(root.clone(), format!("{dir}/source"));
        let is_added = root.exists(&source.dir);
        let id = PackageId { name: name.into(), version: version.into() };
        (is_added || !builds.is_empty()).then(|| Package { builds, ..Package::new(root, tree, &id, source) })
    }

    /// `NAME/VERSION`, as the dkms command takes it.
    pub fn id(&self) -> String {
        self.package_id().id()
    }

    pub fn package_id(&self) -> PackageId {
        PackageId { name: self.name.as_str().into(), version: self.version.as_str().into() }
    }

    pub fn build_for(&self, kernel: &str) -> Option<&Build> {
        self.builds.iter().find(|build| build.kernel == kernel)
    }

    pub fn lacks_source(&self) -> bool {
        self.source.root.probe(self.source.conf_file()).is_absent()
    }

    /// The administrator's files that this dkms looks for after the package's own `dkms.conf`, in its order.
    pub fn overrides(&self, kernel: &str, arch: &str, rules: DkmsRules) -> Vec<String> {
        let Package { name, version, .. } = self;
        let versions = [version.as_str()].into_iter().chain(rules.has(Rule::OverridesForAnyVersion).then_some(""));
        let of_kernel =
            versions.flat_map(|it| [format!("{name}-{it}-{kernel}"), format!("{name}-{it}-{kernel}-{arch}")]);
        [name.clone(), format!("{name}-{version}")].into_iter().chain(of_kernel).map(|it| settings_file(&it)).collect()
    }

    pub fn conf(&self, kernel: &str, arch: &str, rules: DkmsRules) -> DkmsConf {
        let mut unread: Vec<Error> = Vec::new();
        let own = self.source.root.probe_text(self.source.conf_file()).noting(&mut unread);
        let files = self.overrides(kernel, arch, rules).into_iter();
        let overrides: Vec<String> = files.filter_map(|file| self.root.probe_text(file).noting(&mut unread)).collect();
        match own.filter(|_| unread.is_empty()) {
            Some(own) => DkmsConf::read(&own, &overrides, rules.has(Rule::AutoinstallSeesOverrides)),
            None => DkmsConf { unread: unread.pop(), ..DkmsConf::default() },
        }
    }

    /// Whether modcheck's fix for it has DKMS install that package first.
    pub fn installs_first(&self, provider: &str) -> bool {
        self.root.text(settings_file(&self.name)).is_some_and(|text| text.contains(&format!("-m {provider}")))
    }

    /// The link by which DKMS marks the build that is installed for a kernel, if it names this version.
    pub fn is_marked_installed(&self, kernel: &str) -> bool {
        let (parent, prefix) = (format!("{}/..", self.dir), format!("kernel-{kernel}-"));
        let mut links = self.root.names(&parent).into_iter().filter(|name| name.starts_with(&prefix));
        links.any(|name| {
            self.root.link_at(Path::new(&format!("{parent}/{name}"))).is_some_and(|to| to.starts_with(&self.version))
        })
    }

    /// The files for this version, or for any one kernel, that DKMS may read after [`settings_file`].
    pub fn later_settings(&self) -> impl Iterator<Item = String> {
        let starts =
            [&format!("{}.", self.version), &format!("{}-", self.version), "-"].map(|it| format!("{}-{it}", self.name));
        let is_its = move |file: &String| {
            file.ends_with(".conf")
                && (file.strip_prefix(&starts[0]) == Some("conf")
                    || starts[1..].iter().any(|start| file.starts_with(start)))
        };
        self.root.names(SETTINGS_DIR).into_iter().filter(is_its).map(|file| format!("{SETTINGS_DIR}/{file}"))
    }

    /// The modules of its builds for any kernel or, if it has none, those that its `dkms.conf` names outright.
    pub fn modules(&self) -> Vec<Name> {
        let mut modules: Vec<Name> = self.builds.iter().flat_map(|build| build.modules.clone()).collect();
        if modules.is_empty() {
            let conf = self.source.conf();
            modules = if conf.implies_module { vec![module_name(&self.name)] } else { conf.modules };
        }
        modules.sort();
        modules.dedup();
        modules
    }
}
