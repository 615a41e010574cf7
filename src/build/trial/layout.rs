//! What a trial's sandbox holds: the incoming packages, the sources, DKMS's settings, and the places that builds write in.

use std::io;
use std::path::Path;

use crate::build::package::Origin;
use crate::build::sandbox::root::{SHIM_DIR, SandboxRoot};
use crate::build::upgrade::Upgrade;
use crate::model::error::Result;
use crate::model::release::Release;
use crate::system::dkms::source::SourceTree;
use crate::system::dkms::{Package, SETTINGS_DIR};
use crate::system::io::file::{BINARY_LIMIT, unreadable};
use crate::system::io::root::{Kind, Node, Root};
use crate::system::kernel::target::Target;

pub const SOURCE_TREE: &str = "/usr/src";
/// OFED keeps a tree for each kernel at /usr/src/ofa_kernel/ARCH/KERNEL, and names the default one as an alternative.
const TREE_DEPTH: usize = 3;
const ALTERNATIVES: [&str; 3] = ["/etc/alternatives", "/var/lib/dpkg/alternatives", "/var/lib/alternatives"];
/// With these, Ubuntu's dkms would enroll a key, and report a failed build.
const HIDDEN: [&str; 2] = ["/var/lib/shim-signed", "/usr/share/apport"];
/// Debian's packaging fills this in.
const VERSION_MARK: &str = "#MODULE_VERSION#";
const DEEPEST_SOURCE: usize = 64;

pub fn add_machine(sandbox: &mut SandboxRoot, upgrade: &Upgrade, writable: &[&str]) {
    let now = &upgrade.now.root;
    for package in &upgrade.incoming {
        // Ubuntu's headers link to directories that may be empty.
        package.dirs.iter().filter(|dir| dir.starts_with(SOURCE_TREE)).for_each(|dir| sandbox.open(dir));
        for (path, node) in &package.nodes {
            sandbox.add(path, node.clone(), package.attributes.get(path).copied());
        }
    }
    let trees = dirs_of_trees(now, SOURCE_TREE, &upgrade.now.releases(), 1);
    let alternatives = ALTERNATIVES.into_iter().filter(|dir| !trees.is_empty() && now.is_dir(dir));
    let opened = trees.iter().map(String::as_str).chain(alternatives).chain([SOURCE_TREE]);
    opened.chain(writable.iter().copied()).for_each(|dir| sandbox.open(dir));
    // The sandbox may have the host's /etc.
    for link in now.glob(&format!("{}/*", ALTERNATIVES[0])).iter().filter(|_| !trees.is_empty()) {
        let target = now.link_at(Path::new(link)).filter(|target| target.starts_with(SOURCE_TREE));
        target.into_iter().for_each(|target| sandbox.add(link, Node::Link(target), None));
    }
    for dir in HIDDEN {
        if sandbox.plan.is_dir(dir) {
            sandbox.open_empty(dir);
        }
    }
    // They are copied, so that a file that only root may read counts too.
    sandbox.open_empty(SETTINGS_DIR);
    let _ = copy(sandbox, &SourceTree::on_disk(now.clone(), SETTINGS_DIR.to_owned()), SETTINGS_DIR, true);
    if !sandbox.has_mount_namespace() {
        sandbox.add_text(&format!("{SHIM_DIR}/make"), include_str!("make-shim.sh").to_owned(), true);
    }
}

/// Without a mount namespace, the path in it has to be changed, and so it has to be a copy.
pub fn add_short_makefile(sandbox: &mut SandboxRoot, target: &Target) {
    let (root, path) = (target.root(), format!("/lib/modules/{}/build/Makefile", target.name));
    let path = root.resolve(path).ok().filter(|path| path.starts_with(SOURCE_TREE) && !sandbox.has_mount_namespace());
    if let Some((path, text)) = path.and_then(|path| Some((path.display().to_string(), root.text(path)?))) {
        sandbox.add_text(&path, text, false);
    }
}

/// Gives a package a directory with no build in DKMS's tree, and a copy of its source, whose path is returned.
pub fn add_package(sandbox: &mut SandboxRoot, package: &Package, origin: Origin) -> Result<String> {
    let usual = format!("{SOURCE_TREE}/{}-{}", package.name, package.version);
    let registered =
        package.source.root.link_at(Path::new(&package.source.dir)).filter(|_| origin == Origin::Installed);
    let dir = registered.as_ref().and_then(|link| link.to_str()).filter(|link| link.starts_with('/')).unwrap_or(&usual);
    sandbox.open_empty(dir);
    copy(sandbox, &package.source, dir, false)?;
    let conf = package
        .source
        .root
        .text(package.source.conf_file())
        .filter(|conf| origin == Origin::Given && conf.contains(VERSION_MARK));
    if let Some(conf) = conf {
        sandbox.add_text(&format!("{dir}/dkms.conf"), conf.replace(VERSION_MARK, &package.version), false);
    }
    sandbox.open_empty(&package.dir);
    // Without the link, dkms adds the package first.
    if origin == Origin::Installed {
        sandbox.add(&format!("{}/source", package.dir), Node::Link(dir.into()), None);
    }
    Ok(dir.to_owned())
}

/// With `is_settings`, a link to a file is followed, and what cannot be read is left out.
fn copy(sandbox: &mut SandboxRoot, source: &SourceTree, to: &str, is_settings: bool) -> Result<()> {
    let root = &source.root;
    let top = root.resolve(&source.dir).map_err(|error| unreadable(&source.dir, &error))?;
    let mut pending = vec![(top, to.to_owned(), 0)];
    while let Some((dir, to, depth)) = pending.pop() {
        let mut copy_entry = |name: &Path, kind: Kind| -> io::Result<()> {
            let (from, to) = (dir.join(name), format!("{to}/{}", name.display()));
            let attributes = source.attributes_of(&from);
            let is_file = attributes.is_some();
            match kind {
                Kind::Dir if depth < DEEPEST_SOURCE => {
                    sandbox.open_empty(&to);
                    pending.push((from, to, depth + 1));
                }
                Kind::Link if !(is_settings && is_file) => {
                    root.link_at(&from).into_iter().for_each(|it| sandbox.add(&to, Node::Link(it), None))
                }
                _ if is_file => sandbox.add(&to, Node::File(root.read(&from, BINARY_LIMIT)?), attributes),
                _ => {}
            }
            Ok(())
        };
        let entries = root.entries(&dir).map_err(|error| unreadable(&dir, &error));
        for (name, kind) in if is_settings { entries.unwrap_or_default() } else { entries? } {
            match copy_entry(Path::new(&name), kind) {
                Err(error) if !is_settings => return Err(unreadable(dir.join(name), &error)),
                _ => {}
            }
        }
    }
    Ok(())
}

/// The directories in which a provider's build leaves something for each kernel.
fn dirs_of_trees(root: &Root, dir: &str, releases: &[Release], depth: usize) -> Vec<String> {
    let is_release = |name: &String| releases.iter().any(|release| release.as_str() == name);
    let mut names = root.names(dir);
    if depth > 1 && names.iter().any(is_release) {
        return vec![dir.to_owned()];
    }
    names.retain(|name| depth < TREE_DEPTH && !name.starts_with("linux") && name != "kernels");
    names.iter().flat_map(|name| dirs_of_trees(root, &format!("{dir}/{name}"), releases, depth + 1)).collect()
}
