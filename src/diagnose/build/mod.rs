//! Whether DKMS or akmods will give a kernel a package's modules. Nothing here runs a program.

mod exclusion;
pub mod missing;
pub mod outlook;
mod prerequisites;
pub mod setup;
mod source;
mod trial;
