//! Bytes in, model out. Nothing here touches the disk.

pub mod compression;
pub mod image;
mod sections;
pub mod signature;
