//! Runs the binary, and the commands that it prints.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{Checked, Finding, Ko, Machine, Report, assert_has};

/// Long enough for a busy machine; its only purpose is to turn a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

/// `CAP_DAC_OVERRIDE` and `CAP_DAC_READ_SEARCH`.
const READING_CAPABILITIES: [libc::c_ulong; 2] = [1, 2];

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// The binary, with no environment and so no other program within reach.
pub fn modcheck() -> Command {
    let mut command = Command::new(option_env!("CARGO_BIN_EXE_modcheck").unwrap_or("modcheck"));
    command.env_clear().env("PATH", "/nonexistent");
    // Root gives up its right to read everything, so that tests of unreadable files mean the same for every user.
    let drop_rights = || {
        for capability in READING_CAPABILITIES {
            // SAFETY: prctl touches no memory here. It fails harmlessly for an ordinary user.
            unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) };
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(drop_rights) };
    command
}

pub fn make_unreadable(path: &str) {
    fs::set_permissions(path, fs::Permissions::from_mode(0o000)).unwrap();
}

impl Run {
    /// Runs a command, which must not hang, crash or panic.
    #[track_caller]
    pub fn of(command: &mut Command) -> Run {
        let mut stdout = tempfile::tempfile().unwrap();
        let run = Run::writing_to(command, stdout.try_clone().unwrap());
        Run { stdout: text_of(&mut stdout), ..run }
    }

    #[track_caller]
    pub fn writing_to(command: &mut Command, stdout: impl Into<Stdio>) -> Run {
        let mut stderr = tempfile::tempfile().unwrap();
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr.try_clone().unwrap());
        let (mut child, start) = (command.spawn().unwrap(), Instant::now());
        let status = loop {
            if let Some(status) = child.try_wait().unwrap() {
                break status;
            }
            if start.elapsed() > PATIENCE {
                child.kill().and_then(|()| child.wait()).unwrap();
                panic!("{command:?} hangs");
            }
            std::thread::sleep(Duration::from_millis(2));
        };
        let stderr = text_of(&mut stderr);
        assert!(status.code().is_some() && !stderr.contains("panicked"), "{command:?}: {status}\n{stderr}");
        Run { status: status.code().unwrap(), stdout: String::new(), stderr }
    }

    #[track_caller]
    pub fn exits(&self, status: i32) -> &Run {
        assert_eq!(self.status, status, "\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts status 2, and an error that holds each of `parts`.
    #[track_caller]
    pub fn cannot_run(&self, parts: &[&str]) -> &Run {
        assert_has(&self.exits(2).stderr, parts);
        self
    }
}

fn text_of(file: &mut File) -> String {
    let mut text = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut text)).expect("output should be UTF-8");
    text
}

impl Machine {
    /// `modcheck ARGUMENTS --root ROOT`, in the work directory.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = modcheck();
        command.current_dir(self.work("")).args(arguments).args(["--root", &self.root()]);
        command.env("XDG_CACHE_HOME", self.work("cache"));
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// Runs any command with `--format json`.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Report {
        Report::of(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn check(&self, arguments: &[&str]) -> Report {
        self.here_and_in_a_snapshot(&[&["check"], arguments].concat())
    }

    /// Every root that a test makes must give the same verdicts and fixes from its snapshot, as far as one holds it.
    #[track_caller]
    fn here_and_in_a_snapshot(&self, arguments: &[&str]) -> Report {
        let (report, snapshot) = (self.json(arguments), tempfile::NamedTempFile::new().unwrap());
        let names_kernel = |word: &&str| {
            ["-k", "--kernel", "--symvers", "--with", "--in-use"].contains(word) || word.starts_with(&self.root())
        };
        // A snapshot has no initramfs, no logs of builds, not depmod's binary index, and few of the kernel's headers.
        let is_left_out = |finding: &Finding| {
            ["stale-copy", "build-failed"].contains(&&*finding.code)
                || (finding.code == "evidence-missing"
                    && finding.message.contains("headers of the")
                    && report.status == 0)
                || (finding.code == "module-missing" && finding.commands().contains("depmod -a"))
        };
        let is_live = fs::metadata(self.path("/proc/modules")).is_ok_and(|loaded| loaded.len() > 0)
            || fs::exists(self.path("/proc/sys/kernel/modules_disabled")).unwrap_or(true)
            || report.results.iter().flat_map(|result| &result.findings).any(is_left_out);
        let path = snapshot.path().to_str().unwrap();
        if is_live || arguments.iter().any(names_kernel) {
            return report;
        }
        // It refuses a machine that has no one kernel, or that it cannot read whole.
        let saved = self.run(&["snapshot", "-o", path]);
        if saved.status != 0 {
            assert!(
                report.is_incomplete()
                    || ["would be incomplete", "not UTF-8"].iter().any(|why| saved.stderr.contains(why)),
                "only the snapshot fails in {arguments:?}: {}",
                saved.stderr
            );
            return report;
        }
        let outline = |report: &Report| -> Vec<_> {
            let errors = |result: &Checked| -> Vec<_> {
                let errors = result.findings.iter().filter(|finding| finding.severity == "error");
                errors.map(|error| (error.code.clone(), error.symbol_names().join(" "), error.commands())).collect()
            };
            report
                .results
                .iter()
                .map(|result| (result.module.clone(), result.verdict.clone(), result.accepted, errors(result)))
                .collect()
        };
        let elsewhere = self.json(&[arguments, &["-k", path]].concat());
        assert_eq!(outline(&elsewhere), outline(&report), "the snapshot differs from its machine in {arguments:?}");
        report
    }

    /// Checks a module that has just been built in the work directory.
    #[track_caller]
    pub fn check_built(&self, module: &Ko) -> Checked {
        self.check(&[&self.built(module)]).only()
    }

    /// The line that `modcheck flags` prints.
    #[track_caller]
    pub fn flags(&self, arguments: &[&str]) -> String {
        self.run(&[&["flags"], arguments].concat()).exits(0).stdout.trim_end_matches('\n').to_owned()
    }

    /// Runs a shell line in the work directory, with the fake make if there is one. It must succeed.
    #[track_caller]
    pub fn shell(&self, line: &str) -> Run {
        let path = format!("{}:/usr/bin:/bin", self.work("bin"));
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", line]).env("PATH", path).env("XDG_CACHE_HOME", self.work("cache"));
        let run = Run::of(shell.current_dir(self.work("")));
        run.exits(0);
        run
    }

    #[track_caller]
    pub fn scan(&self, arguments: &[&str]) -> Report {
        self.here_and_in_a_snapshot(&[&["scan"], arguments].concat())
    }

    /// Makes a `make` that records its arguments and then runs `script`. Returns a `PATH` that finds it first.
    pub fn fake_make(&self, script: &str) -> String {
        self.stand_in("make", &format!("printf '%s\\0' \"$@\" >\"$0.log\"\n{script}"));
        format!("{}:/usr/bin:/bin", self.work("bin"))
    }

    /// Makes a program that [`Machine::shell`] finds first.
    pub fn stand_in(&self, program: &str, script: &str) {
        self.install_script(&self.work(&format!("bin/{program}")), script);
    }

    pub fn install_script(&self, path: &str, script: &str) {
        let source = self.file("bin/script", format!("#!/bin/sh\n{script}\n"));
        // A file that this process has written cannot be run while another thread's child holds it open.
        Run::of(Command::new("install").args(["-D", &source, path])).exits(0);
    }

    /// Runs a fix's commands with their paths moved into the root. A second run must succeed, and change no file but
    /// by adding a backup.
    #[track_caller]
    pub fn run_twice(&self, commands: &[String]) {
        let in_root = |line: String, dir: &&str| {
            let moved = |line: String, before: &str| {
                line.replace(&format!("{before}{dir}"), &format!("{before}{}", self.path(dir)))
            };
            [" ", " '", "\n"].into_iter().fold(line, moved)
        };
        let script = ["/etc/", "/lib/", "/root/", "/usr/src/", "/var/"].iter().fold(commands.join(" &&\n"), in_root);
        self.shell(&script);
        let files = || -> Vec<_> {
            let entries = walkdir::WalkDir::new(self.root()).sort_by_file_name().into_iter().map(Result::unwrap);
            let paths = entries.map(|entry| entry.into_path()).filter(|path| !path.to_string_lossy().ends_with('~'));
            paths.map(|path| (fs::read(&path).ok(), fs::read_link(&path).ok(), path)).collect()
        };
        let after_first = files();
        self.shell(&script);
        assert!(files() == after_first, "a second run changed something: {script}");
    }

    /// The arguments of the last run of [`Machine::fake_make`], if it ran.
    pub fn make_arguments(&self) -> Option<Vec<String>> {
        let log = fs::read_to_string(self.work("bin/make.log")).ok()?;
        Some(log.split_terminator('\0').map(str::to_owned).collect())
    }

    /// What make receives when a printed `make ...` line is pasted into a shell in the work directory.
    #[track_caller]
    pub fn pasted(&self, line: &str) -> Vec<String> {
        assert!(line.starts_with("make "), "not a make command: {line}");
        self.fake_make("");
        self.shell(line);
        self.make_arguments().unwrap()
    }
}

/// The part of a shell line that the shell interprets: all but single-quoted and escaped text.
pub fn unquoted(line: &str) -> String {
    // A printf of single-quoted text is how control characters are written.
    let line = &line.replace("\"$(printf '", "'").replace("')\"", "'");
    let (mut live, mut characters, mut in_double_quotes) = (String::new(), line.chars(), false);
    while let Some(character) = characters.next() {
        match character {
            '\'' if !in_double_quotes => assert!(characters.any(|next| next == '\''), "unclosed quote in {line}"),
            '\\' => drop(characters.next()),
            _ => {
                in_double_quotes ^= character == '"';
                live.push(character);
            }
        }
    }
    live
}
