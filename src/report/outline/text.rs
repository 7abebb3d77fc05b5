//! The cold code as a string of integers: one for each distinct instruction, and a new one for each boundary.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use rayon::prelude::*;

use crate::binary::{CodeAddress, Flow};
use crate::error::ReportError;
use crate::report::heat::Heat;

/// The functions whose instructions wait to be numbered at one time.
const BATCH: usize = 2048;

#[derive(Default)]
pub(super) struct Text {
    pub symbols: Vec<i32>,
    /// By position. A boundary has no bytes.
    pub addresses: Vec<CodeAddress>,
    pub sizes: Vec<u8>,
    /// In the blocks of all functions, and in the cold ones.
    pub code_bytes: u64,
    pub cold_bytes: u64,
}

/// One function's share, before its instructions are numbered. `None` is a boundary.
#[derive(Default)]
struct Piece {
    instructions: Vec<(Option<u128>, CodeAddress, u8)>,
    code_bytes: u64,
    cold_bytes: u64,
}

impl Text {
    pub fn of(heat: &Heat<'_, '_>, cold_count: u64) -> Result<Self> {
        let (mut text, mut numbers, mut used) = (Self::default(), HashMap::default(), 0);
        for starts in heat.binary.code.span_starts().chunks(BATCH) {
            let entries = starts.par_iter().with_max_len(8).filter(|&&it| heat.graphs.function_at(it) == Some(it));
            for piece in entries.map(|&entry| Piece::of(heat, entry, cold_count)).collect::<Vec<_>>() {
                ensure!(
                    text.symbols.len() + piece.instructions.len() < i32::MAX as usize,
                    ReportError::TooManyInstructions { binary: heat.binary.path().into() }
                );
                for (key, address, size) in piece.instructions {
                    let symbol = key.map_or(used, |key| *numbers.entry(key).or_insert(used));
                    used += i32::from(symbol == used);
                    text.symbols.push(symbol);
                    text.addresses.push(address);
                    text.sizes.push(size);
                }
                text.code_bytes += piece.code_bytes;
                text.cold_bytes += piece.cold_bytes;
            }
        }
        Ok(text)
    }
}

impl Piece {
    fn of(heat: &Heat<'_, '_>, entry: CodeAddress, cold_count: u64) -> Self {
        let (code, function) = (&heat.binary.code, heat.function(entry));
        let (mut piece, mut decoder) = (Self::default(), code.architecture.effects());
        for (block, count) in function.graph.blocks.iter().zip(function.blocks) {
            let bytes = u64::from(block.end.0 - block.first.0);
            piece.code_bytes += bytes;
            if count.at_most().is_none_or(|count| count > cold_count) {
                continue;
            }
            piece.cold_bytes += bytes;
            let mut follows_prefix = false;
            for instruction in code.instructions_in(block.first..block.end) {
                let bytes = code.bytes(instruction.address..instruction.end());
                let key = decoder.movable(bytes, code.address_map.link_address(instruction.address));
                match key.filter(|_| instruction.flow == Flow::Next && !follows_prefix) {
                    Some(key) => piece.instructions.push((Some(key), instruction.address, instruction.length)),
                    None => piece.add_boundary(),
                }
                follows_prefix = code.architecture.is_prefix(bytes);
            }
            piece.add_boundary();
        }
        piece
    }

    fn add_boundary(&mut self) {
        if self.instructions.last().is_some_and(|last| last.0.is_some()) {
            self.instructions.push((None, CodeAddress::OUTSIDE, 0));
        }
    }
}
