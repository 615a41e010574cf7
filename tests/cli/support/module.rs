//! A module described in a few lines. `elf.rs` turns it into bytes.

use super::{Arch, OWN, bytes, crc, hex};

#[derive(Clone, Debug)]
pub struct Export {
    pub name: String,
    pub crc: u32,
    pub gpl: bool,
    pub namespace: String,
}

impl Export {
    pub fn new(name: &str, origin: &str) -> Export {
        Export { name: name.into(), crc: crc(origin, name), gpl: false, namespace: String::new() }
    }

    pub fn gpl(self) -> Export {
        Export { gpl: true, ..self }
    }

    pub fn namespace(self, namespace: &str) -> Export {
        Export { namespace: namespace.into(), ..self }
    }

    /// Its line in a `Module.symvers` of today's column order.
    pub fn row(&self, owner: &str) -> String {
        let kind = if self.gpl { "EXPORT_SYMBOL_GPL" } else { "EXPORT_SYMBOL" };
        format!("{}\t{}\t{owner}\t{kind}\t{}\n", hex(self.crc), self.name, self.namespace)
    }
}

#[derive(Clone, Debug)]
pub struct Import {
    pub name: String,
    /// None leaves it out of `__versions`.
    pub crc: Option<u32>,
    pub weak: bool,
}

/// A module. [`super::Kernel::module`] makes one that loads; methods and public fields change it from there.
#[derive(Clone, Debug)]
pub struct Ko {
    pub name: String,
    pub arch: Arch,
    pub tags: Vec<(String, String)>,
    pub imports: Vec<Import>,
    pub exports: Vec<Export>,
    /// The CRC recorded for `module_layout`.
    pub layout: Option<u32>,
    pub has_versions: bool,
    pub has_export_crcs: bool,
    pub has_export_flags: bool,
    pub has_arch_sections: bool,
    pub struct_size: usize,
    /// The file and line of each entry of `__bug_table`.
    pub warnings: Vec<(String, u16)>,
    /// More sections: name, `sh_flags` and contents.
    pub sections: Vec<(String, u64, Vec<u8>)>,
    pub common_symbol: bool,
    /// What the place of each import's relocation holds. The x86 loader wants zero.
    pub relocation_filler: u8,
}

impl Ko {
    /// Sets a `.modinfo` tag, in place of any of that name.
    pub fn tag(self, key: &str, value: &str) -> Ko {
        self.without_tag(key).another_tag(key, value)
    }

    pub fn another_tag(mut self, key: &str, value: &str) -> Ko {
        self.tags.push((key.into(), value.into()));
        self
    }

    pub fn without_tag(mut self, key: &str) -> Ko {
        self.tags.retain(|(name, _)| name != key);
        self
    }

    pub fn tag_value(&self, key: &str) -> &str {
        self.tags.iter().find(|(name, _)| name == key).map_or("", |(_, value)| value)
    }

    /// Imports a symbol with the CRC that it has in `origin`.
    pub fn import(self, name: &str, origin: &str) -> Ko {
        self.with(|ko| ko.imports.push(Import { name: name.into(), crc: Some(crc(origin, name)), weak: false }))
    }

    pub fn unversioned_import(self, name: &str) -> Ko {
        self.import(name, OWN).with(|ko| ko.imports.last_mut().unwrap().crc = None)
    }

    /// Imports all that `provider` exports, and names it in `depends=`.
    pub fn uses(mut self, provider: &Ko) -> Ko {
        let import = |export: &Export| Import { name: export.name.clone(), crc: Some(export.crc), weak: false };
        self.imports.extend(provider.exports.iter().map(import));
        let depends = format!("{},{}", self.tag_value("depends"), provider.name);
        self.tag("depends", depends.trim_start_matches(','))
    }

    /// Exports a symbol with the CRC that it has in `origin`.
    pub fn export(self, name: &str, origin: &str) -> Ko {
        self.exports([Export::new(name, origin)])
    }

    pub fn exports(self, exports: impl IntoIterator<Item = Export>) -> Ko {
        self.with(|ko| ko.exports.extend(exports))
    }

    pub fn warns_at(self, file: &str, lines: &[u16]) -> Ko {
        self.with(|ko| ko.warnings.extend(lines.iter().map(|&line| (file.into(), line))))
    }

    /// With the tag that a build with modcheck's settings leaves, when it finds the RDMA headers in this tree.
    pub fn tagged_with(self, tree: &str) -> Ko {
        self.tag("modcheck_headers", &format!("{tree}/include/rdma/../../../../../../../modcheck-headers/ib_core.h"))
    }

    pub fn section(self, name: &str, flags: u64, data: &[u8]) -> Ko {
        self.with(|ko| ko.sections.push((name.into(), flags, data.into())))
    }

    pub fn with(mut self, change: impl FnOnce(&mut Ko)) -> Ko {
        change(&mut self);
        self
    }

    /// Its `.note.gnu.build-id`, which changes with anything else about it.
    pub fn build_id_note(&self) -> Vec<u8> {
        bytes::note(3, &crc("build", &format!("{self:?}")).to_le_bytes().repeat(5))
    }
}
