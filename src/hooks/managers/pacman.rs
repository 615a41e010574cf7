//! pacman, which gives a hook only names.

use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::Hook;
use crate::hooks::caller::Caller;
use crate::hooks::transaction::{self, Transaction, file_name};
use crate::system::io::root::Root;
use crate::system::packages::archives;

// Hooks run in the order of their names, and those of mkinitcpio and dkms delete the old kernel's files.
const REMOVALS: &str = "/etc/pacman.d/hooks/00-modcheck-list.hook";
const CHECK: &str = "/etc/pacman.d/hooks/00-modcheck-preflight.hook";
/// The options that say where its packages are.
const PLACES: [&str; 4] = ["--cachedir", "--config", "--dbpath", "-b"];

pub struct Pacman;

impl Hook for Pacman {
    fn places(&self, _: &Root) -> Vec<String> {
        vec![REMOVALS.to_owned(), CHECK.to_owned()]
    }

    fn reads(&self, root: &Root, _: &str) -> bool {
        root.exists("/etc/pacman.conf") && root.is_dir("/var/lib/pacman/local")
    }

    fn texts(&self, file: &str) -> &'static [&'static str] {
        match file {
            REMOVALS => &[include_str!("../format-2/pacman-removals.hook")],
            _ => &[include_str!("../format-2/pacman.hook")],
        }
    }

    fn transaction(&self, caller: &Caller) -> io::Result<Transaction> {
        let Transaction { files: names, removed, .. } = Transaction::of_lines(&transaction::input()?);
        let mut names: Vec<&str> = names.iter().map(|name| file_name(name)).collect();
        names.retain(|name| !removed.iter().any(|it| it == name));
        // Under -U a repository may have another version of the same name.
        let mut files = Vec::new();
        for word in caller.arguments.iter().filter(|word| archives::has_suffix(word.as_ref())) {
            let file = caller.dir.join(word);
            let name = archives::describe(&file).map_err(|error| io::Error::other(error.to_string()))?.name;
            names.retain(|it| *it != name);
            files.push(file);
        }
        files.extend(downloaded(&names, caller)?);
        Ok(Transaction { files, removed, assumes_yes: caller.arguments.iter().any(|word| word == "--noconfirm") })
    }
}

fn downloaded(names: &[&str], caller: &Caller) -> io::Result<Vec<PathBuf>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let (mut pacman, words) = (Command::new("pacman"), &caller.arguments);
    pacman.args(["-Sddp", "--noconfirm", "--print-format", "%l"]).current_dir(&caller.dir).stdin(Stdio::null());
    for (at, word) in words.iter().enumerate().filter(|(_, word)| PLACES.iter().any(|it| word.starts_with(it))) {
        pacman.arg(word).args(words.get(at + 1).filter(|_| PLACES.contains(&word.as_str())));
    }
    // The user may have chosen a repository, as in core-testing/linux.
    let as_typed = |name: &str| {
        let is_it = |word: &&String| word.split_once('/').is_some_and(|(repo, it)| it == name && !repo.contains('.'));
        words.iter().find(is_it).map_or(name.to_owned(), String::clone)
    };
    let output = pacman.arg("--").args(names.iter().map(|name| as_typed(name))).output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(output.stderr.trim_ascii()).into_owned()));
    }
    let file = |line: &str| match line.strip_prefix("file://") {
        Some(path) => Ok(caller.dir.join(path)),
        None => Err(io::Error::other(format!("{line} is not in its cache"))),
    };
    String::from_utf8_lossy(&output.stdout).lines().filter(|line| line.contains("://")).map(file).collect()
}
