//! A miniature machine in which a real package manager runs, with the host's programs read-only and no network.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use super::repository::{Manager, Repository};
use crate::support::*;

const PROGRAM: &str = "/usr/local/bin/modcheck";
const PYTHON_PACKAGES: &str = "/usr/lib/python3/dist-packages";
/// Not all of /usr/lib, which has the host's modules and their settings.
const SHARED: &str = "/usr/bin /usr/sbin /usr/share /usr/include /usr/libexec /usr/lib64 /usr/lib/*-linux-* \
    /usr/lib/ld-* /usr/lib/apt /usr/lib/dpkg /usr/lib/rpm /usr/lib/zypp /usr/lib/gcc /usr/lib/locale \
    /usr/lib/python3.* /etc/alternatives";

static DNF5_ROOT: LazyLock<String> = LazyLock::new(|| {
    let output = Command::new(project_path("tests/real-kernel/scripts/dnf5-root")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
});

pub struct Sandbox<'r> {
    pub machine: Machine,
    pub running: Kernel,
    pub next: Kernel,
    repository: &'r Repository,
}

impl Sandbox<'_> {
    pub fn new(repository: &Repository) -> Sandbox<'_> {
        let (running, next) = repository.manager.kernels();
        let machine = Machine::with(&running);
        machine.boot(&running, "");
        for dir in ["bin", "sbin", "lib64"] {
            machine.link(&format!("/{dir}"), &format!("usr/{dir}"));
        }
        machine.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n");
        machine.write("/etc/group", "root:x:0:\nnogroup:x:65534:\n");
        machine.shell("cd ../root && mkdir -p root run var/log && mkdir -m 1777 tmp var/tmp && ln -s ../run var/run");
        symlink(env!("CARGO_BIN_EXE_modcheck"), machine.work("modcheck")).unwrap();
        repository.index();
        configure(&machine, repository.manager);
        Sandbox { machine, running, next, repository }
    }

    /// Puts a script in modcheck's place, or nothing.
    pub fn replace_modcheck(&self, script: Option<&str>) {
        fs::remove_file(self.machine.work("modcheck")).unwrap();
        match script {
            Some(script) => self.machine.install_script(&self.machine.work("modcheck"), script),
            None => self.machine.remove(PROGRAM),
        }
    }

    /// Debian's package of dnf 4's plugins cannot be installed beside zypper.
    pub fn add_dnf_plugin(&self, name: &str) {
        let (from, to) = (format!("plugins{PYTHON_PACKAGES}"), self.machine.path(PYTHON_PACKAGES));
        self.machine.shell(&format!(
            "apt-get download dnf-plugins-core && dpkg-deb -x dnf-plugins-core_*.deb plugins && mkdir {to}/dnf-plugins &&
            cp {from}/dnf-plugins/{name}.py {to}/dnf-plugins && rm -f {to}/dnfpluginscore && cp -r {from}/dnfpluginscore {to}"
        ));
    }

    /// Runs a shell line inside. All that it prints is in `stdout`.
    #[track_caller]
    pub fn run(&self, line: &str) -> Run {
        let mut bwrap = Command::new("bwrap");
        bwrap.env_clear().envs([
            ("PATH", "/usr/local/bin:/usr/sbin:/usr/bin"),
            ("HOME", "/root"),
            ("LC_ALL", "C.UTF-8"),
        ]);
        bwrap.args(["--unshare-pid", "--unshare-net", "--die-with-parent", "--chdir", "/root"]);
        bwrap.args(["--bind", &self.machine.root(), "/", "--dev", "/dev", "--proc", "/proc"]);
        let mut share = |from: &str, to: &str| _ = bwrap.args(["--ro-bind-try", from, to]);
        let tools = if self.repository.manager == Manager::Dnf5 { DNF5_ROOT.as_str() } else { "" };
        for path in SHARED.split(' ').flat_map(|pattern| glob::glob(&format!("{tools}{pattern}")).unwrap()) {
            let path = path.unwrap().display().to_string();
            share(&path, &path[tools.len()..]);
        }
        for file in ["/proc/sys/kernel/osrelease", "/proc/version", "/proc/cmdline", "/proc/modules"] {
            if Path::new(file).exists() {
                share(&self.machine.path(file), file);
            }
        }
        // The hook would fall back on it.
        if Path::new(&format!("{tools}/usr/bin/modcheck")).exists() {
            share("/dev/null", "/usr/bin/modcheck");
        }
        share("/usr/bin/script", "/usr/local/bin/script");
        share(PYTHON_PACKAGES, "/opt/python");
        share(&self.repository.dir(), "/repository");
        share(&self.machine.work("modcheck"), PROGRAM);
        Run::of(bwrap.args(["/bin/sh", "-c", &format!("exec 2>&1\n{line}")]))
    }

    /// The arguments with which the package manager installs the next kernel, and more.
    pub fn kernel_and(&self, more: &str) -> String {
        let names = self.repository.manager.kernel_packages(&self.next);
        self.install(&format!("{} {more}", names.join(" ")))
    }

    pub fn install(&self, names: &str) -> String {
        format!("{} {names}", if self.repository.manager == Manager::Pacman { "-Sy --noconfirm" } else { "install -y" })
    }

    /// Runs the package manager.
    #[track_caller]
    pub fn manager(&self, arguments: &str) -> Run {
        self.run(&format!("{} {arguments}", self.repository.manager))
    }

    pub fn has_next_kernel(&self) -> bool {
        Path::new(&self.machine.path(&self.next.dir())).exists()
    }
}

fn configure(machine: &Machine, manager: Manager) {
    let rpm_repository = "[test]\nname=test\nbaseurl=file:///repository\ngpgcheck=0\nautorefresh=1\n";
    match manager {
        Manager::Apt => {
            machine.write("/etc/apt/sources.list", "deb [trusted=yes] copy:/repository ./\n");
            machine.write("/etc/apt/apt.conf.d/99test", "APT::Sandbox::User root;\nDPkg::Use-Pty false;\n");
            machine.write("/var/lib/dpkg/status", "");
            // What `apt update` would leave.
            machine.link("/var/lib/apt/lists/_repository_._Packages", "/repository/Packages");
            machine.shell("cd ../root && mkdir -p etc/apt/preferences.d var/cache/apt/archives/partial var/log/apt");
        }
        Manager::Dnf | Manager::Dnf5 => {
            machine.write("/etc/yum.repos.d/test.repo", rpm_repository);
            machine.write("/etc/dnf/vars/releasever", "9\n");
            machine.write("/etc/dnf/dnf.conf", "[main]\n");
            if manager == Manager::Dnf5 {
                return machine.write("/etc/dnf/libdnf5-plugins/actions.conf", "[main]\nname = actions\nenabled = 1\n");
            }
            // Links, so that the directory of plugins beside them is the machine's own.
            let names = fs::read_dir(PYTHON_PACKAGES).unwrap().map(|entry| entry.unwrap().file_name());
            for name in names.filter(|name| name != "dnf-plugins") {
                machine
                    .link(&format!("{PYTHON_PACKAGES}/{}", name.display()), &format!("/opt/python/{}", name.display()));
            }
        }
        Manager::Zypper => machine.write("/etc/zypp/repos.d/test.repo", rpm_repository),
        Manager::Pacman => {
            let options = "[options]\nArchitecture = auto\nSigLevel = Never\n";
            machine.write("/etc/pacman.conf", format!("{options}[test]\nServer = file:///repository\n"));
            machine.shell("mkdir -p ../root/var/lib/pacman/local ../root/var/cache/pacman/pkg");
        }
    }
}
