//! Writes a [`Ko`] with the sections of a real module of Linux 5.19 or later.

use object::write::{Object, Relocation, SectionId, Symbol, SymbolId, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, FileFlags, RelocationEncoding, RelocationFlags, RelocationKind,
    SectionFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope, elf,
};

use super::{Arch, Export, Ko};

struct Writer {
    object: Object<'static>,
    arch: Arch,
}

impl Ko {
    pub fn bytes(&self) -> Vec<u8> {
        let mut out = Writer::new(self.arch);
        let id = out.section(".note.gnu.build-id", SectionKind::Note, &self.build_id_note());
        out.set_flags(id, elf::SHT_NOTE, 2);
        let text = out.section(".text", SectionKind::Text, &[0; 16]);
        let tags: String = self.tags.iter().map(|(key, value)| format!("{key}={value}\0")).collect();
        out.section(".modinfo", SectionKind::ReadOnlyData, tags.as_bytes());
        self.write_identity(&mut out);
        self.write_imports(&mut out);
        self.write_exports(&mut out, text);
        self.write_warnings(&mut out, text);
        let arch_sections = match self.arch {
            Arch::Arm64 | Arch::Arm => &[".plt", ".init.plt"][..],
            Arch::Ppc64le => &[".stubs", ".toc"],
            Arch::Riscv64 => &[".plt", ".got", ".got.plt"],
            _ => &[],
        };
        for name in arch_sections.iter().filter(|_| self.has_arch_sections) {
            out.section(name, SectionKind::ReadOnlyData, &[0]);
        }
        for (name, flags, data) in &self.sections {
            let id = out.section(name, SectionKind::Other, data);
            out.set_flags(id, elf::SHT_PROGBITS, *flags);
        }
        if self.common_symbol {
            out.object.add_common_symbol(symbol("tentative", SymbolSection::Common, 0, SymbolScope::Dynamic), 4, 4);
        }
        out.object.write().unwrap()
    }

    fn write_identity(&self, out: &mut Writer) {
        let mut this = [&vec![0; 3 * out.word_size()], self.name.as_bytes()].concat();
        this.resize(self.struct_size, 0);
        let section = out.section(".gnu.linkonce.this_module", SectionKind::Data, &this);
        out.label("__this_module", section, 0, SymbolScope::Dynamic);
    }

    fn write_imports(&self, out: &mut Writer) {
        let data = out.section(".data", SectionKind::Data, &[]);
        for import in &self.imports {
            let undefined = symbol(&import.name, SymbolSection::Undefined, 0, SymbolScope::Dynamic);
            let id = out.object.add_symbol(Symbol { weak: import.weak, ..undefined });
            out.reference(data, id, RelocationKind::Absolute, self.relocation_filler);
        }
        if self.has_versions {
            let imports = self.imports.iter().map(|import| (import.name.as_str(), import.crc));
            let mut table = Vec::new();
            for (name, crc) in imports.chain([("module_layout", self.layout)]) {
                let Some(crc) = crc else { continue };
                let start = table.len();
                table.extend(out.number(crc, out.word_size()));
                table.extend(name.as_bytes());
                table.resize(start + 64, 0);
            }
            out.section("__versions", SectionKind::ReadOnlyData, &table);
        }
    }

    fn write_exports(&self, out: &mut Writer, text: SectionId) {
        if self.exports.is_empty() {
            return;
        }
        let strings = out.section("__ksymtab_strings", SectionKind::ReadOnlyData, &[]);
        let mut sorted: Vec<&Export> = self.exports.iter().collect();
        sorted.sort_by_key(|export| &export.name);
        let (gpl, plain): (Vec<&Export>, Vec<_>) =
            sorted.iter().copied().partition(|export| export.gpl && !self.has_export_flags);
        for (suffix, table) in [("", plain), ("_gpl", gpl)].into_iter().filter(|(_, table)| !table.is_empty()) {
            let records = out.section(&format!("__ksymtab{suffix}"), SectionKind::ReadOnlyData, &[]);
            table.iter().for_each(|export| out.record(records, export, text, strings));
            if self.has_export_crcs {
                self.write_crcs(out, suffix, &table);
            }
        }
        if self.has_export_flags {
            let flags: Vec<u8> = sorted.iter().map(|export| export.gpl.into()).collect();
            out.section("__kflagstab", SectionKind::ReadOnlyData, &flags);
        }
    }

    fn write_crcs(&self, out: &mut Writer, suffix: &str, table: &[&Export]) {
        let crcs: Vec<u8> = table.iter().flat_map(|export| out.number(export.crc, 4)).collect();
        let section = out.section(&format!("__kcrctab{suffix}"), SectionKind::ReadOnlyData, &crcs);
        for (export, offset) in table.iter().zip((0..).step_by(4)) {
            out.label(&format!("__crc_{}", export.name), section, offset, SymbolScope::Compilation);
        }
    }

    fn write_warnings(&self, out: &mut Writer, text: SectionId) {
        if self.warnings.is_empty() {
            return;
        }
        let strings = out.section(".rodata.str1.1", SectionKind::ReadOnlyString, &[]);
        let table = out.section("__bug_table", SectionKind::Data, &[]);
        for (number, (file, line)) in self.warnings.iter().enumerate() {
            let fields = [out.object.section_symbol(text), out.string(strings, &format!(".LC{number}"), file)];
            fields.into_iter().for_each(|field| out.reference(table, field, RelocationKind::Relative, 0));
            let rest = [out.number((*line).into(), 2), out.number(0x903, 2)].concat();
            out.object.append_section_data(table, &rest, 1);
        }
    }
}

impl Writer {
    fn new(arch: Arch) -> Writer {
        let (architecture, flags) = match arch {
            Arch::X86_64 => (Architecture::X86_64, 0),
            Arch::I386 => (Architecture::I386, 0),
            Arch::Arm64 => (Architecture::Aarch64, 0),
            Arch::Arm => (Architecture::Arm, 0x500_0000),
            Arch::Ppc64le => (Architecture::PowerPc64, 2),
            Arch::S390x => (Architecture::S390x, 0),
            Arch::Riscv64 => (Architecture::Riscv64, 1),
        };
        let order = if arch == Arch::S390x { Endianness::Big } else { Endianness::Little };
        let mut object = Object::new(BinaryFormat::Elf, architecture, order);
        object.flags = FileFlags::Elf { os_abi: elf::ELFOSABI_NONE, abi_version: 0, e_flags: elf::FileFlags(flags) };
        Writer { object, arch }
    }

    fn word_size(&self) -> usize {
        if matches!(self.arch, Arch::I386 | Arch::Arm) { 4 } else { 8 }
    }

    fn number(&self, value: u32, size: usize) -> Vec<u8> {
        let mut bytes = u64::from(value).to_le_bytes()[..size].to_vec();
        if self.arch == Arch::S390x {
            bytes.reverse();
        }
        bytes
    }

    fn section(&mut self, name: &str, kind: SectionKind, data: &[u8]) -> SectionId {
        let id = self.object.add_section(Vec::new(), name.into(), kind);
        self.object.append_section_data(id, data, 4);
        id
    }

    fn set_flags(&mut self, section: SectionId, sh_type: elf::SectionType, flags: u64) {
        self.object.section_mut(section).flags = SectionFlags::Elf { sh_type, sh_flags: elf::SectionFlags(flags) };
    }

    fn label(&mut self, name: &str, section: SectionId, offset: u64, scope: SymbolScope) -> SymbolId {
        self.object.add_symbol(symbol(name, SymbolSection::Section(section), offset, scope))
    }

    fn string(&mut self, section: SectionId, label: &str, text: &str) -> SymbolId {
        let offset = self.object.append_section_data(section, format!("{text}\0").as_bytes(), 1);
        self.label(label, section, offset, SymbolScope::Compilation)
    }

    /// Appends a pointer, or a 32-bit self-relative field.
    fn reference(&mut self, section: SectionId, symbol: SymbolId, kind: RelocationKind, filler: u8) {
        let size = if kind == RelocationKind::Relative { 4 } else { self.word_size() };
        let offset = self.object.append_section_data(section, &vec![filler; size], size as u64);
        let flags = RelocationFlags::Generic { kind, encoding: RelocationEncoding::Generic, size: 8 * size as u8 };
        self.object.add_relocation(section, Relocation { offset, symbol, addend: 0, flags }).unwrap();
    }

    fn record(&mut self, records: SectionId, export: &Export, text: SectionId, strings: SectionId) {
        let name = &export.name;
        let offset = self.object.section(records).data().len() as u64;
        self.label(&format!("__ksymtab_{name}"), records, offset, SymbolScope::Compilation);
        let fields = [
            self.label(name, text, 0, SymbolScope::Dynamic),
            self.string(strings, &format!("__kstrtab_{name}"), name),
            self.string(strings, &format!("__kstrtabns_{name}"), &export.namespace),
        ];
        let kind = match self.arch {
            Arch::X86_64 | Arch::I386 | Arch::Arm64 => RelocationKind::Relative,
            _ => RelocationKind::Absolute,
        };
        fields.into_iter().for_each(|field| self.reference(records, field, kind, 0));
    }
}

fn symbol(name: &str, section: SymbolSection, value: u64, scope: SymbolScope) -> Symbol {
    let (kind, flags) = (SymbolKind::Label, SymbolFlags::None);
    Symbol { name: name.into(), value, size: 0, kind, scope, weak: false, section, flags }
}
