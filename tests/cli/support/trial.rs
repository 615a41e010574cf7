//! Packages for trial builds, whose recipes stand in for a compiler by copying a module.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use super::{Ko, Machine, Report};

pub const API_ERROR: &str = "echo \"a.c:1:1: error: implicit declaration of function 'strlcpy'\"";

impl Machine {
    /// Registers a package whose build runs `script`, and then gives `module`.
    pub fn buildable(&self, module: &Ko, script: &str, lines: &str) {
        let (name, source) = (&module.name, format!("/usr/src/{}-1.0", module.name));
        self.dkms_add(name, "1.0", &[name], "MAKE[0]=\"sh -e build $kernelver\"\nCLEAN=true");
        let conf = fs::read_to_string(self.path(&format!("{source}/dkms.conf"))).unwrap();
        self.write(&format!("{source}/dkms.conf"), format!("{conf}{lines}\n"));
        self.write(&format!("{source}/build"), format!("{script}\ncp ready {name}.ko\n"));
        self.write(&format!("{source}/ready"), module.bytes());
    }

    /// `preflight --build`, with the directory `tmp` as TMPDIR.
    pub fn trial_command(&self, arguments: &[&str]) -> Command {
        fs::create_dir_all(self.work("tmp")).unwrap();
        let mut command = self.command(&[&["preflight", "--build"], arguments].concat());
        command.env("TMPDIR", self.work("tmp"));
        command
    }

    #[track_caller]
    pub fn trial(&self, arguments: &[&str]) -> Report {
        Report::of(&mut self.trial_command(arguments))
    }
}

/// All that is below a directory, with each file's contents.
pub fn listing(dir: &str) -> Vec<(PathBuf, Option<Vec<u8>>)> {
    let entries = walkdir::WalkDir::new(dir).min_depth(1).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.map(|entry| (entry.path().to_owned(), fs::read(entry.path()).ok())).collect()
}

/// Has these system calls fail, as in a container or on an older kernel.
pub fn without_calls<'c>(command: &'c mut Command, calls: &[libc::c_long]) -> &'c mut Command {
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let fails = |call: &libc::c_long| {
        [
            step(libc::BPF_JMP | libc::BPF_JEQ, *call as u32, 1),
            step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
        ]
    };
    let mut filter = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    filter.extend(calls.iter().flat_map(fails).chain([step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0)]));
    // SAFETY: the closure only makes system calls, and the kernel copies the filter.
    unsafe {
        command.pre_exec(move || {
            let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            let is_set = libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) == 0;
            if is_set { Ok(()) } else { Err(std::io::Error::last_os_error()) }
        })
    }
}

/// A command that no other process has, so that it shows whether a build still runs.
pub struct Sleeper(String);

impl Sleeper {
    pub fn new() -> Sleeper {
        Sleeper(format!("90.{}", fastrand::u64(..)))
    }

    pub fn command(&self) -> String {
        format!("sleep {}", self.0)
    }

    pub fn is_running(&self) -> bool {
        let mut lines =
            fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
        lines.any(|line| line == format!("sleep\0{}\0", self.0).as_bytes())
    }

    #[track_caller]
    pub fn wait_until(&self, is_running: bool) {
        let start = Instant::now();
        while self.is_running() != is_running {
            assert!(
                start.elapsed() < Duration::from_secs(60),
                "it has not {}",
                if is_running { "started" } else { "ended" }
            );
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
