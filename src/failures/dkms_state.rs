//! What DKMS has, lacks or is told keeps it from building or installing a package.

use super::Counts::Always;
use super::Quote::Match;
use super::{BuildRemedy, Form, is};
use crate::model::Name;
use crate::model::finding::Code;
use crate::model::package::PackageId;

#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantNames)]
pub enum DkmsState {
    /// DKMS lists a package whose source is gone. With its directory in DKMS's tree, once that is known.
    NoSource(Option<String>),
    /// DKMS was asked for a package that is not in this directory.
    NoSourceDir(String),
    AlreadyAdded,
    /// It has no build for the kernel, or one that is not installed.
    NotInstalled {
        is_built: bool,
    },
    /// An old dkms does not look for that setting in `/etc/dkms`.
    NoAutoinstall {
        can_override: bool,
    },
    /// By `/etc/dkms/no-autoinstall`.
    AutoinstallDisabled,
    /// DKMS gives up on every package at this version, which has lost its source, and has this directory.
    StoppedByLostSource(PackageId, String),
    /// It gives up on every package at this one's `dkms.conf`.
    StoppedByBadConf(PackageId),
    /// DKMS packages that must be built first.
    Needs(String),
    /// DKMS goes by the alphabet, and will build it before this provider.
    BuiltTooEarly(Name),
    /// The kernel's own copy of this module has a later version, so DKMS does not install the build.
    KeepsInTree(Name),
    /// DKMS still lists it, and has this version installed.
    Superseded(Name),
    /// The kernel that lacks its headers is older than this one, which runs.
    OldKernel(Name),
}

pub const FORMS: &[Form] =
    &[("module source ^directory. Directory: {path} does not exist", Always, Match, |found, _| {
        is(DkmsState::NoSourceDir(found.text(0).into()))
    })];

impl DkmsState {
    pub(super) fn remedy(&self) -> Option<BuildRemedy> {
        use DkmsState::*;
        Some(match self {
            NoSource(dir) => BuildRemedy::Forget { dir: dir.clone()?, is_another: false },
            StoppedByLostSource(_, dir) => BuildRemedy::Forget { dir: dir.clone(), is_another: true },
            NotInstalled { .. } | NoAutoinstall { .. } | AutoinstallDisabled | StoppedByBadConf(_) => {
                BuildRemedy::DkmsInstall
            }
            NoSourceDir(_) | AlreadyAdded | Needs(_) | BuiltTooEarly(_) | Superseded(_) | OldKernel(_)
            | KeepsInTree(_) => return None,
        })
    }

    pub(super) fn code(&self) -> Code {
        use DkmsState::*;
        match self {
            NotInstalled { .. } | NoAutoinstall { .. } | AutoinstallDisabled => Code::ModuleMissing,
            StoppedByLostSource(..) | StoppedByBadConf(_) | KeepsInTree(_) => Code::ModuleMissing,
            Superseded(_) => Code::StaleCopy,
            NoSource(_) | NoSourceDir(_) | AlreadyAdded | Needs(_) | BuiltTooEarly(_) | OldKernel(_) => {
                Code::BuildFailed
            }
        }
    }
}
