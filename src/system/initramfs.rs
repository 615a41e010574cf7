//! The modules that a kernel's initramfs holds. Those load first, and then stay.

use super::file::{BINARY_LIMIT, unreadable};
use super::module_file::{ModuleFile, Place};
use super::target::Target;
use crate::formats::initramfs;
use crate::formats::kmod::module_stem;
use crate::knowledge::family::File;
use crate::model::error::Result;
use crate::model::module_name;
use crate::model::package::Content;

pub fn path(target: &Target) -> Option<String> {
    target.machine.kernel_files(File::Initramfs, &target.values).next()
}

/// Its modules, without those that are the kernel's own both there and on disk.
pub fn modules(target: &Target, path: &str) -> Result<Vec<ModuleFile>> {
    let folder = format!("/modules/{}/", target.name);
    let may_differ = |member: &str| {
        let Some(stem) = member.split_once(&folder).and_then(|(_, relative)| module_stem(relative)) else {
            return false;
        };
        let winner = target.inventory.winner(&module_name(stem));
        winner.is_some_and(|winner| !winner.is_stock_path || module_stem(&winner.relative) != Some(stem))
    };
    let bytes = target.root().read(path, BINARY_LIMIT).map_err(|error| unreadable(path, &error))?;
    let members = initramfs::members(&bytes, &may_differ).map_err(|error| error.in_file(path))?;
    let files = members.into_iter().filter_map(|member| match member.content {
        Content::File(bytes) => Some(ModuleFile::parse(member.path, Place::Archived, bytes.into())),
        Content::Link(_) => None,
    });
    files.collect()
}
