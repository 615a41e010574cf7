//! What is wrong with a kernel as a whole.

use crate::model::Name;
use crate::model::error::Error;
use crate::model::finding::Code;
use crate::model::package::PackageId;

#[derive(Clone)]
pub enum Boot {
    Stuck(Box<Stuck>),
    /// With the package that had it.
    NoImage(Option<String>),
    /// With what the root file system needs from it, if that is known.
    NoInitramfs(Vec<Name>),
    CutInitramfs(String),
    /// `is_stale` if it was made before they were installed.
    InitramfsLacks {
        image: String,
        modules: Vec<Name>,
        is_stale: bool,
    },
    Unreadable(Error),
    NoRoom(Room),
    /// Another kernel that boots, if there is one.
    Fallback(Option<String>),
    /// The transaction removes the last kernel that is known to boot.
    LastRemoved {
        packages: Vec<String>,
        brings_another: bool,
    },
}

#[derive(Clone)]
pub struct Room {
    pub free: u64,
    pub needed: u64,
    /// The packages of the kernels that are older than the running one, if that boots.
    pub spare: Vec<String>,
}

/// What dpkg has begun to install, and has not finished.
#[derive(Clone)]
pub struct Stuck {
    /// The kernel that it is about.
    pub kernel: String,
    pub packages: Vec<String>,
    /// Those of them that are not even unpacked.
    pub half_installed: Vec<String>,
    /// Whether a package's script has run, and failed.
    pub has_failed: bool,
    /// What DKMS will try to build at the next attempt.
    pub unbuilt: Vec<Unbuilt>,
    /// A package of a source for DKMS is among them. Its upgrade has taken its modules from every kernel.
    pub has_source: bool,
    pub no_room: Option<Room>,
    pub way_back: Option<WayBack>,
}

#[derive(Clone)]
pub struct Unbuilt {
    pub id: PackageId,
    /// Whether it is known to fail again.
    pub fails: bool,
    pub need: Need,
    /// dpkg's package of its source.
    pub owner: Option<String>,
    /// Every version that DKMS has, since it would go on to an older one.
    pub versions: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Unused,
    /// As in a chroot, whose `/proc` is another system's.
    Unknown,
    InUse,
    /// By the root file system.
    Vital,
}

/// The removal of a kernel, in favor of another that boots.
#[derive(Clone)]
pub struct WayBack {
    pub to: String,
    pub packages: Vec<String>,
    /// They depend on the others, and so go too.
    pub meta_packages: Vec<String>,
}

impl Boot {
    pub fn code(&self) -> Code {
        match self {
            Boot::Stuck(_) => Code::NotConfigured,
            Boot::NoImage(_) | Boot::NoInitramfs(_) | Boot::CutInitramfs(_) | Boot::InitramfsLacks { .. } => {
                Code::NotBootable
            }
            Boot::Unreadable(_) => Code::EvidenceMissing,
            Boot::NoRoom(_) => Code::BootFull,
            Boot::Fallback(_) | Boot::LastRemoved { .. } => Code::FallbackKernel,
        }
    }
}

impl Stuck {
    pub fn failing(&self) -> impl Iterator<Item = &Unbuilt> {
        self.unbuilt.iter().filter(|package| package.fails)
    }
}
