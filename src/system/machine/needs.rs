//! What a machine needs each module for.

use std::path::Path;

use super::holders::{self, Mount};
use super::initramfs::Initramfs;
use super::usage::{Reason, Usage};
use crate::formats::kmod;
use crate::formats::shell::Script;
use crate::model::report::NeededBy;
use crate::model::{Map, Name, module_name};
use crate::system::io::root::Root;
use crate::system::kernel::target::Target;

/// The block devices that have no driver of their own in `/sys`, by the start of their names.
const VIRTUAL_DISKS: [(&str, &str); 5] =
    [("drbd", "drbd"), ("zd", "zfs"), ("dm-", "dm_mod"), ("nbd", "nbd"), ("rbd", "rbd")];
/// How many devices may lie on each other, as LVM does on LUKS on RAID.
const DEEPEST_STACK: usize = 8;

pub struct Needs {
    pub usage: Usage,
    /// By the name of each file, and by the name inside it.
    pub by_module: Map<Name, NeededBy>,
}

impl Needs {
    /// Whether the machine cannot boot without it.
    pub fn is_vital(&self, module: &str) -> bool {
        self.by_module.get(module) == Some(&NeededBy::RootFilesystem)
    }

    pub fn of(kernel: &Target) -> Needs {
        let (root, inventory) = (kernel.root(), &kernel.inventory);
        let usage = Usage::of(kernel);
        // An initramfs has hundreds of in-tree modules for machines that it may never boot.
        let in_image = inventory
            .added()
            .next()
            .and_then(|_| Initramfs::find(kernel))
            .map(|image| image.names())
            .unwrap_or_default();
        let is_wanted = |name: &Name| {
            usage.reasons.contains_key(name) || inventory.selected(name).is_some_and(|copy| !copy.is_in_tree_path)
        };
        let early = in_image
            .into_iter()
            .filter(is_wanted)
            .chain(listed_for_initramfs(root).into_iter().filter(|it| inventory.has(it)));
        let in_use = usage.reasons.iter().map(|(name, reason)| match reason {
            _ if usage.loaded.contains(name) => (name.clone(), NeededBy::Loaded),
            Reason::Loaded | Reason::Listed(_) => (name.clone(), NeededBy::Boot),
            Reason::Hardware => (name.clone(), NeededBy::Hardware),
        });
        let of_root = of_root_filesystem(kernel).into_iter().map(|name| (name, NeededBy::RootFilesystem));
        let mut pending: Vec<(Name, NeededBy)> =
            of_root.chain(early.map(|name| (name, NeededBy::Initramfs))).chain(in_use).collect();
        let mut by_module: Map<Name, NeededBy> = Map::default();
        while let Some((name, need)) = pending.pop() {
            if by_module.get(&name).is_none_or(|known| need < *known) {
                // What a loaded in-tree module needs is loaded too, and reading hundreds of them takes long.
                let copy =
                    inventory.selected(&name).filter(|copy| !copy.is_in_tree_path || need == NeededBy::RootFilesystem);
                let file = copy.and_then(|copy| inventory.open(copy).ok());
                let names = file.iter().flat_map(|file| file.module.depends().chain([file.name.clone()]));
                let files = names.flat_map(|it| [inventory.known_as(&it).map(|copy| copy.name.clone()), Some(it)]);
                pending.extend(files.flatten().map(|name| (name, need)));
                by_module.insert(name, need);
            }
        }
        Needs { usage, by_module }
    }
}

pub fn of_root_filesystem(kernel: &Target) -> Vec<Name> {
    let root = kernel.root();
    let of_mount = |Mount { device, kind, .. }: Mount| {
        let by_alias = || {
            let alias = format!("fs-{kind}");
            kernel.inventory.with_index("modules.alias", |index| {
                kmod::aliases(index).find(|(it, _)| *it == alias).map(|(_, name)| name.into())
            })
        };
        let file_system = Some(module_name(&kind)).filter(|name| kernel.inventory.has(name)).or_else(by_alias);
        let disk = device.starts_with("/dev/").then(|| root.resolve(&device).unwrap_or(device.into()));
        let disk = disk.and_then(|disk| Some(disk.file_name()?.to_str()?.to_owned()));
        file_system.into_iter().chain(disk.into_iter().flat_map(|disk| of_disk(root, &disk, 0)))
    };
    let needed = holders::mounts(root).into_iter().filter(|mount| ["/", "/usr"].contains(&mount.point.as_str()));
    needed.flat_map(of_mount).filter_map(|name| Some(kernel.inventory.known_as(&name)?.name.clone())).collect()
}

/// The drivers of a block device, of the controllers above it in `/sys`, and of the devices that it lies on.
fn of_disk(root: &Root, disk: &str, depth: usize) -> Vec<Name> {
    let dir = format!("/sys/class/block/{disk}");
    let device = root.resolve(&dir).unwrap_or_default();
    let drivers = device.ancestors().filter_map(Path::to_str).filter_map(|above| holders::driver_at(root, above));
    let by_name =
        VIRTUAL_DISKS.iter().filter(|(start, _)| disk.starts_with(start)).map(|(_, module)| Name::from(*module));
    let lower = root.names(format!("{dir}/slaves")).into_iter().filter(|_| depth < DEEPEST_STACK);
    drivers.chain(by_name).chain(lower.flat_map(|lower| of_disk(root, &lower, depth + 1))).collect()
}

/// What initramfs-tools, dracut and mkinitcpio are told to put in.
fn listed_for_initramfs(root: &Root) -> Vec<Name> {
    let listed = root.text("/etc/initramfs-tools/modules").unwrap_or_default();
    let files =
        ["/etc/dracut.conf", "/etc/dracut.conf.d/*.conf", "/etc/mkinitcpio.conf"].iter().flat_map(|it| root.glob(it));
    let script =
        files.filter_map(|path| root.text(path)).fold(Script::default(), |script, text| script.followed_by(&text));
    let values = ["add_drivers", "force_drivers", "MODULES"].into_iter().flat_map(|name| script.of(name));
    let words = values.flat_map(|set| set.text.split_whitespace());
    kmod::boot_modules(&listed).chain(words.map(module_name)).collect()
}
