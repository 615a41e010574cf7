//! The logs that builds have left on a machine, and the kernel's own.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::fs::OpenOptions;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use super::akmods;
use crate::failures::{BuildFailure, Unrecognized};
use crate::log::messages::{BuildMessage, Log, Message, Seen, Subject};
use crate::model::error::Error;
use crate::model::package::PackageId;
use crate::model::{Name, distinct};
use crate::system::dkms;
use crate::system::io::file::unreadable;
use crate::system::io::log;
use crate::system::io::root::Root;
use crate::system::machine::Machine;

/// How many logs that name each other are followed in a row, and how many from one.
const DEEPEST: usize = 3;
const MOST_NAMED: usize = 64;
const MAKE_LOG: &str = "/build/make.log";
/// In seconds, for a tree that was copied in any order.
const SLACK: i64 = 2;
const KERNEL_BUFFER: &str = "/dev/kmsg";
const SAVED_KERNEL_LOGS: [&str; 3] = ["/var/log/kern.log", "/var/log/messages", "/var/log/dmesg"];
/// The kernel gives one record for each read, and none unless it fits.
const LONGEST_RECORD: usize = 8 << 10;

/// Only a regular file is opened: the path may come from a log, and a FIFO would block.
fn read(root: &Root, path: &str) -> Option<Log> {
    let file = root.host_path(&root.resolve(path).ok()?).ok().filter(|file| file.is_file())?;
    let mut log = log::read(Some(&file)).ok()?;
    log.set_source(path);
    Some(log)
}

fn kernel_of_build(log: &Log) -> Option<&Name> {
    log.messages().find_map(|(_, message, seen)| seen.kernel.as_ref().filter(|_| matches!(message, Message::Build(_))))
}

fn failed(root: &Root, path: &str, owner: &Subject, kernel: Option<&str>, depth: usize) -> Option<Log> {
    let mut log = read(root, path)?;
    // DKMS removes the directory of a build that succeeds.
    let is_left = path.ends_with(MAKE_LOG) && matches!(owner, Subject::Dkms(_));
    if let Some(heading) = log.unfinished.clone().filter(|_| is_left && !log.shows_failure()) {
        let seen = Seen { source: Some(path.into()), ..heading };
        log.subjects.entry(owner.clone()).or_default().insert(Message::Build(BuildMessage::Failed), seen);
    }
    log.shows_failure().then_some(())?;
    // DKMS writes each build's log over the last one's.
    if kernel.zip(kernel_of_build(&log)).is_some_and(|(wanted, found)| wanted != found) {
        return None;
    }
    if *owner != Subject::Unnamed {
        log.assign_builds(owner);
    }
    follow_from(&mut log, root, depth + 1);
    Some(log)
}

/// Adds the failures of the logs that this one names, where the machine has them.
pub fn follow(log: &mut Log, root: &Root) {
    follow_from(log, root, 0);
}

fn follow_from(log: &mut Log, root: &Root, depth: usize) {
    let tree = LazyCell::new(|| dkms::tree(root, &mut Vec::new()));
    let named = log.messages().filter(|_| depth < DEEPEST).filter_map(|(subject, message, seen)| {
        let path = match (message, subject) {
            (Message::Build(BuildMessage::Failure(BuildFailure::Unrecognized(Unrecognized::SeeLog(path)))), _)
                if seen.source.as_deref() != Some(path) =>
            {
                path.clone()
            }
            (Message::Build(BuildMessage::Failed), Subject::Dkms(package)) if !log.make_logs.contains(package) => {
                make_log_in(&format!("{}/{}", log.dkms_tree.as_ref().unwrap_or_else(|| &tree), package.id()))
            }
            _ => return None,
        };
        Some((path, subject.clone(), seen.kernel.clone()))
    });
    for (path, owner, kernel) in distinct(named.take(MOST_NAMED)) {
        failed(root, &path, &owner, kernel.as_deref(), depth).into_iter().for_each(|inner| log.absorb(inner));
    }
}

pub fn make_log_in(package_dir: &str) -> String {
    format!("{package_dir}{MAKE_LOG}")
}

/// The log of a package's last build, if that was for this kernel and failed.
pub fn of_dkms(root: &Root, package: &dkms::Package, kernel: &str) -> Option<Log> {
    let owner = Subject::Dkms(package.package_id());
    failed(root, &make_log_in(&package.dir), &owner, Some(kernel), 0).filter(|log| kernel_of_build(log).is_some())
}

/// Whether a package's source or settings have been edited since its last build.
pub fn is_outdated(root: &Root, package: &dkms::Package, settings: &[String]) -> bool {
    let source = root.resolve(format!("{}/source", package.dir)).and_then(|dir| root.host_path(&dir));
    let files = source
        .iter()
        .flat_map(walkdir::WalkDir::new)
        .flatten()
        .filter_map(|entry| entry.path().symlink_metadata().ok());
    let settings = settings.iter().filter_map(|file| root.stat(file)?.written());
    let built = root.stat(make_log_in(&package.dir)).and_then(|stat| stat.written());
    built.is_some_and(|built| files.map(|file| file.mtime()).chain(settings).any(|edited| edited > built + SLACK))
}

pub fn of_akmods(root: &Root, package: &akmods::Package, kernel: &str) -> Option<Log> {
    failed(root, package.failed_logs(root, kernel).last()?, &Subject::Akmods(package.id.clone()), None, 0)
}

/// The last failed build of each package, newest first, unless its kernel is gone or has the package by now.
pub fn newest_failures(machine: &Machine) -> Vec<(String, Log)> {
    let (root, mut found) = (&machine.root, Vec::new());
    let written = |path: &String| root.stat(path).and_then(|stat| stat.written());
    for package in &machine.dkms().packages {
        let path = make_log_in(&package.dir);
        let log = failed(root, &path, &Subject::Dkms(package.package_id()), None, 0);
        let is_over = |kernel: &Name| {
            !machine.has_kernel(kernel)
                || machine.dkms().built_for(std::slice::from_ref(&package.name), kernel).is_some()
        };
        found.extend(log.filter(|log| !kernel_of_build(log).is_some_and(is_over)).map(|log| (path, log)));
    }
    for package in akmods::packages(root) {
        let stands = |path: &String| {
            let kernel = PackageId::of_akmods_log(path).map(|(_, kernel)| kernel);
            kernel.is_some_and(|kernel| machine.has_kernel(&kernel) && package.modules(root, &kernel).is_empty())
        };
        let path = package.failed_logs(root, "*").into_iter().filter(stands).max_by_key(written);
        let owner = Subject::Akmods(package.id);
        found.extend(path.and_then(|path| Some((path.clone(), failed(root, &path, &owner, None, 0)?))));
    }
    found.sort_by_key(|(path, _)| Reverse(written(path)));
    found
}

/// The kernel's log and its place: the kernel's buffer or else, as for a root that is not running, a saved copy.
pub fn of_kernel(root: &Root) -> Result<(String, Log), Error> {
    let saved = || SAVED_KERNEL_LOGS.iter().find_map(|path| Some(((*path).to_owned(), read(root, path)?)));
    match root.is_host().then(kernel_buffer) {
        Some(Ok(log)) => Ok((KERNEL_BUFFER.to_owned(), log)),
        Some(Err(error)) => saved().ok_or_else(|| unreadable(KERNEL_BUFFER, &error)),
        None => saved().ok_or_else(|| Error::new("the root has no saved log of the kernel's")),
    }
}

fn kernel_buffer() -> io::Result<Log> {
    let mut device = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(KERNEL_BUFFER)?;
    let (mut text, mut record) = (Vec::new(), [0; LONGEST_RECORD]);
    loop {
        match device.read(&mut record) {
            Ok(length @ 1..) => text.extend(&record[..length]),
            // The kernel has overwritten the next record, and goes on at the oldest that it has.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            _ => return log::of_text(&text),
        }
    }
}
