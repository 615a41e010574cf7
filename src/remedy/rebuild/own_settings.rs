//! What a source's own makefiles give the variables that the settings set. make's command line would hide it.

use std::path::Path;

use super::needs::Need;
use super::{Blocker, Rebuild, Settings};
use crate::formats::makefile::{self, Word};
use crate::model::command::is_plain;
use crate::model::distinct;
use crate::remedy::install::kernel_build;
use crate::remedy::kinds::Caveat;
use crate::system::kernel::kernel_files::Table;
use crate::system::source::makefiles_in_root;

pub(super) const TABLES: &str = "KBUILD_EXTRA_SYMBOLS";
pub(super) const INCLUDES: &str = "NOSTDINC_FLAGS";

impl<'t> Rebuild<'t> {
    /// Its own tables, but for those of the providers that the settings name: modpost takes no export twice.
    pub(super) fn own_tables(&self, settings: &mut Settings) -> Result<Vec<String>, Blocker<'t>> {
        let Some(words) = self.own_words(TABLES) else {
            // A module's imports show every table that it needs, though not what another of the same build does.
            settings.caveats.push(Caveat::HidesVariable(TABLES));
            return if self.knows_imports { Ok(Vec::new()) } else { Err(Blocker::OwnSetting(TABLES)) };
        };
        let root = self.target.root();
        let is_kept = |Word { text: path, is_certain }: &Word| {
            let on_host = || Table::given(Path::new(path), root).ok().filter(|_| self.from.dkms.is_none());
            let table = Table::in_root(root, path).ok().flatten().or_else(on_host);
            let is_replaced = |need: &Need<'_>| match (need, &table) {
                (Need::Stack(stack), Some(table)) => table.lists(&stack.record.core),
                (Need::Stack(stack), None) => path.split('/').any(|part| stack.record.names_dir(part)),
                (Need::Module(file), _) => table.as_ref().is_some_and(|table| table.lists(&file.name)),
                (Need::Table(given), _) => given == path,
            };
            (*is_certain || table.is_some()) && !self.needs.iter().any(is_replaced)
        };
        Ok(distinct(words.into_iter().filter(is_kept).map(|word| word.text)))
    }

    pub(super) fn own_includes(&self) -> Result<Vec<String>, Blocker<'t>> {
        let words = self.own_words(INCLUDES).filter(|words| words.iter().all(|word| word.is_certain));
        Ok(words.ok_or(Blocker::OwnSetting(INCLUDES))?.into_iter().map(|word| word.text).collect())
    }

    /// Nothing if they cannot be told without running make. A record's settings allow for its project's makefiles.
    fn own_words(&self, variable: &str) -> Option<Vec<Word>> {
        let (target, root) = (self.target, self.target.root());
        let (top, mut makefiles) = match (&self.from.project, self.from.dkms, &self.from.source) {
            (None, Some(package), _) => {
                let found = makefiles_in_root(root, &format!("{}/source", package.dir));
                (format!("{}/build", package.dir), found)
            }
            (None, None, Some(source)) => {
                let dir = root.target_path(&source.dir).unwrap_or_else(|| source.dir.clone());
                (dir.to_string_lossy().into_owned(), source.all_makefiles())
            }
            _ => return Some(Vec::new()),
        };
        makefiles.retain(|(_, text)| text.contains(variable));
        let mut all = Vec::new();
        for (below, text) in &makefiles {
            let dir = format!("{top}{below}");
            let known = |name: &str| match name {
                "src" | "obj" | "M" | "KBUILD_EXTMOD" | "PWD" | "CURDIR" | "shell pwd" => Some(dir.clone()),
                "KERNELRELEASE" | "shell uname -r" => target.release().map(str::to_owned),
                "objtree" => kernel_build(target),
                _ => None,
            };
            let words = makefile::words_of(text, variable, &known)?;
            // Each directory has a value of its own, and the command line has one for all.
            all.extend(
                words.into_iter().map(|word| Word { is_certain: word.is_certain && makefiles.len() == 1, ..word }),
            );
        }
        all.iter().all(|word| is_plain(&word.text)).then_some(all)
    }
}
