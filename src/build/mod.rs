//! Modules' packages and their builds: in a sandbox for a trial, and in place for `modcheck build`.

pub mod added;
pub mod in_place;
pub mod recipe;
pub mod source_files;
pub mod trial;
pub mod upgrade;
