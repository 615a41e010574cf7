//! kABI stablelists: a bracketed heading, and then a symbol on each line.

use crate::model::error::ParseError;
use crate::model::{Name, Set};

/// A `Module.kabi_*` table lists the same symbols, and is taken too.
pub fn parse(text: &str) -> Result<Set<Name>, ParseError> {
    let mut symbols: Set<Name> = Set::default();
    for (position, line) in text.lines().enumerate() {
        let is_symbol = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "_.$".contains(c));
        let words: Vec<&str> = line.split_whitespace().take_while(|word| !word.starts_with('#')).take(2).collect();
        match words[..] {
            [] => {}
            [heading, ..] if heading.starts_with('[') => {}
            [crc, name] if crc.to_ascii_lowercase().starts_with("0x") && is_symbol(name) => {
                _ = symbols.insert(name.into())
            }
            [name] if is_symbol(name) => _ = symbols.insert(name.into()),
            _ => return Err(ParseError::on_line(position + 1, "not a line of a stablelist: expected one symbol")),
        }
    }
    if symbols.is_empty() { Err(ParseError::new("has no symbols in it")) } else { Ok(symbols) }
}
