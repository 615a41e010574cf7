//! A directory that looks like the machine's root once the new packages are installed.
//!
//! What is new is written there. Each directory on the way to something new is a real one too, and the machine's other
//! entries in it are bound in read-only. Without mount namespaces they are links, and builds see the longer paths.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::sandbox::{self, Bind, NOBODY};
use crate::model::Set;
use crate::system::io::root::{Node, Root};

/// A smaller file is copied, which lets a build replace it.
const BIND_FROM: u64 = 64 << 10;
/// Only their directories are shown, so that builds have the names to themselves.
pub const SHARED_DIRS: [&str; 3] = ["/tmp", "/var/tmp", "/var/log"];
/// What is taken from a root that has no programs of its own.
const KERNEL_DIRS: [&str; 5] = ["/usr/src", "/lib/modules", "/var/lib/dkms", "/etc/dkms", "/boot"];

pub struct View {
    pub top: PathBuf,
    pub is_mounted: bool,
    pub binds: Vec<Bind>,
    /// All that was there before any build, by resolved path.
    pub made: Set<PathBuf>,
    /// The root whose programs run, with the new files held in memory.
    plan: Root,
    programs: Set<PathBuf>,
    /// The directories that a build may write in, and those of them that show nothing of the machine's.
    opened: Vec<PathBuf>,
    emptied: Set<PathBuf>,
}

impl View {
    pub fn new(top: PathBuf, base: Root, is_mounted: bool) -> View {
        let (made, programs, emptied) = Default::default();
        View { top, is_mounted, binds: Vec::new(), made, plan: base, programs, opened: Vec::new(), emptied }
    }

    /// The path by which a build reaches something.
    pub fn path(&self, path: &str) -> String {
        if self.is_mounted { path.to_owned() } else { format!("{}{path}", self.top.display()) }
    }

    pub fn add(&mut self, path: &str, node: Node, is_program: bool) {
        self.plan.insert(Path::new(path), node);
        self.programs.extend(is_program.then(|| self.plan.resolve(path).ok()).flatten());
    }

    pub fn open(&mut self, dir: &str) {
        if !self.plan.is_dir(dir) {
            self.plan.insert(Path::new(dir), Node::Dir);
        }
        self.opened.extend(self.plan.resolve(dir));
    }

    pub fn open_empty(&mut self, dir: &str) {
        self.plan.insert(Path::new(dir), Node::Dir);
        self.emptied.extend(self.plan.resolve(dir));
    }

    fn place(&self, resolved: &Path) -> PathBuf {
        self.top.join(resolved.strip_prefix("/").unwrap_or(resolved))
    }

    /// `kernels` is a root that has the kernels and the sources, but not the programs.
    pub fn write(&mut self, kernels: Option<&Root>) -> io::Result<()> {
        let grafts = kernels.map_or(&[][..], |_| &KERNEL_DIRS);
        SHARED_DIRS.iter().chain(grafts).chain(&["/usr/lib"]).for_each(|dir| self.open(dir));
        self.write_held()?;
        for dir in grafts.iter().chain(kernels.map(|_| &"/usr/lib")) {
            let (root, place) = (kernels.unwrap_or(&self.plan), self.plan.resolve(dir)?);
            if let Ok(source) = root.resolve(dir).and_then(|dir| root.host_path(&dir)) {
                // Debian keeps Kbuild's programs there.
                self.merge(&source, &place, if *dir == "/usr/lib" { "linux-" } else { "" })?;
            }
            self.emptied.extend((*dir != "/usr/lib").then_some(place));
        }
        self.merge(&self.plan.host_path(Path::new("/"))?, Path::new("/"), "")?;
        if self.is_mounted {
            let own_tmp = Bind {
                source: self.place(&self.plan.resolve("/tmp")?),
                place: self.top.join("dev/shm"),
                is_writable: true,
            };
            self.binds.push(own_tmp);
        }
        Ok(())
    }

    /// Links come last, so that nothing is written through one.
    fn write_held(&mut self) -> io::Result<()> {
        let plan = self.plan.clone();
        let parents =
            plan.held().filter_map(|(path, node)| if let Node::Dir = node { Some(path) } else { path.parent() });
        let dirs: BTreeSet<PathBuf> = parents
            .chain(self.opened.iter().map(PathBuf::as_path))
            .flat_map(Path::ancestors)
            .map(Path::to_owned)
            .collect();
        for dir in &dirs {
            let place = self.place(dir);
            fs::create_dir(&place)?;
            fs::set_permissions(&place, Permissions::from_mode(if sandbox::is_root() { 0o775 } else { 0o755 }))?;
            if sandbox::is_root() {
                lchown(&place, None, Some(NOBODY))?;
            }
        }
        // make would remake what is older than its source, so all files have one time.
        let written = SystemTime::now();
        for (path, node) in plan.held().filter(|(path, _)| !dirs.contains(*path)) {
            match node {
                Node::File(bytes) => {
                    let mut file = fs::File::create_new(self.place(path))?;
                    file.write_all(&self.relocated(path, bytes))?;
                    file.set_permissions(Permissions::from_mode(if self.programs.contains(path) {
                        0o755
                    } else {
                        0o644
                    }))?;
                    file.set_modified(written)?;
                }
                Node::Link(target) => self.link(target, path)?,
                Node::Dir | Node::Module(_) => {}
            }
            self.made.insert(path.to_owned());
        }
        self.made.extend(dirs);
        Ok(())
    }

    /// Debian's and SUSE's short Makefiles name the other half of their headers by its whole path.
    fn relocated<'b>(&self, path: &Path, bytes: &'b [u8]) -> Cow<'b, [u8]> {
        match str::from_utf8(bytes)
            .ok()
            .filter(|text| !self.is_mounted && path.ends_with("Makefile") && text.lines().count() < 8)
        {
            Some(text) => text.replace("/usr/src/", &self.path("/usr/src/")).into_bytes().into(),
            None => bytes.into(),
        }
    }

    fn link(&self, target: &Path, path: &Path) -> io::Result<()> {
        symlink(
            if target.is_absolute() && !self.is_mounted { self.place(target) } else { target.to_owned() },
            self.place(path),
        )
    }

    /// Shows the entries of a directory of the host that begin so, where the view has nothing of that name.
    fn merge(&mut self, source: &Path, dir: &Path, start: &str) -> io::Result<()> {
        let entries = match fs::read_dir(source) {
            _ if self.emptied.contains(dir) => return Ok(()),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => return Ok(()),
            entries => entries?,
        };
        let is_shared = SHARED_DIRS.iter().any(|shared| dir == Path::new(shared));
        for entry in entries.flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with(start)) {
            let (source, path) = (entry.path(), dir.join(entry.file_name()));
            let (Ok(found), place) = (entry.metadata(), self.place(&path)) else { continue };
            if self.made.contains(&path) {
                let is_real = place.symlink_metadata()?.is_dir() && self.binds.iter().all(|bind| bind.place != place);
                if found.is_dir() && is_real {
                    self.merge(&source, &path, "")?;
                }
                continue;
            }
            match () {
                () if self.top.parent() == Some(&source) || (is_shared && !found.is_dir()) => continue,
                () if found.is_symlink() => self.link(&fs::read_link(&source)?, &path)?,
                () if !found.is_dir() && !found.is_file() => continue,
                () if found.is_file() && found.len() < BIND_FROM && found.mode() & 0o004 != 0 => {
                    _ = fs::copy(&source, &place)?
                }
                () if !self.is_mounted => symlink(&source, &place)?,
                () => {
                    if found.is_dir() { fs::create_dir(&place) } else { fs::write(&place, "") }?;
                    let is_writable = ["/dev", "/proc"].iter().any(|special| path == Path::new(special));
                    self.binds.push(Bind { source, place, is_writable });
                }
            }
            self.made.insert(path);
        }
        Ok(())
    }
}

/// A build can leave directories that may not be emptied as they are, and even root can lack the right to override that.
impl Drop for View {
    fn drop(&mut self) {
        for entry in walkdir::WalkDir::new(&self.top).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
            let _ = lchown(entry.path(), sandbox::is_root().then_some(0), None);
            let dir = fs::OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW).open(entry.path());
            let _ = dir.and_then(|dir| dir.set_permissions(Permissions::from_mode(0o700)));
        }
    }
}
