//! Instruction sequences that recur in cold code, and what moving each into a function would save.

mod repeats;
mod text;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::heat::Heat;
use crate::binary::CodeAddress;
use crate::error::{self, ReportError};
use crate::job::Job;
use crate::report::common::code::{address, disassemble, function_name, source_places};
use repeats::{Costs, Repeat};
use text::Text;

/// What is cold, and how much to list.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// A block is cold if it is known to have run at most this often.
    pub cold_count: u64,
    /// The most sequences to list, and the most places for each.
    pub top: usize,
    pub places: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { cold_count: 0, top: 10, places: 3 }
    }
}

/// What outlining the cold code would save.
#[derive(Debug, Serialize)]
pub struct Outlining {
    /// In the blocks of all functions.
    pub code_bytes: u64,
    pub cold_bytes: u64,
    /// These two cover the sequences that are not listed too.
    pub saved_bytes: u64,
    pub total_sequences: usize,
    /// By falling saving. No two overlap, so their savings add up.
    pub sequences: Vec<Sequence>,
}

/// Instructions that recur.
#[derive(Debug, Serialize)]
pub struct Sequence {
    pub saved_bytes: u64,
    /// Of one occurrence.
    pub bytes: u32,
    pub occurrences: usize,
    /// Those at the first place.
    pub instructions: Vec<String>,
    pub places: Vec<Place>,
}

/// One occurrence of a sequence.
#[derive(Debug, Serialize)]
pub struct Place {
    pub address: String,
    pub function: String,
    /// `FILE:LINE`.
    pub source: Option<String>,
}

/// The repeats in the one binary of `job`. Its recordings or its sample profile tell which code is cold.
pub fn outline(job: &Job, options: Options) -> error::Result<Outlining> {
    Ok(Heat::with(job, |heat| find_repeats(heat, options))?)
}

fn find_repeats(heat: &Heat<'_, '_>, options: Options) -> Result<Outlining> {
    let (binary, code) = (heat.binary, &heat.binary.code);
    ensure!(binary.has_symbol_table(), ReportError::NoSymbols { binary: binary.path().into() });
    let mut text = Text::of(heat, options.cold_count)?;
    let (call, ret) = code.architecture.call_and_return_bytes();
    let repeats = repeats::choose(&mut text.symbols, &text.sizes, Costs { call, ret })?;

    let occurrences = |repeat: &Repeat| {
        let mut starts: Vec<_> = repeat.starts.iter().map(|&start| text.addresses[start as usize]).collect();
        starts.sort_unstable();
        starts.into_iter().map(|start| start..CodeAddress(start.0 + repeat.bytes)).collect::<Vec<_>>()
    };
    let listed: Vec<_> = repeats.iter().take(options.top).map(|repeat| (repeat, occurrences(repeat))).collect();
    let shown = listed.iter().flat_map(|(_, ranges)| ranges.iter().take(options.places).cloned());
    let sources = source_places(binary, shown)?;
    let place = |start| Place {
        address: address(code, start),
        function: function_name(code, heat.graphs.function_at(start).unwrap_or(start)),
        source: sources.get(&start).cloned(),
    };
    let sequences = listed.iter().map(|(repeat, ranges)| Sequence {
        saved_bytes: repeat.saving,
        bytes: repeat.bytes,
        occurrences: ranges.len(),
        instructions: disassemble(code, ranges[0].clone()),
        places: ranges.iter().take(options.places).map(|range| place(range.start)).collect(),
    });
    Ok(Outlining {
        code_bytes: text.code_bytes,
        cold_bytes: text.cold_bytes,
        saved_bytes: repeats.iter().map(|repeat| repeat.saving).sum(),
        total_sequences: repeats.len(),
        sequences: sequences.collect(),
    })
}
