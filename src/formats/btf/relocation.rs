//! Whether each type of a module's `.BTF.base` has one counterpart in the kernel, as relocation needs.

use super::BtfRejection;
use super::table::{Kind, Table, Type, Types};
use crate::model::{Map, Set};

pub fn check(module: Types<'_>, distilled: &Table<'_>, kernel: &Table<'_>) -> Result<(), BtfRejection> {
    let mut namesakes: Map<&[u8], Vec<Type<'_>>> =
        distilled.iter().filter_map(|found| Some((distilled.name(found.name)?, Vec::new()))).collect();
    for candidate in kernel.iter().filter(|found| found.name != 0 && is_relocatable(found.kind)) {
        if let Some(list) = kernel.name(candidate.name).and_then(|name| namesakes.get_mut(name)) {
            list.push(candidate);
        }
    }
    let members = module.own.iter().flat_map(Type::members);
    let embedded: Set<u32> = members.filter_map(|member| module.embedded(member.id)).collect();
    for (id, wanted) in Types::alone(distilled).own_types() {
        let name = distilled.name(wanted.name).unwrap_or_default();
        let candidates = namesakes.get(name).map_or(&[][..], Vec::as_slice);
        // A size tells apart several structures of one name, and matters for one that is embedded.
        let is_ambiguous = candidates.iter().filter(|found| found.kind.has_members()).count() > 1;
        let fits = |candidate: &&Type<'_>| fits(wanted, **candidate, is_ambiguous || embedded.contains(&id));
        let fault = match candidates.iter().filter(fits).count() {
            1 => continue,
            0 if candidates.is_empty() => "is not in the kernel",
            0 => "has another size or kind in the kernel",
            _ => "matches several of the kernel's types",
        };
        return Err(BtfRejection::invalid(format!("its base type '{}' {fault}", name.escape_ascii())));
    }
    Ok(())
}

fn is_relocatable(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, Int | Float | Enum | Enum64 | Forward | Struct | Union)
}

fn fits(wanted: Type<'_>, candidate: Type<'_>, size_matters: bool) -> bool {
    use Kind::*;
    let same_size = wanted.value == candidate.value;
    match (wanted.kind, candidate.kind) {
        (Int, Int) => same_size && wanted.word(0) >> 24 == candidate.word(0) >> 24,
        (Float, Float) | (Enum, Enum | Enum64) => same_size,
        (Forward, Forward) => wanted.flag == candidate.flag,
        // The kernel goes by the flag of its own type here, which in a structure means that it has bit fields.
        (Forward, Struct | Union) => candidate.flag == (candidate.kind == Union) && (same_size || !size_matters),
        // Between these it compares names and sizes, and not kinds.
        (Struct | Union, _) => same_size || !size_matters || (candidate.kind == Forward && wanted.value == 0),
        _ => false,
    }
}
