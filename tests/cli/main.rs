//! Black-box tests: each runs the binary on a miniature root. They form one crate so that it links once.

#[allow(dead_code, unused_imports)]
mod support;

mod explain;
mod fixtures;
mod records;
