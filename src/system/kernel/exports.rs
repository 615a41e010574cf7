//! What a kernel and its in-tree modules export: from its `Module.symvers`, or else from its image.

use std::sync::Arc;

use super::inventory::Inventory;
use super::kernel_files::{self, Table};
use super::module_file::ModuleFile;
use crate::model::error::{Error, Result};
use crate::model::symbol_table::{Row, SymbolTable};

pub enum Exports {
    Listed(Arc<Table>),
    FromImage(SymbolTable),
    Unavailable(Error),
}

/// How much of the kernel a table covers, and so what a symbol's absence from it means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    Whole,
    /// The kernel proper, without its modules.
    Vmlinux,
    Partial,
}

/// Why not every export is known.
#[derive(Clone)]
pub enum MissingExports {
    NoSymvers(Error),
    PartialList(String),
    UnreadModule(Error),
    NoModules,
}

/// The table that is a kernel's, of those that claim to be.
#[derive(Default)]
pub struct Chosen {
    pub table: Option<Arc<Table>>,
    /// An in-tree module that shows what the kernel expects of any module.
    pub reference: Option<Arc<ModuleFile>>,
    /// The tables that are another build's.
    pub stale: Vec<String>,
}

/// Headers can outlive their kernel, or belong to a rebuild of it. The in-tree modules tell.
pub fn choose(
    given: Option<&Arc<Table>>,
    found: impl Iterator<Item = Result<Table>>,
    inventory: &Inventory,
    release: &str,
) -> Result<Chosen> {
    let matching = |table: &Table| {
        kernel_files::reference_modules(inventory, release).find(|file| table.describes_kernel_of(&file.module))
    };
    let mut chosen =
        Chosen { reference: kernel_files::reference_modules(inventory, release).next(), ..Chosen::default() };
    if let Some(table) = given {
        let reference = matching(table);
        chosen.stale.extend((reference.is_none() && chosen.reference.is_some()).then(|| table.path.clone()));
        return Ok(Chosen { table: Some(Arc::clone(table)), reference: reference.or(chosen.reference), ..chosen });
    }
    for table in found {
        let table = table?;
        match matching(&table) {
            reference if table.is_cut_short(inventory) || (reference.is_none() && chosen.reference.is_some()) => {
                chosen.stale.push(table.path)
            }
            reference => return Ok(Chosen { table: Some(Arc::new(table)), reference, ..chosen }),
        }
    }
    Ok(chosen)
}

impl Exports {
    pub fn symbols(&self) -> Option<&SymbolTable> {
        match self {
            Exports::Listed(table) => Some(&table.symbols),
            Exports::FromImage(symbols) => Some(symbols),
            Exports::Unavailable(_) => None,
        }
    }

    pub fn get(&self, symbol: &str) -> Option<Row<'_>> {
        self.symbols()?.get(symbol)
    }

    pub fn has(&self, symbol: &str) -> bool {
        self.get(symbol).is_some()
    }

    pub fn table(&self) -> Option<&Table> {
        if let Exports::Listed(table) = self { Some(table) } else { None }
    }

    pub fn coverage(&self) -> Coverage {
        match self {
            Exports::FromImage(_) => Coverage::Vmlinux,
            Exports::Listed(table) if !table.is_partial() => Coverage::Whole,
            _ => Coverage::Partial,
        }
    }

    pub fn missing_exports(&self, inventory: &Inventory) -> MissingExports {
        match self {
            Exports::Unavailable(error) => MissingExports::NoSymvers(error.clone()),
            Exports::Listed(table) if table.is_partial() => MissingExports::PartialList(table.path.clone()),
            _ => {
                inventory.read_errors().next().cloned().map_or(MissingExports::NoModules, MissingExports::UnreadModule)
            }
        }
    }
}
