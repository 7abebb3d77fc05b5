//! Files, lines and inline frames for people to read, from `addr2line`. Profiles name no files, so our tables keep none.

use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult};
use anyhow::{Context, Result};
use foldhash::HashMap;
use serde::Serialize;

use super::split::SplitFiles;
use super::units::{self, UnitIn, Units};
use super::{CompileUnit, Detail, Function, Reader, Wanted};
use crate::binary::elf::Elf;
use crate::binary::{Binary, Code, CodeAddress, debug_file};
use crate::demangle::demangle;

/// `addr2line` recurses on inlined calls, so a function that nests them deeper gets no inline frames.
const MAX_INLINE_DEPTH: usize = 200;

/// A function, and the line in it that is running or that has the next frame inlined.
#[derive(Clone, Debug, Serialize)]
pub struct SourceFrame {
    /// Its readable name.
    pub function: String,
    /// Relative to the folder that the compiler ran in, if it lies there.
    pub file: Option<String>,
    /// Code that several lines share has none.
    pub line: Option<u32>,
}

impl SourceFrame {
    /// `FILE:LINE`.
    pub fn place(&self) -> Option<String> {
        Some(format!("{}:{}", self.file.as_ref()?, self.line?))
    }
}

impl Function<'_> {
    /// By scope, the number of frames outside it.
    pub fn scope_depths(&self) -> Vec<usize> {
        let mut depths = Vec::with_capacity(self.scopes.len());
        self.scopes.iter().for_each(|scope| depths.push(scope.parent.map_or(0, |parent| depths[parent as usize] + 1)));
        depths
    }
}

impl<'a> Binary<'a> {
    /// For each of the `addresses`, the unit that covers it. With line tables alone, a function may have no entry there.
    pub fn compile_units(&self, addresses: &[CodeAddress]) -> Result<Vec<Option<CompileUnit>>> {
        self.with_units(|units, _, split_files| {
            let (positions, mut known) = (units.at(&self.code, addresses)?, HashMap::default());
            for &position in positions.iter().flatten() {
                let Entry::Vacant(entry) = known.entry(position) else { continue };
                let skeleton = units.get(position)?;
                let split = if skeleton.unit.dwo_id.is_some() { split_files.find(skeleton)? } else { None };
                let unit = split.as_ref().map_or(Ok(skeleton), |(units, position)| units.get(*position))?;
                entry.insert(CompileUnit::of(unit, skeleton)?);
            }
            Ok(positions.iter().map(|position| Some(known[position.as_ref()?])).collect())
        })
    }

    /// `FILE:LINE` for those of the `addresses` that have a line.
    pub fn source_places(&self, addresses: &[CodeAddress]) -> Result<HashMap<CodeAddress, String>> {
        let frames = self.symbolize(addresses, |_| false)?;
        Ok(addresses
            .iter()
            .zip(frames)
            .filter_map(|(&address, frames)| Some((address, frames.first()?.place()?)))
            .collect())
    }

    /// For each of the `addresses`, its frames from the innermost. Code without debug info has none.
    pub fn source_frames(&self, addresses: &[CodeAddress]) -> Result<Vec<Vec<SourceFrame>>> {
        let mut sorted = addresses.to_vec();
        sorted.sort_unstable();
        let mut too_deep = Vec::new();
        for function in self.functions_at(&sorted, Detail::Scopes)?.functions {
            if function.scope_depths().into_iter().any(|depth| depth > MAX_INLINE_DEPTH) {
                too_deep.extend(function.ranges);
            }
        }
        self.symbolize(addresses, |address| !too_deep.iter().any(|range| range.contains(&address)))
    }

    /// An address that does not want all its frames gets one without a function.
    fn symbolize(
        &self,
        addresses: &[CodeAddress],
        wants_frames: impl Fn(CodeAddress) -> bool,
    ) -> Result<Vec<Vec<SourceFrame>>> {
        self.with_units(|units, (elf, supplement), split_files| {
            let load = |elf| units::load(elf, |section| Some(section.name()));
            let mut dwarf = load(elf)?;
            dwarf.sup = supplement.map(load).transpose()?.map(Arc::new);
            let symbolizer = Symbolizer { context: addr2line::Context::from_dwarf(dwarf)?, split_files };
            let frames_at = |(&address, unit): (&CodeAddress, Option<usize>)| {
                let Some(unit) = unit else { return Ok(Vec::new()) };
                symbolizer.frames(self.code.address_map.link_address(address), units.get(unit)?, wants_frames(address))
            };
            addresses.iter().zip(units.at(&self.code, addresses)?).map(frames_at).collect()
        })
    }

    /// `read` also gets the debug file with its dwz file.
    fn with_units<T>(
        &self,
        read: impl FnOnce(&Units<'a>, (&Elf<'a>, Option<&Elf<'a>>), SplitFiles<'_, 'a>) -> Result<T>,
    ) -> Result<T> {
        let elf = self.debug_elf.as_ref().unwrap_or(&self.elf);
        // A missing dwz file is no error here: lines do not need it, and reading functions reports it.
        let supplement = debug_file::find_supplement(elf, &self.options).ok().flatten();
        let open = || {
            read(&Units::of_file(elf, supplement.as_ref())?, (elf, supplement.as_ref()), SplitFiles::open(self, elf)?)
        };
        open().with_context(|| format!("cannot read the debug info of {}", elf.path.display()))
    }
}

struct Symbolizer<'b, 'a> {
    context: addr2line::Context<Reader<'a>>,
    split_files: SplitFiles<'b, 'a>,
}

impl<'a> Symbolizer<'_, 'a> {
    /// `unit` is the one that covers the link-time `address`, or its skeleton.
    fn frames(&self, address: u64, unit: UnitIn<'_, 'a>, wants_all: bool) -> Result<Vec<SourceFrame>> {
        let folder = unit.unit.comp_dir.map(|folder| folder.to_string_lossy()).unwrap_or_default();
        let frame = |function, location: Option<addr2line::Location<'_>>| {
            let relative =
                |file| Path::new(file).strip_prefix(&*folder).unwrap_or(Path::new(file)).display().to_string();
            let (file, line) = location.map_or((None, None), |it| (it.file.map(relative), it.line));
            SourceFrame { function, file, line: line.filter(|&line| line != 0) }
        };
        if !wants_all {
            return Ok(vec![frame(String::new(), self.context.find_location(address)?)]);
        }
        let mut lookup = self.context.find_frames(address);
        let mut found = loop {
            match lookup {
                LookupResult::Output(found) => break found?,
                LookupResult::Load { continuation, .. } => {
                    let split = self.split_files.find(unit)?.map(|(units, _)| Arc::new(units.dwarf));
                    lookup = continuation.resume(split);
                }
            }
        };
        let mut frames = Vec::new();
        while let Some(addr2line::Frame { function, location, .. }) = found.next()? {
            let name = function.as_ref().map(|it| demangle(it.name.slice()).into_owned()).unwrap_or_default();
            frames.push(frame(name, location));
        }
        Ok(frames)
    }
}

impl<'a> Units<'a> {
    /// For each of the `addresses`, the unit that covers it.
    fn at(&self, code: &Code<'a>, addresses: &[CodeAddress]) -> Result<Vec<Option<usize>>> {
        let mut sorted = addresses.to_vec();
        sorted.sort_unstable();
        let mut units = HashMap::default();
        // A unit of DWARF 2 may state no ranges. The right unit and its folder are then unknown, so any unit is taken.
        let covering = self.covering(Wanted { code, addresses: &sorted })?;
        let unstated = covering.iter().find(|(_, ranges)| ranges.is_empty()).map(|&(unit, _)| unit);
        for (unit, ranges) in &covering {
            let position = |bound| sorted.partition_point(|&address| address < bound);
            for &address in ranges.iter().flat_map(|range| &sorted[position(range.start)..position(range.end)]) {
                units.entry(address).or_insert(*unit);
            }
        }
        Ok(addresses.iter().map(|address| units.get(address).copied().or(unstated)).collect())
    }
}
