//! A kernel module's ELF file.
//!
//! Damage is part of the answer, not an error: the kernel has a refusal for each kind, so each becomes a [`Fault`].

mod exports;
mod relocations;
mod sections;
mod symbols;
mod versions;

use object::Endianness;
use object::elf::{ELFMAG, ET_REL, FileHeader32, FileHeader64};
use object::read::elf::FileHeader;

use self::sections::Elf;
use self::symbols::Symbols;
use self::versions::Versions;
use crate::model::Name;
use crate::model::arch::Arch;
use crate::model::export::MODULE_LAYOUT;
use crate::model::module::{Fault, Module};

const THIS_MODULE: &str = ".gnu.linkonce.this_module";
const SIGNATURE_MARKER: &[u8] = b"~Module signature appended~\n";

/// Reads an uncompressed module, as far as its damage allows.
pub fn parse(bytes: &[u8]) -> Module {
    let mut module = Module { is_signed: bytes.ends_with(SIGNATURE_MARKER), ..Module::default() };
    let stopped = match bytes {
        _ if !bytes.starts_with(&ELFMAG) => {
            let was_a_module = bytes.contains(&0) && memchr::memmem::find(bytes, THIS_MODULE.as_bytes()).is_some();
            Err(if was_a_module { Fault::NotElf } else { Fault::NotAModule })
        }
        [_, _, _, _, 1, ..] => read::<FileHeader32<Endianness>>(bytes, &mut module),
        _ => read::<FileHeader64<Endianness>>(bytes, &mut module),
    };
    module.faults.extend(stopped.err());
    module
}

/// Fills in `module`. The error is a fault past which nothing can be read.
fn read<E: FileHeader<Endian = Endianness>>(bytes: &[u8], module: &mut Module) -> Result<(), Fault> {
    let (header, _) = object::from_bytes::<E>(bytes).map_err(|()| Fault::ShortHeader { length: bytes.len() as u64 })?;
    let endian = if bytes[5] == 2 { Endianness::Big } else { Endianness::Little };
    let arch = Arch { machine: header.e_machine(endian).0, is_64: E::is_type_64_sized(), big_endian: bytes[5] == 2 };
    module.arch = Some(arch);
    module.elf_flags = header.e_flags(endian).0;
    if header.e_type(endian) != ET_REL {
        module.faults.push(Fault::NotRelocatable { kind: header.e_type(endian).0 });
    }

    let elf = Elf::parse(bytes, header, endian, arch)?;
    if elf.section(".modinfo").is_none() && elf.section(THIS_MODULE).is_none() {
        return Err(Fault::NotAModule);
    }
    read_identity(&elf, module);
    module.build_id = elf.build_id();
    module.has_btf = elf.section(".BTF").is_some_and(|section| !section.data.is_empty());
    module.has_dwarf = elf.section(".debug_info").is_some();

    let symbols = Symbols::parse(&elf)?;
    let versions = Versions::parse(&elf, &mut module.faults);
    module.has_versions = versions.has_basic;
    module.has_extended_versions = versions.has_extended;
    module.layout = versions.of(MODULE_LAYOUT.as_bytes());
    module.faults.extend(elf.layout_faults());
    module.imports = symbols.imports(&versions, &mut module.faults);
    module.faults.extend(relocations::first_fault(&elf, &symbols));
    module.has_export_flags = elf.section("__kflagstab").is_some();
    module.exports = exports::read(&elf, &symbols)?;
    Ok(())
}

/// Reads the tags, and the name and size of `struct module`.
fn read_identity<E: FileHeader<Endian = Endianness>>(elf: &Elf<'_, E>, module: &mut Module) {
    if elf.sections_named(".modinfo").count() > 1 {
        module.faults.push(Fault::SeveralModinfos);
    }
    let tags = elf.section(".modinfo").map_or(&[][..], |section| section.data).split(|byte| *byte == 0);
    for tag in
        tags.filter(|tag| !tag.starts_with(b"parm") && !tag.starts_with(b"alias=") && !tag.starts_with(b"firmware="))
    {
        if let Some((key, value)) = String::from_utf8_lossy(tag).split_once('=') {
            module.info.push((key.into(), value.to_owned()));
        }
    }

    let count = elf.sections_named(THIS_MODULE).count() as u32;
    if count != 1 {
        module.faults.push(Fault::ThisModuleCount { count });
    }
    if let Some(section) = elf.section(THIS_MODULE) {
        module.struct_size = section.size;
        if section.is_nobits() {
            module.faults.push(Fault::ThisModuleEmpty);
        } else if !section.is_allocated() {
            module.faults.push(Fault::ThisModuleNotAllocated);
        }
        // The name follows a state and a list head, unless the kernel shuffles its structures.
        if !module.vermagic().is_some_and(|magic| magic.contains("RANDSTRUCT")) {
            module.name = name(string_at(section.data, 3 * elf.word_size()));
        }
    }
    if module.name.is_empty() {
        module.name = module.tag("name").unwrap_or("").into();
    }
}

/// The device patterns that a module drives, which only a check of the machine's hardware wants.
pub fn aliases(bytes: &[u8]) -> Vec<String> {
    use object::{Object, ObjectSection};
    let modinfo = || object::File::parse(bytes).ok()?.section_by_name(".modinfo")?.data().ok();
    let tags = modinfo().unwrap_or_default().split(|byte| *byte == 0);
    tags.filter_map(|tag| tag.strip_prefix(b"alias=")).map(|alias| String::from_utf8_lossy(alias).into()).collect()
}

/// Twice the kernel's longest symbol name. It bounds the work on a table whose strings never end.
const LONGEST_NAME: usize = 1024;

/// The NUL-terminated string at an offset, or an empty one if that is out of bounds.
fn string_at(table: &[u8], offset: usize) -> &[u8] {
    let rest = table.get(offset..).unwrap_or_default();
    let rest = &rest[..rest.len().min(LONGEST_NAME)];
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}

fn name(bytes: &[u8]) -> Name {
    String::from_utf8_lossy(bytes).as_ref().into()
}
