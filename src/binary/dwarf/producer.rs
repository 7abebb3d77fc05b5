//! Which compiler made a unit, and from which language.

use std::ops::Range;

use anyhow::Result;
use gimli::AttributeValue;
use rayon::prelude::*;
use serde::Serialize;

use super::Reader;
use super::Wanted;
use super::split::SplitFiles;
use super::units::{UnitIn, Units};
use crate::binary::{Binary, CodeAddress, debug_file};
use crate::compiler::{Compiler, rustc};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompileUnit {
    /// In `.debug_info`.
    offset: usize,
    pub compiler: Compiler,
    pub language: Language,
    /// Whether it is part of a library that ships with the compiler, which the user's rebuild does not compile again.
    pub is_precompiled: bool,
    /// Its pseudo probes, if it has any, can be named as the compiler will look them up.
    pub allows_probes: bool,
}

impl CompileUnit {
    pub(super) fn of(unit: UnitIn<'_, '_>, skeleton: UnitIn<'_, '_>) -> Result<Self> {
        let root = unit.unit.entry(unit.unit.header.root_offset())?;
        let producer =
            root.attr_value(gimli::DW_AT_producer).map(|value| unit.file.dwarf.attr_string(unit.unit, value));
        let producer = producer.transpose()?.map_or(&[][..], |producer| producer.slice());
        let has_made_up_lines = producer == rustc::PRODUCER_OF_MADE_UP_LINES;
        let compiler = if has_made_up_lines { Compiler::Rustc(0) } else { Compiler::of_signature(producer) };
        let is_precompiled =
            compiler.is_rustc() && skeleton.unit.comp_dir.is_some_and(|folder| rustc::is_standard_library(&folder));
        let language =
            if has_made_up_lines { Language::Rust } else { Language::of(root.attr_value(gimli::DW_AT_language)) };
        let allows_probes = has_made_up_lines || !compiler.is_rustc();
        Ok(Self { offset: skeleton.unit.header.offset().0, compiler, language, is_precompiled, allows_probes })
    }
}

/// The language of some source code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Language {
    /// C.
    C,
    /// C++.
    #[serde(rename = "C++")]
    Cxx,
    /// Rust.
    Rust,
    /// Another one, or the code has no debug info.
    #[serde(rename = "unknown")]
    Unknown,
}

impl Language {
    /// As in the JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::C => "C",
            Self::Cxx => "C++",
            Self::Rust => "Rust",
            Self::Unknown => "unknown",
        }
    }

    pub(super) fn of(attribute: Option<AttributeValue<Reader<'_>>>) -> Self {
        let Some(AttributeValue::Language(language)) = attribute else { return Self::Unknown };
        match language.static_string().and_then(|name| name.strip_prefix("DW_LANG_")) {
            Some("Rust") => Self::Rust,
            Some(name) if name.starts_with("C_plus_plus") => Self::Cxx,
            Some(name) if name.trim_end_matches(|it: char| it.is_ascii_digit()) == "C" => Self::C,
            _ => Self::Unknown,
        }
    }
}

impl Binary<'_> {
    /// The compilers of the code at the sorted `addresses`, each with some of the `weights`, if GCC may be among them.
    /// It reads only the first entry of each unit.
    pub fn compilers_if_gcc(&self, addresses: &[CodeAddress], weights: &[f64]) -> Result<Option<Vec<(Compiler, f64)>>> {
        let elf = self.debug_elf.as_ref().unwrap_or(&self.elf);
        let supplement = debug_file::find_supplement(elf, &self.options).ok().flatten();
        let (units, split_files) = (Units::of_file(elf, supplement.as_ref())?, SplitFiles::open(self, elf)?);
        let wanted = Wanted { code: &self.code, addresses };
        let weigh = |(index, ranges): (usize, Vec<Range<CodeAddress>>)| -> Result<_> {
            let skeleton = units.get(index)?;
            let split = if skeleton.unit.dwo_id.is_some() { split_files.find(skeleton)? } else { None };
            let unit = match &split {
                Some((split_units, index)) => CompileUnit::of(split_units.get(*index)?, skeleton)?,
                None => CompileUnit::of(skeleton, skeleton)?,
            };
            let position = |bound| addresses.partition_point(|&address| address < bound);
            let inside = ranges.iter().flat_map(|range| &weights[position(range.start)..position(range.end)]);
            Ok((unit.compiler, if unit.is_precompiled { 0.0 } else { inside.sum() }))
        };
        let weigh_all = |found: Vec<_>| found.into_par_iter().map(weigh).collect::<Result<Vec<_>>>();
        // GCC lists all its units in `.debug_aranges`. If none of those is from GCC, the other units need not be read.
        let is_gcc = |compiler: Compiler| compiler.gcc_release().is_some();
        let may_be_gcc = self.signed_compilers().notable().any(is_gcc)
            || weigh_all(units.indexed(wanted)?)?.into_iter().any(|(compiler, _)| is_gcc(compiler));
        may_be_gcc.then(|| weigh_all(units.covering(wanted)?)).transpose()
    }
}
