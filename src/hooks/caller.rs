//! The package manager's process, which shows whether anyone is there to answer a question.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// What runs between the package manager and modcheck.
const WRAPPERS: [&str; 4] = ["sh", "dash", "bash", "timeout"];

/// Without /proc nothing is known of it.
pub struct Caller {
    name: String,
    pub arguments: Vec<String>,
    /// Where it was started.
    pub dir: PathBuf,
    has_terminals: bool,
}

impl Caller {
    pub fn find() -> Caller {
        let text = |dir: &Path, file: &str| {
            String::from_utf8_lossy(&fs::read(dir.join(file)).unwrap_or_default()).into_owned()
        };
        let parent = |dir: &PathBuf| {
            text(dir, "status")
                .lines()
                .find_map(|line| Some(Path::new("/proc").join(line.strip_prefix("PPid:")?.trim())))
        };
        let mut above = std::iter::successors(Some(PathBuf::from("/proc/self")), parent).skip(1);
        let dir = above.find(|dir| !WRAPPERS.contains(&text(dir, "comm").trim())).unwrap_or("/proc/0".into());
        let is_terminal = |file: &&str| {
            let device = fs::read_link(dir.join(file)).unwrap_or_default();
            ["/dev/pts/", "/dev/tty", "/dev/console", "/dev/hvc"]
                .iter()
                .any(|it| device.to_string_lossy().starts_with(it))
        };
        // pacman runs its hooks in /, and keeps the directory open that it will go back to.
        let open = dir.join("fd").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let start = open.filter(|file| file.is_dir()).last().unwrap_or(dir.join("cwd"));
        Caller {
            name: text(&dir, "comm"),
            arguments: text(&dir, "cmdline").split('\0').skip(1).map(str::to_owned).collect(),
            dir: fs::read_link(start).unwrap_or(".".into()),
            has_terminals: ["fd/0", "fd/1"].iter().all(is_terminal),
        }
    }

    /// The kernel cuts a process's name at 15 bytes.
    pub fn is_unattended(&self) -> bool {
        ["unattended-upgr", "dnf-automatic"].iter().any(|name| self.name.starts_with(name))
    }

    /// The terminal at which a person runs it in the foreground.
    pub fn terminal(&self) -> Option<File> {
        let is_scripted = std::env::var_os("DEBIAN_FRONTEND").is_some_and(|value| value == "noninteractive");
        if !self.has_terminals || is_scripted || self.is_unattended() {
            return None;
        }
        // SAFETY: both calls only read the state of this process and of an open file.
        let is_foreground = |terminal: &File| unsafe { libc::tcgetpgrp(terminal.as_raw_fd()) == libc::getpgrp() };
        File::options().write(true).open("/dev/tty").ok().filter(is_foreground)
    }
}
