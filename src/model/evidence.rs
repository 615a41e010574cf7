//! Traces that headers leave in a compiled module.

/// The `.modinfo` tag that a build with modcheck's settings leaves. Up to its first `/../`, its value is the directory
/// in which the compiler found a provider's main header.
pub const HEADERS_TAG: &str = "modcheck_headers";

/// Where a `WARN` or `BUG` that was compiled into a module is written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WarnSite {
    /// The path as the compiler saw it, on the machine that built the module.
    pub file: String,
    pub line: u32,
}
