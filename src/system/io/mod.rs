//! Files, processes and signals, with nothing of kernels in them.

pub mod file;
pub mod interrupt;
pub mod log;
pub mod places;
pub mod process;
pub mod reports;
pub mod root;
pub mod scratch;
pub mod supervisor;
