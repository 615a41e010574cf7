//! Runs the commands of `modcheck build`, in the source's own directory.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::log::messages::Log;
use crate::model::command::{CURRENT_DIR, Command};
use crate::model::error::{Error, Result};
use crate::system::inputs::modules_below;
use crate::system::io::file::unreadable;
use crate::system::io::process::{self, Running};
use crate::system::io::root::Root;
use crate::system::source::Source;

/// How long make gets to delete its half-written files.
const GRACE: Duration = Duration::from_secs(2);
/// How much of a quiet build's output is shown if it fails.
const KEPT_OUTPUT: usize = 4 << 20;

pub struct Builder<'r> {
    pub dir: PathBuf,
    root: &'r Root,
    compile_records: Vec<PathBuf>,
    /// Show the build's output only if it fails.
    is_quiet: bool,
    log: Cell<Log>,
}

impl<'r> Builder<'r> {
    pub fn new(source: &Source, root: &'r Root, is_quiet: bool) -> Builder<'r> {
        Builder {
            dir: source.dir.clone(),
            root,
            compile_records: source.compile_records().collect(),
            is_quiet,
            log: Cell::default(),
        }
    }

    /// Returns the modules that came out.
    pub fn run(&self, commands: &[Command], announce: &dyn Fn(&Command)) -> Result<Vec<PathBuf>> {
        let before = self.modules();
        // This makes Kbuild compile everything again. `make clean` would too, but also deletes any *.o or *.ko of the user's.
        for record in &self.compile_records {
            std::fs::remove_file(record).map_err(|error| unreadable(record, &error))?;
        }
        for command in commands {
            let words = command.argv(CURRENT_DIR).ok_or_else(|| Error::new(format!("`{command}` needs a shell")))?;
            let dir = self.dir.to_string_lossy();
            let words: Vec<String> = words.iter().map(|word| self.on_host(word).replace(CURRENT_DIR, &dir)).collect();
            announce(&Command::new(&words));
            self.run_one(&words)?;
        }
        let built: Vec<PathBuf> =
            self.modules().into_iter().filter(|module| !before.contains(module)).map(|(path, _)| path).collect();
        match built.is_empty() {
            true => Err(Error::at(&self.dir, "the build succeeded, but made no module")),
            false => Ok(built),
        }
    }

    /// What the command that failed has printed.
    pub fn take_log(&self) -> Log {
        self.log.take()
    }

    fn modules(&self) -> Vec<(PathBuf, Option<SystemTime>)> {
        let written = |path: PathBuf| (path.clone(), path.metadata().and_then(|metadata| metadata.modified()).ok());
        modules_below(&self.dir).into_iter().flatten().map(written).collect()
    }

    /// Settings name the target's paths, which under `--root` are somewhere else on this machine.
    fn on_host(&self, word: &str) -> String {
        let translated = || {
            let (before, path) = word.split_at(word.find('/').filter(|_| !self.root.is_host())?);
            let is_whole_path = before.is_empty() || before.ends_with('=') || before.ends_with("-I");
            let host = self.root.host_path(&self.root.resolve(path).ok().filter(|_| is_whole_path)?).ok()?;
            Some(format!("{before}{}", host.display()))
        };
        translated().unwrap_or_else(|| word.to_owned())
    }

    fn run_one(&self, words: &[String]) -> Result<()> {
        let Some((program, arguments)) = words.split_first() else { return Ok(()) };
        let mut command =
            process::supervised(if program.contains('/') { self.dir.join(program) } else { program.into() }, GRACE);
        // Makefiles that wrap Kbuild often pass M=$(PWD), which only a shell would set.
        command.args(arguments).current_dir(&self.dir).env("PWD", &self.dir);
        if std::env::var_os("MAKEFLAGS").is_none() {
            command.env("MAKEFLAGS", format!("-j{}", rayon::current_num_threads()));
        }
        let (mut end, mut never) = (VecDeque::new(), || false);
        let ran = Running::start(command, true, &mut never).and_then(|mut running| {
            self.log.set(crate::log::read(Shown { output: &mut running, end: self.is_quiet.then_some(&mut end) })?);
            running.finish()?.ok_or(ErrorKind::Interrupted.into())
        });
        let status = ran.map_err(|error| match error.kind() {
            ErrorKind::NotFound if !program.contains('/') => Error::new(format!("{program} is not installed")),
            _ => unreadable(program, &error),
        })?;
        if status.success() {
            return Ok(());
        }
        let _ = io::copy(&mut end, &mut io::stderr());
        Err(Error::new(format!("the build failed: {program} ended with {status}; its output is above")))
    }
}

/// A build's output, which is shown as it is read or, of a quiet build, kept from near its end.
struct Shown<'a> {
    output: &'a mut dyn Read,
    end: Option<&'a mut VecDeque<u8>>,
}

impl Read for Shown<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.output.read(out)?;
        match &mut self.end {
            Some(end) => {
                end.extend(&out[..length]);
                end.drain(..end.len().saturating_sub(KEPT_OUTPUT));
            }
            None => _ = io::stderr().write_all(&out[..length]),
        }
        Ok(length)
    }
}
