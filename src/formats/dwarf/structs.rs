//! The structures that one compilation unit defines.

use gimli::{AttributeValue, DebuggingInformationEntry, Reader as _, UnitOffset, UnitRef, constants as dw};

use super::sections::Reader;
use super::{damaged, endless, text};
use crate::formats::budget::Budget;
use crate::model::Name;
use crate::model::error::ParseError;
use crate::model::types::{Layout, Layouts};

type Entry<'a> = DebuggingInformationEntry<Reader<'a>>;

const DEEPEST_NESTING: usize = 32;

pub fn collect(
    unit: UnitRef<'_, Reader<'_>>,
    wanted: &dyn Fn(&str) -> bool,
    budget: &mut Budget,
    layouts: &mut Layouts,
) -> Result<(), ParseError> {
    let mut entries = unit.entries_raw(None).map_err(damaged)?;
    while !entries.is_empty() {
        let offset = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation().map_err(damaged)? else { continue };
        // An attribute may take no room in the entry.
        budget.spend_on_bytes(abbreviation.attributes().len()).ok_or_else(endless)?;
        entries.skip_attributes(abbreviation.attributes()).map_err(damaged)?;
        if abbreviation.tag() != dw::DW_TAG_structure_type {
            continue;
        }
        let entry = unit.entry(offset).map_err(damaged)?;
        // A declaration has no size.
        let (Some(name), Some(size)) = (entry.attr_value(dw::DW_AT_name), number(&entry, dw::DW_AT_byte_size)) else {
            continue;
        };
        let name = text(unit, name, budget)?;
        if wanted(&name) {
            let mut fields = Vec::new();
            flatten(unit, offset, 0, DEEPEST_NESTING, budget, &mut fields)
                .ok_or_else(|| damaged(format!("the members of struct {name} cannot be read")))?;
            layouts.insert(&name, Layout { size, fields });
        }
    }
    Ok(())
}

fn flatten(
    unit: UnitRef<'_, Reader<'_>>,
    offset: UnitOffset,
    start: u64,
    depth: usize,
    budget: &mut Budget,
    fields: &mut Vec<(Name, u64)>,
) -> Option<()> {
    let depth = depth.checked_sub(1)?;
    let mut tree = unit.entries_tree(Some(offset)).ok()?;
    let root = tree.root().ok()?;
    if [dw::DW_TAG_typedef, dw::DW_TAG_const_type, dw::DW_TAG_volatile_type].contains(&root.entry().tag()) {
        return flatten(unit, type_of(root.entry())?, start, depth, budget, fields);
    }
    let mut children = root.children();
    while let Some(child) = children.next().ok()? {
        let member = child.entry();
        budget.spend(member.attrs().len())?;
        if member.tag() == dw::DW_TAG_member {
            let offset = start.checked_add(bit_offset(unit, member)?)?;
            match member.attr_value(dw::DW_AT_name) {
                Some(name) => fields.push((text(unit, name, budget).ok()?, offset)),
                None => flatten(unit, type_of(member)?, offset, depth, budget, fields)?,
            }
        }
    }
    Some(())
}

fn bit_offset(unit: UnitRef<'_, Reader<'_>>, member: &Entry<'_>) -> Option<u64> {
    if let Some(bits) = number(member, dw::DW_AT_data_bit_offset) {
        return Some(bits);
    }
    let bytes = match member.attr_value(dw::DW_AT_data_member_location) {
        None => 0,
        // DWARF 2 has only this form.
        Some(AttributeValue::Exprloc(expression)) => match expression.operations(unit.encoding()).next().ok()?? {
            gimli::Operation::PlusConstant { value } => value,
            _ => return None,
        },
        Some(value) => value.udata_value()?,
    };
    let bits = bytes.checked_mul(8)?;
    // The older way to place a bit field counts from the top bit of its storage, and may be negative.
    let from_top = match member.attr_value(dw::DW_AT_bit_offset) {
        None => return Some(bits),
        Some(AttributeValue::Sdata(value)) => value as u64,
        Some(value) => value.udata_value()?,
    };
    if gimli::Endianity::is_big_endian(gimli::Section::reader(&unit.dwarf.debug_info).endian()) {
        return Some(bits.wrapping_add(from_top));
    }
    let top = bits.checked_add(number(member, dw::DW_AT_byte_size)?.checked_mul(8)?)?;
    top.wrapping_sub(from_top).checked_sub(number(member, dw::DW_AT_bit_size)?)
}

fn number(entry: &Entry<'_>, name: gimli::DwAt) -> Option<u64> {
    entry.attr(name)?.udata_value()
}

fn type_of(entry: &Entry<'_>) -> Option<UnitOffset> {
    match entry.attr_value(dw::DW_AT_type)? {
        AttributeValue::UnitRef(offset) => Some(offset),
        _ => None,
    }
}
