//! Bytes in, model out. Nothing here touches the disk.

pub mod compression;
