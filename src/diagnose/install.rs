//! Fixes that install something: a package, a DKMS build, or a new index.

use super::rebuild;
use crate::knowledge::family::Commands;
use crate::knowledge::provider::{Feature, Packages, Provider};
use crate::knowledge::template::{Template, Values, fill_all};
use crate::model::command::Command;
use crate::model::finding::Fix;
use crate::system::dkms::Package;
use crate::system::stack::Stack;
use crate::system::target::Target;

type Pick<T> = fn(&'static Commands) -> &'static Option<T>;

/// One of the distribution's own commands, if it is known.
pub fn distribution_command(target: &Target, pick: Pick<Vec<Template>>) -> Option<Command> {
    Some(Command::new(fill_all(target.family.command(pick)?, &target.values)?))
}

fn package(target: &Target, name: &str) -> Option<Command> {
    Some(distribution_command(target, |commands| &commands.install)?.arg(name))
}

fn kernel_package(target: &Target, pick: Pick<Template>) -> Option<String> {
    target.kernel.release.as_ref().and(target.family.command(pick)?.fill(&target.values))
}

pub fn kernel_headers(target: &Target) -> Option<Command> {
    package(target, &kernel_package(target, |commands| &commands.headers_package)?)
}

fn reinstall(target: &Target, pick: Pick<Template>) -> Option<Command> {
    Some(distribution_command(target, |commands| &commands.reinstall)?.arg(kernel_package(target, pick)?))
}

pub fn kernel_headers_again(target: &Target) -> Option<Command> {
    reinstall(target, |commands| &commands.headers_package)
}

pub fn kernel_again(target: &Target) -> Fix {
    Fix::new("reinstall the kernel's own modules").run_all(reinstall(target, |commands| &commands.modules_package))
}

pub fn depmod(target: &Target) -> Command {
    Command::new(["depmod", "-a", &target.name])
}

/// This distribution's names for a package, the usual one first.
fn package_names(target: &Target, packages: &Packages, values: &Values) -> Vec<String> {
    let names = target.family.packaging().and_then(|packaging| packages.get(&packaging));
    names.into_iter().flatten().filter_map(|name| name.fill(values)).collect()
}

fn dkms_install(target: &Target, package: &Package) -> Fix {
    let mut command = Command::new(["dkms", "install", &package.id(), "-k", &target.name]);
    if package.build_for(&target.name).is_some_and(|build| build.is_installed) {
        // DKMS believes that it is there already.
        command = command.arg("--force");
    }
    Fix::new(format!("have DKMS build and install {} for this kernel", package.name))
        .run_all(rebuild::missing_headers(target))
        .run(command)
}

/// Installs the DKMS package that a module comes from, if there is one.
pub fn from_dkms(target: &Target, module: &str) -> Option<Fix> {
    let builds_it = |package: &&Package| package.modules(target.root()).iter().any(|name| name == module);
    Some(dkms_install(target, target.machine.dkms().packages.iter().rfind(builds_it)?))
}

/// Makes a provider the one that loads, where it is not.
pub fn provider(target: &Target, record: &Provider) -> Fix {
    let outranked = target.inventory.copies(&record.core).iter().skip(1).find(|copy| !copy.is_stock_path);
    if let Some((folder, _)) = outranked.and_then(|copy| copy.relative.rsplit_once('/')) {
        let top = folder.split('/').next().unwrap_or(folder);
        let overrides =
            target.inventory.winners().flat_map(|winner| target.inventory.copies(&winner.name).iter().skip(1));
        let overrides = overrides.filter(|copy| !copy.is_stock_path && copy.relative.starts_with(&format!("{top}/")));
        let line = |relative: &str| {
            let (folder, file) = relative.rsplit_once('/')?;
            Some(format!("override {} {} {folder}", file.split('.').next()?, target.name))
        };
        let lines = overrides.filter(|copy| record.modules.matches(&copy.name)).filter_map(|copy| line(&copy.relative));
        let file = format!("/etc/depmod.d/zz-{}.conf", record.name);
        return Fix::new(format!("make depmod prefer {}'s modules in {top}/, which it ranks lower now", record.title))
            .run(Command::new(["mkdir", "-p", "/etc/depmod.d"]))
            .run(Command::new(["printf", "%s\\n"]).args(lines).syntax(">>").arg(file))
            .run(depmod(target));
    }
    if let Some(package) = target.machine.dkms().newest(&record.dkms) {
        return dkms_install(target, package);
    }
    let hint = record.install_hint.as_ref().map_or(String::new(), |hint| format!(" ({hint})"));
    Fix::new(format!("install {} for {}{hint}", record.title, target.name))
}

/// Builds a whole stack anew, so that its modules and its development tree agree again.
pub fn stack_again(target: &Target, stack: &Stack) -> Fix {
    let Some(package) = stack.dkms_package(target) else {
        return Fix::new(format!("reinstall all of {} for {}, from one release", stack.record.title, target.name));
    };
    let dkms = |action: &str| Command::new(["dkms", action, &package.id(), "-k", &target.name, "--force"]);
    Fix::new(format!("have DKMS build {} again for this kernel", stack.title()))
        .run_all(rebuild::missing_headers(target))
        .run(dkms("build").join("&&", dkms("install")))
}

pub fn devel(target: &Target, stack: &Stack) -> Fix {
    if stack.dkms_package(target).is_some() {
        return stack_again(target, stack);
    }
    let names = package_names(target, &stack.record.devel.packages, &target.values);
    let which = if names.is_empty() { String::new() } else { format!(" ({})", names.join(" or ")) };
    Fix::new(format!("install the development files of {} for {}{which}", stack.title(), target.name))
        .run_all(names.first().and_then(|name| package(target, name)))
}

/// The ways to get back something that the kernel's own modules did before a stack replaced what was under them.
pub fn feature(target: &Target, stack: &Stack, feature: Option<&Feature>) -> Vec<Fix> {
    let record = &stack.record;
    let give_up = Fix::new(format!("remove {} and use the kernel's own modules", record.title));
    let Some(feature) = feature else { return vec![give_up] };
    if feature.absent_from.as_ref().is_some_and(|releases| stack.is_in(releases)) {
        let summary = format!("change to a release of {} that has {}; this one does not", record.title, feature.title);
        return vec![Fix::new(summary), give_up];
    }
    let Some(addon) = &feature.addon else { return vec![give_up] };
    let names = package_names(target, &record.addon_packages, &target.values.clone().with("addon", addon));
    let in_dkms =
        target.machine.dkms().newest(std::slice::from_ref(addon)).map(|package| dkms_install(target, package));
    let from_package = || {
        Fix::new(format!("install {}'s add-on {addon}", record.title))
            .run_all(names.first().and_then(|name| package(target, name)))
    };
    let with_installer = record.installer.as_ref().zip(feature.installer_flag.as_ref()).map(|(installer, flag)| {
        Fix::new(format!("run {}'s installer again, with your earlier options and {flag}", record.title))
            .run(Command::new([format!("./{installer}"), flag.clone()]))
    });
    [in_dkms.unwrap_or_else(from_package)].into_iter().chain(with_installer).collect()
}
