//! The source file and line of a few addresses, for reports. Profiles name no files, so the line tables keep none.

use std::hash::Hash;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use foldhash::HashMap;
use gimli::{FileEntry, LineProgramHeader};
use rayon::prelude::*;

use super::units::{UnitIn, Units};
use super::{Reader, Wanted, code_range, collect_ranges};
use crate::binary::{Binary, CodeAddress};

impl Binary<'_> {
    /// `FILE:LINE` for those of the sorted `addresses` that have a line.
    pub fn source_places(&self, addresses: &[CodeAddress]) -> Result<HashMap<CodeAddress, String>> {
        self.in_units(addresses, places_in)
    }

    /// The paths of the sorted `files`, each given as an address of its unit and its index there.
    pub fn source_files(&self, files: &[(CodeAddress, u32)]) -> Result<HashMap<(CodeAddress, u32), String>> {
        let addresses: Vec<_> = files.iter().map(|&(address, _)| address).collect();
        self.in_units(&addresses, |unit, wanted| {
            let Some(header) = unit.unit.line_program.as_ref().map(|program| program.header()) else {
                return Ok(Vec::new());
            };
            let mut ranges = Vec::new();
            collect_ranges(wanted.code, unit.file.dwarf.unit_ranges(unit.unit)?, &mut ranges)?;
            let position = |bound| files.partition_point(|&(address, _)| address < bound);
            let own = ranges.iter().flat_map(|range| &files[position(range.start)..position(range.end)]);
            let known = own.filter_map(|&key| Some((key, header.file(key.1.into())?)));
            known.map(|(key, file)| Ok((key, path_of(unit, header, file)?))).collect()
        })
    }

    fn in_units<Key: Eq + Hash + Send>(
        &self,
        addresses: &[CodeAddress],
        find: impl Fn(UnitIn<'_, '_>, Wanted<'_, '_>) -> Result<Vec<(Key, String)>> + Sync,
    ) -> Result<HashMap<Key, String>> {
        let (elf, wanted) = (self.debug_elf.as_ref().unwrap_or(&self.elf), Wanted { code: &self.code, addresses });
        let read = || {
            let units = Units::of_file(elf, None)?;
            let by_unit = units.covering(wanted)?.into_par_iter().map(|(unit, _)| find(units.get(unit)?, wanted));
            by_unit.collect::<Result<Vec<_>>>()
        };
        let found = read().with_context(|| format!("cannot read the line tables of {}", elf.path.display()))?;
        Ok(found.into_iter().flatten().collect())
    }
}

fn places_in(unit: UnitIn<'_, '_>, wanted: Wanted<'_, '_>) -> Result<Vec<(CodeAddress, String)>> {
    let Some(program) = unit.unit.line_program.clone() else { return Ok(Vec::new()) };
    let (mut places, mut rows, mut previous) = (Vec::new(), program.rows(), None::<gimli::LineRow>);
    let mut is_discarded = false;
    while let Some((header, &next)) = rows.next_row()? {
        let Some(row) = std::mem::replace(&mut previous, Some(next).filter(|next| !next.end_sequence())) else {
            let first_byte = gimli::Range { begin: next.address(), end: next.address().wrapping_add(1) };
            is_discarded = code_range(wanted.code, first_byte).is_none();
            continue;
        };
        let range = code_range(wanted.code, gimli::Range { begin: row.address(), end: next.address() });
        let (Some(range), Some(line), Some(file), false) = (range, row.line(), row.file(header), is_discarded) else {
            continue;
        };
        let rest = &wanted.addresses[wanted.addresses.partition_point(|&address| address < range.start)..];
        for &address in rest.iter().take_while(|&&address| address < range.end) {
            places.push((address, format!("{}:{line}", path_of(unit, header, file)?)));
        }
    }
    Ok(places)
}

fn path_of<'a>(
    unit: UnitIn<'_, 'a>,
    header: &LineProgramHeader<Reader<'a>>,
    file: &FileEntry<Reader<'a>>,
) -> Result<String> {
    // Directory 0 is the one that the compiler ran in.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0);
    let mut path = PathBuf::new();
    for part in folder.into_iter().chain([file.path_name()]) {
        path.push(unit.file.dwarf.attr_string(unit.unit, part)?.slice().to_os_str_lossy());
    }
    Ok(path.display().to_string())
}
