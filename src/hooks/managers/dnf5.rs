//! dnf5, through its actions plugin.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::Hook;
use super::dnf::{CONF, switched_off};
use crate::hooks::caller::Caller;
use crate::hooks::transaction::{Transaction, is_true};
use crate::system::io::file::BINARY_LIMIT;
use crate::system::io::root::Root;

const PLUGINS: &str = "/etc/dnf/libdnf5-plugins";

pub struct Dnf5;

impl Hook for Dnf5 {
    fn places(&self, _: &Root) -> Vec<String> {
        vec![format!("{PLUGINS}/actions.d/modcheck.actions")]
    }

    fn reads(&self, root: &Root, _: &str) -> bool {
        root.exists("/usr/bin/dnf5")
    }

    fn texts(&self, _: &str) -> &'static [&'static str] {
        &[include_str!("../format-2/dnf5.actions"), include_str!("../format-1/dnf5.actions")]
    }

    /// An old actions plugin fails every command for an option that it does not know.
    fn is_too_old(&self, root: &Root) -> bool {
        // This option came in the same version as the request to stop.
        let lacks_stop = |path: &String| {
            root.read(path, BINARY_LIMIT).is_ok_and(|code| memchr::memmem::find(&code, b"raise_error").is_none())
        };
        actions_plugins(root).iter().any(lacks_stop)
    }

    fn blocker(&self, root: &Root, _: &str) -> Option<String> {
        if actions_plugins(root).is_empty() {
            Some("it needs its actions plugin; run: dnf5 install libdnf5-plugin-actions".into())
        } else if self.is_too_old(root) {
            Some("its actions plugin is too old; upgrade dnf5 to 5.2.11 or later, and enable the hook again".into())
        } else {
            switched_off(root, CONF, "plugins")
                .or_else(|| switched_off(root, &format!("{PLUGINS}/actions.conf"), "enabled"))
        }
    }

    fn transaction(&self, _: &Caller) -> io::Result<Transaction> {
        let (cachedir, destdir) = (setting("cachedir")?.unwrap_or_default(), setting("destdir")?);
        let (incoming, outgoing) = (packages("IN")?, packages("OUT")?);
        let file = |package: &Package| package.file(Path::new(&cachedir), destdir.as_deref().map(Path::new));
        let removed = outgoing.iter().filter(|old| incoming.iter().all(|new| new.name != old.name));
        Ok(Transaction {
            files: incoming.iter().map(file).collect::<io::Result<_>>()?,
            removed: removed.map(|it| format!("{}-{}-{}.{}", it.name, it.version, it.release, it.arch)).collect(),
            assumes_yes: setting("assumeyes")?.is_some_and(|value| is_true(&value)),
        })
    }
}

fn actions_plugins(root: &Root) -> Vec<String> {
    ["/usr/lib*", "/usr/lib/*-linux-*"].map(|dir| root.glob(&format!("{dir}/libdnf5/plugins/actions.so"))).concat()
}

fn get(domain: &str, args: &Value) -> io::Result<Value> {
    let (mut requests, mut reply) = (io::stdout(), String::new());
    writeln!(requests, "{}", json!({ "op": "get", "domain": domain, "args": args }))?;
    requests.flush()?;
    io::stdin().read_line(&mut reply)?;
    Ok(serde_json::from_str::<Value>(&reply)?.get_mut("return").map(Value::take).unwrap_or_default())
}

fn setting(key: &str) -> io::Result<Option<String>> {
    let found = get("conf", &json!({ "key": key }))?;
    Ok(found["keys_val"][0]["value"].as_str().filter(|value| !value.is_empty()).map(str::to_owned))
}

fn packages(direction: &str) -> io::Result<Vec<Package>> {
    let request = json!({
        "filters": [{ "key": "direction", "value": direction }],
        "output": ["name", "version", "release", "arch", "repo_id", "location", "download_size"],
    });
    Ok(Vec::deserialize(&get("trans_packages", &request)?["trans_packages"])?)
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    release: String,
    arch: String,
    repo_id: String,
    location: String,
    download_size: String,
}

impl Package {
    /// dnf5 does not tell where it has put a package, so this follows its `Package::get_package_path`.
    fn file(&self, cachedir: &Path, destdir: Option<&Path>) -> io::Result<PathBuf> {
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
        found.ok_or_else(|| io::Error::other(format!("{} is not in its cache, {}", name.display(), cachedir.display())))
    }
}
