//! The only reader of the disk: the root, its kernels, depmod's order, provider stacks, live state and DKMS.

pub mod build;
pub mod choice;
pub mod devel;
pub mod dkms;
pub mod evidence;
pub mod file;
pub mod gate;
pub mod hardware;
pub mod initramfs;
pub mod inputs;
pub mod inventory;
pub mod kernel_files;
pub mod keys;
pub mod live;
pub mod log;
pub mod machine;
pub mod module_file;
pub mod packages;
pub mod providers;
pub mod reports;
pub mod root;
pub mod settings;
pub mod snapshot;
pub mod source;
pub mod stack;
pub mod target;
