//! The section table, checked as strictly as the kernel checks it.

use std::marker::PhantomData;

use object::elf::{SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE, SHT_NOBITS, SHT_NULL, SHT_STRTAB, SectionType};
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endian, Endianness, Pod, ReadRef};

use super::{name, string_at};
use crate::model::arch::Arch;
use crate::model::module::Fault;

pub struct Elf<'a, E> {
    pub endian: Endianness,
    pub arch: Arch,
    pub sections: Vec<Section<'a>>,
    class: PhantomData<E>,
}

pub struct Section<'a> {
    pub index: u32,
    pub name: &'a [u8],
    pub kind: SectionType,
    pub flags: u64,
    pub link: u32,
    pub info: u32,
    pub size: u64,
    pub data: &'a [u8],
}

impl<'a> Section<'a> {
    pub fn is_allocated(&self) -> bool {
        self.flags & SHF_ALLOC.0 != 0
    }

    pub fn is_nobits(&self) -> bool {
        self.kind == SHT_NOBITS
    }

    /// The whole records in the section. The kernel ignores a partial one at the end.
    pub fn records<T: Pod>(&self) -> &'a [T] {
        object::slice_from_bytes(self.data, self.data.len() / size_of::<T>()).map_or(&[], |(records, _)| records)
    }
}

impl<'a, E: FileHeader<Endian = Endianness>> Elf<'a, E> {
    pub fn parse(bytes: &'a [u8], header: &E, endian: Endianness, arch: Arch) -> Result<Self, Fault> {
        if usize::from(header.e_shentsize(endian)) != size_of::<E::SectionHeader>() {
            return Err(Fault::SectionHeaderSize);
        }
        let count = header.e_shnum(endian);
        let headers: &[E::SectionHeader] = bytes
            .read_slice_at(header.e_shoff(endian).into(), count.into())
            .map_err(|()| Fault::SectionTableOverflow)?;
        let contents = |index: u32, section: &E::SectionHeader| match section.sh_type(endian) {
            SHT_NULL | SHT_NOBITS => Ok(&[][..]),
            kind => section.data(endian, bytes).map_err(|_| Fault::SectionOverflow { section: index, kind: kind.0 }),
        };

        let index = u32::from(header.e_shstrndx(endian).0);
        let names = headers.get(index as usize).filter(|_| index != 0);
        let names = names.ok_or(Fault::SectionNamesIndex { index, count: count.into() })?;
        if names.sh_type(endian) != SHT_STRTAB {
            return Err(Fault::SectionNamesType { kind: names.sh_type(endian).0 });
        }
        let names = contents(index, names)?;
        match names.last() {
            None => return Err(Fault::SectionNamesEmpty),
            Some(1..) => return Err(Fault::SectionNamesUnterminated),
            Some(0) => {}
        }
        let first = &headers[0];
        let (size, address): (u64, u64) = (first.sh_size(endian).into(), first.sh_addr(endian).into());
        if first.sh_type(endian) != SHT_NULL || size != 0 || address != 0 {
            return Err(Fault::FirstSectionNotNull { kind: first.sh_type(endian).0 });
        }

        let mut sections = Vec::with_capacity(headers.len());
        for (index, section) in (0..).zip(headers) {
            let (kind, name_offset) = (section.sh_type(endian), section.sh_name(endian) as usize);
            let data = contents(index, section)?;
            if kind != SHT_NULL && name_offset >= names.len() {
                return Err(Fault::SectionName { section: index, kind: kind.0 });
            }
            sections.push(Section {
                index,
                name: string_at(names, name_offset),
                kind,
                flags: section.sh_flags(endian).0,
                link: section.sh_link(endian),
                info: section.sh_info(endian),
                size: section.sh_size(endian).into(),
                data,
            });
        }
        Ok(Elf { endian, arch, sections, class: PhantomData })
    }

    pub fn sections_named(&self, name: &str) -> impl Iterator<Item = &Section<'a>> {
        self.sections.iter().filter(move |section| section.name == name.as_bytes())
    }

    pub fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections_named(name).next()
    }

    /// A section as the kernel looks one up: it does not see those that take no memory.
    pub fn loaded_section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections_named(name).find(|section| section.is_allocated())
    }

    pub fn word_size(&self) -> usize {
        size_of::<E::Word>()
    }

    /// The unsigned number of 4 or 8 bytes at an offset.
    pub fn number(&self, data: &[u8], offset: usize, width: usize) -> Option<u64> {
        let bytes = data.get(offset..)?;
        Some(match width {
            8 => self.endian.read_u64(*bytes.first_chunk()?),
            _ => self.endian.read_u32(*bytes.first_chunk()?).into(),
        })
    }

    pub fn build_id(&self) -> Option<String> {
        crate::formats::build_id(self.section(".note.gnu.build-id")?.data)
    }

    /// What stops the kernel from laying the sections out in memory.
    pub fn layout_faults(&self) -> Vec<Fault> {
        let lacks = |name: &str| self.section(name).is_none();
        let lacks_stubs = if self.arch.machine == Arch::ARM64.machine {
            lacks(".plt") || lacks(".init.plt")
        } else {
            self.arch.is_ppc64() && lacks(".stubs")
        };
        let writable_code = SHF_WRITE.0 | SHF_EXECINSTR.0;
        // The kernel sets the flags of the sections in which it builds its own stubs.
        let is_stub = |name: &[u8]| name.ends_with(b".plt") || name.ends_with(b".ftrace_trampoline");
        let writable = self
            .sections
            .iter()
            .find(|section| section.flags & writable_code == writable_code && !is_stub(section.name));
        let writable =
            writable.map(|section| Fault::WritableCode { section: name(section.name), index: section.index });
        lacks_stubs.then_some(Fault::NoStubSections).into_iter().chain(writable).collect()
    }
}
