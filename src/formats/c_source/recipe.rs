//! What a package's makefiles show without being run.

use std::collections::BTreeSet;

use super::File;
use crate::formats::makefile;
use crate::model::compiler_error::words;
use crate::model::{Name, Set};

/// What newer kernels read, of the variables that hold the compiler's options.
const FLAGS: [&str; 6] = ["ccflags-y", "subdir-ccflags-y", "KCFLAGS", "KCPPFLAGS", "NOSTDINC_FLAGS", "LINUXINCLUDE"];

pub struct Makefiles {
    /// All of them, without comments and with continued lines joined.
    text: String,
    words: BTreeSet<Name>,
    /// The names, without a suffix, of the sources that they list.
    stems: Set<Name>,
    /// The names of the folders from which a wildcard takes every source.
    folders: Set<Name>,
    only_in_extra_cflags: Set<Name>,
}

/// The name of the folder that a path is in.
fn folder(path: &str) -> &str {
    path.rsplit('/').nth(1).unwrap_or_default()
}

fn stems(text: &str) -> Set<Name> {
    // A rule's commands name the files that they clean, install or format.
    let lines = text.lines().filter(|line| !line.starts_with('\t') || line.contains('='));
    let parts = lines.flat_map(|line| line.split(|c: char| c.is_whitespace() || "=/(){},:".contains(c)));
    let named: Set<Name> =
        parts.clone().filter_map(|part| part.strip_suffix(".o").or(part.strip_suffix(".c"))).map(Name::from).collect();
    // In `$(NAME).o`, the name is some variable's value.
    let values = parts.filter(|_| named.contains("")).map(Name::from);
    values.chain(named.iter().cloned()).collect()
}

/// The folders of a makefile's `$(wildcard *.c)`.
fn wildcards<'a>(path: &'a str, text: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = text.lines().filter(|line| line.contains("wildcard "));
    let patterns = lines.flat_map(str::split_whitespace).filter_map(|word| Some(word.split_once("*.c")?.0));
    patterns
        .map(|dir| Some(folder(dir)).filter(|it| !it.is_empty() && !it.starts_with(['$', '.'])).unwrap_or(folder(path)))
}

/// Each `-DNAME` of a line, and a bare `-I` for any include path.
fn options(line: &str) -> impl Iterator<Item = Name> {
    let defined = line.split("-D").skip(1).filter_map(|rest| words(rest).next().filter(|name| rest.starts_with(name)));
    defined.map(|name| format!("-D{name}").into()).chain(line.contains("-I").then(|| "-I".into()))
}

fn only_in_extra_cflags(text: &str) -> Set<Name> {
    let newer = text.lines().filter(|line| FLAGS.iter().any(|variable| makefile::assigns(line, variable)));
    if newer.clone().any(|line| line.contains("$(EXTRA_CFLAGS)") || line.contains("${EXTRA_CFLAGS}")) {
        return Set::default();
    }
    let kept: Set<Name> = newer.flat_map(options).collect();
    text.lines()
        .filter(|line| line.contains("EXTRA_CFLAGS"))
        .flat_map(options)
        .filter(|it| !kept.contains(it))
        .collect()
}

impl Makefiles {
    pub fn is_one(path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        ["Makefile", "Kbuild", "makefile", "GNUmakefile"].iter().any(|start| name.starts_with(start))
            || name.ends_with(".mk")
    }

    pub fn of(files: &[File]) -> Makefiles {
        let (mut text, mut folders) = (String::new(), Set::default());
        for (path, raw) in files.iter().filter(|(path, _)| Makefiles::is_one(path)) {
            let (start, joined) = (text.len(), raw.replace("\r\n", "\n").replace("\\\n", " "));
            text.extend(joined.lines().flat_map(|line| [line.split('#').next().unwrap_or(line), "\n"]));
            if !text[start..].contains("filter-out") {
                folders.extend(wildcards(path, &text[start..]).map(Name::from));
            }
        }
        // -DNAME reads as one word.
        let words =
            words(&text).flat_map(|word| [word, word.strip_prefix('D').unwrap_or(word)]).map(Name::from).collect();
        Makefiles { words, stems: stems(&text), folders, only_in_extra_cflags: only_in_extra_cflags(&text), text }
    }

    pub(super) fn compiles(&self, path: &str) -> bool {
        let stem = path.rsplit('/').next().and_then(|name| name.strip_suffix(".c"));
        stem.is_some_and(|stem| self.stems.contains(stem) || self.folders.contains(folder(path)))
    }

    /// Whether some word begins with this name.
    pub(super) fn mentions(&self, name: &str) -> bool {
        self.words.range(Name::from(name)..).next().is_some_and(|word| word.starts_with(name))
    }

    /// Whether `-I` or a `-DNAME` is given in `EXTRA_CFLAGS`, and in nothing that newer kernels read.
    pub fn has_only_in_extra_cflags(&self, option: &str) -> bool {
        self.only_in_extra_cflags.contains(option)
    }

    pub fn has_only_subdirs(&self) -> bool {
        let mut calls = self.text.lines().filter(|line| line.contains(" SUBDIRS=") && line.contains("-C"));
        calls.next().is_some() && !self.text.contains(" M=")
    }

    /// Whether they find the kernel by `uname -r`, and heed none of the variables in make's command line.
    pub fn ask_uname(&self, command: &str) -> bool {
        let mut given = command.split_whitespace().filter_map(|word| Some(word.split_once('=')?.0));
        let uses_release = self.text.contains("modules/$(KERNELRELEASE)")
            || self.text.lines().any(|line| line.trim_end().ends_with("= $(KERNELRELEASE)"));
        self.text.contains("uname -r")
            && !uses_release
            && !makefile::assigns(&self.text, "KERNELRELEASE")
            && !given.any(|name| self.words.contains(name))
    }
}
