//! Builds that take a setting only from a file or a link of their own, and not from their arguments.

use std::path::Path;

use super::{Rebuild, Settings};
use crate::knowledge::project::Recipe;
use crate::knowledge::template::Values;
use crate::model::command::Command;
use crate::model::distinct;
use crate::remedy::edits;
use crate::remedy::install::missing_headers;
use crate::remedy::kinds::{Builder, Caveat, Remedy};

impl Rebuild<'_> {
    /// Adds what must be done before the build, for a recipe that its arguments do not complete.
    pub(super) fn prepare(&self, recipe: &Recipe, values: &Values, settings: &mut Settings) {
        let root = self.target.root();
        if let Some((link, tree)) = recipe.fixed_tree.as_ref().zip(values.get("tree")) {
            settings.relinks.extend(self.relink(link, tree));
        }
        let Some(setting) = &recipe.dkms_setting else { return };
        let file = setting.files.iter().find(|file| root.exists(file)).or(setting.files.last());
        settings.own_dkms_lines.extend(setting.line.fill(values).zip(file.cloned()));
        settings.caveats.extend(self.from.dkms.map(|_| Caveat::NamesThisKernel));
    }

    fn relink(&self, link: &str, tree: &str) -> Option<Command> {
        let root = self.target.root();
        if root.resolve(link).ok() == root.resolve(tree).ok() {
            return None;
        }
        let target = root.link_at(Path::new(link)).unwrap_or_default();
        Some(match target.strip_prefix("/etc/alternatives") {
            Ok(name) => Command::new(["update-alternatives", "--set", &name.to_string_lossy(), tree]),
            Err(_) => Command::new(["ln", "-sT", "--backup=numbered", tree, link])
                .unless(Command::default().syntax("[").arg(link).syntax("-ef").arg(tree).syntax("]")),
        })
    }

    /// The fix for a module whose own package builds it, if that package is installed.
    pub(super) fn by_itself(&self, settings: &Settings) -> Option<Remedy> {
        let project = self.from.project.as_ref().filter(|_| self.from.source.is_none())?;
        let build = project.self_build.as_ref().filter(|build| self.target.root().exists(&build.file))?;
        let (key, words) = (&build.key, settings.make.join(" "));
        let names = distinct(settings.make.iter().filter_map(|word| word.split(['+', '=']).next())).join("|");
        // The words are plain, so none holds a character that sed would take as its own.
        let script = format!(r"/^{key}=/ {{ s/\b({names})\+?=[^ ]* ?//g; s| ?$| {words}| }}");
        let edit = (!words.is_empty()).then(|| {
            [
                edits::keep_copy(&build.file),
                Command::new(["sed", "-i", "--follow-symlinks", "-r", &script, &build.file]),
            ]
        });
        let remedy =
            self.remedy(Builder::OwnPackage { project: project.title.clone(), is_running: self.target.is_running() });
        let remedy =
            remedy.caveats(edit.is_some().then_some(Caveat::NamesThisKernel)).run_all(missing_headers(self.target));
        Some(remedy.run_all(edit.into_iter().flatten()).run(Command::new(&build.command)))
    }
}
