//! Which compiler made a unit, and from which language.

use anyhow::Result;
use gimli::AttributeValue;
use serde::Serialize;

use super::Reader;
use super::units::UnitIn;
use crate::compiler::{Compiler, rustc};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompileUnit {
    /// In `.debug_info`.
    offset: usize,
    pub compiler: Compiler,
    pub language: Language,
    /// It comes with the compiler, and no rebuild compiles it again.
    pub is_precompiled: bool,
}

impl CompileUnit {
    pub(super) fn of(unit: UnitIn<'_, '_>, skeleton: UnitIn<'_, '_>) -> Result<Self> {
        let root = unit.unit.entry(unit.unit.header.root_offset())?;
        let producer =
            root.attr_value(gimli::DW_AT_producer).map(|value| unit.file.dwarf.attr_string(unit.unit, value));
        let compiler = Compiler::of_signature(producer.transpose()?.map_or(&[][..], |producer| producer.slice()));
        let is_precompiled =
            compiler.is_rustc() && skeleton.unit.comp_dir.is_some_and(|folder| rustc::is_standard_library(&folder));
        let language = Language::of(root.attr_value(gimli::DW_AT_language));
        Ok(Self { offset: skeleton.unit.header.offset().0, compiler, language, is_precompiled })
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

    fn of(attribute: Option<AttributeValue<Reader<'_>>>) -> Self {
        let Some(AttributeValue::Language(language)) = attribute else { return Self::Unknown };
        match language.static_string().and_then(|name| name.strip_prefix("DW_LANG_")) {
            Some("Rust") => Self::Rust,
            Some(name) if name.starts_with("C_plus_plus") => Self::Cxx,
            Some(name) if name.trim_end_matches(|it: char| it.is_ascii_digit()) == "C" => Self::C,
            _ => Self::Unknown,
        }
    }
}
