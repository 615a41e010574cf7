//! Replacing files so that a reader, or a crash, meets either the old contents or the new.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::model::error::{Error, Result};
use crate::system::file::unreadable;
use crate::system::root::Root;

/// Keeps another modcheck from editing a folder's files until the result is dropped. An absent folder needs no lock.
pub fn lock(root: &Root, folder: &str) -> Result<Option<File>> {
    let Ok(resolved) = root.resolve(folder) else { return Ok(None) };
    let opened = root.host_path(&resolved).and_then(File::open).map_err(|error| unreadable(folder, &error))?;
    // SAFETY: the descriptor is open. A file system that has no locks is still written atomically.
    unsafe { libc::flock(opened.as_raw_fd(), libc::LOCK_EX) };
    Ok(Some(opened))
}

/// Writes every new file beside its old one before any is put in place. A file with nothing left in it is removed.
pub fn all<'a>(root: &Root, changes: impl Iterator<Item = &'a (String, Vec<u8>)>) -> Result<()> {
    let mut staged = Vec::new();
    for (file, contents) in changes {
        let place = place(root, Path::new(file)).map_err(|error| unwritable(file, &error))?;
        let new = stage(&place, contents).map_err(|error| unwritable(file, &error))?;
        staged.push((file, place, new, contents.is_empty() && root.link_at(Path::new(file)).is_none()));
    }
    for (file, place, new, is_gone) in staged {
        let done = if is_gone { fs::remove_file(&place) } else { new.persist(&place).map(drop).map_err(Into::into) };
        done.map_err(|error| unwritable(file, &error))?;
    }
    Ok(())
}

/// Where a file is or will be on the host. A link is written through, and stays a link.
fn place(root: &Root, path: &Path) -> io::Result<PathBuf> {
    match (root.resolve(path), path.parent().zip(path.file_name())) {
        (Ok(resolved), _) => root.host_path(&resolved),
        (Err(_), _) if root.link_at(path).is_some() => Err(io::Error::other("is a link that leads nowhere")),
        (Err(error), Some((folder, name))) if error.kind() == ErrorKind::NotFound => {
            Ok(place(root, folder)?.join(name))
        }
        (Err(error), _) => Err(error),
    }
}

fn stage(place: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let folder = place.parent().ok_or(ErrorKind::NotFound)?;
    fs::create_dir_all(folder)?;
    let mut new = tempfile::Builder::new().prefix(".modcheck-").tempfile_in(folder)?;
    new.write_all(contents)?;
    let old = fs::metadata(place).ok();
    if let Some(old) = &old {
        fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
    }
    new.as_file().set_permissions(old.map_or(Permissions::from_mode(0o644), |old| old.permissions()))?;
    new.as_file().sync_all()?;
    Ok(new)
}

fn unwritable(file: &str, error: &io::Error) -> Error {
    match error.kind() {
        ErrorKind::PermissionDenied => Error::at(file, "cannot be written; run this as root"),
        // The message of a temporary file's error names that file.
        _ => Error::new(unreadable(file, error).to_string().split(" at path ").next().unwrap_or(file)),
    }
}
