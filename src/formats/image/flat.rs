//! The exports of a flat image, which has no sections to say where they are.
//!
//! The linker lays out the records (sorted, then the GPL-only ones sorted), their CRCs, their flags and their strings
//! in that order. A well-known name leads to one record, and its neighbours to the rest. The result counts only if it
//! explains every byte from there to the last string.

use memchr::memmem;

use super::records::{self, Form, MOST_RECORDS, Record, Region};
use crate::formats::bytes::ByteOrder;
use crate::model::Set;
use crate::model::symbol_table::SymbolTable;

const WELL_KNOWN: [&[u8]; 2] = [b"module_layout\0", b"init_task\0"];
/// The farthest that a record is from its strings. All the tables together come to about 0.6 MiB.
const REACH: usize = 2 << 20;
/// Pointers give away the address of the image, which starts a page.
const PAGE: u64 = 4096;
/// A bound on the work, at each step of the search. Real images need a handful.
const MOST_CANDIDATES: usize = 16;

/// The exports, and the form that they were found in.
pub fn exports(image: &[u8]) -> Option<(SymbolTable, Form)> {
    let names = || WELL_KNOWN.iter().flat_map(|name| memmem::find_iter(image, name).take(MOST_CANDIDATES));
    [false, true].into_iter().flat_map(|big| Form::all(ByteOrder { big })).find_map(|form| {
        let mut found = names().flat_map(|name| records_naming(image, form, name).take(MOST_CANDIDATES));
        Some((found.find_map(|(memory, at)| table_around(memory, form, at))?, form))
    })
}

/// The offsets of the records that may point to this string, each with the address of the image that it implies.
fn records_naming(image: &[u8], form: Form, name: usize) -> impl Iterator<Item = (Region<'_>, usize)> {
    let first = name.saturating_sub(REACH).next_multiple_of(form.width);
    (first..name).step_by(form.width).filter_map(move |at| {
        let field = form.order.read(image, at + form.width, form.width)?;
        let address = match form.relative {
            true => (field as usize + at + form.width == name).then_some(0)?,
            false => field.checked_sub(name as u64).filter(|address| address.is_multiple_of(PAGE))?,
        };
        let memory = Region { bytes: image, address };
        Record::read(form, memory, at + form.size(), memory).map(|_| (memory, at))
    })
}

fn table_around(memory: Region<'_>, form: Form, known: usize) -> Option<SymbolTable> {
    let read = |at: usize| {
        Record::read(form, memory, at, memory)
            .filter(|record| record.texts().all(|text| (at..at + REACH).contains(&text.at)))
    };
    let earlier = (1..).map_while(|steps| known.checked_sub(steps * form.size()));
    let start = earlier.take(MOST_RECORDS).take_while(|at| read(*at).is_some()).last().unwrap_or(known);
    let records: Vec<Record> = (start..).step_by(form.size()).map_while(read).take(MOST_RECORDS + 1).collect();
    let count = Some(records.len()).filter(|count| *count <= MOST_RECORDS)?;
    let between = memory.bytes.get(start + count * form.size()..start_of_strings(memory.bytes, &records)?)?;

    let mut sorted_runs = records.chunk_by(|record, next| record.name.text < next.name.text);
    let ordinary = sorted_runs.next()?.len();
    let has_flags = match sorted_runs.count() {
        0 => true,
        1 => false,
        _ => return None,
    };
    // What is left over is padding, or an empty string.
    let (per_record, left_over) = (between.len() / count, between.len() % count);
    let (crcs, flags) = between.split_at(per_record.checked_sub(has_flags.into())? * count);
    if left_over > 8 || (has_flags && !flags[..count].iter().copied().any(records::is_gpl_only)) {
        return None;
    }
    let crcs = if crcs.is_empty() { Vec::new() } else { records::crcs(crcs, count, form.order)? };

    let mut exports = SymbolTable::with_capacity(count);
    for (index, record) in records.iter().enumerate() {
        let gpl_only = if has_flags { records::is_gpl_only(flags[index]) } else { index >= ordinary };
        exports.push(record.row(crcs.get(index).copied(), gpl_only));
    }
    Some(exports)
}

/// Where the strings begin, unless one among them belongs to no record: then some records were missed.
fn start_of_strings(image: &[u8], records: &[Record<'_>]) -> Option<usize> {
    let used: Set<usize> = records.iter().flat_map(Record::texts).map(|text| text.at).collect();
    let (first, last) = (*used.iter().min()?, *used.iter().max()?);
    let starts_a_string = |at: &usize| image[*at - 1] == 0 && image[*at] != 0;
    (first + 1..last).filter(starts_a_string).all(|at| used.contains(&at)).then_some(first)
}
