//! Runs a build.

use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::path::PathBuf;
use std::process::{self, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, SystemTime};

use crate::model::command::{CURRENT_DIR, Command};
use crate::model::error::{Error, Result};
use crate::system::inputs::modules_below;
use crate::system::io::file::unreadable;
use crate::system::io::root::Root;
use crate::system::source::Source;

/// How long to wait for the end of the output. A compiler cache's server can keep the pipe open for good.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

pub struct Builder<'r> {
    pub dir: PathBuf,
    root: &'r Root,
    compile_records: Vec<PathBuf>,
    /// Show the build's output only if it fails.
    is_quiet: bool,
    /// All that the build has printed.
    output: Arc<Mutex<Vec<u8>>>,
}

impl<'r> Builder<'r> {
    pub fn new(source: &Source, root: &'r Root, is_quiet: bool) -> Builder<'r> {
        Builder {
            dir: source.dir.clone(),
            root,
            compile_records: source.compile_records().collect(),
            is_quiet,
            output: Arc::default(),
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

    pub fn take_output(&self) -> Vec<u8> {
        std::mem::take(&mut self.output.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Keeps what comes through a pipe and, unless the build is quiet, shows it as it comes.
    fn record(&self, mut pipe: PipeReader) -> Receiver<()> {
        let (output, is_quiet, (sender, ended)) = (Arc::clone(&self.output), self.is_quiet, mpsc::channel());
        thread::spawn(move || {
            let mut piece = [0; 8 << 10];
            while let Ok(length @ 1..) = pipe.read(&mut piece) {
                output.lock().unwrap_or_else(PoisonError::into_inner).extend(&piece[..length]);
                if !is_quiet {
                    let _ = io::stderr().write_all(&piece[..length]);
                }
            }
            sender.send(())
        });
        ended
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
            process::Command::new(if program.contains('/') { self.dir.join(program) } else { program.into() });
        // Makefiles that wrap Kbuild often pass M=$(PWD), which only a shell would set.
        command.args(arguments).current_dir(&self.dir).env("PWD", &self.dir).stdin(Stdio::null());
        if std::env::var_os("MAKEFLAGS").is_none() {
            command.env("MAKEFLAGS", format!("-j{}", rayon::current_num_threads()));
        }
        let ran = io::pipe().and_then(|(reader, writer)| {
            let ended = self.record(reader);
            let output = crate::system::io::process::run(command.stdout(writer.try_clone()?).stderr(writer));
            drop(command);
            let _ = ended.recv_timeout(LAST_OUTPUT);
            output
        });
        let output = ran.map_err(|error| match error.kind() {
            ErrorKind::NotFound if !program.contains('/') => Error::new(format!("{program} is not installed")),
            _ => unreadable(program, &error),
        })?;
        if output.status.success() {
            return Ok(());
        }
        if self.is_quiet {
            let _ = io::stderr().write_all(&self.output.lock().unwrap_or_else(PoisonError::into_inner));
        }
        Err(Error::new(format!("the build failed: {program} ended with {}; its output is above", output.status)))
    }
}
