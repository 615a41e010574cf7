//! The exports of a kernel or a provider, by name.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::export::{Crc, Export};
use super::{Name, module_name};

/// A `Module.symvers`, or the same facts from elsewhere.
///
/// A check builds one of 25,000 rows to look up a hundred, so the rows share one string.
#[derive(Clone, Debug, Default)]
pub struct SymbolTable {
    text: String,
    rows: Vec<StoredRow>,
    index: HashTable<u32>,
    hasher: RandomState,
    has_crcs: bool,
}

/// Offsets into the shared string, where name, owner and namespace follow each other.
#[derive(Clone, Copy, Debug)]
struct StoredRow {
    bounds: [u32; 4],
    crc: u32,
    gpl_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row<'a> {
    pub name: &'a str,
    /// `vmlinux`, or the module's name or build path.
    pub owner: &'a str,
    /// Empty for none.
    pub namespace: &'a str,
    pub crc: Option<Crc>,
    pub gpl_only: bool,
}

impl Row<'_> {
    pub fn module(&self) -> Name {
        module_name(self.owner)
    }

    pub fn export(&self) -> Export {
        Export {
            name: self.name.into(),
            crc: self.crc,
            gpl_only: self.gpl_only,
            namespace: (!self.namespace.is_empty()).then(|| self.namespace.into()),
        }
    }
}

impl StoredRow {
    fn field<'a>(&self, text: &'a str, position: usize) -> &'a str {
        &text[self.bounds[position] as usize..self.bounds[position + 1] as usize]
    }
}

impl SymbolTable {
    pub fn with_capacity(rows: usize) -> SymbolTable {
        SymbolTable {
            text: String::with_capacity(rows * 48),
            rows: Vec::with_capacity(rows),
            index: HashTable::with_capacity(rows),
            ..SymbolTable::default()
        }
    }

    /// Adds a row. Of two with one name the later is found, as in modpost.
    pub fn push(&mut self, row: Row<'_>) {
        let mut bounds = [self.text.len() as u32; 4];
        for (end, field) in bounds[1..].iter_mut().zip([row.name, row.owner, row.namespace]) {
            self.text.push_str(field);
            *end = self.text.len() as u32;
        }
        let crc = row.crc.map_or(0, |crc| crc.0 as u32);
        self.has_crcs |= crc != 0;
        let position = self.rows.len() as u32;
        self.rows.push(StoredRow { bounds, crc, gpl_only: row.gpl_only });

        let name_at = |at: &u32| self.rows[*at as usize].field(&self.text, 0);
        self.index
            .entry(self.hasher.hash_one(row.name), |at| name_at(at) == row.name, |at| self.hasher.hash_one(name_at(at)))
            .insert(position);
    }

    pub fn push_export(&mut self, export: &Export, owner: &str) {
        self.push(Row {
            name: &export.name,
            owner,
            namespace: export.namespace.as_deref().unwrap_or(""),
            crc: export.crc,
            gpl_only: export.gpl_only,
        });
    }

    pub fn get(&self, name: &str) -> Option<Row<'_>> {
        let named = |at: &u32| self.rows[*at as usize].field(&self.text, 0) == name;
        let at = self.index.find(self.hasher.hash_one(name), named)?;
        Some(self.row(&self.rows[*at as usize]))
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows.iter().map(|stored| self.row(stored))
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// False for a kernel without `CONFIG_MODVERSIONS`, whose table is all zeros.
    pub fn has_crcs(&self) -> bool {
        self.has_crcs
    }

    fn row(&self, stored: &StoredRow) -> Row<'_> {
        Row {
            name: stored.field(&self.text, 0),
            owner: stored.field(&self.text, 1),
            namespace: stored.field(&self.text, 2),
            crc: self.has_crcs.then(|| stored.crc.into()),
            gpl_only: stored.gpl_only,
        }
    }
}
