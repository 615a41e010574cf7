//! Has the compiler record, in a `.modinfo` tag that no stripping removes, where it found a provider's main header.
//!
//! A directory at the head of the search path wraps that header. The wrapper includes a small file by a path that
//! starts in the next `rdma/` of the search path and climbs out of it, so that `__FILE__` there names the directory
//! which the real header comes from. A file that does not reach the wrapper, or has read another copy of the header
//! already, gets no tag. Nothing else is compiled differently, and without the directory the build only lacks the tag.

use super::Settings;
use crate::knowledge::provider::Provider;
use crate::model::command::Command;
use crate::model::evidence::HEADERS_TAG;
use crate::remedy::edits;
use crate::system::kernel::devel::Tree;

/// No directory of headers lies deeper than this.
const DEEPEST_TREE: usize = 24;

/// The directory's name, wherever it is put.
pub const TAG_DIR: &str = "modcheck-headers";

#[derive(Clone)]
pub struct Wrapper {
    /// As a source includes it, such as `rdma/ib_verbs.h`.
    header: String,
    guard: Option<String>,
    core: String,
}

impl Wrapper {
    pub(super) fn of(record: &Provider, tree: &Tree) -> Option<Wrapper> {
        let path = record.main_header()?;
        let header = record.devel.include.iter().find_map(|dir| path.strip_prefix(dir.as_str())?.strip_prefix('/'))?;
        let (guard, core) = (include_guard(&tree.text(&path)?), record.core.replace('-', "_"));
        header.contains('/').then(|| Wrapper { header: header.to_owned(), guard, core })
    }

    /// The path and the lines of each file, for the absolute directory `dir`.
    pub fn files(&self, dir: &str) -> [(String, Vec<String>); 2] {
        let Wrapper { header, guard, core } = self;
        let (start, once) =
            (header.rsplit_once('/').unwrap_or_default().0, format!("MODCHECK_{}", core.to_uppercase()));
        let tag_file = format!("{dir}/{core}.h");
        let wrapper = vec![
            format!(
                "#if !defined {once}{}",
                guard.as_ref().map_or(String::new(), |name| format!(" && !defined {name}"))
            ),
            format!("#define {once}"),
            format!("#include_next <{start}{}{tag_file}>", "/..".repeat(DEEPEST_TREE)),
            "#endif".to_owned(),
            format!("#include_next <{header}>"),
        ];
        let tag = vec![
            format!("static const char modcheck_{core}[] __attribute__((__used__, __section__(\".modinfo\"))) ="),
            format!("\"{HEADERS_TAG}=\" __FILE__;"),
        ];
        [(format!("{dir}/{header}"), wrapper), (tag_file, tag)]
    }
}

impl Settings {
    /// These settings, for a build that has the wrappers in `dir`.
    pub fn with_wrappers_in(&self, dir: &str) -> Settings {
        let word = (!self.wrappers.is_empty()).then(|| format!("NOSTDINC_FLAGS+=-I{dir}"));
        Settings { make: word.into_iter().chain(self.make.clone()).collect(), ..self.clone() }
    }

    /// The commands that put them there. They need no modcheck, since a fix may be pasted where there is none.
    pub fn wrapper_commands(&self, dir: &str) -> Vec<Command> {
        let commands = |wrapper: &Wrapper| {
            let files = wrapper.files(dir);
            let make_dir = edits::make_dir_of(&files[0].0);
            let write = |(file, lines): (String, Vec<String>)| {
                Command::new(["printf", "%s\\n"]).args(lines).syntax(">").arg(file)
            };
            make_dir.into_iter().chain(files.map(write))
        };
        self.wrappers.iter().flat_map(commands).collect()
    }
}

/// The macro of the first `#ifndef` or `#if !defined`, if the next directive defines it.
fn include_guard(header: &str) -> Option<String> {
    let mut directives = header.lines().filter_map(|line| line.trim_start().strip_prefix('#'));
    let mut words = || {
        let words = directives.next()?.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        Some(words.filter(|word| !word.is_empty()).collect::<Vec<_>>())
    };
    match (&words()?[..], &words()?[..]) {
        (["ifndef", tested, ..] | ["if", "defined", tested, ..], ["define", defined, ..]) if tested == defined => {
            Some((*tested).to_owned())
        }
        _ => None,
    }
}
