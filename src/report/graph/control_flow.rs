//! The control-flow graph of one function, with each block's count.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;
use serde::Serialize;

use super::Options;
use super::cut::{Edge, Link, cut};
use crate::binary::{CodeAddress, suffix};
use crate::cfg::ArcKind;
use crate::demangle::demangle;
use crate::error::{self, ReportError};
use crate::job::Job;
use crate::machine::FunctionProfile;
use crate::report::common::code::{address, disassemble, function_name, source_places};
use crate::report::common::names::is_whole_name;
use crate::report::heat::Heat;

/// Of the functions that a name fits, in a message.
const MAX_LISTED: usize = 8;

/// The hottest blocks of a function, and the ways between them.
#[derive(Debug, Serialize)]
pub struct ControlFlow {
    pub function: String,
    /// Before the graph was cut.
    pub total_blocks: usize,
    /// The entry comes first.
    pub blocks: Vec<Block>,
    pub arcs: Vec<Arc>,
}

/// A run of instructions with branches only at its end.
#[derive(Debug, Serialize)]
pub struct Block {
    pub address: String,
    /// `None` if it is unknown.
    pub count: Option<u64>,
    /// The count, or what bounds an unknown one.
    pub at_most: Option<u64>,
    /// `FILE:LINE`.
    pub source: Option<String>,
    pub instructions: Vec<String>,
    /// The calls and tail calls. An indirect one is listed once for each callee.
    pub calls: Vec<BlockCall>,
}

/// The calls from one instruction to one function.
#[derive(Debug, Serialize)]
pub struct BlockCall {
    pub address: String,
    /// `None` if it is unknown or in another object.
    pub callee: Option<String>,
    /// `None` if it is unknown.
    pub count: Option<u64>,
}

/// A way from one block to another.
#[derive(Debug, Serialize)]
pub struct Arc {
    /// Positions in [`ControlFlow::blocks`].
    pub from: usize,
    pub to: usize,
    /// `fall_through`, `taken`, `table`, `unwind` or `guessed`.
    pub kind: &'static str,
    /// The blocks in between that were left out. If there are any, `kind` is that of the last step.
    pub through: usize,
    /// How often it was taken. It is `None` if that is unknown, or if blocks in between were left out.
    pub count: Option<u64>,
}

/// The graph of a function in the one binary of `job`, with the counts of its recordings or its sample profile.
///
/// `function` is a symbol, a readable name with or without its path and parameters, or an address such as `0x1a40`.
pub fn control_flow(job: &Job, function: &str, options: Options) -> error::Result<ControlFlow> {
    Ok(Heat::with(job, |heat| build(heat, function, options))?)
}

fn build(heat: &Heat<'_, '_>, function: &str, options: Options) -> Result<ControlFlow> {
    let (code, entry) = (&heat.binary.code, find(heat, function)?);
    let FunctionProfile { graph, blocks: counts, arcs: arc_counts, calls } = heat.function(entry);
    ensure!(!graph.blocks.is_empty(), ReportError::NoGraph { function: function.into() });

    let mut weights: Vec<_> = counts.iter().map(|count| count.at_most().unwrap_or(0)).collect();
    let edges = graph.arcs.iter().map(|arc| (arc.from as usize, arc.to as usize));
    let edges: Vec<_> = edges.map(|(from, to)| Edge { from, to, weight: weights[from].min(weights[to]) }).collect();
    weights[0] = u64::MAX;
    let kept = cut(&weights, &edges, options.top);

    let range = |&block: &usize| graph.blocks[block].first..graph.blocks[block].end;
    let mut sources = source_places(heat.binary, kept.vertices.iter().map(range))?;
    let calls_in = |range: Range<CodeAddress>| {
        let rest = calls[calls.partition_point(|call| call.address < range.start)..].iter();
        let listed = rest.take_while(|call| call.address < range.end).map(|call| BlockCall {
            address: address(code, call.address),
            callee: call.callee.and_then(|callee| heat.graphs.function_at(callee)).map(|it| function_name(code, it)),
            count: call.count.known(),
        });
        listed.collect()
    };
    let blocks = kept.vertices.iter().map(|block| Block {
        address: address(code, range(block).start),
        count: counts[*block].known(),
        at_most: counts[*block].at_most(),
        source: sources.remove(&range(block).start),
        instructions: disassemble(code, range(block)),
        calls: calls_in(range(block)),
    });
    let arc = |&Link { from, to, edge, through, .. }: &Link| {
        let kind = match graph.arcs[edge].kind {
            ArcKind::FallThrough => "fall_through",
            ArcKind::Taken => "taken",
            ArcKind::Table => "table",
            ArcKind::Unwind => "unwind",
            ArcKind::Guessed => "guessed",
        };
        Arc { from, to, kind, through, count: arc_counts[edge].known().filter(|_| through == 0) }
    };
    Ok(ControlFlow {
        function: function_name(code, entry),
        total_blocks: graph.blocks.len(),
        blocks: blocks.collect(),
        arcs: kept.links.iter().map(arc).collect(),
    })
}

fn find(heat: &Heat<'_, '_>, wanted: &str) -> Result<CodeAddress> {
    let (code, path) = (&heat.binary.code, heat.binary.path());
    let named = |fits: &(dyn Fn(&[u8]) -> bool + Sync)| {
        let symbols = code.symbols.all().par_iter().filter(|symbol| fits(code.symbols.name(symbol)));
        Some(symbols.map(|symbol| symbol.address).collect::<Vec<_>>()).filter(|found| !found.is_empty())
    };
    let reads_so = |name: &[u8]| is_whole_name(wanted, &demangle(suffix::stem(name)));
    let addresses = match wanted.to_ascii_lowercase().strip_prefix("0x").map(|hex| u64::from_str_radix(hex, 16)) {
        Some(Ok(address)) => vec![code.address_map.code_address(address)],
        _ => named(&|name| name == wanted.as_bytes()).or_else(|| named(&reads_so)).unwrap_or_default(),
    };
    let mut entries: Vec<_> = addresses.into_iter().filter_map(|address| heat.graphs.function_at(address)).collect();
    entries.sort_unstable();
    entries.dedup();
    match entries[..] {
        [entry] => Ok(entry),
        [] => bail!(ReportError::NoSuchFunction { binary: path.into(), name: wanted.into() }),
        _ => {
            let listed = entries
                .iter()
                .take(MAX_LISTED)
                .map(|&it| format!("{} {:?}", address(code, it), function_name(code, it)));
            bail!(ReportError::AmbiguousFunction {
                binary: path.into(),
                name: wanted.into(),
                count: entries.len(),
                examples: listed.collect()
            })
        }
    }
}
