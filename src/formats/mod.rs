//! Bytes in, model out. Nothing here touches the disk.

pub mod btf;
pub mod compression;
pub mod dwarf;
pub mod image;
pub mod kbuild_cmd;
mod sections;
pub mod signature;
pub mod warn_sites;
mod archive;
pub mod initramfs;
pub mod package;
