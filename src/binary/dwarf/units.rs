//! The units of one file, each parsed on first use.

use std::ops::Range;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use foldhash::HashMap;
use gimli::{Dwarf, LittleEndian, SectionId, Unit, UnitHeader, UnitOffset, UnitType};
use rayon::prelude::*;

use super::{Reader, Wanted, code_range, collect_ranges};
use crate::binary::CodeAddress;
use crate::binary::elf::Elf;

pub(super) struct Units<'a> {
    pub dwarf: Dwarf<Reader<'a>>,
    /// What dwz moved to another file.
    pub supplement: Option<Box<Units<'a>>>,
    headers: Vec<UnitHeader<Reader<'a>>>,
    parsed: Vec<OnceLock<gimli::Result<Box<Unit<Reader<'a>>>>>>,
}

/// A unit together with the file that its references lead into.
#[derive(Clone, Copy)]
pub(super) struct UnitIn<'u, 'a> {
    pub file: &'u Units<'a>,
    pub unit: &'u Unit<Reader<'a>>,
}

impl<'a> Units<'a> {
    pub fn of_file(elf: &Elf<'a>, supplement: Option<&Elf<'a>>) -> Result<Self> {
        let mut dwarf = load(elf, |section| Some(section.name()))?;
        let mut supplementary_units = None;
        if let Some(supplement) = supplement {
            let units = Self::of_file(supplement, None)?;
            dwarf.set_sup(load(supplement, |section| (section == SectionId::DebugStr).then(|| section.name()))?);
            supplementary_units = Some(Box::new(units));
        }
        Ok(Self { supplement: supplementary_units, ..Self::new(dwarf)? })
    }

    pub fn new(dwarf: Dwarf<Reader<'a>>) -> Result<Self> {
        let (mut headers, mut all) = (Vec::new(), dwarf.units());
        while let Some(header) = all.next()? {
            headers.push(header);
        }
        let parsed = headers.iter().map(|_| OnceLock::new()).collect();
        Ok(Self { dwarf, supplement: None, headers, parsed })
    }

    pub fn get(&self, index: usize) -> Result<UnitIn<'_, 'a>> {
        let parsed = self.parsed[index].get_or_init(|| self.dwarf.unit(self.headers[index]).map(Box::new));
        Ok(UnitIn { file: self, unit: parsed.as_ref().map_err(|error| *error)? })
    }

    /// Reads each unit that may describe code, and keeps none in memory.
    pub fn map_all<T: Send>(&self, read: impl Fn(UnitIn<'_, 'a>) -> Result<T> + Sync) -> Vec<Result<T>> {
        let headers = self.headers.par_iter().with_max_len(1).filter(|header| !holds_types(header));
        headers.map(|&header| read(UnitIn { file: self, unit: &self.dwarf.unit(header)? })).collect()
    }

    /// The unit that holds an offset into `.debug_info`, and the offset within it.
    pub fn locate(&self, offset: usize) -> Result<(UnitIn<'_, 'a>, UnitOffset)> {
        let following = self.headers.partition_point(|header| header.offset().0 <= offset);
        let index = following.checked_sub(1).context("a reference leads to no unit")?;
        Ok((self.get(index)?, UnitOffset(offset - self.headers[index].offset().0)))
    }

    /// Finds the split unit that belongs to `skeleton`, and gives it the skeleton's addresses.
    pub fn adopt(&mut self, skeleton: &Unit<Reader<'a>>) -> Result<Option<usize>> {
        for (index, header) in self.headers.iter().enumerate().filter(|(_, header)| !holds_types(header)) {
            let mut unit = self.dwarf.unit(*header)?;
            if unit.dwo_id == skeleton.dwo_id {
                unit.copy_relocated_attributes(skeleton);
                self.parsed[index] = OnceLock::from(Ok(Box::new(unit)));
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// The units that may describe a wanted address, with their ranges.
    pub fn covering(&self, wanted: Wanted<'_, 'a>) -> Result<Vec<(usize, Vec<Range<CodeAddress>>)>> {
        let indexed = self.address_index(wanted)?;
        let check = |(index, header): (usize, &UnitHeader<Reader<'a>>)| -> Result<Option<_>> {
            if let Some(ranges) = indexed.get(&header.offset().0) {
                return Ok(wanted.overlaps(ranges).then(|| (index, ranges.clone())));
            }
            let unit = self.dwarf.unit(*header)?;
            let root = unit.entry(header.root_offset())?;
            let mut ranges = Vec::new();
            collect_ranges(wanted.code, self.dwarf.die_ranges(&unit, &root)?, &mut ranges)?;
            // DWARF 2 cannot state the ranges of a unit whose code is in several sections.
            let is_unstated =
                header.version() < 3 && !root.has_attr(gimli::DW_AT_high_pc) && !root.has_attr(gimli::DW_AT_ranges);
            if !is_unstated && !wanted.overlaps(&ranges) {
                return Ok(None);
            }
            self.parsed[index].get_or_init(|| Ok(Box::new(unit)));
            Ok(Some((index, ranges)))
        };
        let headers = self.headers.par_iter().enumerate().filter(|(_, header)| !holds_types(header));
        headers.map(check).collect::<Vec<_>>().into_iter().filter_map(Result::transpose).collect()
    }

    /// The units that `.debug_aranges` lists as covering a wanted address.
    pub fn indexed(&self, wanted: Wanted<'_, 'a>) -> Result<Vec<(usize, Vec<Range<CodeAddress>>)>> {
        let mut index = self.address_index(wanted)?;
        let listed = self
            .headers
            .iter()
            .enumerate()
            .filter_map(|(unit, header)| Some((unit, index.remove(&header.offset().0)?)));
        Ok(listed.filter(|(_, ranges)| wanted.overlaps(ranges)).collect())
    }

    /// `.debug_aranges`, by unit offset. GCC and rustc write it; clang does not.
    fn address_index(&self, wanted: Wanted<'_, 'a>) -> Result<HashMap<usize, Vec<Range<CodeAddress>>>> {
        let mut index: HashMap<usize, Vec<_>> = HashMap::default();
        let mut headers = self.dwarf.debug_aranges.headers();
        while let Some(header) = headers.next()? {
            let (ranges, mut entries) = (index.entry(header.debug_info_offset().0).or_default(), header.entries());
            while let Some(entry) = entries.next_raw()? {
                let (begin, end) = (entry.address(), entry.address().wrapping_add(entry.length()));
                ranges.extend(code_range(wanted.code, gimli::Range { begin, end }));
            }
        }
        Ok(index)
    }
}

fn holds_types(header: &UnitHeader<Reader<'_>>) -> bool {
    matches!(header.type_(), UnitType::Type { .. } | UnitType::SplitType { .. })
}

/// The sections that we read. Locations and macros are large, and stay compressed.
const USED_SECTIONS: [SectionId; 10] = [
    SectionId::DebugInfo,
    SectionId::DebugStr,
    SectionId::DebugLine,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugLineStr,
    SectionId::DebugStrOffsets,
];

/// Unpacks the used sections side by side.
pub(super) fn load<'a>(elf: &Elf<'a>, name_of: fn(SectionId) -> Option<&'static str>) -> Result<Dwarf<Reader<'a>>> {
    let contents: Vec<_> = USED_SECTIONS.par_iter().map(|&section| read_section(elf, name_of(section))).collect();
    let contents = contents.into_iter().collect::<Result<Vec<_>>>()?;
    Dwarf::load(|section| match USED_SECTIONS.iter().position(|&used| used == section) {
        Some(position) => Ok(contents[position]),
        None => read_section(elf, None),
    })
}

pub(super) fn read_section<'a>(elf: &Elf<'a>, name: Option<&str>) -> Result<Reader<'a>> {
    Ok(Reader::new(name.map_or(Ok(&[][..]), |name| elf.section(name))?, LittleEndian))
}
