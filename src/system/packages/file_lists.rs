//! Which of some installed packages has a module, or the source of one.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::model::Map;
use crate::system::io::root::Root;

/// The parts of a path from which on it is the same with a merged /usr or without.
const PLACES: [&str; 2] = ["lib/modules/", "usr/src/"];

/// The package of each module, source for DKMS and source for akmods.
#[derive(Default)]
pub struct FileLists(Map<String, String>);

impl FileLists {
    pub fn of(root: &Root, names: &[String]) -> FileLists {
        let mut files = Map::default();
        for name in names {
            let listed = list(root, name).unwrap_or_default();
            let is_wanted =
                |path: &&str| path.contains(".ko") || path.ends_with("/dkms.conf") || path.ends_with(".latest");
            files.extend(listed.lines().filter(is_wanted).filter_map(key).map(|it| (it.to_owned(), name.clone())));
        }
        FileLists(files)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The package that has a file, or the file that it is a link to.
    pub fn owner(&self, root: &Root, path: &str) -> Option<&String> {
        let owner = |path: &str| self.0.get(key(path)?);
        owner(path).or_else(|| owner(root.resolve(path).ok()?.to_str()?))
    }
}

fn key(path: &str) -> Option<&str> {
    PLACES.iter().find_map(|place| Some(&path[path.find(place)?..]))
}

/// By dpkg's, pacman's or rpm's database.
fn list(root: &Root, name: &str) -> Option<String> {
    let of_dpkg = || {
        let file = format!("/var/lib/dpkg/info/{name}");
        root.text(format!("{file}.list")).or_else(|| root.text(root.glob(&format!("{file}:*.list")).first()?))
    };
    let of_pacman = || {
        let start = format!("/var/lib/pacman/local/{name}");
        let is_its = |dir: &String| dir.rsplitn(3, '-').nth(2) == Some(&start);
        root.text(format!("{}/files", root.glob(&format!("{start}-*")).into_iter().find(is_its)?))
    };
    let of_rpm = || {
        // To start rpm for each of hundreds of packages would take seconds.
        ["dkms", "kmod", "kmp", "kernel"].iter().find(|word| name.contains(**word))?;
        let mut rpm = Command::new("rpm");
        rpm.arg("--root").arg(root.host_path(Path::new("/")).ok()?).args(["-ql", "--", name]).stdin(Stdio::null());
        String::from_utf8(rpm.output().ok()?.stdout).ok()
    };
    of_dpkg().or_else(of_pacman).or_else(|| if root.exists("/var/lib/dpkg/status") { None } else { of_rpm() })
}
