//! A machine as a whole: which kernels it has, and what holds for all of them.

pub mod boot;
pub mod hardware;
pub mod holders;
pub mod initramfs;
pub mod keyring;
pub mod keys;
pub mod live;
pub mod needs;
pub mod settings;
pub mod toolchain;
pub mod usage;

use std::sync::OnceLock;

use super::dkms::Dkms;
use super::io::file::{Bytes, TEXT_LIMIT};
use super::io::root::Root;
use super::machine::keyring::Keyring;
use super::machine::live::{Identity, Live};
use crate::formats::kmod;
use crate::formats::shell::Script;
use crate::formats::snapshot::SigningKey;
use crate::knowledge::family::{Family, File};
use crate::knowledge::template::Values;
use crate::model::Name;
use crate::model::error::{Error, Result};
use crate::model::image::ImageFacts;
use crate::model::kmod::ModprobeConfig;
use crate::model::probe::Probe;
use crate::model::release::Release;

const MODULE_DIRS: [&str; 2] = ["/lib/modules", "/usr/lib/modules"];

pub struct Machine {
    pub root: Root,
    pub live: Live,
    /// Present if the machine is a snapshot.
    pub saved: Option<SavedKernel>,
    /// `ID` and then `ID_LIKE`, from os-release.
    pub os_ids: Vec<String>,
    dkms: OnceLock<Dkms>,
    modprobe: OnceLock<ModprobeConfig>,
    kmod_defers: OnceLock<Option<bool>>,
}

/// What a snapshot has in place of the kernel's image and the firmware's keys.
#[derive(Clone)]
pub struct SavedKernel {
    pub image: Result<ImageFacts>,
    pub btf: Bytes,
    pub built_in_keys: Keyring,
    pub enrolled_keys: Keyring,
    pub signing_key: Option<SigningKey>,
    pub kmod_defers: Option<bool>,
    pub in_use: Vec<Name>,
}

impl Machine {
    pub fn new(root: Root) -> Machine {
        let os_release = root.text("/etc/os-release").or_else(|| root.text("/usr/lib/os-release")).unwrap_or_default();
        let os_release = Script::read(&os_release);
        let ids =
            ["ID", "ID_LIKE"].into_iter().filter_map(|key| os_release.value(key).known().cloned()).collect::<Vec<_>>();
        let os_ids = ids.iter().flat_map(|ids| ids.split_whitespace()).map(str::to_owned).collect();
        Machine {
            live: Live::read(&root),
            root,
            saved: None,
            os_ids,
            dkms: OnceLock::new(),
            modprobe: OnceLock::new(),
            kmod_defers: OnceLock::new(),
        }
    }

    /// The same machine with other files.
    pub fn with_root(&self, root: Root) -> Machine {
        Machine { saved: self.saved.clone(), ..Machine::new(root) }
    }

    pub fn family(&self, release: &str) -> &'static Family {
        Family::of(release, &self.os_ids)
    }

    /// Which build of a module is loaded, if any is.
    pub fn loaded(&self, module: &str) -> Option<Identity> {
        self.live.loaded.contains_key(module).then(|| Identity::of_loaded(&self.root, module))
    }

    pub fn dkms(&self) -> &Dkms {
        self.dkms.get_or_init(|| Dkms::read(&self.root))
    }

    pub fn modprobe(&self) -> &ModprobeConfig {
        self.modprobe.get_or_init(|| {
            let mut config = ModprobeConfig::default();
            for (path, text) in self.root.drop_ins("modprobe.d", &mut config.unread) {
                kmod::add_modprobe_config(&mut config, &text, &path);
            }
            for name in self.live.command_line.modprobe_blacklist() {
                config.blacklisted.insert(name, "the kernel's command line".to_owned());
            }
            config
        })
    }

    /// Whether modprobe has the kernel decompress modules. Such a kmod names the file in which a kernel offers that.
    pub fn kmod_defers_to_kernel(&self) -> Option<bool> {
        *self.kmod_defers.get_or_init(|| {
            if let Some(saved) = &self.saved {
                return saved.kmod_defers;
            }
            let places = ["/usr/bin/kmod", "/bin/kmod"];
            let program = places.iter().find_map(|path| self.root.read(path, TEXT_LIMIT).ok())?;
            let holds = |text: &str| memchr::memmem::find(&program, text.as_bytes()).is_some();
            // A kmod that is only a front for its library shows nothing.
            if holds("/sys/module/compression") { Some(true) } else { (!holds("libkmod.so")).then_some(false) }
        })
    }

    /// The directory of a kernel's modules, whether or not it exists.
    pub fn modules_dir(&self, release: &str) -> String {
        let [usual, merged] = MODULE_DIRS.map(|dir| format!("{dir}/{release}"));
        if !self.root.is_dir(&usual) && self.root.is_dir(&merged) { merged } else { usual }
    }

    /// The places of one of a kernel's files that exist, best first.
    pub fn kernel_files(&self, file: File, values: &Values) -> impl Iterator<Item = String> {
        self.kernel_places(file, values).filter(|path| self.root.exists(path))
    }

    /// Every place where it may be.
    pub fn kernel_places(&self, file: File, values: &Values) -> impl Iterator<Item = String> {
        let release = values.get("kernel").unwrap_or("");
        let (usual, actual) = (format!("{}/{release}/", MODULE_DIRS[0]), format!("{}/", self.modules_dir(release)));
        let places = self.family(release).places(file).into_iter().filter_map(|place| place.fill(values));
        places.map(move |path| path.strip_prefix(&usual).map_or(path.clone(), |rest| format!("{actual}{rest}")))
    }

    /// The values of a kernel's `{kernel}`, `{flavor}` and, if its headers are installed, `{kernel_build}`.
    pub fn kernel_values(&self, release: &str) -> Values {
        let values = self.family(release).values(release);
        let build = self.kernel_files(File::Build, &values).next();
        values.with_known("kernel_build", build)
    }

    /// Removing a kernel often leaves its directory behind, with an index or a few added modules in it.
    pub fn has_kernel(&self, release: &str) -> bool {
        let (dir, values) = (self.modules_dir(release), self.kernel_values(release));
        let has = |file: File| self.kernel_files(file, &values).next().is_some();
        // One whose directory cannot be entered must not be left out in silence.
        let is_hidden =
            || self.root.exists(&dir) && matches!(self.root.probe(format!("{dir}/kernel")), Probe::Unknown(_));
        !release.is_empty()
            && (is_hidden() || self.root.is_dir(format!("{dir}/kernel")) || has(File::Symvers) || has(File::Image))
    }

    /// The installed kernels, oldest first. Headers alone count only where there is nothing else.
    pub fn releases(&self) -> Vec<Release> {
        let with_modules = self.releases_in(MODULE_DIRS.iter().map(|dir| format!("{dir}/*")));
        if with_modules.is_empty() { self.releases_with_headers_too() } else { with_modules }
    }

    pub fn releases_with_headers_too(&self) -> Vec<Release> {
        let any = Values::default().with("kernel", "*");
        let headers = self.family("").places(File::Build).into_iter().filter_map(|place| place.fill(&any));
        self.releases_in(MODULE_DIRS.iter().map(|dir| format!("{dir}/*")).chain(headers))
    }

    /// The kernels whose release stands for the `*` at the end of one of these patterns.
    fn releases_in(&self, patterns: impl Iterator<Item = String>) -> Vec<Release> {
        let ends = |pattern: String| {
            self.root.glob(&pattern).into_iter().filter_map(move |path| Some(path.get(pattern.len() - 1..)?.to_owned()))
        };
        let found = patterns.filter(|pattern| pattern.ends_with('*')).flat_map(ends);
        let mut releases: Vec<Release> = found.filter(|release| self.has_kernel(release)).map(Release::new).collect();
        releases.sort();
        releases.dedup();
        releases
    }

    /// The running kernel or, in a root that runs none, its only one.
    pub fn default_release(&self) -> Result<Release> {
        if let Some(running) = self.live.release.as_ref().filter(|running| self.has_kernel(running.as_str())) {
            return Ok(running.clone());
        }
        let releases = self.releases();
        match (&self.live.release, releases.as_slice()) {
            (_, []) => Err(self.no_kernel()),
            (None, [only]) => Ok(only.clone()),
            (None, _) => {
                Err(Error::new(format!("there are several kernels; choose with --kernel: {}", list(&releases))))
            }
            (Some(running), _) => Err(Error::new(format!(
                "the running kernel, {running}, is not installed here; choose with --kernel: {}",
                list(&releases)
            ))),
        }
    }

    pub fn named_release(&self, release: &str) -> Result<Release> {
        if self.has_kernel(release) {
            return Ok(Release::new(release));
        }
        match self.releases().as_slice() {
            [] => Err(Error::new(format!("kernel {release} is not installed; {}", self.no_kernel()))),
            releases => Err(Error::new(format!("kernel {release} is not installed; these are: {}", list(releases)))),
        }
    }

    pub fn no_kernel(&self) -> Error {
        let mut unread: Vec<Error> = Vec::new();
        MODULE_DIRS.iter().for_each(|dir| _ = self.root.list(dir, &mut unread));
        if let Some(error) = unread.into_iter().next() {
            return error;
        }
        let problem = match () {
            () if !self.root.is_host() => "the root has no kernel in /lib/modules",
            () if !self.root.exists("/proc/modules") => {
                "this machine's kernel has no module support, and no other is installed"
            }
            () => "no kernel is installed here, as is usual in a container",
        };
        Error::new(format!(
            "{problem}: give a machine's files with --root DIR, or a kernel's symbol table with --symvers FILE"
        ))
    }
}

fn list(releases: &[Release]) -> String {
    releases.iter().map(Release::as_str).collect::<Vec<_>>().join(", ")
}
