//! Where modcheck keeps files of its own.

use std::path::{Path, PathBuf};

/// `/tmp` is often in memory, and a build can take gigabytes.
const USUAL_SCRATCH: &str = "/var/tmp";

pub fn for_large_files() -> PathBuf {
    let usual = Path::new(USUAL_SCRATCH);
    if std::env::var_os("TMPDIR").is_none() && usual.is_dir() { usual.to_owned() } else { std::env::temp_dir() }
}

/// The first of these that can be written is the one to use.
pub fn cache_dirs() -> impl Iterator<Item = PathBuf> {
    let variable = |name: &str| std::env::var_os(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
    [variable("XDG_CACHE_HOME"), Some("/var/cache".into()), variable("HOME").map(|home| home.join(".cache"))]
        .into_iter()
        .flatten()
}
