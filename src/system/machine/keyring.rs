//! A set of keys that a kernel has been given.

use crate::formats::signature::Certificate;
use crate::model::error::Error;

#[derive(Clone, Default)]
pub struct Keyring {
    pub certificates: Vec<Certificate>,
    /// Keys that are there, and that do not count.
    pub rejected: Vec<(Certificate, KeyFault)>,
    /// Why there may be more keys than these.
    pub unread: Vec<Error>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyFault {
    Revoked,
    NotForCodeSigning,
}
