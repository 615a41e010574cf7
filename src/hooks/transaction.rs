//! The package files of the transaction that a package manager is about to run.

use std::ffi::OsStr;
use std::io::{self, BufRead, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::Manager;
use crate::model::error::{Error, Result};
use crate::system::io::file::unreadable;

/// apt and the plugin for dnf write one path a line. dnf5 answers requests.
pub fn packages(manager: Manager, mut input: impl BufRead, mut requests: impl Write) -> Result<Vec<PathBuf>> {
    let failed = |error: io::Error| unreadable(format!("{manager}'s list of packages"), &error);
    if manager != Manager::Dnf5 {
        let lines: Vec<Vec<u8>> = input.split(b'\n').collect::<io::Result<_>>().map_err(failed)?;
        return Ok(lines.iter().filter(|line| !line.is_empty()).map(|line| OsStr::from_bytes(line).into()).collect());
    }
    let mut get = |domain: &str, args: Value| -> io::Result<Value> {
        writeln!(requests, "{}", json!({ "op": "get", "domain": domain, "args": args }))?;
        requests.flush()?;
        let mut reply = String::new();
        input.read_line(&mut reply)?;
        Ok(serde_json::from_str::<Value>(&reply)?.get_mut("return").map(Value::take).unwrap_or_default())
    };
    let mut dir = |key: &str| -> Result<Option<PathBuf>> {
        let found = get("conf", json!({ "key": key })).map_err(failed)?;
        Ok(found["keys_val"][0]["value"].as_str().filter(|value| !value.is_empty()).map(PathBuf::from))
    };
    let (cachedir, destdir) = (dir("cachedir")?.unwrap_or_default(), dir("destdir")?);
    let incoming = json!({
        "filters": [{ "key": "direction", "value": "IN" }],
        "output": ["repo_id", "location", "download_size"],
    });
    let listed = get("trans_packages", incoming).map_err(failed)?;
    let listed = Vec::<Dnf5Package>::deserialize(&listed["trans_packages"]).map_err(|error| failed(error.into()))?;
    listed.iter().map(|package| package.file(&cachedir, destdir.as_deref())).collect()
}

#[derive(Deserialize)]
struct Dnf5Package {
    repo_id: String,
    location: String,
    download_size: String,
}

impl Dnf5Package {
    /// dnf5 does not tell where it has put a package, so this follows its `Package::get_package_path`.
    fn file(&self, cachedir: &Path, destdir: Option<&Path>) -> Result<PathBuf> {
        let location = Path::new(&self.location);
        // The files of the command line, and of a stored or offline transaction.
        if self.repo_id.starts_with('@') || (location.is_absolute() && location.is_file()) {
            return Ok(location.to_owned());
        }
        let name = location.file_name().unwrap_or_default();
        // A repository's cache is named ID-HASH, and there is one for each address that it has had.
        let is_its_cache = |dir: &PathBuf| {
            dir.file_name().and_then(|name| name.to_str()?.rsplit_once('-')).is_some_and(|(id, _)| id == self.repo_id)
        };
        let caches = cachedir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_its_cache);
        let dirs = destdir.map(Path::to_owned).into_iter().chain(caches.map(|cache| cache.join("packages")));
        let is_whole =
            |file: &PathBuf| file.metadata().is_ok_and(|found| found.len().to_string() == self.download_size);
        let found = dirs.map(|dir| dir.join(name)).find(is_whole);
        found.ok_or_else(|| Error::at(name, format!("is not in dnf5's cache, {}", cachedir.display())))
    }
}
