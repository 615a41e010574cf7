//! Why a DKMS or akmods package has no modules for a kernel.

use crate::model::Name;
use crate::model::finding::{Code, Reason};
use crate::system::machine::toolchain::Tool;

#[derive(Clone)]
pub enum Package {
    /// Its `dkms.conf` keeps it from this kernel, or may.
    Excluded(Exclusion),
    Headers(HeadersFault),
    NoTool(Tool),
    /// Major versions of gcc.
    OtherCompiler {
        installed: u32,
        of_kernel: u32,
    },
    /// `dkms status` shows it with no build for the kernel, or with one that is not installed.
    NotInstalled {
        is_built: bool,
    },
    /// DKMS still lists it, and has this version installed.
    Superseded(Name),
}

#[derive(Clone)]
pub struct Exclusion {
    pub setting: Setting,
    /// The setting's value or, of a list of options, the one that the kernel does not meet.
    pub value: String,
    pub doubt: Option<Doubt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter, strum::IntoStaticStr)]
pub enum Setting {
    /// The kernel has the module itself.
    #[strum(serialize = "OBSOLETE_BY")]
    ObsoleteBy,
    #[strum(serialize = "BUILD_EXCLUSIVE_KERNEL")]
    Kernel,
    #[strum(serialize = "BUILD_EXCLUSIVE_KERNEL_MIN")]
    KernelMin,
    #[strum(serialize = "BUILD_EXCLUSIVE_KERNEL_MAX")]
    KernelMax,
    #[strum(serialize = "BUILD_EXCLUSIVE_ARCH")]
    Arch,
    #[strum(serialize = "BUILD_EXCLUSIVE_CONFIG")]
    Config,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// Only a run of `dkms.conf` would show the value.
    NeedsRun,
    /// The installed dkms does not know the setting, and builds anyway.
    OldDkms,
}

#[derive(Clone)]
pub enum HeadersFault {
    Absent,
    /// The kernel came as packages, and its headers' was not among them.
    NotGiven,
    Lacks(String),
    OtherRelease(String),
    /// This `Module.symvers` disagrees with the kernel's modules.
    OtherBuild(String),
}

impl Package {
    pub fn code(&self) -> Code {
        match self {
            Package::Excluded(_) | Package::NotInstalled { .. } => Code::ModuleMissing,
            Package::Superseded(_) => Code::StaleCopy,
            Package::Headers(HeadersFault::NotGiven) => Code::EvidenceMissing,
            Package::Headers(_) | Package::NoTool(_) | Package::OtherCompiler { .. } => Code::BuildFailed,
        }
    }

    pub fn reason(&self) -> Reason {
        match self {
            Package::NotInstalled { .. } | Package::Superseded(_) => Reason::DkmsState,
            Package::Excluded(_) => Reason::UnsupportedKernel,
            Package::Headers(_) => Reason::Headers,
            Package::NoTool(_) | Package::OtherCompiler { .. } => Reason::Toolchain,
        }
    }
}
