//! Copies single paths of a root into a snapshot, with the links that lead to them.

use std::path::Path;

use crate::formats::snapshot::Snapshot;
use crate::system::io::file::TABLE_LIMIT;
use crate::system::io::root::Root;

/// No real tree of headers is as deep. One whose links loop would be endless.
const DEEPEST_TREE: usize = 4;

pub struct SnapshotWriter<'r> {
    root: &'r Root,
    pub snapshot: Snapshot,
}

impl<'r> SnapshotWriter<'r> {
    pub fn new(root: &'r Root) -> SnapshotWriter<'r> {
        SnapshotWriter { root, snapshot: Snapshot::default() }
    }

    /// Keeps the links on the way to a path, even if they lead nowhere, and gives the place where they end.
    pub fn follow(&mut self, path: &str) -> Option<String> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let links = &mut self.snapshot.head.links;
        let resolved = self.root.trace(Path::new(path), &mut |link, target| _ = links.insert(text(link), text(target)));
        Some(text(&resolved.ok()?))
    }

    /// Keeps that something is there, and nothing of what it holds.
    pub fn presence(&mut self, path: &str) {
        let Some(resolved) = self.follow(path) else { return };
        match self.root.is_dir(&resolved) {
            true => _ = self.snapshot.head.folders.insert(resolved),
            false => _ = self.snapshot.head.files.entry(resolved).or_default(),
        }
    }

    /// Keeps what `reduce` makes of a text file.
    pub fn reduced(&mut self, path: &str, reduce: impl FnOnce(&str) -> String) {
        let Some(bytes) = self.root.read(path, TABLE_LIMIT).ok().and_then(|raw| raw.decoded(TABLE_LIMIT).ok()) else {
            return;
        };
        let resolved = self.follow(path);
        self.snapshot.head.files.extend(resolved.map(|resolved| (resolved, reduce(&bytes.text()))));
    }

    pub fn whole(&mut self, path: &str) {
        self.reduced(path, str::to_owned);
    }

    pub fn lines(&mut self, path: &str, is_wanted: impl Fn(&str) -> bool) {
        self.reduced(path, |text| {
            text.lines().filter(|line| is_wanted(line.trim())).flat_map(|line| [line, "\n"]).collect()
        });
    }

    pub fn headers(&mut self, dir: &str) {
        self.headers_to_depth(dir, DEEPEST_TREE);
    }

    fn headers_to_depth(&mut self, dir: &str, depth: usize) {
        for name in self.root.names(dir) {
            match name.ends_with(".h") {
                true => self.whole(&format!("{dir}/{name}")),
                false if depth > 0 => self.headers_to_depth(&format!("{dir}/{name}"), depth - 1),
                false => {}
            }
        }
    }

    /// Adds a file that says in few words what the machine has in others.
    pub fn invent(&mut self, path: &str, text: String) {
        self.snapshot.head.files.insert(path.to_owned(), text);
    }
}
