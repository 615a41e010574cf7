//! A module's source directory: whose it is, what it uses, and what a build left in it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use super::io::file::{self, TEXT_LIMIT, unreadable};
use super::io::root::Root;
use super::kernel::module_file::ModuleFile;
use crate::formats::kbuild_cmd;
use crate::knowledge::Database;
use crate::knowledge::project::Project;
use crate::model::error::{Error, Result};

/// How far below the top of its source a project builds its modules.
const DEEPEST_BUILD: usize = 5;

pub const MAKEFILES: [&str; 2] = ["Kbuild", "Makefile"];

pub struct Source {
    /// Canonical, on the host. For a known project, the top of its source.
    pub dir: PathBuf,
    pub project: Option<Arc<Project>>,
}

fn text(path: &Path) -> Option<String> {
    Some(file::read(path, TEXT_LIMIT).ok()?.text().into_owned())
}

fn is_top_of(project: &Project, dir: &Path) -> bool {
    project.build.as_ref().is_some_and(|build| build.recognise.iter().any(|file| dir.join(file).exists()))
}

fn has_makefile(dir: &Path) -> bool {
    MAKEFILES.iter().any(|file| dir.join(file).is_file())
}

impl Source {
    pub fn open(path: &Path, database: &Database) -> Result<Source> {
        let dir = path.canonicalize().map_err(|error| unreadable(path, &error))?;
        // Someone in DRBD's drbd/ directory means DRBD too.
        for top in dir.ancestors().take(2) {
            if let Some(project) = database.projects().find(|project| is_top_of(project, top)) {
                return Ok(Source { dir: top.to_owned(), project: Some(Arc::clone(project)) });
            }
        }
        if !has_makefile(&dir) {
            return Err(Error::at(path, "is not a module's source directory: it has no Kbuild or Makefile"));
        }
        Ok(Source { dir, project: None })
    }

    /// The source that an uninstalled module was built in, if it still lies there.
    pub fn around(file: &ModuleFile, project: Option<&Arc<Project>>) -> Option<Source> {
        let dirs = || file.dir().into_iter().flat_map(Path::ancestors).take(DEEPEST_BUILD);
        let dir = match project.filter(|project| project.build.is_some()) {
            Some(project) => dirs().find(|dir| is_top_of(project, dir)),
            // Kbuild leaves the table at the top of a build, which may have modules in directories below.
            None => dirs()
                .take_while(|dir| has_makefile(dir))
                .find(|dir| dir.join("Module.symvers").exists())
                .or(file.dir().filter(|dir| has_makefile(dir))),
        };
        Some(Source { dir: dir?.to_owned(), project: project.cloned() })
    }

    pub fn version(&self) -> Option<String> {
        let place = self.project.as_ref()?.build.as_ref()?.version.as_ref()?;
        let text = text(&self.dir.join(&place.file))?;
        let rest = text.split_once(&place.after)?.1.trim_start_matches(|c: char| !c.is_ascii_digit());
        Some(rest.chars().take_while(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-')).collect())
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let entries = WalkDir::new(&self.dir).into_iter().filter_entry(|entry| entry.file_name() != ".git");
        entries
            .filter_map(|entry| entry.ok().filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path()))
    }

    /// The text of each C file and header, without those that Kbuild generates.
    pub fn texts(&self) -> impl Iterator<Item = String> {
        let is_written = |name: &str| (name.ends_with(".c") || name.ends_with(".h")) && !name.ends_with(".mod.c");
        self.files().filter(move |path| is_written(&path.to_string_lossy())).filter_map(|path| text(&path))
    }

    /// The text of its `Kbuild` and `Makefile`.
    pub fn makefiles(&self) -> String {
        makefiles_of(|file| text(&self.dir.join(file)))
    }

    /// The same for each directory that has one, by its path from the top: empty, or with a `/` first.
    pub fn all_makefiles(&self) -> Vec<(String, String)> {
        let makefiles = self.files().filter(|path| MAKEFILES.iter().any(|name| path.ends_with(name)));
        let dirs: BTreeSet<PathBuf> = makefiles.filter_map(|path| Some(path.parent()?.to_owned())).collect();
        let with_text = |dir: PathBuf| {
            let below = dir.to_str()?.strip_prefix(self.dir.to_str()?)?.to_owned();
            Some((below, makefiles_of(|file| text(&dir.join(file)))))
        };
        dirs.into_iter().filter_map(with_text).collect()
    }

    /// Kbuild's records of how each object was compiled. Without them it compiles everything again.
    ///
    /// That of a prebuilt object is left out: it comes with the source, and modpost needs it.
    pub fn compile_records(&self) -> impl Iterator<Item = PathBuf> {
        let is_of_source = |path: &Path| {
            let stem = path.file_name()?.to_str()?.strip_prefix('.')?.strip_suffix(".o.cmd")?;
            let has = |suffix: &str| path.with_file_name(format!("{stem}.{suffix}")).exists();
            Some(["c", "S", "rs"].into_iter().any(has) && !has("o_shipped"))
        };
        self.files().filter(move |path| is_of_source(path) == Some(true))
    }

    /// Whether the last build here made a module of this name that exports something.
    pub fn builds_provider(&self, name: &str) -> bool {
        let table = text(&self.dir.join("Module.symvers")).and_then(|text| crate::formats::symvers::parse(&text).ok());
        table.is_some_and(|table| table.rows().any(|row| row.module() == name))
    }
}

fn makefiles_of(read: impl Fn(&str) -> Option<String>) -> String {
    MAKEFILES.into_iter().filter_map(read).collect::<Vec<String>>().join("\n")
}

/// [`Source::all_makefiles`], for a source in a root and the directories just below it.
pub fn makefiles_in_root(root: &Root, top: &str) -> Vec<(String, String)> {
    let dirs = [String::new()].into_iter().chain(root.names(top).into_iter().map(|name| format!("/{name}")));
    dirs.map(|below| (below.clone(), makefiles_of(|file| root.text(format!("{top}{below}/{file}"))))).collect()
}

/// The headers that the `.cmd` files beside an uninstalled module list for its objects.
pub fn headers_in_cmd_files(file: &ModuleFile) -> Vec<String> {
    let (Some(dir), Some(stem)) = (file.dir(), Path::new(&file.display).file_name()) else { return Vec::new() };
    let stem = stem.to_string_lossy();
    let stem = stem.split('.').next().unwrap_or_default();
    // NAME.mod lists the objects, by the path that they had in the build.
    let listed = text(&dir.join(format!("{stem}.mod"))).unwrap_or_default();
    let own = format!("{stem}.o");
    let record = |object: &str| {
        let object = Path::new(object);
        let name = format!(".{}.cmd", object.file_name()?.to_str()?);
        let parts: Vec<_> = object.parent()?.iter().filter(|part| *part != "/").collect();
        (0..=parts.len()).find_map(|skipped| text(&dir.join(PathBuf::from_iter(&parts[skipped..])).join(&name)))
    };
    let records =
        listed.split_whitespace().filter(|word| word.ends_with(".o")).chain([own.as_str()]).filter_map(record);
    records.flat_map(|text| kbuild_cmd::headers(&text)).collect()
}

/// Whether an uninstalled module has one of these directories beside it.
pub fn has_beside(file: &ModuleFile, dirs: &[String]) -> bool {
    file.dir().is_some_and(|own| dirs.iter().any(|dir| own.join(dir).is_dir()))
}
