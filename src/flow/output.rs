//! Writes the estimates as ordinary counts: a range for each block, and a branch for each call.

use rayon::prelude::*;

use super::call_graph::{CallGraph, IndirectTarget};
use super::contexts::{Contexts, Estimate};
use super::function::{Function, Site};
use super::live::live_blocks;
use crate::binary::CodeAddress;
use crate::cfg::Graph;
use crate::collections::{ForestBuilder, Groups, NodeId};
use crate::counts::{Counts, Edge, EdgeCount, RawCounts};

/// Converts samples to counts. It is roughly the number of instructions that a sample with 32 branches covers, so the
/// counts are as large as branch records would give, and code with a fraction of a sample differs from code that never
/// ran.
const SCALE: f64 = 256.0;
/// A block without samples is taken to have run if its estimate is at least this share of the least sampled block's.
const MIN_LIVE_SHARE: f64 = 0.25;
/// Any other block is taken to be cold if it would have got this many samples by running as often as the code before
/// it.
const MIN_MISSED_SAMPLES: f64 = 5.0;
/// An indirect call's targets are scaled up to its count by at most this. The rest went where no sample fell.
const MAX_TARGET_SCALE: f64 = 2.0;

pub(super) fn counts(
    functions: &[Function<'_>],
    call_graph: &CallGraph,
    contexts: Option<Contexts>,
    estimate_unknown: bool,
) -> Counts {
    let targets = call_graph.indirect_targets(functions);
    let mut estimates: Vec<_> =
        functions.par_iter().map(|function| estimates_of(function, &targets, estimate_unknown)).collect();
    add_unknown_callers(functions, &mut estimates);

    let mut edge_counts = Vec::new();
    let mut edges = Vec::new();
    let mut stacks = ForestBuilder::default();
    let no_stack = stacks.child(NodeId::ROOT, RawCounts::NO_STACK);
    for (function, estimates) in functions.iter().zip(&estimates) {
        let first = edges.len() as u32;
        edges.extend(estimates.iter().map(|estimate| estimate.edge));
        let mut add = |stack: NodeId, number: u32, count| {
            edge_counts.push((stack.index(), EdgeCount { edge: first + number, count }))
        };
        match &contexts {
            Some(contexts) => contexts.share_out(function, estimates, add),
            None => (0..).zip(estimates).for_each(|(number, estimate)| add(no_stack, number, estimate.count)),
        }
    }
    let stacks = contexts.map_or(stacks, |contexts| contexts.stacks);
    let by_stack = Groups::collect(stacks.node_count(), edge_counts.iter().copied());
    Counts::unite(vec![RawCounts { stacks, edges, by_stack, scale: None }])
}

/// The estimates for one function, on the same scale as [`counts`]. A count of `None` is unknown.
pub struct FunctionFlow {
    pub entry: CodeAddress,
    pub graph: Graph,
    pub blocks: Vec<Option<u64>>,
    /// An arc is known if the blocks at both its ends are.
    pub arcs: Vec<Option<u64>>,
    /// In the order of [`Graph::calls`].
    pub calls: Vec<Option<u64>>,
}

pub(super) fn flow_of(function: Function<'_>, estimate_unknown: bool) -> FunctionFlow {
    let (blocks, arc_counts) = (block_counts(&function, estimate_unknown), function.arc_counts());
    let arcs = function.graph.arcs.iter().enumerate().map(|(number, arc)| {
        let limit = blocks[arc.from as usize]?.min(blocks[arc.to as usize]?);
        Some(rounded(arc_counts.as_ref()?[number]).min(limit))
    });
    let call = |site: &Site| blocks[site.block as usize].map(|_| rounded(function.counts[site.edge as usize]));
    let (arcs, calls) = (arcs.collect(), function.sites.iter().map(call).collect());
    FunctionFlow { entry: function.sampled.entry, graph: function.graph, blocks, arcs, calls }
}

fn rounded(count: f64) -> u64 {
    (count * SCALE).round() as u64
}

fn estimates_of(function: &Function<'_>, targets: &[IndirectTarget], estimate_unknown: bool) -> Vec<Estimate> {
    let counts = block_counts(function, estimate_unknown);
    let mut estimates = Vec::new();
    for ((number, block), count) in (0..).zip(&function.graph.blocks).zip(&counts) {
        let edge = Edge::Range { first: block.first, last: block.last };
        estimates.extend(count.map(|count| Estimate { edge, block: number, count }));
    }
    for site in function.sites.iter().filter(|site| counts[site.block as usize].is_some()) {
        let calls = targets_of(function, site, targets).into_iter().map(|(to, count)| Estimate {
            edge: Edge::Branch { from: site.address, to },
            block: site.block,
            count: rounded(count),
        });
        estimates.extend(calls.filter(|call| call.count > 0));
    }
    estimates
}

/// By block: its count, or `None` if it is unknown.
fn block_counts(function: &Function<'_>, estimate_unknown: bool) -> Vec<Option<u64>> {
    let Function { graph, blocks, counts, sampled, .. } = function;
    let mut was_seen: Vec<_> = blocks.iter().map(|block| block.samples > 0.0).collect();
    was_seen[0] = true;
    sampled
        .open_calls
        .iter()
        .filter_map(|&call| graph.block_at(call))
        .for_each(|block| was_seen[block as usize] = true);
    let must_have_run = live_blocks(graph, counts, &was_seen);
    let least_sampled = blocks
        .iter()
        .zip(counts)
        .filter(|(block, _)| block.samples > 0.0)
        .fold(f64::INFINITY, |least, (_, &count)| least.min(count));

    // For each block, the highest count that it could have had, judging by the blocks that lead to it.
    let mut rivals = vec![0.0f64; blocks.len()];
    let count_of = |block: usize| {
        let count = counts[block];
        let is_live = must_have_run[block] || count >= MIN_LIVE_SHARE * least_sampled;
        let (arcs, rival) = (graph.arcs_from(block as u32), if is_live { count } else { rivals[block] });
        // One of many cases is expected to get only its share, and some among many get no sample by chance.
        let share = if arcs.len() > 2 { 0.5 / arcs.len() as f64 } else { 1.0 };
        // If no successor has samples, the lack of samples is no evidence against any one of them.
        let is_decided = !is_live || arcs.iter().any(|arc| was_seen[arc.to as usize]);
        for arc in arcs.iter().filter(|_| is_decided) {
            rivals[arc.to as usize] = rivals[arc.to as usize].max(rival * share);
        }
        let is_cold = !is_live && rival * blocks[block].exposure >= MIN_MISSED_SAMPLES;
        if is_cold { Some(rounded(count)) } else { (is_live || estimate_unknown).then(|| rounded(count).max(1)) }
    };
    (0..blocks.len()).map(count_of).collect()
}

fn targets_of(function: &Function<'_>, site: &Site, targets: &[IndirectTarget]) -> Vec<(CodeAddress, f64)> {
    let count = function.counts[site.edge as usize];
    if let Some(target) = site.target {
        return vec![(target, count)];
    }
    let mut found: Vec<_> = function.sampled.targets_of(site.address).collect();
    let mut max_scale = f64::INFINITY;
    if found.is_empty() {
        let rest = targets[targets.partition_point(|target| target.site.address < site.address)..].iter();
        found.extend(
            rest.take_while(|target| target.site.address == site.address).map(|target| (target.entry, target.calls)),
        );
        max_scale = MAX_TARGET_SCALE;
    }
    let scale = (count / found.iter().map(|target| target.1).sum::<f64>()).min(max_scale);
    found.iter_mut().for_each(|target| target.1 *= scale);
    found
}

/// The entries that no known call explains come from outside, so that a function's head agrees with its body.
fn add_unknown_callers(functions: &[Function<'_>], estimates: &mut [Vec<Estimate>]) {
    let mut unexplained: Vec<_> = functions.iter().map(|function| rounded(function.entries())).collect();
    for estimate in estimates.iter().flatten() {
        if let Edge::Branch { to, .. } = estimate.edge
            && let Ok(callee) = functions.binary_search_by_key(&to, |function| function.sampled.entry)
        {
            unexplained[callee] = unexplained[callee].saturating_sub(estimate.count);
        }
    }
    for ((function, estimates), count) in functions.iter().zip(estimates).zip(unexplained) {
        let edge = Edge::Branch { from: CodeAddress::OUTSIDE, to: function.sampled.entry };
        estimates.extend((count > 0).then_some(Estimate { edge, block: 0, count }));
    }
}
