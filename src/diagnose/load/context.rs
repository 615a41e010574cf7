//! What a set of modules is checked against, and for when.

use std::sync::{Arc, OnceLock};

use super::resolve::Resolver;
use crate::formats::btf::Base;
use crate::model::{Map, Name};
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::target::Target;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub time: LoadTime,
    /// Verify the signatures of the kernel's own untouched modules too, where it does not require them.
    pub verify_signatures: bool,
    /// Explain a CRC mismatch by the structures that differ.
    pub explain_types: bool,
}

/// Copies that are loaded, or in the initramfs, matter differently to each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LoadTime {
    #[default]
    Now,
    /// Whenever modprobe takes all that is under it from the disk, by depmod's index as it is.
    AsInstalled,
    /// The same once depmod has run, as it does after an install.
    OnDisk,
    NextBoot,
}

pub struct Context<'t> {
    pub target: &'t Target,
    pub options: Options,
    pub resolver: Resolver<'t>,
    /// The modules that the next boot will load, each with its place in the order.
    pub boot_order: Map<Name, usize>,
    kernel_types: [OnceLock<Option<Base<'t>>>; 2],
}

impl<'t> Context<'t> {
    /// The modules of `set` provide for each other, in place of any installed under their names.
    pub fn new(target: &'t Target, options: Options, set: Vec<Arc<ModuleFile>>) -> Context<'t> {
        let resolver = Resolver::new(target, set);
        Context { target, options, resolver, boot_order: Map::default(), kernel_types: Default::default() }
    }

    /// The kernel's BTF. The image is unpacked for it only if it may `unpack`.
    pub fn kernel_types(&self, unpack: bool) -> Option<&Base<'t>> {
        let parsed = |unpack: bool| {
            self.kernel_types[usize::from(unpack)].get_or_init(|| Base::parse(self.target.btf(unpack)?).ok()).as_ref()
        };
        parsed(false).or_else(|| unpack.then(|| parsed(true))?)
    }
}
