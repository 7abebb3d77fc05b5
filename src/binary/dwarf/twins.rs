//! What debug info still says of functions that share their code.
//!
//! A linker that folds a function keeps its entries. gold points them at the shared code. lld and mold erase their
//! addresses, which leaves the name, the size, the tree of inlined calls, the calls in order, and the line table.

use std::ops::Range;

use anyhow::Result;
use foldhash::HashMap;
use gimli::{DebuggingInformationEntry, UnitOffset};

use super::function::{self, FunctionReader, Subprogram};
use super::skim::{Role, Skimmer};
use super::units::UnitIn;
use super::{CompileUnit, Detail, Function, Reader, UnitCache, Wanted, origin, split::SplitFiles, units_of};
use crate::binary::elf::Elf;
use crate::binary::{Binary, Code, CodeAddress};

/// A call, and the name by which the source calls.
#[derive(Clone, Copy)]
pub struct SourceCall<'a> {
    /// `None` if the linker erased it.
    pub address: Option<CodeAddress>,
    /// Empty if the call is indirect.
    pub callee: &'a [u8],
}

#[derive(Default)]
pub struct Descriptions<'a> {
    /// The functions asked for by name, at the code that they share, each with its calls.
    pub twins: Vec<(Function<'a>, Vec<SourceCall<'a>>)>,
    /// The calls in the functions that were asked for by address.
    pub calls: Vec<SourceCall<'a>>,
}

/// By size and name, the code of each function to look for.
pub type Sought<'a> = HashMap<u64, HashMap<&'a [u8], Range<CodeAddress>>>;

/// Looks through all units, since no address leads to the unit of a folded function.
pub fn describe<'a>(
    binary: &Binary<'a>,
    elf: &Elf<'a>,
    sought: &Sought<'a>,
    callers: &[CodeAddress],
) -> Result<Descriptions<'a>> {
    let (units, split_files) = (units_of(binary, elf)?, SplitFiles::open(binary, elf)?);
    let callers = Wanted { code: &binary.code, addresses: callers };
    let read = |unit: UnitIn<'_, 'a>| match unit.unit.dwo_id.map(|_| split_files.find(unit)).transpose()? {
        None => describe_in(unit, unit, sought, callers, &binary.unit_cache),
        Some(Some((split_units, index))) => {
            describe_in(split_units.get(index)?, unit, sought, callers, &binary.unit_cache)
        }
        Some(None) => Ok(Descriptions::default()),
    };
    let mut all = Descriptions::default();
    for found in units.map_all(read) {
        let found = found?;
        all.twins.extend(found.twins);
        all.calls.extend(found.calls);
    }
    Ok(all)
}

/// Those of the sorted `addresses` that no unit covers.
pub fn undescribed<'a>(binary: &Binary<'a>, elf: &Elf<'a>, addresses: &[CodeAddress]) -> Result<Vec<CodeAddress>> {
    let units = units_of(binary, elf)?.covering(Wanted { code: &binary.code, addresses })?;
    let mut is_covered = vec![false; addresses.len()];
    for range in units.iter().flat_map(|(_, ranges)| ranges) {
        let [start, end] = [range.start, range.end].map(|bound| addresses.partition_point(|&address| address < bound));
        is_covered[start..end].fill(true);
    }
    Ok(addresses.iter().zip(is_covered).filter(|&(_, is_covered)| !is_covered).map(|(&address, _)| address).collect())
}

fn describe_in<'a>(
    unit: UnitIn<'_, 'a>,
    skeleton: UnitIn<'_, 'a>,
    sought: &Sought<'a>,
    callers: Wanted<'_, 'a>,
    cache: &UnitCache,
) -> Result<Descriptions<'a>> {
    let (code, skimmer) = (callers.code, Skimmer::new(unit.unit));
    let (mut found, mut twins) = (Descriptions::default(), Vec::new());
    let (mut ranges, mut entry) = (Vec::new(), DebuggingInformationEntry::null());
    for &offset in cache.subprograms(unit.unit, &skimmer)?.iter() {
        function::read_entry(unit, offset, code, &mut entry, &mut ranges)?;
        let size = entry.attr(gimli::DW_AT_high_pc).and_then(gimli::Attribute::udata_value);
        if let Some(by_name) = size.and_then(|size| sought.get(&size))
            && let Some(shared) = by_name.get(origin::read(unit, offset)?.name)
            && ranges.first().is_none_or(|range| range.start == shared.start)
        {
            twins.push(Subprogram { offset, ranges: vec![shared.clone()] });
        } else if callers.overlaps(&ranges) {
            found.calls.extend(calls_in(unit, &skimmer, offset, code)?);
        }
    }
    if !twins.is_empty() {
        let (lines, compile_unit) = (cache.lines(skeleton.unit, code)?, CompileUnit::of(unit, skeleton)?);
        let mut reader = FunctionReader::new(unit, skeleton, &skimmer, &lines, code, Detail::Lines);
        for twin in twins {
            let calls = calls_in(unit, &skimmer, twin.offset, code)?;
            found.twins.extend(reader.read(twin, compile_unit)?.map(|function| (function, calls)));
        }
    }
    Ok(found)
}

fn calls_in<'a>(
    unit: UnitIn<'_, 'a>,
    skimmer: &Skimmer<'_, 'a>,
    function: UnitOffset,
    code: &Code<'_>,
) -> Result<Vec<SourceCall<'a>>> {
    let (mut calls, mut cursor) = (Vec::new(), skimmer.subtree(function)?);
    while let Some(stop) = cursor.next(Role::CallSite)? {
        if stop.role == Role::CallSite {
            calls.push(read_call(unit, &unit.unit.entry(stop.offset)?, code)?);
        }
    }
    Ok(calls)
}

fn read_call<'a>(
    unit: UnitIn<'_, 'a>,
    entry: &DebuggingInformationEntry<Reader<'a>>,
    code: &Code<'_>,
) -> Result<SourceCall<'a>> {
    let mut address = None;
    // The first attribute is the address of the call, and the others are the address after it.
    for (name, back) in [(gimli::DW_AT_call_pc, 0), (gimli::DW_AT_call_return_pc, 1), (gimli::DW_AT_low_pc, 1)] {
        let stated = entry.attr_value(name).map(|value| unit.file.dwarf.attr_address(unit.unit, value)).transpose()?;
        address = address.or(stated.flatten().map(|stated| code.address_map.code_address(stated.wrapping_sub(back))));
    }
    let reference = entry.attr_value(gimli::DW_AT_call_origin).or(entry.attr_value(gimli::DW_AT_abstract_origin));
    let callee = reference.map(|reference| origin::follow(unit, reference)).transpose()?.flatten();
    Ok(SourceCall {
        address: address.and_then(|address| code.instruction_around(address)).map(|call| call.address),
        callee: callee.map(|(unit, offset)| origin::read(unit, offset)).transpose()?.map_or(&[], |origin| origin.name),
    })
}
