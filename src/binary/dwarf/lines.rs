//! A unit's line table.

use std::ops::Range;

use anyhow::Result;
use gimli::Unit;

use super::{Reader, code_range};
use crate::binary::{Code, CodeAddress};

#[derive(Clone, Copy, Default)]
pub(super) struct Row {
    pub address: CodeAddress,
    pub line: u32,
    pub discriminator: u32,
}

#[derive(Default)]
pub(super) struct LineTable {
    rows: Vec<Row>,
    /// Contiguous code and its rows, by start address.
    sequences: Vec<(Range<CodeAddress>, Range<usize>)>,
}

impl LineTable {
    pub fn read(unit: &Unit<Reader<'_>>, code: &Code<'_>) -> Result<Self> {
        let mut table = Self::default();
        let Some(program) = unit.line_program.clone() else { return Ok(table) };
        let mut rows = program.rows();
        let (mut first_row, mut begin) = (0, 0);
        while let Some((_, row)) = rows.next_row()? {
            if table.rows.len() == first_row {
                begin = row.address();
            }
            if row.end_sequence() {
                match code_range(code, gimli::Range { begin, end: row.address() }) {
                    Some(range) => table.sequences.push((range, first_row..table.rows.len())),
                    None => table.rows.truncate(first_row),
                }
                first_row = table.rows.len();
            } else {
                let address = code.layout.code_address(row.address());
                let line = row.line().map_or(0, |line| line.get() as u32);
                table.rows.push(Row { address, line, discriminator: row.discriminator() as u32 });
            }
        }
        table.sequences.sort_by_key(|(range, _)| range.start);
        Ok(table)
    }

    /// The rows from the one that covers `address` to the end of its sequence.
    ///
    /// Identical code folding leaves a sequence for each folded function at one address. Ours is the one that
    /// starts nearest below the function's declaration.
    pub fn rows_from(&self, address: CodeAddress, declaration_line: u32) -> &[Row] {
        let started = &self.sequences[..self.sequences.partition_point(|(range, _)| range.start <= address)];
        let covering = started.iter().rev().take_while(|(range, _)| address < range.end);
        let candidates = covering.map(|(_, rows)| {
            let rows = &self.rows[rows.clone()];
            &rows[rows.partition_point(|row| row.address <= address).saturating_sub(1)..]
        });
        candidates
            .min_by_key(|rows| rows.first().map(|row| row.line.wrapping_sub(declaration_line)))
            .unwrap_or_default()
    }
}
