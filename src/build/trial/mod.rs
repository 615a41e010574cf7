//! Trial builds for a kernel that need not be installed. They change nothing outside a scratch directory.

mod layout;
mod sandbox;
mod view;

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use self::layout::{DKMS_TREE, SHIM_DIR, SOURCE_TREE};
use self::sandbox::Namespace;
use self::view::View;
use super::added::{Added, Maker};
use super::upgrade::Upgrade;
use crate::formats::kmod::module_stem;
use crate::knowledge::family::Packaging;
use crate::model::arch::Arch;
use crate::model::error::{Error, Result};
use crate::model::log::{DkmsPackage, Log, Subject};
use crate::model::{Name, module_name};
use crate::system::dkms;
use crate::system::io::file::{BINARY_LIMIT, unreadable};
use crate::system::io::root::{Node, Root};
use crate::system::io::scratch::Scratch;
use crate::system::io::{log, process};
use crate::system::kernel::target::Target;
use crate::system::machine::toolchain;
use crate::system::packages::archives::Unpacked;

/// `/tmp` is often in memory, and a build can take gigabytes.
const USUAL_PARENT: &str = "/var/tmp";
const RPM_DIR: &str = "/var/tmp/rpmbuild";
/// Statuses of `dkms-build.sh`.
const EXCLUDED: i32 = 77;
const SKIPPED: i32 = 78;

pub struct Trial<'a> {
    /// Dropped before its directory.
    view: View,
    scratch: Scratch,
    namespace: Option<Namespace>,
    upgrade: &'a Upgrade,
    target: &'a Target,
    install_dir: String,
    lacks_pahole: bool,
}

pub enum Outcome {
    /// Its modules, and all that its installation adds to the machine.
    Built(Vec<Name>, Vec<(String, Node)>),
    Excluded,
    NoAutoinstall,
    Failed {
        log: Box<Log>,
        kept: String,
    },
    TimedOut {
        kept: String,
    },
}

/// The root whose programs build: the machine's own or, if that has none, the host's.
pub fn builder(root: &Root) -> Result<Root> {
    let has = |program: &&str| toolchain::find(root, program).found().is_some();
    if ["bash", "make"].iter().all(has) { Ok(root.clone()) } else { Root::on_disk(Path::new("/")) }
}

fn parent_dir() -> PathBuf {
    let usual = Path::new(USUAL_PARENT);
    if std::env::var_os("TMPDIR").is_none() && usual.is_dir() { usual.to_owned() } else { std::env::temp_dir() }
}

impl<'a> Trial<'a> {
    pub fn new(upgrade: &'a Upgrade, target: &'a Target, packages: &[&Added]) -> Result<Trial<'a>> {
        let scratch = Scratch::inside(&parent_dir())?;
        let (base, is_mounted) = (builder(&upgrade.now.root)?, Namespace::is_available());
        let kernels = Some(&upgrade.now.root).filter(|root| base.is_host() && !root.is_host());
        let lacks_pahole = toolchain::find(&base, "pahole").is_absent();
        let below = match target.family.packaging() {
            Some(Packaging::Rhel) => "extra",
            Some(Packaging::Suse) => "updates",
            _ => "updates/dkms",
        };
        let install_dir = format!("/lib/modules/{}/{below}", target.name);
        let prepare = || {
            let mut view = View::new(scratch.path().canonicalize()?.join("root"), base, is_mounted);
            let recipes: Vec<_> = packages.iter().filter_map(|package| package.recipe()).collect();
            layout::fill(&mut view, upgrade, &recipes, &install_dir)?;
            view.write(kernels)?;
            if !is_mounted {
                fs::set_permissions(scratch.path(), Permissions::from_mode(0o711))?;
            }
            let namespace = is_mounted.then(|| Namespace::new(&view.top, &view.binds)).transpose()?;
            Ok((view, namespace))
        };
        let (view, namespace) = prepare().map_err(|error: io::Error| unreadable(scratch.path(), &error))?;
        Ok(Trial { view, scratch, namespace, upgrade, target, install_dir, lacks_pahole })
    }

    /// Whether builds see the paths that they will see on the machine.
    pub fn is_faithful(&self) -> bool {
        self.view.is_mounted
    }

    pub fn build(&mut self, package: &Added, timeout: Duration) -> Result<Outcome> {
        let log_path = self.scratch.path().join("make.log");
        let run = || {
            let (mut command, log) = (self.command(package), File::create(&log_path)?);
            process::run_until(
                command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log),
                Some(Instant::now() + timeout),
            )
        };
        let keep = || self.keep(&log_path, &package.id).map_err(|error| unreadable(parent_dir(), &error));
        match run().map(|output| output.status.code()) {
            Ok(Some(0)) => self.results(package),
            Ok(Some(EXCLUDED)) if package.recipe().is_some() => Ok(Outcome::Excluded),
            Ok(Some(SKIPPED)) if package.recipe().is_some() => Ok(Outcome::NoAutoinstall),
            Ok(_) => {
                let (kept, mut log) = (keep()?, log::read(Some(&log_path)).unwrap_or_default());
                log.assign_builds(&if package.recipe().is_some() { Subject::Dkms } else { Subject::Akmods }(
                    package.id.clone(),
                ));
                Ok(Outcome::Failed { log: Box::new(log), kept })
            }
            Err(error) if error.kind() == ErrorKind::TimedOut => Ok(Outcome::TimedOut { kept: keep()? }),
            Err(error) => Err(unreadable(self.command(package).get_program(), &error)),
        }
    }

    fn arch(&self) -> &'static str {
        self.target.kernel.arch.and_then(Arch::uname).unwrap_or(std::env::consts::ARCH)
    }

    fn command(&self, package: &Added) -> Command {
        let (view, kernel, DkmsPackage { name, version }) = (&self.view, &self.target.name, &package.id);
        let mut command = Command::new(if package.recipe().is_some() { "bash" } else { "rpmbuild" });
        match &package.maker {
            Maker::Akmods(akmod) => command
                .args([
                    "--define",
                    &format!("_topdir {}/{name}", view.path(RPM_DIR)),
                    "--define",
                    &format!("kernels {kernel}"),
                ])
                .args(["--target", self.arch(), "--nodeps", "--rebuild", &view.path(&akmod.source_rpm)]),
            _ => command.args(["-c", include_str!("dkms-build.sh"), "dkms", name, version, kernel, self.arch()]),
        };
        let is_obeyed =
            |end: &&str| dkms::obeys(&self.upgrade.now.root, &format!("BUILD_EXCLUSIVE_{end}"), dkms::RANGES_FROM);
        let obeyed: Vec<&str> = ["KERNEL_MIN", "KERNEL_MAX", "CONFIG"].into_iter().filter(is_obeyed).collect();
        let shim = (!view.is_mounted).then(|| view.path(SHIM_DIR));
        let search: Vec<String> =
            shim.into_iter().chain(std::env::var("PATH")).chain(toolchain::PATH.map(str::to_owned)).collect();
        let dirs = [
            ("HOME", "/tmp"),
            ("TMPDIR", "/tmp"),
            ("dkms_tree", DKMS_TREE),
            ("source_tree", SOURCE_TREE),
            ("install_tree", "/lib/modules"),
            ("install_dir", &self.install_dir),
            ("settings_dir", dkms::SETTINGS_DIR),
        ];
        command.env_clear().envs(dirs.map(|(name, dir)| (name, view.path(dir)))).current_dir(&view.top);
        command.env("PATH", search.join(":")).env("LC_ALL", "C").env("obeyed", obeyed.join(" "));
        if !package.is_new {
            command.env("skipped", if dkms::understands_no(&self.upgrade.now.root) { "^([nN]|$)" } else { "^$" });
        }
        if self.lacks_pahole {
            command.env("MAKEFLAGS", "CONFIG_DEBUG_INFO_BTF_MODULES=");
        }
        sandbox::confine(&mut command, self.namespace.clone());
        command
    }

    fn keep(&self, log: &Path, id: &DkmsPackage) -> io::Result<String> {
        let prefix = format!("modcheck-{}-{}-{}-", id.name, id.version, self.target.name);
        let (mut file, path) =
            tempfile::Builder::new().prefix(&prefix).suffix(".log").tempfile_in(parent_dir())?.keep()?;
        io::copy(&mut File::open(log)?, &mut file)?;
        Ok(path.display().to_string())
    }

    fn results(&mut self, package: &Added) -> Result<Outcome> {
        let (root, id) = (Root::on_disk(&self.view.top)?, &package.id);
        let mut files = self.new_sources(&root);
        let built = format!("{}/{}/{}/module", id.usual_dir(), self.target.name, self.arch());
        let mut modules: Vec<(Name, Node)> = Vec::new();
        for file in root.glob(&format!("{built}/*")) {
            let node =
                Node::File(root.read(&file, BINARY_LIMIT).map_err(|error| unreadable(&file, &error))?.to_vec().into());
            modules.extend(module_stem(&file).map(|stem| (module_name(stem), node.clone())));
            files.push((file, node));
        }
        for rpm in
            root.glob(&format!("{RPM_DIR}/{}/RPMS/*/*.rpm", id.name)).iter().filter(|rpm| !rpm.contains("-debug"))
        {
            let path =
                root.resolve(rpm).and_then(|rpm| root.host_path(&rpm)).map_err(|error| unreadable(rpm, &error))?;
            let nodes = Unpacked::read(&path)?.nodes.into_iter();
            modules.extend(nodes.filter_map(|(path, node)| Some((module_name(module_stem(&path)?), node))));
        }
        if modules.is_empty() {
            return Err(Error::new("the build succeeded, but made no module"));
        }
        let inventory = &self.target.inventory;
        for (name, node) in &modules {
            let old = inventory
                .selected(name)
                .filter(|copy| !copy.is_in_tree_path)
                .map(|copy| inventory.path_of(&copy.relative));
            files.push((old.unwrap_or_else(|| format!("{}/{name}.ko", self.install_dir)), node.clone()));
        }
        if package.recipe().is_some() {
            let (kernel, arch) = (&self.target.name, self.arch());
            let installed = Node::Link(format!("{}/{kernel}/{arch}", id.version).into());
            files.push((format!("{DKMS_TREE}/{}/kernel-{kernel}-{arch}", id.name), installed));
        }
        Ok(Outcome::Built(modules.into_iter().map(|(name, _)| name).collect(), files))
    }

    /// The headers and tables that a provider's build has left for its consumers.
    fn new_sources(&mut self, root: &Root) -> Vec<(String, Node)> {
        let Ok(dir) = root.resolve(SOURCE_TREE).and_then(|dir| root.host_path(&dir)) else { return Vec::new() };
        let entries = walkdir::WalkDir::new(dir).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
        let new = entries
            .filter_map(|entry| root.target_path(entry.path()))
            .filter(|path| self.view.made.insert(path.clone()));
        let node = |path: PathBuf| {
            let file = || Some(Node::File(root.read_resolved(&path, BINARY_LIMIT).ok()?.to_vec().into()));
            Some((path.display().to_string(), root.link_at(&path).map(Node::Link).or_else(file)?))
        };
        new.filter_map(node).collect()
    }
}
