//! Packages, and the files in them or in an initramfs.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Package {
    pub name: String,
    /// Debian's `Version`, or RPM's version and release joined by a dash.
    pub version: String,
    /// The wanted members, sorted by path.
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// Absolute, with no empty, `.` or `..` part.
    pub path: String,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// A file, or a hard link to one.
    File(Vec<u8>),
    /// A symbolic link's target, as it is written.
    Link(String),
}
