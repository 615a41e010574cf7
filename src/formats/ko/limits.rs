//! What a module may hold. Entries can share one long name, so the size of the file alone bounds nothing.

use crate::formats::elf::{Elf, Section};
use crate::model::error::ParseError;
use crate::model::module::Fault;

/// For imports, and again for exports.
pub const MOST_SYMBOLS: usize = 32_768;
/// Without parameters, aliases and firmware.
pub const MOST_TAGS: usize = 4096;
const LARGEST_TABLE: usize = 4 << 20;

/// Why reading ended early.
pub enum Stop {
    /// The kernel would refuse the module.
    Damage(Fault),
    /// The kernel might not, so there is no verdict.
    Limit(ParseError),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Stop {
        Stop::Damage(fault)
    }
}

impl Stop {
    pub fn beyond(count: usize, limit: usize, what: &str) -> Result<(), Stop> {
        if count > limit {
            return Err(Stop::Limit(ParseError::new(format!("has more than the limit of {limit} {what}"))));
        }
        Ok(())
    }
}

/// Refuses a module in which a table that is held in memory, or its relocations, is too large.
pub fn check_tables(elf: &Elf<'_>) -> Result<(), Stop> {
    const TABLES: [&str; 5] = [".modinfo", "__version", "__ksymtab", "__kcrctab", "__bug_table"];
    let is_table = |section: &Section<'_>| TABLES.iter().any(|table| section.name.starts_with(table.as_bytes()));
    let relocates_table = |section: &Section<'_>| {
        section.is_relocations() && elf.sections.get(section.info as usize).is_some_and(is_table)
    };
    let mut large = elf.sections.iter().filter(|section| section.data.len() > LARGEST_TABLE);
    match large.find(|section| is_table(section) || relocates_table(section)) {
        Some(Section { name, .. }) => {
            let (name, limit) = (name.escape_ascii(), LARGEST_TABLE >> 20);
            Err(Stop::Limit(ParseError::new(format!("its section {name} is larger than the limit of {limit} MiB"))))
        }
        None => Ok(()),
    }
}
