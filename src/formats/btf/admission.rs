//! What the kernel demands of a module's BTF. It checks each type by itself, and not that the whole makes sense.
//!
//! Where releases differ, the most lenient is followed.

use super::BtfRejection;
use super::table::{HEADER, Kind, Table, Type, Types, is_valid_id};

const E2BIG: i32 = 7;
const ELOOP: i32 = 40;

pub fn check(types: Types<'_>, kernel: &Table<'_>) -> Result<(), BtfRejection> {
    check_frame(types.own, kernel)?;
    for (id, found) in types.own_types() {
        if !has_valid_names(types, found) {
            return Err(BtfRejection::invalid(format!(
                "type {id} has an invalid name, as when made for another kernel"
            )));
        }
        if !has_valid_shape(found) {
            return Err(BtfRejection::invalid(format!("type {id} is malformed")));
        }
        // An integer is signed, a character or a boolean, and never two of them.
        if found.kind == Kind::Int && ![0, 1, 2, 4].contains(&(found.word(0) >> 24)) {
            return Err(BtfRejection::unsupported(format!("type {id} has an unknown encoding")));
        }
    }
    types.own_types().try_for_each(|(id, found)| check_aliases(types, id, found))
}

fn check_frame(table: &Table<'_>, kernel: &Table<'_>) -> Result<(), BtfRejection> {
    let has_extensions = table.header[HEADER..].iter().any(|byte| *byte != 0);
    // A kernel whose own header is longer knows of further sections.
    if has_extensions && kernel.header.len() == HEADER {
        return Err(BtfRejection { errno: E2BIG, reason: "its header is newer than the kernel".into() });
    }
    let is_filled = has_extensions || table.types.len() + table.strings.len() == table.body.len();
    if table.order != kernel.order || !is_filled || table.strings.last().is_some_and(|last| *last != 0) {
        return Err(BtfRejection::invalid("its header does not describe its contents"));
    }
    Ok(())
}

fn has_valid_names(types: Types<'_>, found: Type<'_>) -> bool {
    use Kind::*;
    let Some(name) = types.name(found.name) else { return false };
    let is_identifier = |offset: u32| {
        let is_allowed = |letter: &u8| letter.is_ascii_alphanumeric() || b"_.".contains(letter);
        let name = types.name(offset).unwrap_or_default();
        name.first().is_some_and(|first| !first.is_ascii_digit()) && name.iter().all(is_allowed)
    };
    match found.kind {
        Int | Float => true,
        Pointer | Array | Volatile | Const | Restrict | Prototype => found.name == 0,
        Typedef | Forward | Function | Variable => is_identifier(found.name),
        DataSection | DeclarationTag | TypeTag => !name.is_empty(),
        Struct | Union => found.names().all(|name| name == 0 || is_identifier(name)),
        Enum | Enum64 => (found.name == 0 || is_identifier(found.name)) && found.column(0).all(is_identifier),
    }
}

fn has_valid_shape(found: Type<'_>) -> bool {
    use Kind::*;
    let is_type = |id: u32| id != 0 && is_valid_id(id);
    let is_plain = found.count == 0 && !found.flag;
    match found.kind {
        Int => {
            let bits = (found.word(0) & 0xff) + (found.word(0) >> 16 & 0xff);
            is_plain && found.word(0) >> 28 == 0 && bits <= 128 && bits.div_ceil(8) <= found.value
        }
        Pointer | Typedef | Volatile | Const | Restrict => is_plain && is_valid_id(found.value),
        TypeTag => found.count == 0 && is_valid_id(found.value),
        DeclarationTag => found.count == 0 && found.word(0) as i32 >= -1,
        Forward => found.count == 0 && found.value == 0,
        Array => is_plain && found.value == 0 && is_type(found.word(0)) && is_type(found.word(1)),
        Struct | Union => {
            let last_offset = if found.kind == Union { 0 } else { found.value };
            found.members().all(|member| is_type(member.id) && member.bit_offset.div_ceil(8) <= last_offset)
                && found.members().is_sorted_by_key(|member| member.bit_offset)
        }
        Enum | Enum64 => [1, 2, 4, 8].contains(&found.value),
        Prototype => !found.flag,
        Function => !found.flag && found.count <= 1,
        Variable => is_plain && is_type(found.value) && found.word(0) <= 1,
        Float => is_plain && [2, 4, 8, 12, 16].contains(&found.value),
        DataSection => {
            let mut places = found.column(1).zip(found.column(2));
            let end = places.try_fold(0, |end, (at, size)| at.checked_add(size).filter(|_| at >= end && size != 0));
            !found.flag && found.value != 0 && found.column(0).all(is_type) && end.is_some_and(|end| end <= found.value)
        }
    }
}

/// A chain of aliases must end soon, and have its type tags first. It is followed only as far as a type already seen.
fn check_aliases(types: Types<'_>, start: u32, first: Type<'_>) -> Result<(), BtfRejection> {
    const LONGEST_CHAIN: usize = 32;
    let (mut id, mut link, mut in_tags) = (start, first, true);
    for _ in 0..=LONGEST_CHAIN {
        if !link.kind.is_alias() {
            return Ok(());
        }
        if link.kind == Kind::TypeTag && !in_tags {
            return Err(BtfRejection::invalid(format!("type {start} has a type tag after a qualifier")));
        }
        if id < start || link.value == 0 {
            return Ok(());
        }
        (id, in_tags) = (link.value, link.kind == Kind::TypeTag);
        link = types.get(id).ok_or_else(|| {
            BtfRejection::invalid(format!("type {start} refers to a missing type, as when made for another kernel"))
        })?;
    }
    Err(BtfRejection { errno: ELOOP, reason: format!("type {start} is an endless chain of qualifiers") })
}
