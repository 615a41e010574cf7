//! A kernel that is checked away from its machine.
//!
//! A snapshot is a miniature of the machine's root, so that discovery runs on it unchanged. A test compares the two.

mod machine_config;
mod modules;
mod writer;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::writer::SnapshotWriter;
use super::io::file::{self, TABLE_LIMIT, unreadable};
use super::io::root::{Node, Root};
use super::kernel::target::Target;
use super::machine::keyring::Keyring;
use super::machine::usage::Usage;
use super::machine::{Machine, SavedKernel};
use crate::formats::snapshot::{self, SavedImage, SavedKeys, Snapshot};
use crate::formats::symvers::{self, Columns};
use crate::model::error::{Error, Result};
use crate::model::image::ImageFacts;
use crate::model::release::Release;

pub fn open(path: &Path) -> Result<(Machine, Release)> {
    let bytes = file::read(path, TABLE_LIMIT).map_err(|error| unreadable(path, &error))?;
    if !snapshot::is_snapshot(&bytes) {
        return Err(Error::at(path, "is neither a snapshot nor a kernel package; a symbol table goes with --symvers"));
    }
    let Snapshot { head, modules, btf } = snapshot::read(&bytes).map_err(|error| error.in_file(path))?;
    let nodes = (head.folders.into_iter().map(|path| (path, Node::Dir)))
        .chain(head.links.into_iter().map(|(path, target)| (path, Node::Link(target.into()))))
        .chain(head.files.into_iter().map(|(path, text)| (path, Node::File(text.into_bytes().into()))))
        .chain(modules.into_iter().map(|(path, module)| (path, Node::Module(Arc::new(module)))));
    let image = match head.image.unwrap_or_else(|| Err("the snapshot holds no image".to_owned())) {
        Ok(SavedImage { exports, vermagic, arch }) => {
            let exports = symvers::parse(&exports).map_err(|error| error.in_file(path))?;
            Ok(ImageFacts { exports, vermagic, arch, config: None })
        }
        Err(reason) => Err(Error::new(reason)),
    };
    let keyring = |keys: SavedKeys| Keyring {
        certificates: keys.certificates,
        rejected: Vec::new(),
        unread: keys.unread.into_iter().map(Error::new).collect(),
    };
    let mut machine = Machine::new(Root::in_memory(nodes.map(|(path, node)| (PathBuf::from(path), node))));
    machine.saved = Some(SavedKernel {
        image,
        btf: btf.into(),
        built_in_keys: keyring(head.built_in_keys),
        enrolled_keys: keyring(head.enrolled_keys),
        signing_key: head.signing_key,
        kmod_defers: head.kmod_defers,
        in_use: head.in_use,
    });
    Ok((machine, Release::new(head.kernel)))
}

pub fn take(target: &Target) -> Result<Vec<u8>> {
    // What cannot be seen may change any verdict, and a snapshot has no way to say so later.
    let (machine, usage) = (&target.machine, Usage::of(target));
    let unread = [
        &target.inventory.unreadable,
        &target.unread_policy,
        &machine.modprobe().unread,
        &machine.dkms().unread,
        &usage.unread,
    ];
    if let Some(error) = unread.into_iter().flatten().next() {
        return Err(Error::new(format!("{error}, so the snapshot would be incomplete")));
    }
    let mut writer = SnapshotWriter::new(target.root());
    machine_config::keep(target, &mut writer);
    modules::keep(target, &mut writer)?;

    let mut snapshot = writer.snapshot;
    let keys = |keyring: &Keyring| SavedKeys {
        certificates: keyring.certificates.clone(),
        unread: keyring.unread.iter().map(Error::to_string).collect(),
    };
    let image = |facts: ImageFacts| SavedImage {
        exports: symvers::write(&facts.exports, Columns::NamespaceLast),
        vermagic: facts.vermagic,
        arch: facts.arch,
    };
    let read_image = || target.image.facts().map(image).map_err(|error| error.to_string());
    snapshot.head.kernel.clone_from(&target.name);
    snapshot.head.image = target.exports.table().is_none().then(read_image);
    snapshot.head.signing_key = Some(target.keys.for_signing());
    snapshot.head.kmod_defers = machine.kmod_defers_to_kernel();
    snapshot.head.in_use = usage.reasons.into_keys().collect();
    snapshot.head.built_in_keys = keys(target.keys.built_in());
    snapshot.head.enrolled_keys = keys(target.keys.enrolled());
    let has_btf = |copy| target.inventory.open(copy).is_ok_and(|file| file.module.has_btf);
    if target.config.as_ref().is_none_or(|config| config.enabled("DEBUG_INFO_BTF_MODULES"))
        || target.inventory.all_selected().any(has_btf)
    {
        snapshot.btf = target.btf(true).unwrap_or_default().to_vec();
    }
    snapshot::write(&snapshot).map_err(Error::new)
}

/// Fails if the path holds something that is not ours to replace.
pub fn check_destination(path: &Path) -> Result<()> {
    match file::read(path, u64::MAX - 1) {
        Ok(bytes) if bytes.is_empty() || snapshot::is_snapshot(&bytes) => Ok(()),
        Ok(_) => Err(Error::at(path, "exists and is not a snapshot, so it was left alone")),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(unreadable(path, &error)),
    }
}

/// A reader sees the old file or the new one, and never a part. A link is written through.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mut builder = tempfile::Builder::new();
        builder.permissions(PermissionsExt::from_mode(0o666));
        let mut file = builder.tempfile_in(path.parent().unwrap_or(&path))?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error: std::io::Error| unreadable(path, &error))
}
