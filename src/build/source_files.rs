//! Reads the C files and the makefiles of a package's source.

use std::path::Path;

use rayon::prelude::*;

use crate::formats::c_source::{File, Makefiles};
use crate::system::dkms::source::SourceTree;
use crate::system::io::file::TEXT_LIMIT;
use crate::system::io::root::Kind;

/// The most that is read of one package, in bytes and in levels of directories. A larger one is seen in part.
const MOST_BYTES: u64 = 32 << 20;
const DEEPEST: usize = 16;

pub fn read(source: &SourceTree) -> Vec<File> {
    let root = &source.root;
    let Ok(top) = root.resolve(&source.dir) else { return Vec::new() };
    let (mut pending, mut paths) = (vec![(top.clone(), 0)], Vec::new());
    while let Some((dir, depth)) = pending.pop() {
        for (name, kind) in root.entries(&dir).unwrap_or_default() {
            let (path, name) = (dir.join(&name), name.to_string_lossy());
            match kind {
                Kind::Dir if depth < DEEPEST && !name.starts_with('.') => pending.push((path, depth + 1)),
                _ if name.ends_with(".mod.c") => {}
                _ if name.ends_with(".c") || name.ends_with(".h") || Makefiles::is_one(&name) => paths.push(path),
                _ => {}
            }
        }
    }
    // What the package declares for itself is in its headers, so those are never what is left out.
    paths.sort_by_cached_key(|path| (path.extension().is_some_and(|it| it == "c"), path.clone()));
    let mut total = 0;
    paths.retain(|path| {
        total += root.stat(path).map_or(0, |stat| stat.size);
        total <= MOST_BYTES
    });
    let file = |path: &Path| {
        Some((
            path.strip_prefix(&top).ok()?.display().to_string(),
            root.read(path, TEXT_LIMIT).ok()?.text().into_owned(),
        ))
    };
    paths.par_iter().filter_map(|path| file(path)).collect()
}
