//! The structures that a module was compiled with, as far as its BTF proves.

use super::table::{Kind, Member, Table, Type, Types};
use crate::formats::budget::Budget;
use crate::model::error::ParseError;
use crate::model::types::{Layout, Layouts};
use crate::model::{Name, Set};

const DEEPEST_NESTING: usize = 32;

pub fn layouts(
    types: Types<'_>,
    kernel: Option<&Table<'_>>,
    wanted: &dyn Fn(&str) -> bool,
) -> Result<Layouts, ParseError> {
    if !types.own.iter().all(|found| is_coherent(types, found)) {
        return Err(ParseError::new("the module's BTF was made for another build of the kernel"));
    }
    let mut budget = Budget::new(types.own.types.len());
    let mut layouts = Layouts::default();
    for found in types.own.named_structures() {
        if let Some(name) = struct_name(types, found).filter(|name| wanted(name)) {
            layouts.insert(name, layout(types, found, &mut budget)?);
        }
    }
    // BTF writers turn a pointer to an undefined structure into one to the kernel's structure of that name. So once a
    // module is seen to have other headers than the kernel's, its pointers into the kernel's types prove nothing.
    let trusts_pointers = match kernel.or(types.base) {
        Some(kernel) => !redefines_any(&layouts, Types::alone(kernel), &mut budget)?,
        None => false,
    };
    for found in reached_in_base(types, wanted, trusts_pointers) {
        if let Some(name) = struct_name(types, found).filter(|name| wanted(name)) {
            layouts.insert(name, layout(types, found, &mut budget)?);
        }
    }
    Ok(layouts)
}

/// Nothing names the base of split BTF. Over another one, names begin in mid-word and references hit any kind of type.
fn is_coherent(types: Types<'_>, found: Type<'_>) -> bool {
    use Kind::*;
    let may_refer_to = |target: Type<'_>| match found.kind {
        Function => target.kind == Prototype,
        DataSection | DeclarationTag => true,
        _ => !matches!(target.kind, Function | Variable | DataSection | DeclarationTag),
    };
    let has_room = |member: Member| match types.resolve(member.id) {
        Some((_, inner)) if inner.kind.has_members() => {
            u64::from(member.bit_offset / 8) + u64::from(inner.value) <= found.value.into() && !member.is_bit_field
        }
        Some((_, inner)) => inner.kind != Prototype,
        None => false,
    };
    found.names().all(|name| types.starts_name(name))
        && found.references().all(|id| id == 0 || types.get(id).is_some_and(may_refer_to))
        && found.members().all(has_room)
}

fn struct_name<'a>(types: Types<'a>, found: Type<'_>) -> Option<&'a str> {
    if found.kind == Kind::Struct && found.name != 0 { str::from_utf8(types.name(found.name)?).ok() } else { None }
}

/// Whether the module has its own, different version of one of the kernel's structures.
fn redefines_any(own: &Layouts, kernel: Types<'_>, budget: &mut Budget) -> Result<bool, ParseError> {
    if own.is_empty() {
        return Ok(false);
    }
    let (mut conflicting, mut agreeing) = (Set::default(), Set::default());
    for found in kernel.own.named_structures() {
        if let Some(name) = struct_name(kernel, found).filter(|name| own.contains(name)) {
            let theirs = layout(kernel, found, budget)?;
            let conflicts = own.named(name).all(|ours| ours.conflicts_with(&theirs));
            if conflicts { &mut conflicting } else { &mut agreeing }.insert(name);
        }
    }
    Ok(!conflicting.is_subset(&agreeing))
}

/// The types of the base that the module's own lead to.
///
/// The pointers of a structure that is not wanted are not followed: through them nearly all of the kernel is reached.
fn reached_in_base<'a>(types: Types<'a>, wanted: &dyn Fn(&str) -> bool, trusts_pointers: bool) -> Vec<Type<'a>> {
    let mut seen = vec![false; types.first_own() as usize];
    let mut reached = Vec::new();
    let mut pending: Vec<(Type<'a>, bool)> = types.own.iter().map(|own| (own, true)).collect();
    while let Some((from, is_own)) = pending.pop() {
        let follows_all = trusts_pointers && (is_own || struct_name(types, from).is_none_or(wanted));
        let mut visit = |id: u32| {
            if seen.get_mut(id as usize).is_some_and(|seen| !std::mem::replace(seen, true)) {
                pending.extend(types.get(id).map(|found| (found, false)));
                reached.extend(types.get(id));
            }
        };
        if follows_all {
            from.references().for_each(&mut visit);
        } else {
            from.members().filter_map(|member| types.embedded(member.id)).for_each(&mut visit);
        }
    }
    reached
}

fn layout(types: Types<'_>, found: Type<'_>, budget: &mut Budget) -> Result<Layout, ParseError> {
    let mut fields = Vec::new();
    budget
        .spend(types.name(found.name).map_or(0, <[u8]>::len))
        .and_then(|()| flatten(types, found, 0, DEEPEST_NESTING, budget, &mut fields))
        .ok_or_else(|| ParseError::new("a structure in the BTF is damaged"))?;
    Ok(Layout { size: found.value.into(), fields })
}

fn flatten(
    types: Types<'_>,
    found: Type<'_>,
    start: u64,
    depth: usize,
    budget: &mut Budget,
    fields: &mut Vec<(Name, u64)>,
) -> Option<()> {
    for member in found.members() {
        let name = types.name(member.name)?;
        budget.spend(name.len())?;
        let offset = start + u64::from(member.bit_offset);
        match name {
            [] => flatten(types, types.resolve(member.id)?.1, offset, depth.checked_sub(1)?, budget, fields)?,
            name => fields.push((Name::from_utf8_lossy(name), offset)),
        }
    }
    Some(())
}
