//! What unattended upgrades are to leave out, so that one stopped transaction does not stop every later run.

use super::Manager;
use super::files;
use super::managers::KeptBack;
use super::transaction::{Transaction, file_name, is_part_of_kernel};
use crate::model::command::is_plain;
use crate::model::distinct;
use crate::model::error::Result;
use crate::system::io::root::Root;

const HEADING: &str = "modcheck keeps these out of unattended upgrades. Delete this file to have them checked again.";

/// The file and its text, if it is modcheck's.
fn read(root: &Root, manager: Manager) -> Option<(&'static str, String)> {
    let file = manager.hook().kept_back()?.file;
    Some((file, root.text(file).filter(|text| text.contains(HEADING))?))
}

pub fn files(root: &Root) -> Vec<&'static str> {
    Manager::ALL.into_iter().filter_map(|manager| Some(read(root, manager)?.0)).collect()
}

/// Lists the transaction's kernel or, if it has none, the packages of modules that are `failing`. Gives the file that
/// has the list.
pub fn add(root: &Root, manager: Manager, transaction: &Transaction, failing: &[&str]) -> Result<Option<&'static str>> {
    let Some(KeptBack { file, comment, line }) = manager.hook().kept_back() else { return Ok(None) };
    let names =
        || transaction.files.iter().map(|path| file_name(path)).filter(|it| is_plain(&it.replace(['~', '%'], "")));
    // A meta package stays back with what it needs, and is free to bring the next kernel, which may work.
    let is_meta =
        |name: &str| name.ends_with(".deb") && name.split('_').next().unwrap_or(name).matches('.').count() < 2;
    let has_release = |name: &&str| is_part_of_kernel(name) && !is_meta(name);
    let mut kept: Vec<&str> = names().filter(has_release).collect();
    if kept.is_empty() {
        let stem = |name: &str| name.split(['-', '_']).next().unwrap_or(name).to_owned();
        let is_of_modules = |name: &&str| ["-dkms", "kmod-"].iter().any(|word| name.contains(word));
        let is_failing = |name: &&str| failing.iter().any(|package| name.contains(&stem(package)));
        kept = names().filter(is_of_modules).filter(is_failing).collect();
    }
    let old = read(root, manager).map(|(_, text)| text);
    if kept.is_empty() || (old.is_none() && root.exists(file)) {
        return Ok(None);
    }
    let old = old.unwrap_or(format!("{comment} {HEADING}"));
    let lines = distinct(old.lines().map(str::to_owned).chain(kept.into_iter().map(line)));
    files::write_all(root, &[(file.to_owned(), lines.join("\n") + "\n")]).map(|()| Some(file))
}

pub fn clear(root: &Root) -> Result<()> {
    files(root).into_iter().try_for_each(|file| files::remove(root, file))
}
