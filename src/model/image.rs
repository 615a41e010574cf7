//! What a kernel image tells about itself.

use super::arch::Arch;
use super::symbol_table::SymbolTable;

#[derive(Clone, Debug)]
pub struct ImageFacts {
    /// Every export of the kernel proper, owned by `vmlinux`.
    pub exports: SymbolTable,
    pub vermagic: Option<String>,
    pub arch: Option<Arch>,
    /// The configuration, where `CONFIG_IKCONFIG` built it in.
    pub config: Option<String>,
}
