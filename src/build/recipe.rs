//! A source for DKMS, wherever it is: registered on the machine, in a package, or in a directory.

use std::path::Path;

use crate::formats::shell::Script;
use crate::model::error::{Error, Result};
use crate::model::log::DkmsPackage;
use crate::model::{Name, Set, distinct, module_name};
use crate::system::dkms;
use crate::system::io::file::unreadable;
use crate::system::io::root::Root;
use crate::system::packages::archives::{self, Unpacked};

/// For a directory whose version only its packaging fills in.
const NO_VERSION: &str = "0";

#[derive(Clone)]
pub struct Recipe {
    pub id: DkmsPackage,
    pub root: Root,
    pub dir: String,
    /// Its `dkms.conf`, and the machine's settings for it.
    pub script: Script,
    /// The files that may be run, of a source that is held in memory.
    pub programs: Set<String>,
}

impl Recipe {
    pub fn registered(machine: &Root, package: &dkms::Package) -> Recipe {
        let link = format!("{}/source", package.dir);
        let dir = machine.resolve(&link).map_or(link, |dir| dir.display().to_string());
        Recipe {
            id: package.name_and_version(),
            root: machine.clone(),
            dir,
            script: package.script(),
            programs: Set::default(),
        }
    }

    /// Those of a directory or a package that the user named.
    pub fn given(path: &Path, machine: &Root) -> Result<Vec<Recipe>> {
        let found = match archives::has_suffix(path) && !path.is_dir() {
            true => Recipe::in_package(&Unpacked::for_building(path)?, machine),
            false => {
                let dir = path.canonicalize().map_err(|error| unreadable(path, &error))?;
                let dir = if dir.ends_with("dkms.conf") { dir.parent().unwrap_or(&dir) } else { &dir };
                Recipe::in_dir(Root::on_disk(Path::new("/"))?, &dir.to_string_lossy(), machine).into_iter().collect()
            }
        };
        match found.is_empty() {
            true => Err(Error::at(
                path,
                "has no dkms.conf with a plain PACKAGE_NAME; give a source directory or a -dkms package",
            )),
            false => Ok(found),
        }
    }

    pub fn in_package(package: &Unpacked, machine: &Root) -> Vec<Recipe> {
        let dirs = package.nodes.iter().filter_map(|(path, _)| path.strip_suffix("/dkms.conf"));
        let dirs: Vec<&str> =
            dirs.filter(|dir| dir.strip_prefix("/usr/src/").is_some_and(|name| !name.contains('/'))).collect();
        let root = archives::alone((!dirs.is_empty()).then_some(package)).root;
        let recipes = dirs.into_iter().filter_map(|dir| Recipe::in_dir(root.clone(), dir, machine));
        recipes.map(|recipe| Recipe { programs: package.programs.clone(), ..recipe }).collect()
    }

    fn in_dir(root: Root, dir: &str, machine: &Root) -> Option<Recipe> {
        let script = Script::read(&root.text(format!("{dir}/dkms.conf"))?);
        let id = name_and_version(&script, dir.rsplit('/').next()?)?;
        let settings =
            [id.name.to_string(), format!("{}-{}", id.name, id.version)].map(|stem| dkms::settings_file(&stem));
        let script = settings
            .iter()
            .filter_map(|file| machine.text(file))
            .fold(script, |script, text| script.followed_by(&text));
        Some(Recipe { id, root, dir: dir.to_owned(), script, programs: Set::default() })
    }

    /// The text of its `dkms.conf`.
    pub fn conf(&self) -> String {
        self.root.text(format!("{}/dkms.conf", self.dir)).unwrap_or_default()
    }

    pub fn lacks_source(&self) -> bool {
        self.root.probe(format!("{}/dkms.conf", self.dir)).is_absent()
    }

    /// The modules that its `dkms.conf` names outright.
    pub fn modules(&self) -> Vec<Name> {
        let installed_as =
            |index: &str| self.script.of("DEST_MODULE_NAME").rfind(|it| it.index == index && it.is_exact);
        let built = self.script.of("BUILT_MODULE_NAME").filter(|name| name.is_exact && !name.is_conditional);
        distinct(built.map(|name| module_name(&installed_as(&name.index).unwrap_or(name).value)))
    }

    /// The packages that DKMS builds before it.
    pub fn build_depends(&self) -> impl Iterator<Item = &str> {
        self.script
            .of("BUILD_DEPENDS")
            .flat_map(|it| it.value.split([' ', '(', ')', '"', '\'']))
            .filter(|name| !name.is_empty())
    }
}

/// DKMS takes both from the directory's name, where that is `NAME-VERSION`.
fn name_and_version(script: &Script, dir: &str) -> Option<DkmsPackage> {
    let name = script.value("PACKAGE_NAME");
    let version_in_dir = name.and_then(|name| dir.strip_prefix(name)?.strip_prefix('-'));
    let version_in_dir = version_in_dir.filter(|version| version.contains(char::is_numeric));
    // Both parts may hold hyphens and digits, as in adv-17v35x-5.0.7.
    let starts_version =
        |at: &usize| dir[at + 1..].split(['.', '-']).next().is_some_and(|first| first.parse::<u64>().is_ok());
    let split = dir.match_indices('-').map(|(at, _)| at).find(starts_version).map(|at| (&dir[..at], &dir[at + 1..]));
    let candidates = [
        name.zip(version_in_dir),
        name.zip(script.value("PACKAGE_VERSION")),
        split,
        Some((name.unwrap_or(dir), NO_VERSION)),
    ];
    candidates.into_iter().flatten().find_map(|(name, version)| DkmsPackage::new(name, version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_named_as_dkms_would_name_it() {
        for (conf, dir, id) in [
            ("PACKAGE_NAME=acme\nPACKAGE_VERSION=1.0", "acme-1.0-2", "acme/1.0-2"),
            ("PACKAGE_NAME=acme\nPACKAGE_VERSION=1.0", "acme-main", "acme/1.0"),
            ("PACKAGE_NAME=$(cat NAME)", "adv-17v35x-5.0.7", "adv-17v35x/5.0.7"),
            ("PACKAGE_NAME=acme\nPACKAGE_VERSION='#MODULE_VERSION#'", "checkout", "acme/0"),
            ("PACKAGE_NAME=../../etc\nPACKAGE_VERSION=1", "checkout-2", "checkout/2"),
        ] {
            assert_eq!(name_and_version(&Script::read(conf), dir).unwrap().id(), id);
        }
    }
}
