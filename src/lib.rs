//! Tells whether a Linux kernel module will load and work on a given kernel.

pub mod formats;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
pub mod knowledge;
pub mod loader;
pub mod model;
pub mod system;
