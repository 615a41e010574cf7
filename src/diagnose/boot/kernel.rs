//! Whether an installed kernel has what it takes to reach the root file system.

use std::sync::Arc;

use super::causes::{Boot, Room};
use crate::diagnose::cause::{Effect, Problem};
use crate::formats::initramfs::Listing;
use crate::model::package::Package;
use crate::model::probe::Probe;
use crate::model::release::Release;
use crate::model::{Name, distinct};
use crate::system::kernel::target::Target;
use crate::system::machine::boot::{self, BootFiles};
use crate::system::machine::{Machine, initramfs, needs};
use crate::system::packages::dpkg;

/// The running kernel, if it is this root's. In a container or a chroot, `/proc` tells of another system.
pub fn running(machine: &Machine) -> Option<&Release> {
    machine.live.release.as_ref().filter(|it| machine.has_kernel(it.as_str()) && !boot::is_container(&machine.root))
}

/// Whether it is a kernel that this machine could be asked to boot, and not a package, a snapshot or mere headers.
pub fn is_installed(target: &Target) -> bool {
    target.source.is_none() && target.inventory.has_in_tree() && !boot::is_container(&target.machine.root)
}

/// Another kernel of the same machine.
pub fn sibling(target: &Target, release: &Release) -> Option<Target> {
    Target::open(Arc::clone(&target.machine), Some(release.clone()), None, target.database.clone(), Arc::default()).ok()
}

/// The other kernels: the running one, and then the newest first.
pub fn others(target: &Target) -> Vec<Release> {
    let all = running(&target.machine).cloned().into_iter().chain(target.machine.releases().into_iter().rev());
    distinct(all.filter(|release| release.as_str() != target.name))
}

/// Nothing is said of a machine that keeps its kernels in no known place.
pub fn problem(target: &Target) -> Option<Problem> {
    let files = BootFiles::of(&target.machine, &target.name);
    if !is_installed(target) || matches!(files.unified, Probe::Found(_)) {
        return None;
    }
    let (effect, cause) = match (&files.image, &files.initramfs) {
        (Probe::Unknown(error), _) | (_, Probe::Unknown(error)) => (Effect::Undecided, Boot::Unreadable(error.clone())),
        (Probe::Found(image), _) if boot::size(&target.machine.root, image) == 0 => (Effect::Refuses, no_image(target)),
        (Probe::Absent, _) if had_image(target, &files) => (Effect::Refuses, no_image(target)),
        (_, Probe::Found(path)) => return of_initramfs(target, path),
        (Probe::Found(_), Probe::Absent) => without_initramfs(target)?,
        (Probe::Absent, Probe::Absent) => return None,
    };
    Some(match files.unified {
        Probe::Unknown(error) => Problem::new(Effect::Undecided, Boot::Unreadable(error)),
        _ => Problem::new(effect, cause),
    })
}

fn no_image(target: &Target) -> Boot {
    Boot::NoImage(dpkg::image_package(&target.machine.root, &target.name))
}

/// A `/boot` with nothing of this kernel's may only be unmounted, or left out of an image.
fn had_image(target: &Target, files: &BootFiles) -> bool {
    let (root, machine) = (&target.machine.root, &target.machine);
    let has_trace = !files.initramfs.is_absent() || files.has_config;
    let has_image = |other: &Release| !BootFiles::of(machine, other.as_str()).image.is_absent();
    let is_packaged = dpkg::image_package(root, &target.name).is_some();
    let evidence = [has_trace, is_packaged, alike(target).iter().any(has_image)];
    evidence.iter().filter(|holds| **holds).count() >= 2
}

/// The other kernels of its flavor, which are installed in the same way.
fn alike(target: &Target) -> Vec<Release> {
    let own = Release::new(&target.name);
    others(target).into_iter().filter(|other| other.flavor() == own.flavor()).collect()
}

fn without_initramfs(target: &Target) -> Option<(Effect, Boot)> {
    let (machine, modules) = (&target.machine, root_modules(target));
    let has_one = |other: &Release| !BootFiles::of(machine, other.as_str()).initramfs.is_absent();
    let is_usual = match running(machine) {
        Some(running) => has_one(running) && alike(target).contains(running),
        None => alike(target).iter().any(has_one),
    };
    let may_be_unified = || !is_usual && !boot::unified_images(&target.machine.root, &mut Vec::new()).is_empty();
    if (modules.is_empty() && !is_usual) || may_be_unified() || boot::has_own_initramfs(machine, &target.name) {
        return None;
    }
    // Only a distribution's kernel is sure to have it under a known name.
    let is_certain = is_usual || target.family.packaging().is_some();
    Some((if is_certain { Effect::Refuses } else { Effect::Undecided }, Boot::NoInitramfs(modules)))
}

fn of_initramfs(target: &Target, path: &str) -> Option<Problem> {
    let (root, inventory) = (&target.machine.root, &target.inventory);
    let present = match initramfs::list(root, path, &target.name) {
        Err(error) => return Some(Problem::new(Effect::Undecided, Boot::Unreadable(error))),
        Ok(Listing::Cut) => return Some(Problem::new(Effect::Refuses, Boot::CutInitramfs(path.to_owned()))),
        Ok(Listing::Nested) => return None,
        Ok(Listing::Modules(names)) => names,
    };
    let modules: Vec<Name> = root_modules(target).into_iter().filter(|name| !present.contains(name)).collect();
    let is_newer = |name: &Name| {
        inventory.selected(name).is_some_and(|it| boot::is_later(root, &inventory.path_of(&it.relative), path))
    };
    let is_stale = modules.iter().all(is_newer);
    (!modules.is_empty() && !boot::has_own_initramfs(&target.machine, &target.name))
        .then(|| Problem::new(Effect::Refuses, Boot::InitramfsLacks { image: path.to_owned(), modules, is_stale }))
}

/// The modules that this kernel has to load before it can mount the root, as far as it has them.
fn root_modules(target: &Target) -> Vec<Name> {
    let is_foreign = boot::has_live_mounts(&target.machine.root) && running(&target.machine).is_none();
    let mut names = if is_foreign { Vec::new() } else { distinct(needs::of_root_filesystem(target)) };
    let mut next = 0;
    while let Some(name) = names.get(next) {
        let file = target.inventory.module(name).and_then(Result::ok);
        let below = file.iter().flat_map(|file| file.module.depends());
        let new: Vec<Name> =
            below.filter(|it| !names.contains(it) && target.inventory.selected(it).is_some()).collect();
        names.extend(new);
        next += 1;
    }
    names
}

/// Whether its package is configured, its files are sound, and it has what the present root file system needs.
pub fn boots(kernel: &Target) -> bool {
    let (machine, files) = (&kernel.machine, BootFiles::of(&kernel.machine, &kernel.name));
    let is_unfinished = |(package, _): &(Package, _)| dpkg::is_image(&package.name, &kernel.name);
    let lacks_added_module = || {
        let present = running(machine).filter(|_| !kernel.is_running()).and_then(|it| sibling(kernel, it));
        present.is_some_and(|present| {
            let is_added = |name: &Name| present.inventory.selected(name).is_some_and(|copy| !copy.is_in_tree_path);
            root_modules(&present).iter().any(|name| is_added(name) && !kernel.inventory.has(name))
        })
    };
    is_installed(kernel)
        && (files.image.found().is_some() || files.unified.found().is_some())
        && !dpkg::unfinished(&kernel.machine.root).iter().any(is_unfinished)
        && !lacks_added_module()
        // What only root can read is still there to be chosen.
        && problem(kernel).is_none_or(|problem| problem.effect == Effect::Undecided)
}

/// The first of these that boots.
pub fn first_that_boots(target: &Target, releases: &[Release]) -> Option<String> {
    releases.iter().filter_map(|release| sibling(target, release)).find(boots).map(|kernel| kernel.name)
}

/// What is left if this kernel fails. Nothing where no kernel's image is in sight.
pub fn fallback(target: &Target) -> Option<Problem> {
    let has_image = |release: &Release| BootFiles::of(&target.machine, release.as_str()).image.found().is_some();
    (is_installed(target) && target.machine.releases().iter().any(has_image)).then(|| {
        let other = first_that_boots(target, &others(target));
        Problem::new(if other.is_some() { Effect::Notes } else { Effect::Warns }, Boot::Fallback(other))
    })
}

/// By how much `/boot` is too small, on the machine of a kernel that is to stay.
pub fn lack_of_room(present: &Target, needed: u64) -> Option<Room> {
    let free = boot::room(&present.machine.root).filter(|free| *free < needed)?;
    let running = running(&present.machine).filter(|_| present.is_running() && boots(present));
    let is_spare = |release: &Release| running.is_some_and(|running| release.is_older_than(running));
    let spare = others(present).into_iter().filter(is_spare);
    Some(Room {
        free,
        needed,
        spare: spare.flat_map(|it| dpkg::of_kernel(&present.machine.root, it.as_str())).collect(),
    })
}
