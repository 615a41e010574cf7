//! Reads one kernel's headers, so that names can be looked up in them.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rayon::prelude::*;

use super::devel::Trees;
use crate::formats::c_header::{HeaderSet, SIZE_LIMIT, include_name};
use crate::model::Set;
use crate::model::arch::Arch;
use crate::model::probe::Probe;
use crate::model::release::Release;
use crate::system::io::file::{self, Bytes};
use crate::system::io::root::{Kind, Root};
use crate::system::machine::Machine;

/// How deep directories are followed below `include`. The kernel's go half as deep.
const DEPTH_LIMIT: usize = 12;

/// How many older kernels' headers are compared, at most. Each takes a reading of them all.
const OLDER_LIMIT: usize = 3;

pub type KernelHeaders = HeaderSet<Bytes>;

/// One kernel's headers, which are read when they are first needed.
pub struct InstalledHeaders {
    pub release: String,
    root: Root,
    directories: Vec<String>,
    arch: &'static str,
    headers: OnceLock<KernelHeaders>,
}

impl InstalledHeaders {
    pub fn read(&self) -> &KernelHeaders {
        self.headers.get_or_init(|| read(&self.root, &self.directories, self.arch))
    }
}

/// A kernel's headers, and then older kernels', newest first. There are none if it has none itself.
pub fn with_older(machine: &Machine, release: &Release, arch: Option<Arch>) -> Vec<InstalledHeaders> {
    let arch = match arch.and_then(Arch::uname).unwrap_or(std::env::consts::ARCH) {
        "x86_64" | "i686" => "x86",
        "aarch64" => "arm64",
        "armv7l" => "arm",
        "ppc64le" | "ppc64" | "powerpc64" => "powerpc",
        "s390x" => "s390",
        "riscv64" => "riscv",
        "loongarch64" => "loongarch",
        other => other,
    };
    let of = |release: &Release| {
        let (root, release) = (machine.root.clone(), release.as_str());
        let trees = Trees { root, values: machine.kernel_values(release), modules_dir: machine.modules_dir(release) };
        let directories: Vec<String> = trees.of_kernel().into_iter().map(|tree| tree.path).collect();
        let (release, headers) = (release.to_owned(), OnceLock::new());
        (!directories.is_empty()).then_some(InstalledHeaders { release, root: trees.root, directories, arch, headers })
    };
    let Some(own) = of(release) else { return Vec::new() };
    let mut older = machine.releases_with_headers_too();
    older.retain(|other| other < release);
    older.sort();
    [own].into_iter().chain(older.iter().rev().filter_map(of).take(OLDER_LIMIT)).collect()
}

/// Reads the headers in a kernel's `build` and `source` directories. `arch` is a directory in `arch/`, such as `x86`.
/// Reading costs far more than a lookup, so keep the result.
fn read(root: &Root, directories: &[String], arch: &str) -> KernelHeaders {
    let mut walk = Walk { root, arch, seen: Set::default(), headers: Vec::new(), is_whole: true };
    for directory in directories {
        for top in ["include".to_owned(), format!("arch/{arch}/include")] {
            walk.follow(&Path::new(directory).join(&top), &top, 0);
        }
    }
    let read =
        |(name, path): &(String, PathBuf)| Some((name.clone(), root.read_resolved(path, SIZE_LIMIT as u64).ok()?));
    let files: Vec<_> = walk.headers.par_iter().filter_map(read).collect();
    // Debian and SUSE keep the generated headers apart, and either half alone would make the other's names look gone.
    let has = |header: &str| files.iter().any(|(name, _)| name == header);
    let is_whole =
        walk.is_whole && files.len() == walk.headers.len() && has("linux/module.h") && has("linux/version.h");
    HeaderSet::new(files, is_whole)
}

struct Walk<'a> {
    root: &'a Root,
    arch: &'a str,
    /// Ubuntu's trees link to each other, and `build` may be `source`.
    seen: Set<PathBuf>,
    /// The name to include, and the resolved path.
    headers: Vec<(String, PathBuf)>,
    is_whole: bool,
}

impl Walk<'_> {
    /// Adds what is at a path that may hold links. `inside` is its place in the kernel's tree.
    fn follow(&mut self, path: &Path, inside: &str, depth: usize) {
        match self.root.probe(path) {
            Probe::Found(resolved) if self.root.is_dir(&resolved) => self.add_directory(resolved, inside, depth),
            Probe::Found(resolved) => self.add_file(resolved, inside),
            Probe::Absent => {}
            Probe::Unknown(_) => self.is_whole = false,
        }
    }

    fn add_directory(&mut self, resolved: PathBuf, inside: &str, depth: usize) {
        if inside == "include/config" || !self.seen.insert(resolved.clone()) {
            return;
        }
        let entries = file::probe(&resolved, self.root.entries(&resolved)).found().filter(|_| depth < DEPTH_LIMIT);
        self.is_whole &= entries.is_some();
        for (name, kind) in entries.unwrap_or_default() {
            let (path, inside) = (resolved.join(&name), format!("{inside}/{}", name.display()));
            match kind {
                Kind::File => self.add_file(path, &inside),
                Kind::Dir => self.add_directory(path, &inside, depth + 1),
                Kind::Link => self.follow(&path, &inside, depth + 1),
            }
        }
    }

    fn add_file(&mut self, resolved: PathBuf, inside: &str) {
        if let Some(name) = include_name(inside, self.arch).filter(|_| self.seen.insert(resolved.clone())) {
            self.headers.push((name.to_owned(), resolved));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::declaration::Lookup;
    use crate::system::io::root::Node;

    fn root() -> Root {
        let files = [
            ("/common/include/linux/module.h", "int toy_add(int a);\nstruct toy { int size; };"),
            ("/common/include/asm-generic/toy.h", ""),
            ("/common/arch/arm/include/asm/other.h", "int on_arm;"),
            ("/own/include/generated/uapi/linux/version.h", ""),
            ("/own/arch/x86/include/generated/asm/toy.h", ""),
        ];
        let links = [("/own/include/linux", "../../common/include/linux"), ("/common/include/linux/loop", "..")];
        let files = files.map(|(path, text)| (path.into(), Node::File(text.as_bytes().to_vec().into())));
        Root::in_memory(files.into_iter().chain(links.map(|(path, to)| (path.into(), Node::Link(to.into())))))
    }

    #[test]
    fn both_halves_of_a_tree_are_read_once_for_one_architecture() {
        let headers = read(&root(), &["/common".into(), "/own".into()], "x86");
        let found = headers.declarations("toy_add");
        assert_eq!(found.declarations().iter().map(|(header, _)| header).collect::<Vec<_>>(), ["linux/module.h"]);
        assert_eq!(headers.member("toy", "size").declarations()[0].1.line, 2);
        assert_eq!(headers.declarations("on_arm"), Lookup::Absent);
        assert_eq!(headers.headers_named("linux/toy.h"), ["asm-generic/toy.h", "asm/toy.h"]);
    }

    #[test]
    fn nothing_is_absent_from_half_a_tree() {
        let headers = read(&root(), &["/common".into(), "/missing".into()], "x86");
        assert!(!headers.is_whole());
        assert_eq!(headers.declarations("toy_remove"), Lookup::Unknown);
    }
}
