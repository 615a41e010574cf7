//! What the user asks about: module files, directories and names.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use walkdir::WalkDir;

use super::io::file::unreadable;
use super::kernel::module_file::ModuleFile;
use super::packages::archives;
use crate::formats::kmod::module_stem;
use crate::model::error::{Error, Result};
use crate::model::{Set, module_name};

/// An input, read as far as it can be without knowing the kernel.
pub enum Input {
    Files(Vec<Result<Arc<ModuleFile>>>),
    Name(String),
}

/// An input with a `/` or a known suffix is a path. Any other is a module's name.
pub fn is_path(input: &OsStr) -> bool {
    let text = input.to_string_lossy();
    let has_suffix = module_stem(&text).is_some()
        || [".deb", ".rpm", ".xz", ".zst", ".gz", ".o"].iter().any(|suffix| text.ends_with(suffix));
    text.contains('/') || text == "." || text == ".." || has_suffix
}

impl Input {
    pub fn read(input: &OsStr) -> Input {
        if !is_path(input) {
            return Input::Name(input.to_string_lossy().into_owned());
        }
        let path = Path::new(input);
        if archives::has_suffix(path) && !path.is_dir() {
            return Input::Files(archives::modules(path).unwrap_or_else(|error| vec![Err(error)]));
        }
        let paths = if path.is_dir() { modules_below(path) } else { vec![Ok(path.to_owned())] };
        if paths.is_empty() {
            return Input::Files(vec![Err(Error::at(path, "has no kernel module in it"))]);
        }
        Input::Files(paths.into_par_iter().map(|path| ModuleFile::given(&path?).map(Arc::new)).collect())
    }
}

/// Links to files count, once each. Links to directories are not followed, since `build` would lead into a kernel's tree.
pub fn modules_below(dir: &Path) -> Vec<Result<PathBuf>> {
    let mut seen: Set<PathBuf> = Set::default();
    let mut paths = Vec::new();
    for entry in WalkDir::new(dir).sort_by_file_name() {
        match entry {
            Ok(entry) if entry.file_type().is_dir() || module_stem(&entry.file_name().to_string_lossy()).is_none() => {}
            Ok(entry) if entry.path().canonicalize().is_ok_and(|file| !seen.insert(file)) => {}
            Ok(entry) => paths.push(Ok(entry.into_path())),
            Err(error) => {
                let path = error.path().unwrap_or(dir).to_owned();
                paths.push(Err(unreadable(path, &error.into_io_error().unwrap_or(std::io::ErrorKind::Other.into()))));
            }
        }
    }
    paths
}

/// The module that a file's `depends=` names, if it lies beside that uninstalled file.
pub fn beside(file: &ModuleFile, name: &str) -> Option<ModuleFile> {
    let typed_dir = Path::new(&file.display).parent()?;
    let dir = [typed_dir, Path::new(".")].into_iter().find(|dir| dir.canonicalize().ok().as_deref() == file.dir());
    let dir = dir.or(file.dir())?;
    let is_it = |file: &String| module_stem(file).is_some_and(|stem| module_name(stem) == name);
    let names = file.dir()?.read_dir().ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    ModuleFile::given(&dir.join(names.filter(is_it).min()?)).ok()
}
