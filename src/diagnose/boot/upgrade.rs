//! What a transaction does to `/boot`, and to the kernels that are there.

use super::causes::Boot;
use super::kernel;
use crate::build::upgrade::Upgrade;
use crate::diagnose::cause::{Certainty, Effect, Problem};
use crate::model::release::Release;
use crate::system::kernel::target::Target;
use crate::system::machine::boot::{self, BootFiles};
use crate::system::packages::dpkg;

/// The installed kernels whose images the transaction takes away.
pub fn removed(upgrade: &Upgrade) -> Vec<Release> {
    let is_removed = |release: &Release| {
        let base = boot::package_base(&upgrade.now, release.as_str());
        let is_image = |name: &String| dpkg::is_image(name, release.as_str()) || base.as_ref() == Some(name);
        // A signed image can take the place of an unsigned one.
        upgrade.removed.iter().any(is_image) && !upgrade.incoming.iter().any(|it| is_image(&it.name))
    };
    if upgrade.removed.is_empty() {
        Vec::new()
    } else {
        upgrade.now.releases().into_iter().filter(is_removed).collect()
    }
}

/// The new kernel's initramfs is taken to be as large as the present one's.
pub fn room(upgrade: &Upgrade, target: &Target, present: &Target) -> Option<Problem> {
    let (now, files) = (&upgrade.now, boot::incoming_size(&target.machine, &target.name)?);
    let replaces = now.has_kernel(&target.name) || boot::package_base(&target.machine, &target.name).is_some();
    let [old_image, initramfs] = BootFiles::of(now, &present.name).sizes(&now.root);
    if old_image == 0 || !kernel::is_installed(present) {
        return None;
    }
    // A file that is replaced is written whole before the old one goes.
    let written = if replaces { files.max(initramfs) } else { files + initramfs };
    let freed: u64 = removed(upgrade).iter().flat_map(|it| BootFiles::of(now, it.as_str()).sizes(&now.root)).sum();
    let room = kernel::lack_of_room(present, written.saturating_sub(freed))?;
    let certainty = if room.free + freed < files { Certainty::Proven } else { Certainty::Likely };
    Some(Problem { certainty, ..Problem::new(Effect::Refuses, Boot::NoRoom(room)) })
}

/// `gone` is one of the kernels that are [`removed`].
pub fn last_removed(upgrade: &Upgrade, gone: &Target) -> Option<Problem> {
    kernel::running(&upgrade.now)?;
    let removed = removed(upgrade);
    let kept: Vec<Release> = kernel::others(gone).into_iter().filter(|it| !removed.contains(it)).collect();
    if kernel::first_that_boots(gone, &kept).is_some() || !kernel::boots(gone) {
        return None;
    }
    let packages = upgrade.removed.iter().filter(|name| dpkg::is_of_kernel(name, &gone.name)).cloned().collect();
    let brings_another = upgrade.kernels.iter().any(|target| target.source.is_some());
    let effect = if brings_another { Effect::Undecided } else { Effect::Refuses };
    Some(Problem::new(effect, Boot::LastRemoved { packages, brings_another }))
}
