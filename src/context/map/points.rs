//! The points of chosen functions, for laying a profile beside their code.

use anyhow::Result;

use super::selection::{Selection, Touch};
use super::{PointKind, by_line, by_probe};
use crate::binary::{Binary, CodeAddress, Detail};
use crate::context::discriminator::Keying;
use crate::profile::Location;

/// What the code of one function is looked up by in a profile.
#[derive(Default)]
pub struct FunctionPoints<'a> {
    /// The function and what was inlined into it, callers first.
    pub scopes: Vec<MarkedScope<'a>>,
    /// Instructions that have a line, or block probes, in address order.
    pub points: Vec<CodeMark>,
}

pub struct MarkedScope<'a> {
    pub name: &'a [u8],
    /// The scope that it was inlined into, and where.
    pub parent: Option<u32>,
    pub site: Location,
    /// By line it is 0.
    pub checksum: u64,
}

#[derive(Clone, Copy)]
pub struct CodeMark {
    pub address: CodeAddress,
    pub scope: u32,
    pub location: Location,
    /// How many times the source ran for each time that the instruction did.
    pub duplication_factor: u16,
}

/// For the function at each of the `entries`. One without debug info or probes has no scopes.
pub fn points_of<'a>(binary: &Binary<'a>, entries: &[CodeAddress], by_probe: bool) -> Result<Vec<FunctionPoints<'a>>> {
    let touched = entries.iter().map(|&entry| (entry, Touch::Executed)).collect();
    let selection = Selection::new(binary, touched, if by_probe { Detail::Ranges } else { Detail::Lines }, by_probe)?;
    let keying = Keying::of(binary, true);
    let portions = match binary.probe_section()?.filter(|_| by_probe) {
        Some(section) => by_probe::portions(&binary.code, &selection, section, &section.records()?)?,
        None if by_probe => Vec::new(),
        None => by_line::portions(&selection, keying),
    };
    let marks_at = |&entry: &CodeAddress| {
        let number = selection.function_at(entry)?;
        let (function, portion) = (&selection.functions[number], portions.get(number)?);
        let scopes = portion.scopes.iter().enumerate().map(|(at, scope)| MarkedScope {
            name: scope.name,
            parent: scope.parent,
            site: scope.site,
            checksum: portion.checksums.get(at).copied().unwrap_or(0),
        });
        let has_line = |address| {
            let found = function.instructions.binary_search_by_key(&address, |instruction| instruction.address);
            found.is_ok_and(|at| function.instructions[at].line != 0)
        };
        let points = portion.points.iter().filter_map(|&(address, point)| {
            let duplication_factor = match point.kind {
                PointKind::Instruction { duplication_factor, .. } => has_line(address).then_some(duplication_factor)?,
                PointKind::EntryProbe | PointKind::BlockProbe => 1,
                PointKind::CallProbe => return None,
            };
            Some(CodeMark { address, scope: point.scope, location: point.location, duplication_factor })
        });
        Some(FunctionPoints { scopes: scopes.collect(), points: points.collect() })
    };
    Ok(entries.iter().map(|entry| marks_at(entry).unwrap_or_default()).collect())
}
