//! Black-box tests: each runs the binary on a miniature root. They form one crate so that it links once.

#[allow(dead_code, unused_imports)]
mod support;

mod bad_input;
mod build;
mod causes;
mod depmod;
mod discovery;
mod dummies;
mod example;
mod explain;
mod fixes;
mod fixtures;
mod header_mix;
mod in_use;
mod loader_rules;
mod modprobe;
mod no_headers;
mod odd_files;
mod odd_text;
mod options;
mod records;
mod replay;
mod saved_forms;
mod scan;
mod sets;
mod signatures;
mod stale_copies;
mod table_formats;
mod terminal;
