//! Shares a function's counts out among the call stacks that it was sampled under.
//!
//! A context rarely has the samples for an estimate of its own. So it gets its share of the function's counts, and
//! departs from that share in a block as far as the block's samples bear it out.

use super::function::Function;
use super::samples::Samples;
use crate::binary::{Code, CodeAddress};
use crate::collections::{ForestBuilder, NodeId, coalesce};
use crate::counts::{Counts, Edge, Time};
use crate::demangle::is_rust;

/// A context with fewer samples than this is merged into the empty context.
const MIN_SAMPLES: f64 = 8.0;
/// The weight, in samples, of the assumption that a context has the same share of every block.
const SHARE_SAMPLES: f64 = 8.0;

/// Whether most samples have a known caller, and most are not in Rust code.
///
/// A profile cannot bind rustc's inlining, so contexts gain nothing there, and they would spread few samples thin.
pub(super) fn are_worthwhile(code: &Code<'_>, samples: &Samples) -> bool {
    let (mut all, mut stacked, mut in_rust) = (0.0, 0.0, 0.0);
    for function in &samples.functions {
        let total = function.total();
        all += total;
        stacked += function.callers.iter().map(|caller| caller.1).sum::<f64>();
        in_rust += if code.symbols.names_at(function.entry).any(is_rust) { total } else { 0.0 };
    }
    2.0 * stacked > all && 2.0 * in_rust < all
}

/// A range or branch, the block that it belongs to, and its count.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub edge: Edge,
    pub block: u32,
    pub count: u64,
}

pub(super) struct Contexts {
    pub stacks: ForestBuilder<CodeAddress>,
    /// The context of each sampled stack. A stack with too few samples under it has the empty context.
    context_of: Vec<NodeId>,
}

impl Contexts {
    pub fn new(time: &Counts<Time>, samples: &Samples) -> Self {
        let events = |stack| time.under(NodeId::new(stack)).map(|counted| counted.count as f64).sum::<f64>();
        let mut under: Vec<_> =
            (0..time.stacks.node_count()).map(|stack| events(stack) / samples.mean_period).collect();
        for stack in time.stacks.nodes().rev() {
            under[time.stacks.parent(stack).index()] += under[stack.index()];
        }
        let (mut stacks, mut context_of) = (ForestBuilder::default(), vec![NodeId::ROOT]);
        for stack in time.stacks.nodes() {
            context_of.push(match under[stack.index()] >= MIN_SAMPLES && !time.is_stackless(stack) {
                true => stacks.child(context_of[time.stacks.parent(stack).index()], time.stacks.label(stack)),
                false => NodeId::ROOT,
            });
        }
        Self { stacks, context_of }
    }

    /// Calls `add` with each context, the number of each estimate, and the part of its count that falls there.
    pub fn share_out(&self, function: &Function<'_>, estimates: &[Estimate], mut add: impl FnMut(NodeId, u32, u64)) {
        let place = |&((stack, address), samples): &((NodeId, CodeAddress), f64)| {
            Some(((self.context_of[stack.index()], function.graph.block_at(address)? as usize), samples))
        };
        let mut hits: Vec<_> = function.sampled.stacked_hits.iter().filter_map(place).collect();
        coalesce(&mut hits, 0, |hit| hit.0, |sum, more| sum.1 += more.1);
        let mut in_block = vec![0.0; function.blocks.len()];
        hits.iter().for_each(|&((_, block), samples)| in_block[block] += samples);
        let all: f64 = in_block.iter().sum();

        let mut left: Vec<_> = estimates.iter().map(|estimate| estimate.count).collect();
        let mut own = vec![0.0; in_block.len()];
        for hits in hits.chunk_by(|a, b| a.0.0 == b.0.0) {
            let (context, samples) = (hits[0].0.0, hits.iter().map(|hit| hit.1).sum::<f64>());
            if context == NodeId::ROOT || samples < MIN_SAMPLES {
                continue;
            }
            own.fill(0.0);
            hits.iter().for_each(|&((_, block), samples)| own[block] = samples);
            for ((number, estimate), left) in (0..).zip(estimates).zip(&mut left) {
                let block = estimate.block as usize;
                let share = (own[block] + SHARE_SAMPLES * samples / all) / (in_block[block] + SHARE_SAMPLES);
                let count = ((share * estimate.count as f64).round() as u64).min(*left);
                let is_from_outside =
                    matches!(estimate.edge, Edge::Branch { from, .. } if from == CodeAddress::OUTSIDE);
                // A share that rounds to nothing is unknown, and a zero would call it cold.
                let is_unknown = count == 0 && estimate.count > 0;
                if !is_from_outside && !is_unknown {
                    add(context, number, count);
                    *left -= count;
                }
            }
        }
        for ((number, estimate), left) in (0..).zip(estimates).zip(left) {
            if left > 0 || estimate.count == 0 {
                add(NodeId::ROOT, number, left);
            }
        }
    }
}
