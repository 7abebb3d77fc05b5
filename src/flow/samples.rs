//! The tallies of timer samples, sorted into functions.

use rayon::prelude::*;

use crate::binary::CodeAddress;
use crate::cfg::Graphs;
use crate::collections::{NodeId, coalesce};
use crate::counts::{Counts, Edge};

pub(super) struct Samples {
    /// Those that were sampled or on a call stack, in address order.
    pub functions: Vec<Sampled>,
    /// The events that count as one sample.
    pub mean_period: f64,
}

/// What was seen of one function. All lists are sorted.
#[derive(Default)]
pub(super) struct Sampled {
    pub entry: CodeAddress,
    /// By instruction.
    pub hits: Vec<(CodeAddress, f64)>,
    /// The same by stack, where the caller is known.
    pub stacked_hits: Vec<((NodeId, CodeAddress), f64)>,
    /// Its samples by the call that they were directly under, which is `OUTSIDE` if it is in another object.
    pub callers: Vec<(CodeAddress, f64)>,
    /// Those whose stack skips the caller, by the call that led to the caller.
    pub grand_callers: Vec<(CodeAddress, f64)>,
    /// Its calls that are on a stack.
    pub open_calls: Vec<CodeAddress>,
    /// By source and target, where samples tell whether their instruction branched.
    pub branches: Vec<([CodeAddress; 2], f64)>,
}

impl Samples {
    pub fn new(graphs: &Graphs<'_, '_>, tallies: &Counts, sample_count: u64) -> Self {
        let stacks = || (0..tallies.stacks.node_count()).map(NodeId::new);
        let mut edge_events = vec![0.0; tallies.edges.len()];
        for tally in stacks().flat_map(|stack| tallies.tallies(stack)) {
            edge_events[tally.edge as usize] += tally.count as f64;
        }
        let ranges = tallies.edges.partition_point(|edge| matches!(edge, Edge::Range { .. }));
        let mean_period = edge_events[..ranges].iter().sum::<f64>().max(1.0) / sample_count as f64;

        let calls: foldhash::HashSet<_> = tallies.stacks.nodes().map(|stack| tallies.stacks.label(stack)).collect();
        let mut calls: Vec<_> = calls.into_iter().collect();
        calls.sort_unstable();
        let addresses: Vec<_> = tallies.edges.iter().map(|edge| edge.ends()[0]).chain(calls.iter().copied()).collect();
        let owners: Vec<_> = addresses.par_iter().map(|&address| graphs.function_at(address)).collect();
        let mut entries: Vec<_> = owners.iter().flatten().copied().collect();
        entries.dedup();
        entries.sort_unstable();
        entries.dedup();
        let owners: Vec<_> = owners.into_iter().map(|owner| entries.binary_search(&owner?).ok()).collect();
        let mut functions: Vec<_> = entries.into_iter().map(|entry| Sampled { entry, ..Sampled::default() }).collect();

        for ((&edge, events), &owner) in tallies.edges.iter().zip(edge_events).zip(&owners) {
            let Some(function) = owner.map(|owner| &mut functions[owner]) else { continue };
            match edge {
                Edge::Range { first, .. } => function.hits.push((first, events / mean_period)),
                Edge::Branch { from, to } => function.branches.push(([from, to], events / mean_period)),
            }
        }
        for (call, &owner) in calls.into_iter().zip(&owners[tallies.edges.len()..]) {
            owner.into_iter().for_each(|owner| functions[owner].open_calls.push(call));
        }
        for stack in stacks() {
            let skips_caller = tallies.is_stackless(stack);
            let call = match if skips_caller { tallies.stacks.parent(stack) } else { stack } {
                NodeId::ROOT if skips_caller => continue,
                NodeId::ROOT => CodeAddress::OUTSIDE,
                known => tallies.stacks.label(known),
            };
            for tally in tallies.tallies(stack).filter(|tally| (tally.edge as usize) < ranges) {
                let Some(owner) = owners[tally.edge as usize] else { continue };
                let samples = tally.count as f64 / mean_period;
                if skips_caller {
                    functions[owner].grand_callers.push((call, samples));
                } else {
                    functions[owner].stacked_hits.push(((stack, addresses[tally.edge as usize]), samples));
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

impl Sampled {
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
