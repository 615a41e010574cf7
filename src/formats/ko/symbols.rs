//! The symbol table, whose undefined entries are the module's imports.

use object::Endianness;
use object::elf::{SHN_ABS, SHN_COMMON, SHN_UNDEF, SHT_STRTAB, SHT_SYMTAB, STB_WEAK};
use object::read::elf::{FileHeader, Sym};

use super::sections::Elf;
use super::versions::Versions;
use super::{name, string_at};
use crate::model::module::{Fault, Import};

/// A livepatch's symbol, which is resolved against kallsyms and not against exports.
const SHN_LIVEPATCH: u16 = 0xff20;

pub struct Symbols<'e, 'a, E: FileHeader> {
    elf: &'e Elf<'a, E>,
    pub entries: &'a [E::Sym],
    names: &'a [u8],
}

impl<'e, 'a, E: FileHeader<Endian = Endianness>> Symbols<'e, 'a, E> {
    pub fn parse(elf: &'e Elf<'a, E>) -> Result<Self, Fault> {
        let table = elf.sections.iter().find(|section| section.kind == SHT_SYMTAB).ok_or(Fault::NoSymbolTable)?;
        let names = elf.sections.get(table.link as usize).filter(|_| table.link != 0);
        let names = names.ok_or(Fault::SymbolTableLink { link: table.link, count: elf.sections.len() as u32 })?;
        if names.kind != SHT_STRTAB {
            return Err(Fault::SymbolNamesType { kind: names.kind.0 });
        }
        Ok(Symbols { elf, entries: table.records(), names: names.data })
    }

    pub fn name(&self, symbol: &E::Sym) -> &'a [u8] {
        string_at(self.names, symbol.st_name(self.elf.endian) as usize)
    }

    pub fn imports(&self, versions: &Versions<'_>, faults: &mut Vec<Fault>) -> Vec<Import> {
        let count = self.elf.sections.len() as u32;
        let mut imports = Vec::new();
        for symbol in self.entries.iter().skip(1) {
            match symbol.st_shndx(self.elf.endian) {
                SHN_UNDEF => {
                    let Some(import) = self.import_name(symbol) else { continue };
                    let weak = symbol.st_bind() == STB_WEAK;
                    imports.push(Import { name: name(import), weak, recorded: versions.of(import) });
                }
                SHN_COMMON if self.name(symbol).starts_with(b"__gnu_lto") => {}
                SHN_COMMON => faults.push(Fault::CommonSymbol { name: name(self.name(symbol)) }),
                SHN_ABS => {}
                section if section.0 == SHN_LIVEPATCH || u32::from(section.0) < count => {}
                section => {
                    faults.push(Fault::SymbolSection { name: name(self.name(symbol)), index: section.0.into(), count })
                }
            }
        }
        imports.shrink_to_fit();
        imports
    }

    /// The name that the kernel looks up. On ppc64 it drops a leading dot, and supplies `.TOC.` itself.
    fn import_name(&self, symbol: &E::Sym) -> Option<&'a [u8]> {
        match self.name(symbol) {
            b".TOC." if self.elf.arch.is_ppc64() => None,
            [b'.', rest @ ..] if self.elf.arch.is_ppc64() => Some(rest),
            name => Some(name),
        }
    }
}
