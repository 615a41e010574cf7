//! How to keep a machine on the kernel that it has.

use super::boot_loader;
use super::edits::Reversible;
use super::install::Site;
use crate::build::upgrade::Upgrade;
use crate::knowledge::family::Packaging;
use crate::knowledge::template::fill_all;
use crate::model::command::Command;
use crate::model::package::Package;
use crate::model::release::Release;
use crate::model::{Set, distinct};
use crate::system::io::root::Root;
use crate::system::kernel::target::Target;
use crate::system::machine::Machine;
use crate::system::packages::{Listed, archives, database};

const PACMAN_CONF: &str = "/etc/pacman.conf";

pub enum Hold {
    /// The new kernel is not installed yet. There is nothing to hold if no installed package brings it.
    Back(Option<Reversible>),
    /// It is, so the machine has to go on booting this one.
    Present { kernel: String, choose: Option<Reversible>, keep: Option<Reversible> },
}

pub fn hold(upgrade: &Upgrade, target: &Target, present: Option<&Target>) -> Option<Hold> {
    if target.source.is_some() {
        return Some(Hold::Back(commands(&upgrade.now.root, target, &packages_to_keep_back(upgrade, target))));
    }
    let present = present.filter(|present| !target.is_older_than(present.kernel.release.as_ref()))?;
    // apt removes old kernels by itself. dnf and zypper keep the one that is running.
    let is_dpkg = present.family.packaging() == Some(Packaging::Deb);
    let keep = is_dpkg.then(|| commands(present.root(), present, &dpkg_parts(present))).flatten();
    Some(Hold::Present { kernel: present.name.clone(), choose: boot_loader::choose(present, target), keep })
}

/// The installed packages that must stay as they are for a kernel not to come. Those of other series and flavors are
/// left to their updates.
pub fn packages_to_keep_back(upgrade: &Upgrade, target: &Target) -> Vec<String> {
    let (machine, packaging) = (&*upgrade.now, target.family.packaging());
    let Some(new) = target.kernel.release.as_ref() else { return Vec::new() };
    let own: Vec<&String> = upgrade.incoming.iter().filter(|it| it.mentions(new)).map(|it| &it.name).collect();
    let names = match database::read(&machine.root, packaging) {
        Some(installed) if matches!(packaging, Some(Packaging::Deb) | None) => meta_packages(upgrade, &installed, new),
        Some(installed) => {
            // These keep their names from one kernel to the next.
            let is_replaced = |(parts, old): &(Vec<String>, Release)| match own.is_empty() {
                true => old.flavor() == new.flavor(),
                false => parts.iter().any(|name| own.contains(&name)),
            };
            let kernels = machine.releases().into_iter().map(|old| (parts(machine, &installed, &old), old));
            kernels.filter(is_replaced).flat_map(|(parts, _)| parts).collect()
        }
        None => {
            let usual = target.family.command(|commands| &commands.kernel_packages);
            usual.and_then(|names| fill_all(names, &target.values)).unwrap_or(own.into_iter().cloned().collect())
        }
    };
    // They go into commands and into configuration files.
    let is_plain = |name: &String| {
        name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "@._+-".contains(c))
    };
    distinct(names.into_iter().filter(is_plain))
}

/// Debian's kernels have their releases in their names, and come by the upgrade of a package that depends on them.
fn meta_packages(upgrade: &Upgrade, installed: &[Listed], new: &Release) -> Vec<String> {
    let incoming: Vec<Package> = upgrade.incoming.iter().filter_map(|it| archives::describe(&it.path).ok()).collect();
    let mut releases = upgrade.now.releases();
    let installed_kernels = releases.len();
    releases.push(new.clone());
    let bringing = dependents(&incoming.iter().map(|it| (it, true)).collect::<Vec<_>>(), new, &releases);
    // Further up, as for proxmox-ve or a site's own list of packages, a hold would keep back more than the kernel.
    let is_for_kernel = |it: &Listed| {
        it.is_meta && it.package.name.split('-').any(|word| matches!(word, "linux" | "kernel" | "headers"))
    };
    let installed: Vec<(&Package, bool)> = installed.iter().map(|it| (&it.package, is_for_kernel(it))).collect();
    let chains: Vec<(&Release, Vec<String>)> =
        releases[..installed_kernels].iter().map(|old| (old, dependents(&installed, old, &releases))).collect();
    let series = |release: &Release| release.as_str().split(['.', '-']).take(2).collect::<Vec<_>>().join(".");
    let closeness = |(old, names): &(&Release, Vec<String>)| match () {
        () if names.iter().any(|name| bringing.contains(name)) => 3,
        () if names.is_empty() || old.flavor() != new.flavor() => 0,
        () if series(old) == series(new) => 2,
        // In a whole transaction, a meta package that leads to another series would be there.
        () if upgrade.is_whole || !bringing.is_empty() => 0,
        () => 1,
    };
    let closest = chains.iter().map(closeness).max().filter(|closeness| *closeness > 0);
    let of_chain = |(old, names): &(&Release, Vec<String>)| {
        // One that is named after its series, as proxmox-kernel-6.8 is, brings no other.
        let stays = |name: &String| series(old) != series(new) && name.split('-').any(|word| word == series(old));
        names.iter().filter(|name| bringing.contains(name) || !stays(name)).cloned().collect::<Vec<_>>()
    };
    chains.iter().filter(|chain| Some(closeness(chain)) == closest).flat_map(of_chain).collect()
}

/// The packages that depend on those of one kernel and, of those that are marked, the ones that do so through others.
fn dependents(packages: &[(&Package, bool)], kernel: &Release, all: &[Release]) -> Vec<String> {
    // The name of a `-686-pae` kernel has a `-686` one in it.
    let kernel_of = |name: &str| all.iter().filter(|it| name.contains(it.as_str())).max_by_key(|it| it.as_str().len());
    let others = || packages.iter().filter(|(it, _)| kernel_of(&it.name).is_none());
    let direct = others().filter(|(it, _)| it.depends.iter().any(|name| kernel_of(name) == Some(kernel)));
    let mut names: Vec<String> = direct.map(|(it, _)| it.name.clone()).collect();
    while let Some((next, _)) = others().find(|(it, is_marked)| {
        *is_marked && !names.contains(&it.name) && it.depends.iter().any(|name| names.contains(name))
    }) {
        names.push(next.name.clone());
    }
    names
}

/// The packages of rpm or pacman that make up an installed kernel, and those that can only be upgraded with them.
fn parts(machine: &Machine, installed: &[Listed], kernel: &Release) -> Vec<String> {
    let (dir, values) = (format!("/lib/modules/{kernel}"), machine.kernel_values(kernel.as_str()));
    let headers = values.get("kernel_build").and_then(|build| machine.root.resolve(build).ok());
    let table = headers.map(|headers| format!("{}/Module.symvers", headers.display())).unwrap_or_default();
    let is_core =
        |it: &&Listed| it.has(&table) || it.has(&format!("{dir}/modules.order")) || it.has(&format!("{dir}/vmlinuz"));
    let versions: Set<&String> = installed.iter().filter(is_core).map(|it| &it.package.version).collect();
    // A kmod package serves later kernels too, but Arch's modules are for one.
    let is_arch = machine.family(kernel.as_str()).packaging() == Some(Packaging::Arch);
    let is_part =
        |it: &&Listed| is_core(it) || (it.has_below(&dir) && (is_arch || versions.contains(&it.package.version)));
    let mut found: Vec<&Listed> = installed.iter().filter(is_part).collect();
    let is_tied = |one: &Listed, part: &Listed| {
        let needs_it = || one.package.depends.iter().any(|name| name.trim_end_matches("-uname-r") == part.package.name);
        part.pinned.contains(&one.package.name)
            || one.pinned.contains(&part.package.name)
            || (one.is_meta && one.package.version == part.package.version && needs_it())
    };
    while let Some(next) = installed.iter().find(|one| {
        !found.iter().any(|part| part.package.name == one.package.name) && found.iter().any(|part| is_tied(one, part))
    }) {
        found.push(next);
    }
    let mut names: Vec<String> = found.into_iter().map(|it| it.package.name.clone()).collect();
    names.sort();
    names
}

/// The packages that have the image and the modules of an installed kernel.
fn dpkg_parts(kernel: &Target) -> Vec<String> {
    let release = &kernel.name;
    let Some(installed) = database::read(kernel.root(), Some(Packaging::Deb)) else {
        return vec![format!("linux-image-{release}")];
    };
    let is_part = |it: &Listed| {
        it.has(&format!("/boot/vmlinuz-{release}")) || it.has_below(&format!("/lib/modules/{release}/kernel"))
    };
    installed.into_iter().filter(is_part).map(|it| it.package.name).collect()
}

fn commands(root: &Root, kernel: &Target, names: &[String]) -> Option<Reversible> {
    let (site, _) = (Site::on(kernel), names.first()?);
    if kernel.family.packaging() == Some(Packaging::Arch) {
        // pacman adds up such lines, so the administrator's own stay as they are.
        let line = format!("IgnorePkg = {}", names.join(" "));
        let edit = |script: String| Command::new(["sed", "-i", "--follow-symlinks", &script, PACMAN_CONF]);
        let add =
            edit(format!(r"/^\s*\[options\]/a {line}")).unless(Command::new(["grep", "-qxF", &line, PACMAN_CONF]));
        return Some(Reversible { commands: vec![add], undo: edit(format!("/^{line}$/d")) });
    }
    let has_versionlock = root.resolve("/usr/bin/dnf").is_ok_and(|program| program.ends_with("dnf5"))
        || ["/etc/dnf/plugins", "/etc/yum/pluginconf.d"]
            .iter()
            .any(|dir| root.exists(format!("{dir}/versionlock.conf")));
    let plugin = kernel.family.command(|commands| &commands.hold_plugin).filter(|_| !has_versionlock);
    let install = plugin.and_then(|plugin| Some(site.command(|commands| &commands.install)?.arg(plugin)));
    Some(Reversible {
        commands: install.into_iter().chain([site.command(|commands| &commands.hold)?.args(names)]).collect(),
        undo: site.command(|commands| &commands.unhold)?.args(names),
    })
}
