//! `Module.symvers`, in all three column orders.

use std::fmt::Write;

use crate::model::error::ParseError;
use crate::model::export::Crc;
use crate::model::symbol_table::{Row, SymbolTable};

const MOST_FIELDS: usize = 5;

pub fn parse(text: &str) -> Result<SymbolTable, ParseError> {
    // Growing the index costs as much as parsing. The room is bounded, since a large file may be something else.
    let mut table = SymbolTable::with_capacity((text.len() / 60).min(1 << 19));
    let mut fields: Vec<&str> = Vec::new();
    let (mut start, mut line) = (0, 1);
    // No field holds white space, so tabs turned into spaces lose nothing: the export type tells the order.
    for end in memchr::memchr3_iter(b'\t', b'\n', b' ', text.as_bytes()).chain([text.len()]) {
        let field = text[start..end].trim_ascii_end();
        if !field.is_empty() && fields.len() <= MOST_FIELDS {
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

fn is_type(field: &str) -> bool {
    field.starts_with("EXPORT_") || field == "(unknown)"
}

fn row<'a>(fields: &[&'a str]) -> Result<Row<'a>, String> {
    let (crc, name, owner, kind, namespace) = match *fields {
        [crc, name, owner, kind] if is_type(kind) => (crc, name, owner, kind, ""),
        [crc, name, owner, kind, namespace] if is_type(kind) => (crc, name, owner, kind, namespace),
        [crc, name, namespace, owner, kind] if is_type(kind) => (crc, name, owner, kind, namespace),
        _ => return Err("not a row of Module.symvers: expected a CRC, a symbol, a module and EXPORT_SYMBOL".into()),
    };
    let digits = crc.strip_prefix("0x").or_else(|| crc.strip_prefix("0X")).filter(|rest| !rest.starts_with('+'));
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
    /// The order of a table's first row.
    pub fn of(text: &str) -> Columns {
        let is_row = |line: &&str| line.split_ascii_whitespace().next().is_some_and(|first| !first.starts_with('#'));
        let first = text.lines().find(is_row).unwrap_or("");
        match first.split('\t').take(MOST_FIELDS + 1).collect::<Vec<_>>().as_slice() {
            [_, _, _, _] => Columns::WithoutNamespace,
            [_, _, _, owner, kind] if is_type(kind) && !is_type(owner) => Columns::NamespaceThird,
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

    const ORDERS: [Columns; 3] = [Columns::WithoutNamespace, Columns::NamespaceThird, Columns::NamespaceLast];

    fn random_table(random: &mut fastrand::Rng, columns: Columns) -> SymbolTable {
        let namespaces = if columns == Columns::WithoutNamespace { &[""][..] } else { &["", "NS", "module:a,b*"] };
        let mut table = SymbolTable::default();
        for _ in 0..random.u8(1..20) {
            table.push(Row {
                name: &(0..random.u8(1..70)).map(|_| random.alphanumeric()).collect::<String>(),
                owner: random.choice(["vmlinux", "fs/a-b", "/home/zoë/ib_core"]).unwrap(),
                namespace: random.choice(namespaces).unwrap(),
                crc: Some(random.u32(1..).into()),
                gpl_only: random.bool(),
            });
        }
        table
    }

    #[test]
    fn any_table_reads_back_in_every_order_however_it_was_saved() {
        let upper_case_crc = |line: &str| format!("{}{}\n", line[..10].to_uppercase(), &line[10..]);
        for (seed, columns) in (0..90).zip(ORDERS.into_iter().cycle()) {
            let table = random_table(&mut fastrand::Rng::with_seed(seed), columns);
            let clean = write(&table, columns);
            let with_tabs = [
                clean.replace('\n', "\r\n"),
                format!("\u{feff}{clean}"),
                format!("\n# a note\n{}", clean.replace('\n', "\n \n\n")),
                clean.lines().map(upper_case_crc).collect(),
                clean.trim_end_matches('\n').into(),
            ];
            let with_spaces = [clean.replace('\t', " "), format!("  {}", clean.replace('\t', "    "))];
            for saved in with_tabs.iter().chain(&with_spaces).chain([&clean]) {
                let text = crate::formats::text(saved.as_bytes());
                assert_eq!(parse(&text).unwrap().rows().collect::<Vec<_>>(), table.rows().collect::<Vec<_>>());
                assert!(with_spaces.contains(saved) || Columns::of(&text) == columns, "{saved:?}");
            }
        }
    }

    #[test]
    fn a_build_path_names_its_module() {
        assert_eq!(parse(CLEAN).unwrap().get("two").unwrap().module(), "ib_core");
    }

    #[test]
    fn a_table_of_zeros_has_no_crcs() {
        assert_eq!(parse("0x00000000\tone\tvmlinux\tEXPORT_SYMBOL\n").unwrap().get("one").unwrap().crc, None);
    }

    #[test]
    fn a_bad_row_is_named_by_its_line() {
        for row in [
            "0x+1\ta\tb\tEXPORT_SYMBOL",
            "0x1 a b EXPORT_SYMBOL c d e",
            "0xzz\tthree\tvmlinux\tEXPORT_SYMBOL",
            "0x1\tthree",
            "0x1\tthree\tvmlinux\tEXPORT_SYM",
        ] {
            assert_eq!(parse(&format!("{CLEAN}{row}\n")).unwrap_err().line, Some(3));
        }
    }
}
