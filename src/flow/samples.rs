//! Sorts the timer samples into functions.

use rayon::prelude::*;

use crate::binary::CodeAddress;
use crate::cfg::Graphs;
use crate::collections::{NodeId, coalesce};
use crate::counts::{Counts, Edge, Time};

pub(super) struct Samples {
    /// The functions that were sampled or on a call stack, in address order.
    pub functions: Vec<FunctionSamples>,
    /// The events that count as one sample.
    pub mean_period: f64,
}

/// What was seen of one function. All lists are sorted.
#[derive(Default)]
pub(super) struct FunctionSamples {
    pub entry: CodeAddress,
    /// The samples of each instruction.
    pub hits: Vec<(CodeAddress, f64)>,
    /// The samples of each instruction under each stack, where the caller is known.
    pub stacked_hits: Vec<((NodeId, CodeAddress), f64)>,
    /// Its samples by the call that they were directly under, which is `OUTSIDE` if it is in another object.
    pub callers: Vec<(CodeAddress, f64)>,
    /// The samples whose stack skips the caller, by the call that led to the caller.
    pub grand_callers: Vec<(CodeAddress, f64)>,
    /// Its calls that are on a stack.
    pub open_calls: Vec<CodeAddress>,
    /// The sampled branches by source and target, if the samples tell whether their instruction branched.
    pub branches: Vec<([CodeAddress; 2], f64)>,
}

impl Samples {
    pub fn new(graphs: &Graphs<'_, '_>, time: &Counts<Time>, sample_count: u64) -> Self {
        let stacks = || (0..time.stacks.node_count()).map(NodeId::new);
        let mut edge_events = vec![0.0; time.edges.len()];
        for counted in stacks().flat_map(|stack| time.under(stack)) {
            edge_events[counted.edge as usize] += counted.count as f64;
        }
        let ranges = time.edges.partition_point(|edge| matches!(edge, Edge::Range { .. }));
        let mean_period = edge_events[..ranges].iter().sum::<f64>().max(1.0) / sample_count as f64;

        let calls: foldhash::HashSet<_> = time.stacks.nodes().map(|stack| time.stacks.label(stack)).collect();
        let mut calls: Vec<_> = calls.into_iter().collect();
        calls.sort_unstable();
        let addresses: Vec<_> = time.edges.iter().map(|edge| edge.ends()[0]).chain(calls.iter().copied()).collect();
        let owners: Vec<_> = addresses.par_iter().map(|&address| graphs.function_at(address)).collect();
        let mut entries: Vec<_> = owners.iter().flatten().copied().collect();
        entries.dedup();
        entries.sort_unstable();
        entries.dedup();
        let owners: Vec<_> = owners.into_iter().map(|owner| entries.binary_search(&owner?).ok()).collect();
        let mut functions: Vec<_> =
            entries.into_iter().map(|entry| FunctionSamples { entry, ..FunctionSamples::default() }).collect();

        for ((&edge, events), &owner) in time.edges.iter().zip(edge_events).zip(&owners) {
            let Some(function) = owner.map(|owner| &mut functions[owner]) else { continue };
            match edge {
                Edge::Range { first, .. } => function.hits.push((first, events / mean_period)),
                Edge::Branch { from, to } => function.branches.push(([from, to], events / mean_period)),
            }
        }
        for (call, &owner) in calls.into_iter().zip(&owners[time.edges.len()..]) {
            owner.into_iter().for_each(|owner| functions[owner].open_calls.push(call));
        }
        for stack in stacks() {
            let skips_caller = time.is_stackless(stack);
            let call = match if skips_caller { time.stacks.parent(stack) } else { stack } {
                NodeId::ROOT if skips_caller => continue,
                NodeId::ROOT => CodeAddress::OUTSIDE,
                known => time.stacks.label(known),
            };
            for counted in time.under(stack).filter(|counted| (counted.edge as usize) < ranges) {
                let Some(owner) = owners[counted.edge as usize] else { continue };
                let samples = counted.count as f64 / mean_period;
                if skips_caller {
                    functions[owner].grand_callers.push((call, samples));
                } else {
                    functions[owner].stacked_hits.push(((stack, addresses[counted.edge as usize]), samples));
                    functions[owner].callers.push((call, samples));
                }
            }
        }
        functions.par_iter_mut().for_each(|function| {
            for calls in [&mut function.callers, &mut function.grand_callers] {
                coalesce(calls, 0, |call| call.0, |sum, more| sum.1 += more.1);
            }
        });
        Self { functions, mean_period }
    }
}

impl FunctionSamples {
    pub fn total(&self) -> f64 {
        self.hits.iter().map(|hit| hit.1).sum()
    }

    pub fn hits_at(&self, address: CodeAddress) -> f64 {
        self.hits.binary_search_by_key(&address, |hit| hit.0).map_or(0.0, |index| self.hits[index].1)
    }

    /// The targets of the sampled branches at `source`.
    pub fn targets_of(&self, source: CodeAddress) -> impl Iterator<Item = (CodeAddress, f64)> {
        let rest = self.branches[self.branches.partition_point(|&([from, _], _)| from < source)..].iter();
        rest.take_while(move |&&([from, _], _)| from == source).map(|&([_, to], samples)| (to, samples))
    }
}
