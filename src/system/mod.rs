//! The only reader of the disk: the machine, its kernels and packages, DKMS's tree, and snapshots.

pub mod dkms;
pub mod inputs;
pub mod io;
pub mod kernel;
pub mod machine;
pub mod packages;
pub mod snapshot;
pub mod source;
