//! How to keep a machine on the kernel that it has.

use super::install::Site;
use crate::knowledge::family::Packaging;
use crate::model::command::Command;
use crate::system::kernel::target::Target;
use crate::system::packages::dpkg;

pub enum Hold {
    /// The new kernel is not installed yet.
    Back(Option<Command>),
    /// It is, so the machine has to go on booting this one.
    Present(String, Option<Command>),
}

pub fn hold(target: &Target, present: Option<&Target>) -> Option<Hold> {
    let (kernel, is_installed) = (present.unwrap_or(target), target.source.is_none());
    let (site, is_dpkg) = (Site::on(kernel), kernel.family.packaging() == Some(Packaging::Deb));
    let hold = || site.command(|commands| &commands.hold_kernel);
    if is_installed {
        // apt removes old kernels by itself.
        let keep = hold().filter(|_| is_dpkg).map(|hold| hold.arg(format!("linux-image-{}", kernel.name)));
        let is_older = !target.is_older_than(present?.kernel.release.as_ref());
        return is_older
            .then(|| Hold::Present(kernel.name.clone(), site.command(|commands| &commands.default_kernel).or(keep)));
    }
    let mut names = if is_dpkg { dpkg::kernel_meta_packages(&kernel.machine) } else { Vec::new() };
    if let Some(flavor) = kernel.values.get("flavor").filter(|_| is_dpkg && names.is_empty()) {
        names = vec![format!("linux-image-{flavor}"), format!("linux-headers-{flavor}")];
    }
    Some(Hold::Back(hold().map(|hold| hold.args(names))))
}
