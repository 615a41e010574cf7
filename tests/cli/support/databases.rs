//! The package managers' databases, and packages that need others.

use super::{Machine, Report};

impl Machine {
    /// `preflight -k DIR` with the host's programs within reach, since rpm reads its own database.
    pub fn preflight_with_rpm(&self, dir: &str) -> Report {
        Report::of(self.command(&["preflight", "-k", dir]).env("PATH", "/usr/bin:/bin"))
    }

    /// Lists a package as installed. Its files are not written.
    pub fn dpkg_lists(&self, name: &str, depends: &str, files: &[&str]) {
        let status = std::fs::read_to_string(self.path("/var/lib/dpkg/status")).unwrap_or_default();
        let paragraph = format!("Package: {name}\nStatus: install ok installed\nVersion: 1\nDepends: {depends}\n\n");
        self.write("/var/lib/dpkg/status", status + &paragraph);
        self.write(&format!("/var/lib/dpkg/info/{name}:amd64.list"), files.join("\n"));
    }

    pub fn pacman_lists(&self, name: &str, depends: &[&str], files: &[&str]) {
        let (dir, depends) = (format!("/var/lib/pacman/local/{name}-1-1"), depends.join("\n"));
        self.write(&format!("{dir}/desc"), format!("%NAME%\n{name}\n\n%VERSION%\n1-1\n\n%DEPENDS%\n{depends}\n\n"));
        self.write(&format!("{dir}/files"), format!("%FILES%\n{}\n\n", files.join("\n")));
    }

    /// Packs all that is in the root into a directory, with the `md5sums` that Debian's packages have.
    pub fn pack_deb(&self, name: &str, version: &str, depends: &str, dir: &str) {
        self.remove("/lib");
        self.write(&format!("/usr/share/doc/{name}/copyright"), "");
        let depends = if depends.is_empty() { String::new() } else { format!("Depends: {depends}\n") };
        let about = "Architecture: all\nMaintainer: a test\nDescription: a stand-in\n";
        self.write("/DEBIAN/control", format!("Package: {name}\nVersion: {version}\n{depends}{about}"));
        self.shell(&format!(
            "cd ../root && find usr -type d -empty -delete && find usr -type f -exec md5sum {{}} + >DEBIAN/md5sums && mkdir -p {dir} && dpkg-deb -Zgzip -b . {dir}"
        ));
    }
}
