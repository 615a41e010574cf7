//! Whether a kernel boots at all, and whether its package manager can go on.

pub mod causes;
pub mod kernel;
pub mod stuck;
pub mod upgrade;
