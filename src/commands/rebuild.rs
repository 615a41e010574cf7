//! The rebuild that a user's words stand for, and its settings in each tool's form.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use super::check;
use crate::diagnose::load::context::Options;
use crate::model::command::{Command, is_plain};
use crate::model::error::{Error, Result};
use crate::remedy::rebuild::{Rebuild, Settings, TAG_DIR};
use crate::system::inputs;
use crate::system::io::places;
use crate::system::kernel::modprobe::Named;
use crate::system::kernel::target::Target;
use crate::system::source::Source;
use crate::wording;

/// The tool that the settings are for.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Tool {
    /// Words that need no quoting
    Make,
    /// A line for /etc/dkms/NAME.conf
    Dkms,
    /// Arguments, quoted for a shell
    Rpmbuild,
    /// Words that need no quoting
    Configure,
}

/// Modules, a source directory, or a project's name.
pub fn of_inputs<'t>(target: &'t Target, typed: &[OsString]) -> Result<Rebuild<'t>> {
    if let [only] = typed {
        // A record may name a module that is yet to be built.
        let of_module = |name: &str| {
            let is_absent = target.modprobe.lookup(name).is_ok_and(|found| found.is_empty());
            target.database.project_of_module(&name.replace('-', "_")).filter(|_| is_absent)
        };
        let project = only.to_str().and_then(|name| target.database.project(name).or_else(|| of_module(name)));
        if let Some(project) = project.filter(|_| !inputs::is_path(only)) {
            // A project's name says nothing of its version, but the current directory or a DKMS package may.
            let here = Source::open(Path::new("."), &target.database).ok();
            return Ok(
                match here.filter(|source| source.project.as_ref().is_some_and(|found| found.name == project.name)) {
                    Some(source) => of_dir(target, source),
                    None => Rebuild::of_project(target, Some(Arc::clone(project))),
                },
            );
        }
        let dir = Path::new(only);
        if inputs::is_path(only) && dir.is_dir() {
            match Source::open(dir, &target.database) {
                Ok(source) => return Ok(of_dir(target, source)),
                Err(error) if inputs::modules_below(dir).is_empty() => return Err(error),
                Err(_) => {}
            }
        }
    }
    let modules: Result<Vec<Named>> =
        check::modules(target, &check::read_inputs(typed)).into_iter().map(|(_, module)| module).collect();
    Ok(of_modules(target, None, &modules?))
}

/// The modules of an earlier build, if any, show what the source's text cannot.
pub fn of_dir(target: &Target, source: Source) -> Rebuild<'_> {
    let read = check::read_inputs(&[source.dir.clone().into()]);
    let built: Vec<Named> = check::modules(target, &read).into_iter().filter_map(|(_, module)| module.ok()).collect();
    of_modules(target, Some(Rebuild::of_source(target, source)), &built)
}

fn of_modules<'t>(target: &'t Target, mut rebuild: Option<Rebuild<'t>>, modules: &[Named]) -> Rebuild<'t> {
    let analyzer = check::analyzer_of(target, modules, Options::default());
    for file in modules.iter().filter_map(Named::file) {
        let analysis = analyzer.analyze(&target.inventory.as_installed(file));
        rebuild.get_or_insert_with(|| Rebuild::of_module(target, &analysis)).add_needs_of(&analysis);
    }
    rebuild.unwrap_or_else(|| Rebuild::of_project(target, None))
}

pub fn settings(rebuild: &Rebuild<'_>, kernel: &str) -> Result<Settings> {
    rebuild.settings().map_err(|blocker| wording::remedy::blocked(rebuild, &blocker, kernel))
}

/// No argument makes up for a link that leads to the wrong tree, and changing it is the administrator's business.
pub fn ensure_linked(settings: &Settings) -> Result<()> {
    let line = settings.relinks.iter().cloned().reduce(|line, next| line.join("&&", next));
    line.map_or(Ok(()), |line| {
        Err(Error::new(format!("its build reads a link that leads to another tree; first run: {line}")))
    })
}

/// Writes the headers that make a build leave evidence, in `scratch` or else in a cache, and names them in the settings.
///
/// Root's are where every user can read them. None are in `/tmp`, where another user could put others in their place
/// once they are gone. With nowhere to write, the build is as right as before, but may not show it.
pub fn with_wrappers(settings: &Settings, scratch: Option<&Path>) -> Settings {
    let dirs = scratch.map(Path::to_owned).into_iter().chain(places::cache_dirs());
    let is_written = |dir: &String| {
        let mut files = settings.wrappers.iter().flat_map(|wrapper| wrapper.files(dir));
        files.all(|(path, lines)| keep(Path::new(&path), &(lines.join("\n") + "\n")).is_ok())
    };
    let mut dirs = dirs.filter_map(|dir| Some(dir.join(TAG_DIR).to_str()?.to_owned()));
    let dir = dirs.find(|dir| dir.starts_with('/') && is_plain(dir) && is_written(dir));
    dir.map_or_else(|| settings.clone(), |dir| settings.with_wrappers_in(&dir))
}

/// Writes a file unless it has that text, so that make compiles nothing again. A build may be reading it.
fn keep(path: &Path, text: &str) -> io::Result<()> {
    if fs::read(path).is_ok_and(|found| found == text.as_bytes()) {
        return Ok(());
    }
    let dir = path.parent().ok_or(io::ErrorKind::NotFound)?;
    fs::create_dir_all(dir)?;
    let mut file = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o644)).tempfile_in(dir)?;
    file.write_all(text.as_bytes())?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// What `modcheck flags` prints. It is empty if nothing is needed.
pub fn flags(rebuild: &Rebuild<'_>, kernel: &str, tool: Tool) -> Result<String> {
    let settings = settings(rebuild, kernel)?;
    ensure_linked(&settings)?;
    let project = rebuild.from.project.as_ref().map_or("this module", |project| &project.title);
    let lacks =
        |tool: &str, other: &str| Err(Error::new(format!("{project} takes no setting through {tool}; {other}")));
    if let Some(input) = settings.tables_to_write.first().map(|(input, _)| Command::new([input])) {
        return Err(Error::new(format!(
            "the build of {input} left no Module.symvers: write one with `modcheck exports {input} > FILE`, and give it with --extra-symvers FILE"
        )));
    }
    let for_make = "give the output of `modcheck flags` to the make that builds the module";
    match tool {
        Tool::Make if settings.make.is_empty() && !settings.configure.is_empty() => {
            lacks("make", "use --for configure")
        }
        Tool::Make => Ok(with_wrappers(&settings, None).make.join(" ")),
        Tool::Configure if settings.configure.is_empty() && !settings.make.is_empty() => lacks("configure", for_make),
        Tool::Configure => Ok(settings.configure.join(" ")),
        Tool::Rpmbuild => {
            settings.rpmbuild.map_or_else(|| lacks("rpmbuild", for_make), |words| Ok(Command::new(words).to_string()))
        }
        Tool::Dkms => match settings.own_dkms_lines.first() {
            Some((line, file)) => lacks("/etc/dkms", &format!("put this line in {file}: {line}")),
            None => Ok(rebuild.lone_dkms_setting(&settings)),
        },
    }
}
