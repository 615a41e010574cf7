//! Putting a rebuilt module in the place of one that was installed by hand.

use super::Rebuild;
use crate::formats::kmod::module_stem;
use crate::model::command::Command;
use crate::remedy::edits;
use crate::remedy::install::Site;

impl Rebuild<'_> {
    /// The commands to run after the build. The files go where the old ones are, and so keep their rank for depmod.
    ///
    /// `modules_install` chooses its own directory and compression, and could leave the old copy to load.
    pub(super) fn replace_installed(&self) -> Vec<Command> {
        let inventory = &self.target.inventory;
        let Some(own) = &self.installed else { return Vec::new() };
        let dir_of = |relative: &str| inventory.path_of(relative.rsplit_once('/').map_or("", |(dir, _)| dir));
        // A project's modules are built together, and may share structures that no CRC covers.
        let is_of_project =
            |name: &str| self.from.project.as_ref().is_some_and(|project| project.modules.matches(name));
        let siblings =
            self.target.inventory.added().filter(|copy| is_of_project(&copy.name)).map(|copy| &copy.relative);
        let dir = dir_of(own);
        let mut files: Vec<&String> = siblings.filter(|path| dir_of(path) == dir).chain([own]).collect();
        files.sort();
        files.dedup();
        let plain_name = |path: &str| Some(format!("{}.ko", module_stem(path.rsplit('/').next()?)?));

        // A build may leave a module in any directory below, beside older builds, so the newest is taken. Without
        // `-r`, xargs fails if there is none. The old files stay as numbered backups, which depmod ignores.
        let copy = |path: &&String| {
            let find = Command::new(["find", ".", "-type", "f", "-name", &plain_name(path)?]);
            let (find, xargs) = match *path == own {
                true => (find, Command::new(["xargs"])),
                false => (find.args(["-newer", &inventory.path_of(path)]), Command::new(["xargs", "-r"])),
            };
            let install = xargs.syntax(r"-d '\n'").args(["install", "-m", "644", "--backup=numbered", "-t", &dir]);
            Some(find.syntax("-exec ls -t {} + | head -n 1").join("|", install))
        };

        let set_aside = |path: &&String| {
            let (packed, plain) = (inventory.path_of(path), format!("{dir}/{}", plain_name(path)?));
            let rename = Command::new(["mv", "--backup=numbered", &packed]).arg(edits::with_suffix(&packed, "~"));
            (packed != plain).then(|| rename.only_if(Command::exists(&plain).join("&&", Command::exists(&packed))))
        };
        let steps = files.iter().filter_map(copy).chain(files.iter().filter_map(set_aside));
        steps.chain([Site::on(self.target).depmod()]).collect()
    }
}
