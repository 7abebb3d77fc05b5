//! Decodes one function: its inlined calls, and the scope and line of each instruction.

use std::collections::hash_map::Entry;
use std::num::NonZeroU32;
use std::ops::Range;

use anyhow::Result;
use foldhash::HashMap;
use gimli::{DebuggingInformationEntry, UnitOffset};

use super::declaration::{self, Declaration};
use super::lines::{LineTable, Row};
use super::origin::{self, Origin};
use super::skim::{Role, Skimmer};
use super::statements::{self, Territory};
use super::units::UnitIn;
use super::{CompileUnit, Detail, Function, Reader, Scope, SourceInstruction, Wanted, collect_ranges};
use crate::binary::{Code, CodeAddress, suffix};

/// gimli has no name for it.
const DW_AT_GNU_DISCRIMINATOR: gimli::DwAt = gimli::DwAt(0x2136);
/// The most lines that a lambda's captures are taken to span.
const MAX_CAPTURE_LINES: u32 = 64;

pub(super) struct Subprogram {
    pub offset: UnitOffset,
    pub ranges: Vec<Range<CodeAddress>>,
}

/// The wanted functions of a unit, and its share of [`Found::discarded`](super::Found::discarded).
pub(super) fn find_subprograms<'a>(
    unit: UnitIn<'_, 'a>,
    offsets: &[UnitOffset],
    wanted: Wanted<'_, 'a>,
) -> Result<(Vec<Subprogram>, Vec<&'a [u8]>)> {
    let mut discarded = Vec::new();
    let (mut found, mut ranges, mut entry) = (Vec::new(), Vec::new(), DebuggingInformationEntry::null());
    for &offset in offsets {
        read_entry(unit, offset, wanted.code, &mut entry, &mut ranges)?;
        if wanted.overlaps(&ranges) {
            put_entry_first(&mut ranges, |start| wanted.code.symbols.names_at(start).any(names_an_entry));
            found.push(Subprogram { offset, ranges: ranges.clone() });
        } else if ranges.is_empty() && entry.has_attr(gimli::DW_AT_abstract_origin) {
            discarded.push(origin::read(unit, offset)?.name);
        }
    }
    Ok((found, discarded))
}

/// A list of ranges is in no particular order. Up to version 19 at least, clang lists a split function's entry last.
fn put_entry_first(ranges: &mut [Range<CodeAddress>], is_entry: impl Fn(CodeAddress) -> bool) {
    if ranges.len() > 1
        && let Some(entry) = ranges.iter().position(|range| is_entry(range.start))
    {
        ranges[..=entry].rotate_right(1);
    }
}

fn names_an_entry(symbol: &[u8]) -> bool {
    !suffix::is_split_part(symbol)
}

pub(super) fn read_entry<'a>(
    unit: UnitIn<'_, 'a>,
    offset: UnitOffset,
    code: &Code<'_>,
    entry: &mut DebuggingInformationEntry<Reader<'a>>,
    ranges: &mut Vec<Range<CodeAddress>>,
) -> Result<()> {
    unit.unit.entries_raw(Some(offset))?.read_entry(entry)?;
    ranges.clear();
    collect_ranges(code, unit.file.dwarf.die_ranges(unit.unit, entry)?, ranges)?;
    remove_overlaps(ranges);
    Ok(())
}

/// A damaged list can name the same code any number of times, and each would cost time and memory. The order stays.
fn remove_overlaps(ranges: &mut Vec<Range<CodeAddress>>) {
    if ranges.is_sorted_by(|a, b| a.end <= b.start) {
        return;
    }
    let mut by_start: Vec<_> = ranges.iter_mut().collect();
    by_start.sort_by_key(|range| range.start);
    let mut covered = CodeAddress(0);
    for range in by_start {
        range.start = range.start.max(covered);
        covered = covered.max(range.end);
    }
    ranges.retain(|range| !range.is_empty());
}

pub(super) struct FunctionReader<'r, 'a> {
    unit: UnitIn<'r, 'a>,
    skeleton: UnitIn<'r, 'a>,
    skimmer: &'r Skimmer<'r, 'a>,
    lines: &'r LineTable,
    code: &'r Code<'a>,
    detail: Detail,
    /// By the address of the unit and the offset in it. Most inlined calls repeat an origin.
    origins: HashMap<(usize, UnitOffset), (Origin<'a>, Option<NonZeroU32>)>,
    /// Keyed in the same way.
    declarations: HashMap<(usize, UnitOffset), Declaration<'a>>,
}

impl<'r, 'a> FunctionReader<'r, 'a> {
    pub fn new(
        unit: UnitIn<'r, 'a>,
        skeleton: UnitIn<'r, 'a>,
        skimmer: &'r Skimmer<'r, 'a>,
        lines: &'r LineTable,
        code: &'r Code<'a>,
        detail: Detail,
    ) -> Self {
        Self {
            unit,
            skeleton,
            skimmer,
            lines,
            code,
            detail,
            origins: HashMap::default(),
            declarations: HashMap::default(),
        }
    }

    /// `None` if the function has no name, or lacks the first line that the others would count from.
    pub fn read(
        &mut self,
        Subprogram { offset, ranges }: Subprogram,
        unit: CompileUnit,
    ) -> Result<Option<Function<'a>>> {
        let Origin { name: part_name, declaration_line, is_minimal } = origin::read(self.unit, offset)?;
        let (name, is_coroutine_part) = suffix::before_coroutine_split(part_name);
        if name.is_empty() || (is_minimal && self.detail == Detail::Lines) {
            return Ok(None);
        }
        let scopes = vec![Scope {
            name,
            declaration_line,
            parent: None,
            foreign_unit: None,
            call_line: 0,
            call_discriminator: 0,
        }];
        let mut function = Function {
            ranges,
            is_coroutine_part,
            unit: Some(unit),
            scopes,
            declarations: Vec::new(),
            instructions: Vec::new(),
            statements: Vec::new(),
        };
        if self.detail == Detail::Lines && function.gcc().is_some() {
            let entered = (function.ranges[0].start, 0);
            self.declare(&mut function, declaration::read(self.unit, offset, self.skeleton)?, Some(entered));
        }
        let mut territories = Vec::new();
        if self.detail >= Detail::Scopes {
            function.instructions = self.instructions(&function.ranges, function.scopes[0].declaration_line);
            self.read_inlined_calls(offset, &mut function, &mut territories)?;
        }
        guess_first_lines(&mut function);
        if !function.declarations.is_empty() {
            function.statements = statements::find(&function, &territories, self.lines, self.skeleton);
        }
        Ok(Some(function))
    }

    /// Adds the declaration of the newest scope, which is `entered` at an address and a view.
    ///
    /// GCC counts lines from the first of a function that it made itself, such as a lambda or the body of an OpenMP
    /// construct, but does not state that line. It is that of the row that marks the entry. With LTO an inlined entry
    /// has no such row: then a lambda's class tells, and the other functions have the line of the one they serve.
    fn declare(
        &self,
        function: &mut Function<'a>,
        declaration: Declaration<'a>,
        entered: Option<(CodeAddress, usize)>,
    ) {
        function.declarations.push(declaration);
        let newest = function.scopes.last().filter(|scope| !scope.name.starts_with(b"operator"));
        let callers_line = newest.and_then(|scope| Some(function.scopes[scope.parent? as usize].declaration_line));
        if let Some(scope) = function.scopes.last_mut().filter(|scope| scope.declaration_line == 0) {
            let fits =
                |&line: &u32| declaration.class_line.is_none_or(|class| class.wrapping_sub(line) < MAX_CAPTURE_LINES);
            let at_entry = entered.and_then(|(address, view)| self.lines.statement_at(address, view)).filter(fits);
            scope.declaration_line = at_entry.or(declaration.class_line).or(callers_line).unwrap_or(0);
        }
    }

    fn declare_inlined(
        &mut self,
        function: &mut Function<'a>,
        call: &DebuggingInformationEntry<Reader<'a>>,
    ) -> Result<Territory> {
        let reference = call.attr_value(gimli::DW_AT_abstract_origin);
        let origin = reference.map(|reference| origin::follow(self.unit, reference)).transpose()?.flatten();
        let (unit, offset) = origin.unwrap_or((self.unit, call.offset));
        let declaration = match self.declarations.entry((std::ptr::from_ref(unit.unit).addr(), offset)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(declaration::read(unit, offset, self.skeleton)?),
        };
        let entered = || {
            let address = self.unit.file.dwarf.attr_address(self.unit.unit, call.attr_value(gimli::DW_AT_entry_pc)?);
            let view = call.attr(gimli::DW_AT_GNU_entry_view)?.udata_value()?;
            Some((self.code.address_map.code_address(address.ok()??), view as usize))
        };
        self.declare(function, declaration, entered());
        Territory::read(self.unit, call, self.code, entered())
    }

    fn instructions(&self, ranges: &[Range<CodeAddress>], declaration_line: u32) -> Vec<SourceInstruction> {
        let mut instructions =
            Vec::with_capacity(ranges.iter().map(|range| (range.end.0 - range.start.0) as usize / 4).sum());
        for range in ranges {
            let mut rows = self.lines.rows_from(range, declaration_line);
            let mut row = Row::default();
            for instruction in self.code.instructions_in(range.clone()) {
                while let Some((next, rest)) =
                    rows.split_first().filter(|(next, _)| next.address <= instruction.address)
                {
                    (row, rows) = (*next, rest);
                }
                let (address, length) = (instruction.address, instruction.length);
                instructions.push(SourceInstruction {
                    address,
                    length,
                    scope: 0,
                    line: row.line,
                    column: row.column,
                    discriminator: row.discriminator,
                });
            }
        }
        if ranges.len() > 1 {
            instructions.sort_by_key(|instruction| instruction.address);
        }
        instructions
    }

    /// Adds a scope for each inlined call, and gives each instruction to the last one that covers it.
    fn read_inlined_calls(
        &mut self,
        offset: UnitOffset,
        function: &mut Function<'a>,
        territories: &mut Vec<Territory>,
    ) -> Result<()> {
        let (mut ranges, mut entry) = (Vec::new(), DebuggingInformationEntry::null());
        // The enclosing entries' depths and scopes. A nested function has none: its code is its own.
        let mut enclosing: Vec<(isize, Option<u32>)> = Vec::new();
        let mut cursor = self.skimmer.subtree(offset)?;
        while let Some(stop) = cursor.next(Role::InlinedCall)? {
            while enclosing.pop_if(|&mut (depth, _)| depth >= stop.shallowest).is_some() {}
            let (Role::InlinedCall, Some(&(_, Some(parent)))) = (stop.role, enclosing.last()) else {
                enclosing.push((stop.depth, (stop.depth == 0).then_some(0)));
                continue;
            };
            read_entry(self.unit, stop.offset, self.code, &mut entry, &mut ranges)?;
            let (Origin { name, declaration_line, .. }, foreign_unit) = self.origin_of(&entry)?;
            if name.is_empty() {
                continue;
            }
            let number = |attribute| entry.attr(attribute).and_then(gimli::Attribute::udata_value).unwrap_or(0) as u32;
            let scope = function.scopes.len() as u32;
            enclosing.push((stop.depth, Some(scope)));
            function.scopes.push(Scope {
                name,
                declaration_line,
                parent: Some(parent),
                foreign_unit,
                call_line: number(gimli::DW_AT_call_line),
                call_discriminator: number(DW_AT_GNU_DISCRIMINATOR),
            });
            if !function.declarations.is_empty() {
                territories.push(self.declare_inlined(function, &entry)?);
            }
            for range in &ranges {
                let first = function.instructions.partition_point(|instruction| instruction.address < range.start);
                let covered = function.instructions[first..].iter_mut();
                covered
                    .take_while(|instruction| instruction.address < range.end)
                    .for_each(|covered| covered.scope = scope);
            }
        }
        Ok(())
    }

    /// The origin of an inlined call, and its [`Scope::foreign_unit`].
    fn origin_of(
        &mut self,
        inlined_call: &DebuggingInformationEntry<Reader<'a>>,
    ) -> Result<(Origin<'a>, Option<NonZeroU32>)> {
        let reference = inlined_call.attr_value(gimli::DW_AT_abstract_origin);
        let Some((unit, offset)) =
            reference.map(|reference| origin::follow(self.unit, reference)).transpose()?.flatten()
        else {
            return Ok((origin::read(self.unit, inlined_call.offset)?, None));
        };
        let key = (std::ptr::from_ref(unit.unit).addr(), offset);
        if let Some(known) = self.origins.get(&key) {
            return Ok(*known);
        }
        // dwz moves what units share into partial ones, with or without LTO.
        let is_foreign = !std::ptr::eq(unit.unit, self.unit.unit)
            && unit.unit.entry(unit.unit.header.root_offset())?.tag() != gimli::DW_TAG_partial_unit;
        let foreign_unit = is_foreign.then(|| NonZeroU32::MIN.saturating_add(unit.unit.header.offset().0 as u32));
        let origin = origin::read(unit, offset)?;
        let found = (Origin { name: suffix::before_coroutine_split(origin.name).0, ..origin }, foreign_unit);
        self.origins.insert(key, found);
        Ok(found)
    }
}

/// If the debug info has no declaration line, as with `-g1`, the first line that has code is the best guess.
fn guess_first_lines(function: &mut Function<'_>) {
    if function.declarations.is_empty() || function.scopes.iter().all(|scope| scope.declaration_line != 0) {
        return;
    }
    let mut first = vec![None; function.scopes.len()];
    let own = function.instructions.iter().map(|instruction| (instruction.scope, instruction.line));
    let calls = function.scopes.iter().filter_map(|scope| Some((scope.parent?, scope.call_line)));
    for (scope, line) in own.chain(calls).filter(|&(_, line)| line != 0) {
        let first = first[scope as usize].get_or_insert(line);
        *first = line.min(*first);
    }
    let unknown = function.scopes.iter_mut().zip(first).filter(|(scope, _)| scope.declaration_line == 0);
    unknown.for_each(|(scope, first)| scope.declaration_line = first.unwrap_or(0));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_code_is_listed_twice() {
        let list = |ranges: &[(u32, u32)]| ranges.iter().map(|it| CodeAddress(it.0)..CodeAddress(it.1)).collect();
        let mut ranges: Vec<_> = list(&[(20, 30), (0, 10), (0, 10), (22, 25), (5, 15)]);
        remove_overlaps(&mut ranges);
        assert_eq!(ranges, list(&[(20, 30), (0, 10), (10, 15)]));
    }

    #[test]
    fn the_entry_comes_first_wherever_it_is_listed() {
        for (symbols, expected) in [
            ([Some("f.__part.1"), Some("f.cold"), Some("f")], [2, 0, 1]),
            ([Some("f.eh"), Some("f.llvm.7"), None], [1, 0, 2]),
            ([Some("f"), Some("f.cold.0"), Some("f.cold.1")], [0, 1, 2]),
            ([None, None, Some("f")], [2, 0, 1]),
            ([None, None, None], [0, 1, 2]),
        ] {
            let mut ranges = [0, 1, 2].map(|start| CodeAddress(start)..CodeAddress(start + 1));
            put_entry_first(&mut ranges, |start| {
                symbols[start.0 as usize].map(str::as_bytes).is_some_and(names_an_entry)
            });
            assert_eq!(ranges.map(|range| range.start.0), expected, "{symbols:?}");
        }
    }
}
