//! A function's name and first line, which DWARF may spread over several entries.

use anyhow::Result;
use gimli::{AttributeValue, UnitOffset};

use super::Reader;
use super::units::UnitIn;

/// Real chains are a concrete copy, an abstract one and a declaration. The limit ends cycles.
pub(super) const MAX_REFERENCES: usize = 16;

#[derive(Clone, Copy, Default)]
pub(super) struct Origin<'a> {
    /// The linkage name, else the plain one; empty if there is neither.
    pub name: &'a [u8],
    pub declaration_line: u32,
    /// It has a plain name and nothing else, as from `-gline-tables-only` or an assembler.
    pub is_minimal: bool,
}

/// Follows abstract origins and specifications from the entry at `offset`.
pub(super) fn read<'a>(mut unit: UnitIn<'_, 'a>, mut offset: UnitOffset) -> Result<Origin<'a>> {
    let (mut linkage_name, mut name, mut line, mut is_artificial) = (None, None, None, false);
    for _ in 0..MAX_REFERENCES {
        let mut entries = unit.unit.entries_raw(Some(offset))?;
        let Some(abbreviation) = entries.read_abbreviation()? else { break };
        let mut reference = None;
        for &spec in abbreviation.attributes() {
            let mut value = || entries.read_attribute(spec).map(|attribute| attribute.raw_value());
            match spec.name() {
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                    _ = linkage_name.get_or_insert((unit, value()?))
                }
                gimli::DW_AT_name => _ = name.get_or_insert((unit, value()?)),
                gimli::DW_AT_artificial => is_artificial = value()? == AttributeValue::Flag(true),
                gimli::DW_AT_decl_line => line = line.or(value()?.udata_value()),
                gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => reference = Some(value()?),
                _ => entries.skip_attributes(&[spec])?,
            }
        }
        match reference.filter(|_| linkage_name.is_none() || line.is_none()) {
            Some(reference) if let Some(next) = follow(unit, reference)? => (unit, offset) = next,
            _ => break,
        }
    }
    let is_minimal = line.is_none() && linkage_name.is_none() && !is_artificial;
    let name = match linkage_name.or(name) {
        Some((unit, value)) => unit.file.dwarf.attr_string(unit.unit, value)?.slice(),
        None => &[],
    };
    Ok(Origin { name, declaration_line: line.unwrap_or(0) as u32, is_minimal })
}

pub(super) fn follow<'u, 'a>(
    unit: UnitIn<'u, 'a>,
    reference: AttributeValue<Reader<'a>>,
) -> Result<Option<(UnitIn<'u, 'a>, UnitOffset)>> {
    match (reference, &unit.file.supplement) {
        (AttributeValue::UnitRef(offset), _) => Ok(Some((unit, offset))),
        (AttributeValue::DebugInfoRef(offset), _) => unit.file.locate(offset.0).map(Some),
        (AttributeValue::DebugInfoRefSup(offset), Some(supplement)) => supplement.locate(offset.0).map(Some),
        _ => Ok(None),
    }
}
