//! `Module.symvers`, in all three column orders.

use std::fmt::Write;

use crate::model::error::ParseError;
use crate::model::export::Crc;
use crate::model::symbol_table::{Row, SymbolTable};

pub fn parse(text: &str) -> Result<SymbolTable, ParseError> {
    let mut table = SymbolTable::with_capacity(text.len() / 60);
    let mut fields: Vec<&str> = Vec::new();
    let (mut start, mut line) = (0, 1);
    // No field holds white space, so tabs turned into spaces lose nothing: the export type tells the order.
    for end in memchr::memchr3_iter(b'\t', b'\n', b' ', text.as_bytes()).chain([text.len()]) {
        let field = text[start..end].trim_ascii_end();
        if !field.is_empty() {
            fields.push(field);
        }
        start = end + 1;
        if text.as_bytes().get(end).is_none_or(|separator| *separator == b'\n') {
            if fields.first().is_some_and(|first| !first.starts_with('#')) {
                table.push(row(&fields).map_err(|message| ParseError::on_line(line, message))?);
            }
            fields.clear();
            line += 1;
        }
    }
    Ok(table)
}

fn row<'a>(fields: &[&'a str]) -> Result<Row<'a>, String> {
    let is_type = |field: &str| field.starts_with("EXPORT_") || field == "(unknown)";
    let (crc, name, owner, kind, namespace) = match *fields {
        [crc, name, owner, kind] if is_type(kind) => (crc, name, owner, kind, ""),
        [crc, name, owner, kind, namespace] if is_type(kind) => (crc, name, owner, kind, namespace),
        [crc, name, namespace, owner, kind] if is_type(kind) => (crc, name, owner, kind, namespace),
        _ => return Err("not a row of Module.symvers: expected a CRC, a symbol, a module and EXPORT_SYMBOL".into()),
    };
    let digits = crc.strip_prefix("0x").or_else(|| crc.strip_prefix("0X"));
    let value = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok());
    let crc = value.ok_or_else(|| format!("`{crc:.40}` is not a CRC such as 0x1234abcd"))?;
    let gpl_only = match kind {
        "EXPORT_SYMBOL_GPL" | "EXPORT_UNUSED_SYMBOL_GPL" => true,
        "EXPORT_SYMBOL" | "EXPORT_SYMBOL_GPL_FUTURE" | "EXPORT_UNUSED_SYMBOL" | "(unknown)" => false,
        _ => return Err(format!("`{kind:.40}` is not an export type such as EXPORT_SYMBOL_GPL")),
    };
    Ok(Row { name, owner, namespace, crc: Some(crc.into()), gpl_only })
}

/// The columns that a kernel's modpost can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Columns {
    WithoutNamespace,
    NamespaceThird,
    NamespaceLast,
}

impl Columns {
    /// The order of a table as modpost wrote it.
    pub fn of(text: &str) -> Columns {
        match text.lines().next().unwrap_or("").split('\t').collect::<Vec<_>>().as_slice() {
            [_, _, _, _] => Columns::WithoutNamespace,
            [_, _, _, _, last] if last.starts_with("EXPORT_") => Columns::NamespaceThird,
            _ => Columns::NamespaceLast,
        }
    }
}

pub fn write(table: &SymbolTable, columns: Columns) -> String {
    let mut text = String::new();
    for Row { name, owner, namespace, crc, gpl_only } in table.rows() {
        let crc = crc.unwrap_or(Crc(0));
        let kind = if gpl_only { "EXPORT_SYMBOL_GPL" } else { "EXPORT_SYMBOL" };
        let _ = match columns {
            Columns::WithoutNamespace => writeln!(text, "{crc}\t{name}\t{owner}\t{kind}"),
            Columns::NamespaceThird => writeln!(text, "{crc}\t{name}\t{namespace}\t{owner}\t{kind}"),
            Columns::NamespaceLast => writeln!(text, "{crc}\t{name}\t{owner}\t{kind}\t{namespace}"),
        };
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str =
        "0x0000abcd\tone\tvmlinux\tEXPORT_SYMBOL\t\n0x00000002\ttwo\t/b/ib-core\tEXPORT_SYMBOL_GPL\tNS\n";

    #[test]
    fn every_spelling_reads_as_the_clean_table() {
        let third = write(&parse(CLEAN).unwrap(), Columns::NamespaceThird);
        let spellings = [
            third,
            CLEAN.replace('\t', "   "),
            CLEAN.replace('\n', "\r\n\r\n"),
            CLEAN.replace("0x0000abcd", "0X0000ABCD"),
            CLEAN.trim().into(),
        ];
        for text in spellings {
            assert_eq!(write(&parse(&text).unwrap(), Columns::NamespaceLast), CLEAN, "{text:?}");
        }
        assert_eq!(parse(CLEAN).unwrap().get("two").unwrap().module(), "ib_core");
    }

    #[test]
    fn a_table_of_zeros_has_no_crcs() {
        assert_eq!(parse("0x00000000\tone\tvmlinux\tEXPORT_SYMBOL\n").unwrap().get("one").unwrap().crc, None);
    }

    #[test]
    fn a_bad_row_is_named_by_its_line() {
        for row in ["0xzz\tthree\tvmlinux\tEXPORT_SYMBOL", "0x1\tthree", "0x1\tthree\tvmlinux\tEXPORT_SYM"] {
            assert_eq!(parse(&format!("{CLEAN}{row}\n")).unwrap_err().line, Some(3));
        }
    }
}
