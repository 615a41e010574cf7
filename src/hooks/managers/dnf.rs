//! dnf 4, and dnf-automatic.

use std::io;

use super::{Hook, KeptBack};
use crate::hooks::caller::Caller;
use crate::hooks::transaction::{self, Transaction};
use crate::system::io::root::Root;

pub const CONF: &str = "/etc/dnf/dnf.conf";
const PLUGIN: &str = "dnf-plugins/modcheck.py";

pub struct Dnf;

impl Hook for Dnf {
    /// dnf moves with each release of Python.
    fn places(&self, root: &Root) -> Vec<String> {
        root.glob("/usr/lib/python3*/*-packages").iter().map(|dir| format!("{dir}/{PLUGIN}")).collect()
    }

    fn reads(&self, root: &Root, file: &str) -> bool {
        root.exists(file.replace(PLUGIN, "dnf/plugin.py"))
    }

    fn texts(&self, _: &str) -> &'static [&'static str] {
        &[include_str!("../format-2/dnf-plugin.py"), include_str!("../format-1/dnf-plugin.py")]
    }

    fn blocker(&self, root: &Root, file: &str) -> Option<String> {
        let elsewhere = || {
            let (paths, dir) = (main_option(root, CONF, "pluginpath")?, file.rsplit_once('/')?.0);
            let is_listed = paths.split([',', ' ']).any(|path| path.trim_end_matches('/') == dir);
            (!is_listed).then(|| format!("pluginpath in {CONF} leaves out {dir}; add it"))
        };
        switched_off(root, CONF, "plugins")
            .or_else(|| switched_off(root, "/etc/dnf/plugins/modcheck.conf", "enabled"))
            .or_else(elsewhere)
    }

    fn transaction(&self, _: &Caller) -> io::Result<Transaction> {
        Ok(Transaction::of_lines(&transaction::input()?))
    }

    /// The plugin makes excludes of these.
    fn kept_back(&self) -> Option<KeptBack> {
        Some(KeptBack { file: "/etc/modcheck/kept-back", comment: "#", line: str::to_owned })
    }
}

pub fn switched_off(root: &Root, conf: &str, key: &str) -> Option<String> {
    let value = main_option(root, conf, key)?.to_lowercase();
    ["0", "no", "false", "off"].contains(&&*value).then(|| format!("{conf} has {key}={value}; set it to 1"))
}

/// The last value of a key in the `[main]` section of one of dnf's files.
fn main_option(root: &Root, file: &str, key: &str) -> Option<String> {
    let text = root.text(file)?;
    let lines = text.lines().map(str::trim).skip_while(|line| *line != "[main]").skip(1);
    let pairs = lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
    pairs.filter(|(name, _)| name.trim() == key).last().map(|(_, value)| value.trim().to_owned())
}
