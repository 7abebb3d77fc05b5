//! Where GCC marks the start of a statement.
//!
//! When it optimizes, GCC puts a mark before each statement and each inlined body, and writes a row for it. A mark stays
//! in its block wherever the statement's code goes, and is copied with the block. Some are lost.

use std::ops::RangeInclusive;

use anyhow::Result;
use gimli::{DebuggingInformationEntry, RawRngListEntry};

use super::lines::LineTable;
use super::units::UnitIn;
use super::{Function, Reader, code_range, declaration};
use crate::binary::{Code, CodeAddress};

#[derive(Clone, Copy, Debug)]
pub struct Statement {
    /// Of the next instruction.
    pub address: CodeAddress,
    pub scope: u32,
    pub line: u32,
    pub column: u16,
    pub discriminator: u32,
    /// It marks the entry of its scope, which is inlined.
    pub is_entry: bool,
}

/// Where the marks of an inlined call can be.
pub(super) struct Territory {
    /// With their ends, since a mark needs no instruction of its own scope after it.
    ranges: Vec<RangeInclusive<CodeAddress>>,
    /// An address and a view.
    entry: Option<(CodeAddress, usize)>,
}

impl Territory {
    pub fn read<'a>(
        unit: UnitIn<'_, 'a>,
        call: &DebuggingInformationEntry<Reader<'a>>,
        code: &Code<'_>,
        entry: Option<(CodeAddress, usize)>,
    ) -> Result<Self> {
        let dwarf = &unit.file.dwarf;
        let mut ranges = Vec::from_iter(entry.map(|(address, _)| address..=address));
        let list = call.attr_value(gimli::DW_AT_ranges).map(|list| dwarf.attr_ranges(unit.unit, list));
        let Some(mut list) = list.transpose()?.flatten() else {
            let only = dwarf.die_ranges(unit.unit, call)?.next()?;
            ranges.extend(only.and_then(|range| code_range(code, range)).map(|range| range.start..=range.end));
            return Ok(Self { ranges, entry });
        };
        // A range that holds only marks is empty, and gimli would skip it.
        while let Some(mut raw) = list.next_raw()? {
            if let RawRngListEntry::AddressOrOffsetPair { end, .. }
            | RawRngListEntry::OffsetPair { end, .. }
            | RawRngListEntry::StartEnd { end, .. }
            | RawRngListEntry::StartLength { length: end, .. }
            | RawRngListEntry::StartxLength { length: end, .. } = &mut raw
            {
                *end = end.saturating_add(1);
            }
            let range = list.convert_raw(raw)?.and_then(|range| code_range(code, range));
            ranges.extend(range.map(|range| range.start..=CodeAddress(range.end.0 - 1)));
        }
        // A damaged list can name the same code any number of times.
        ranges.sort_unstable_by_key(|range| *range.start());
        ranges.dedup_by(|next, kept| {
            let overlaps = next.start() <= kept.end();
            *kept = *kept.start()..=*if overlaps { kept.end().max(next.end()) } else { kept.end() };
            overlaps
        });
        Ok(Self { ranges, entry })
    }
}

/// The statements of `function` in address order. The `territories` are those of its inlined scopes.
///
/// A row names no scope. Of those that touch its address, it goes to the one declared nearest above its line.
pub(super) fn find(
    function: &Function<'_>,
    territories: &[Territory],
    lines: &LineTable,
    skeleton: UnitIn<'_, '_>,
) -> Vec<Statement> {
    let mut marks = Vec::new();
    for range in function.ranges.iter().filter(|_| lines.has_marks()) {
        marks.extend(lines.statements_in(range, function.scopes[0].declaration_line));
    }
    marks.sort_by_key(|(row, _)| row.address);
    let files: Vec<_> = marks.iter().map(|(row, _)| declaration::file_name(skeleton, row.file.into())).collect();

    let whole = Territory { ranges: vec![CodeAddress(0)..=CodeAddress::OUTSIDE], entry: None };
    let mut owners = vec![None; marks.len()];
    // By scope: the line and column of its entry, which the copies of that mark share.
    let mut entries = vec![None; function.scopes.len()];
    for (scope, territory) in std::iter::once(&whole).chain(territories).enumerate() {
        let (file, first_line) = (function.declarations[scope].file, function.scopes[scope].declaration_line);
        for range in &territory.ranges {
            let first = marks.partition_point(|(row, _)| row.address < *range.start());
            for (at, &(row, view)) in marks.iter().enumerate().skip(first) {
                if row.address > *range.end() {
                    break;
                }
                let entry_view = territory.entry.filter(|entry| entry.0 == row.address).map(|entry| entry.1);
                let is_in_file = file.is_empty() || files[at].is_none_or(|name| name == file);
                if !is_in_file || row.line < first_line || entry_view.is_some_and(|entry| view < entry) {
                    continue;
                }
                let is_entry = entry_view == Some(view) && row.line == first_line;
                entries[scope] = entries[scope].or(is_entry.then_some((row.line, row.column)));
                // Between two calls of one function, the one that was entered last.
                let rank = (is_entry, first_line, entry_view, row.address < *range.end(), scope);
                owners[at] = owners[at].max(Some(rank));
            }
        }
    }
    let statements = marks.into_iter().zip(owners).filter_map(|((row, _), owner)| {
        let (.., scope) = owner?;
        let (address, line, column, discriminator) = (row.address, row.line, row.column, row.discriminator);
        let is_entry = entries[scope] == Some((line, column));
        Some(Statement { address, scope: scope as u32, line, column, discriminator, is_entry })
    });
    statements.collect()
}
