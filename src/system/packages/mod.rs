//! The distribution's packages: their archives, and the database of those that are installed.

pub mod archives;
pub mod dpkg;
pub mod file_lists;
