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
    /// Both saturate.
    pub column: u16,
    pub file: u16,
}

#[derive(Default)]
pub(super) struct LineTable {
    rows: Vec<Row>,
    /// By row: whether it starts a statement.
    is_statement: Vec<bool>,
    has_marks: bool,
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
                    None => {
                        table.rows.truncate(first_row);
                        table.is_statement.truncate(first_row);
                    }
                }
                first_row = table.rows.len();
            } else {
                let address = code.address_map.code_address(row.address());
                let line = row.line().map_or(0, |line| line.get() as u32);
                let narrow = |number: u64| u16::try_from(number).unwrap_or(u16::MAX);
                let column = match row.column() {
                    gimli::ColumnType::LeftEdge => 0,
                    gimli::ColumnType::Column(column) => narrow(column.get()),
                };
                table.has_marks |= !row.is_stmt() && table.rows.last().is_some_and(|last| last.line != line);
                let (discriminator, file) = (row.discriminator() as u32, narrow(row.file_index()));
                table.rows.push(Row { address, line, discriminator, column, file });
                table.is_statement.push(row.is_stmt());
            }
        }
        table.sequences.sort_by_key(|(range, _)| range.start);
        Ok(table)
    }

    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// The line of the first statement at `address`, after `view` earlier rows there.
    pub fn statement_at(&self, address: CodeAddress, view: usize) -> Option<u32> {
        let started = &self.sequences[..self.sequences.partition_point(|(range, _)| range.start <= address)];
        let (_, rows) = started.last()?;
        let first = rows.start + self.rows[rows.clone()].partition_point(|row| row.address < address);
        let here = (first..rows.end).take_while(|&row| self.rows[row].address == address);
        here.skip(view).find(|&row| self.is_statement[row]).map(|row| self.rows[row].line)
    }

    /// Whether GCC [marked statements](super::statements). If not, each change of line passes for one.
    pub fn has_marks(&self) -> bool {
        self.has_marks
    }

    /// The rows in `code` that start a statement, each with its view: the number of earlier rows at its address.
    pub fn statements_in(&self, code: &Range<CodeAddress>, declaration_line: u32) -> Vec<(Row, usize)> {
        let (sequence, _) = self.sequence_from(code, declaration_line);
        let position = |bound| sequence.start + self.rows[sequence.clone()].partition_point(|row| row.address < bound);
        let rows = position(code.start)..position(code.end);
        let views = self.rows[rows.clone()].chunk_by(|a, b| a.address == b.address).flat_map(|here| 0..here.len());
        rows.zip(views).filter(|&(row, _)| self.is_statement[row]).map(|(row, view)| (self.rows[row], view)).collect()
    }

    /// The rows from the one that covers the start of `code`, or else from the first within it, to the end of their
    /// sequence. GCC starts some cold parts with instructions that have no row.
    ///
    /// Identical code folding leaves a sequence for each folded function at one address. Ours is the one that
    /// starts nearest below the function's declaration.
    pub fn rows_from(&self, code: &Range<CodeAddress>, declaration_line: u32) -> &[Row] {
        let (sequence, first) = self.sequence_from(code, declaration_line);
        &self.rows[first..sequence.end]
    }

    /// The sequence of [`Self::rows_from`], and its first row.
    fn sequence_from(&self, code: &Range<CodeAddress>, declaration_line: u32) -> (Range<usize>, usize) {
        let address = code.start;
        let (started, later) =
            self.sequences.split_at(self.sequences.partition_point(|(range, _)| range.start <= address));
        let within = later.first().filter(|(range, _)| range.start < code.end);
        let covering = started.iter().rev().take_while(|(range, _)| address < range.end);
        let candidates = covering.map(|(_, rows)| {
            let before = self.rows[rows.clone()].partition_point(|row| row.address <= address);
            (rows.clone(), rows.start + before.saturating_sub(1))
        });
        candidates
            .min_by_key(|&(_, first)| self.rows.get(first).map(|row| row.line.wrapping_sub(declaration_line)))
            .or_else(|| within.map(|(_, rows)| (rows.clone(), rows.start)))
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_may_start_before_its_first_row() {
        let range = |start, end| CodeAddress(start)..CodeAddress(end);
        let rows = vec![Row { address: CodeAddress(20), line: 7, ..Row::default() }];
        let table = LineTable { rows, sequences: vec![(range(20, 30), 0..1)], ..LineTable::default() };
        let counts =
            [range(10, 30), range(25, 30), range(10, 20), range(30, 40)].map(|code| table.rows_from(&code, 1).len());
        assert_eq!(counts, [1, 1, 0, 0]);
    }
}
