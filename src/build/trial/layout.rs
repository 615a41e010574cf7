//! What a trial build's view holds: the incoming packages, the sources, and the places that builds write in.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::view::View;
use crate::build::recipe::Recipe;
use crate::build::upgrade::Upgrade;
use crate::formats::kmod::module_stem;
use crate::model::release::Release;
use crate::system::io::file::{BINARY_LIMIT, unreadable};
use crate::system::io::root::{Kind, Node, Root};

pub const DKMS_TREE: &str = "/var/lib/dkms";
pub const SOURCE_TREE: &str = "/usr/src";
/// Where a program that stands in for make is, without mount namespaces.
pub const SHIM_DIR: &str = "/modcheck";
/// OFED keeps a tree for each kernel at /usr/src/ofa_kernel/ARCH/KERNEL, and names the default one as an alternative.
const TREE_DEPTH: usize = 3;
const ALTERNATIVES: [&str; 3] = ["/etc/alternatives", "/var/lib/dpkg/alternatives", "/var/lib/alternatives"];
const VERSION_MARK: &str = "#MODULE_VERSION#";
const DEEPEST_SOURCE: usize = 64;

pub fn fill(view: &mut View, upgrade: &Upgrade, recipes: &[&Recipe], install_dir: &str) -> io::Result<()> {
    let source_of = |recipe: &Recipe| format!("{SOURCE_TREE}/{}-{}", recipe.id.name, recipe.id.version);
    let replaced: Vec<String> = recipes.iter().map(|recipe| source_of(recipe) + "/").collect();
    let is_needed = |path: &str| {
        let is_in_tree = module_stem(path).is_some() && path.contains("/kernel/");
        !is_in_tree && !replaced.iter().any(|dir| path.starts_with(dir))
    };
    for package in &upgrade.incoming {
        // Ubuntu's headers link to directories that may be empty.
        package.dirs.iter().filter(|dir| dir.starts_with(SOURCE_TREE) && is_needed(dir)).for_each(|dir| view.open(dir));
        for (path, node) in package.nodes.iter().filter(|(path, _)| is_needed(path)) {
            view.add(path, node.clone(), package.programs.contains(path));
        }
    }
    for recipe in recipes {
        view.open_empty(&source_of(recipe));
        view.open_empty(&recipe.id.usual_dir());
        copy_source(view, recipe, &recipe.root.resolve(&recipe.dir)?, &source_of(recipe), 0)?;
        // Debian's packaging fills this in.
        let conf = recipe.conf();
        if conf.contains(VERSION_MARK) {
            let filled = conf.replace(VERSION_MARK, &recipe.id.version).into_bytes();
            view.add(&format!("{}/dkms.conf", source_of(recipe)), Node::File(filled.into()), false);
        }
    }
    let trees = dirs_of_trees(&upgrade.now.root, SOURCE_TREE, &upgrade.now.releases(), 1);
    let alternatives = ALTERNATIVES.into_iter().filter(|dir| !trees.is_empty() && upgrade.now.root.is_dir(dir));
    trees
        .iter()
        .map(String::as_str)
        .chain(alternatives)
        .chain([SOURCE_TREE, DKMS_TREE, install_dir])
        .for_each(|dir| view.open(dir));
    // The view may have the host's /etc.
    for link in upgrade.now.root.glob(&format!("{}/*", ALTERNATIVES[0])).iter().filter(|_| !trees.is_empty()) {
        let target = upgrade.now.root.link_at(Path::new(link)).filter(|target| target.starts_with(SOURCE_TREE));
        target.into_iter().for_each(|target| view.add(link, Node::Link(target), false));
    }
    if !view.is_mounted {
        view.add(&format!("{SHIM_DIR}/make"), Node::File(include_bytes!("make-shim.sh").to_vec().into()), true);
    }
    Ok(())
}

fn copy_source(view: &mut View, recipe: &Recipe, from: &Path, to: &str, depth: usize) -> io::Result<()> {
    let root = &recipe.root;
    for (name, kind) in root.entries(from)? {
        let (from, to) = (from.join(&name), format!("{to}/{}", name.display()));
        let named = |error: io::Error| io::Error::other(unreadable(&from, &error).to_string());
        match kind {
            Kind::Dir if depth < DEEPEST_SOURCE => {
                view.open_empty(&to);
                copy_source(view, recipe, &from, &to, depth + 1)?;
            }
            Kind::Dir => {}
            Kind::Link => root.link_at(&from).into_iter().for_each(|target| view.add(&to, Node::Link(target), false)),
            Kind::File => {
                let on_disk = root.host_path(&from).and_then(|path| path.metadata()).ok();
                let is_program = on_disk
                    .as_ref()
                    .map_or(recipe.programs.contains(&*from.to_string_lossy()), |it| it.mode() & 0o100 != 0);
                if on_disk.is_none_or(|found| found.is_file()) {
                    view.add(&to, Node::File(root.read_resolved(&from, BINARY_LIMIT).map_err(named)?), is_program);
                }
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
