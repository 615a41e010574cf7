//! What the administrator keeps in `/etc/modcheck`: records, and the failures that are accepted.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};

use crate::knowledge::template;
use crate::knowledge::{Database, parse_toml};
use crate::model::error::Result;
use crate::model::finding::Code;
use crate::system::io::file::{self, TEXT_LIMIT, unreadable};
use crate::system::io::root::Root;

pub const CONFIG: &str = "/etc/modcheck/config.toml";
const RECORD_DIRS: [&str; 2] = ["/etc/modcheck", "/etc/modcheck/modules-db"];

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default, rename = "accept")]
    pub accepted: Vec<Acceptance>,
}

/// A known failure that is not to count towards the status.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    /// A name, in which `*` stands for any text.
    pub module: String,
    /// Only failures with this code, so that a new one is still reported.
    pub code: Option<Code>,
    pub kernel: Option<String>,
    #[serde(deserialize_with = "not_blank")]
    pub reason: String,
}

fn not_blank<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<String, D::Error> {
    let text = Some(String::deserialize(deserializer)?).filter(|text| !text.trim().is_empty());
    text.ok_or_else(|| serde::de::Error::custom("the reason is blank"))
}

impl Acceptance {
    pub fn is_for_kernel(&self, kernel: &str) -> bool {
        self.kernel.as_ref().is_none_or(|pattern| template::matches(pattern, kernel))
    }

    pub fn covers(&self, module: &str, kernel: &str, code: Code) -> bool {
        template::matches(&self.module.replace('-', "_"), module)
            && self.is_for_kernel(kernel)
            && self.code.is_none_or(|only| only == code)
    }
}

pub fn config(root: &Root) -> Result<Config> {
    match root.read(CONFIG, TEXT_LIMIT) {
        Ok(bytes) => parse_toml(&bytes.text()).map_err(|error| error.in_file(CONFIG)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Config::default()),
        Err(error) => Err(unreadable(CONFIG, &error)),
    }
}

/// The machine's own records.
pub fn record_files(root: &Root) -> impl Iterator<Item = String> {
    RECORD_DIRS.iter().flat_map(|dir| root.glob(&format!("{dir}/*.toml"))).filter(|path| path != CONFIG)
}

/// The built-in records, then the machine's, then those of each `--db` directory. A later one replaces one of the same name.
pub fn database(root: &Root, dirs: &[PathBuf]) -> Result<Database> {
    let mut database = Database::built_in()?;
    let mut add = |path: &Path, bytes: std::io::Result<file::Bytes>| {
        let bytes = bytes.map_err(|error| unreadable(path, &error))?;
        database
            .add(&path.file_stem().unwrap_or_default().to_string_lossy(), &bytes.text())
            .map_err(|error| error.in_file(path))
    };
    let mut unread = Vec::new();
    RECORD_DIRS.iter().for_each(|dir| _ = root.list(dir, &mut unread));
    unread.into_iter().next().map_or(Ok(()), Err)?;
    for path in record_files(root) {
        add(Path::new(&path), root.read(&path, TEXT_LIMIT))?;
    }
    for dir in dirs {
        let entries = dir.read_dir().map_err(|error| unreadable(dir, &error))?;
        let mut paths: Vec<PathBuf> = entries.filter_map(|entry| Some(entry.ok()?.path())).collect();
        paths.retain(|path| path.extension().is_some_and(|suffix| suffix == "toml") && !path.ends_with("config.toml"));
        paths.sort();
        for path in paths {
            add(&path, file::read(&path, TEXT_LIMIT))?;
        }
    }
    database.check_references()?;
    Ok(database)
}
