//! The source uses something that the kernel has changed.

use super::BuildRemedy;
use crate::model::Name;
use crate::model::api_change::{ChangeKind, When};

#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantNames)]
pub enum KernelApi {
    /// With the compiler's "did you mean".
    Changed(Box<Changed>, Option<Name>),
    NameTaken {
        name: Name,
        header: String,
    },
    /// For one of the causes that have a code of their own.
    Modpost,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Changed {
    /// An identifier, `struct.member` or a header's path.
    pub name: Name,
    pub kind: ChangeKind,
    /// The table's dates for it, oldest first.
    pub when: Vec<When>,
    /// The failing kernel's number is below those dates.
    pub is_early: bool,
    pub replacement: Option<Name>,
    /// How the replacement differs.
    pub differs: Option<&'static str>,
    /// What an older kernel's headers have, where they differ.
    pub before: Option<Sighting>,
    /// What the failing kernel's headers have.
    pub now: Option<Sighting>,
}

/// What one kernel's headers have of a name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sighting {
    pub kernel: String,
    /// None if they lack it.
    pub header: Option<String>,
    pub declaration: Option<String>,
}

impl KernelApi {
    /// Only another release or an edit mends these.
    pub(super) fn remedy(&self) -> Option<BuildRemedy> {
        None
    }
}
