//! The package managers: where each takes its part of the hook, and what would keep it from running that.

use serde::Serialize;

use crate::system::io::file::BINARY_LIMIT;
use crate::system::io::root::Root;

const APT_DIR: &str = "/etc/apt/apt.conf.d";
const DNF_CONF: &str = "/etc/dnf/dnf.conf";
const DNF5_PLUGINS: &str = "/etc/dnf/libdnf5-plugins";
const PYTHON_DIRS: &str = "/usr/lib/python3*/*-packages";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Manager {
    Apt,
    /// Version 4, which is also RHEL's `yum` from release 8.
    Dnf,
    Dnf5,
}

impl Manager {
    pub const ALL: [Manager; 3] = [Manager::Apt, Manager::Dnf, Manager::Dnf5];

    pub(super) fn text(self) -> &'static str {
        match self {
            Manager::Apt => include_str!("format-1/apt.conf"),
            Manager::Dnf => include_str!("format-1/dnf-plugin.py"),
            Manager::Dnf5 => include_str!("format-1/dnf5.actions"),
        }
    }

    /// Where its file is, or may have been left: dnf moves with each release of Python.
    pub(super) fn places(self, root: &Root) -> Vec<String> {
        match self {
            Manager::Apt => vec![format!("{APT_DIR}/05modcheck-preflight")],
            Manager::Dnf => root.glob(PYTHON_DIRS).iter().map(|dir| plugin_in(dir)).collect(),
            Manager::Dnf5 => vec![format!("{DNF5_PLUGINS}/actions.d/modcheck.actions")],
        }
    }

    /// Where it would read its file now. There is no such place if it is not installed.
    pub(super) fn files(self, root: &Root) -> Vec<String> {
        match self {
            Manager::Dnf => {
                let dirs = root.glob(PYTHON_DIRS).into_iter();
                dirs.filter(|dir| root.exists(format!("{dir}/dnf/plugin.py"))).map(|dir| plugin_in(&dir)).collect()
            }
            Manager::Apt if root.is_dir(APT_DIR) || root.exists("/usr/bin/apt-get") => self.places(root),
            Manager::Dnf5 if root.exists("/usr/bin/dnf5") => self.places(root),
            _ => Vec::new(),
        }
    }

    /// Whether its file could do harm. An old actions plugin fails every command for an option that it does not know.
    pub(super) fn is_too_old(self, root: &Root) -> bool {
        // This option came in the same version as the request to stop.
        let lacks_stop = |path: &String| {
            root.read(path, BINARY_LIMIT).is_ok_and(|code| memchr::memmem::find(&code, b"raise_error").is_none())
        };
        self == Manager::Dnf5 && actions_plugins(root).iter().any(lacks_stop)
    }

    /// What keeps it from running its file, with the remedy.
    pub(super) fn blocker(self, root: &Root, file: &str) -> Option<String> {
        let switched_off = |conf: &str, key: &str| {
            let value = main_option(root, conf, key)?.to_lowercase();
            ["0", "no", "false", "off"].contains(&&*value).then(|| format!("{conf} has {key}={value}; set it to 1"))
        };
        let elsewhere = || {
            let (paths, dir) = (main_option(root, DNF_CONF, "pluginpath")?, file.rsplit_once('/')?.0);
            let is_listed = paths.split([',', ' ']).any(|path| path.trim_end_matches('/') == dir);
            (!is_listed).then(|| format!("pluginpath in {DNF_CONF} leaves out {dir}; add it"))
        };
        match self {
            Manager::Apt => None,
            Manager::Dnf => switched_off(DNF_CONF, "plugins")
                .or_else(|| switched_off("/etc/dnf/plugins/modcheck.conf", "enabled"))
                .or_else(elsewhere),
            Manager::Dnf5 if actions_plugins(root).is_empty() => {
                Some("it needs its actions plugin; run: dnf5 install libdnf5-plugin-actions".into())
            }
            Manager::Dnf5 if self.is_too_old(root) => {
                Some("its actions plugin is too old; upgrade dnf5 to 5.2.11 or later, and enable the hook again".into())
            }
            Manager::Dnf5 => switched_off(DNF_CONF, "plugins")
                .or_else(|| switched_off(&format!("{DNF5_PLUGINS}/actions.conf"), "enabled")),
        }
    }
}

fn plugin_in(python_dir: &str) -> String {
    format!("{python_dir}/dnf-plugins/modcheck.py")
}

fn actions_plugins(root: &Root) -> Vec<String> {
    ["/usr/lib*", "/usr/lib/*-linux-*"].map(|dir| root.glob(&format!("{dir}/libdnf5/plugins/actions.so"))).concat()
}

/// The last value of a key in the `[main]` section of one of dnf's files.
fn main_option(root: &Root, file: &str, key: &str) -> Option<String> {
    let text = root.text(file)?;
    let lines = text.lines().map(str::trim).skip_while(|line| *line != "[main]").skip(1);
    let pairs = lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
    pairs.filter(|(name, _)| name.trim() == key).last().map(|(_, value)| value.trim().to_owned())
}
