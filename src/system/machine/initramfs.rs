//! The modules that a kernel's initramfs holds. Those load first, and then stay.

use std::cell::RefCell;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::boot::{self, BootFiles};
use crate::formats::initramfs::{self, Listing};
use crate::formats::kmod::module_stem;
use crate::knowledge::family::File;
use crate::model::error::Result;
use crate::model::package::{Content, Member};
use crate::model::{Name, Set, module_name};
use crate::system::io::file::{BINARY_LIMIT, unreadable};
use crate::system::io::root::Root;
use crate::system::kernel::module_file::{Location, ModuleFile};
use crate::system::kernel::target::Target;

/// As many links as lead from `weak-updates` to a module, and more.
const MOST_LINKS: usize = 8;

/// An initramfs up to this size is unpacked without a reason to doubt it.
const QUICK_TO_UNPACK: u64 = 1 << 20;

pub struct Initramfs<'t> {
    target: &'t Target,
    /// Where it is or, if `/boot` cannot be read, where it may be.
    pub path: String,
    pub read: OnceLock<Result<Vec<Arc<ModuleFile>>>>,
}

impl<'t> Initramfs<'t> {
    pub fn find(target: &'t Target) -> Option<Initramfs<'t>> {
        if boot::package_base(&target.machine, &target.name).is_some() {
            let path = BootFiles::of(&target.machine, &target.name).initramfs.found()?;
            return Some(Initramfs { target, path, read: OnceLock::new() });
        }
        let (root, places) = (target.root(), || target.machine.kernel_places(File::Initramfs, &target.values));
        let path =
            places().find(|path| root.exists(path)).or_else(|| places().find(|path| !root.probe(path).is_absent()))?;
        Some(Initramfs { target, path, read: OnceLock::new() })
    }

    /// Whether it is small, or older than one of these files.
    pub fn is_worth_reading(&self, files: &[&Arc<ModuleFile>]) -> bool {
        let Some(made) = self.target.root().stat(&self.path) else { return false };
        let is_newer =
            |file: &ModuleFile| self.target.root().stat(&file.display).is_none_or(|stat| !stat.precedes(&made));
        made.size <= QUICK_TO_UNPACK || files.iter().any(|file| !file.is_in_tree() && is_newer(file))
    }

    /// The names of all of its modules, as far as it can be read.
    pub fn names(&self) -> Set<Name> {
        let names = RefCell::new(Set::default());
        let note = |member: &str| {
            names.borrow_mut().extend(below_modules(member).and_then(module_stem).map(module_name));
            false
        };
        if let Ok(bytes) = self.target.root().read(&self.path, BINARY_LIMIT) {
            let _ = initramfs::members(&bytes, &note);
        }
        names.into_inner()
    }

    /// Its modules, without those that are in-tree both there and on disk.
    pub fn modules(&self) -> Option<&[Arc<ModuleFile>]> {
        self.read.get_or_init(|| modules(self.target, &self.path)).as_deref().ok()
    }
}

pub fn list(root: &Root, path: &str, release: &str) -> Result<Listing> {
    let bytes = root.read(path, BINARY_LIMIT).map_err(|error| unreadable(path, &error))?;
    initramfs::list(&bytes, release).map_err(|error| error.in_file(path))
}

/// A member's path below the directory of all kernels' modules, which it may reach through `/lib` or `/usr/lib`.
fn below_modules(path: &str) -> Option<&str> {
    Some(path.split_once("lib/modules/")?.1)
}

fn modules(target: &Target, path: &str) -> Result<Vec<Arc<ModuleFile>>> {
    let dir = format!("{}/", target.name);
    // A link in weak-updates leads into another kernel's directory.
    let may_differ = |member: &str| {
        let Some(stem) = below_modules(member).and_then(module_stem) else { return false };
        let selected = target.inventory.selected(&module_name(stem));
        selected.is_some_and(|selected| {
            !selected.is_in_tree_path || module_stem(&selected.relative) != stem.strip_prefix(&dir)
        })
    };
    let bytes = target.root().read(path, BINARY_LIMIT).map_err(|error| unreadable(path, &error))?;
    let members = initramfs::members(&bytes, &may_differ).map_err(|error| error.in_file(path))?;
    let own = members.iter().filter(|member| below_modules(&member.path).is_some_and(|rest| rest.starts_with(&dir)));
    let parse = |member: &Member| {
        let bytes = contents(&members, member, MOST_LINKS)?.to_vec();
        Some(ModuleFile::parse(member.path.clone(), Location::Archived(path.into()), bytes.into()).map(Arc::new))
    };
    own.filter_map(parse).collect()
}

fn contents<'m>(members: &'m [Member], member: &'m Member, links_left: usize) -> Option<&'m [u8]> {
    let link = match &member.content {
        Content::File(bytes) => return Some(bytes),
        Content::Link(link) => Path::new(&member.path).parent()?.join(link),
    };
    let mut plain = PathBuf::new();
    link.components().for_each(|part| if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) });
    let wanted = below_modules(plain.to_str()?)?;
    contents(
        members,
        members.iter().find(|other| below_modules(&other.path) == Some(wanted))?,
        links_left.checked_sub(1)?,
    )
}
