//! Which compiler made a unit.

use anyhow::Result;

use super::units::UnitIn;
use crate::compiler::{Compiler, rustc};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompileUnit {
    /// In `.debug_info`.
    offset: usize,
    pub compiler: Compiler,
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
        Ok(Self { offset: skeleton.unit.header.offset().0, compiler, is_precompiled })
    }
}
