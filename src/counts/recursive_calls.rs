//! Ends contexts at recursive calls, where there are too many to keep.
//!
//! In a recursive-descent parser nearly every sample has a stack of its own, and the millions of contexts that
//! they make are merged again by the pre-inliner. It is enough to choose one call on each cycle that stays out of
//! line, as some call on a cycle must: whatever runs below it then starts a new context. Every execution of that
//! call is treated alike, so callers and callees keep consistent counts.

use foldhash::HashMap;

use super::{Counts, RawCounts};
use crate::binary::CodeAddress;
use crate::collections::{Groups, NodeId};

/// All contexts are kept if there are at most this many distinct pairs of a stack and a range or branch.
const MAX_UNCUT_COUNTS: usize = 1 << 20;
/// Recursion that affects fewer than one in this many stacks is left alone.
const RARE: usize = 100;
const MAX_CUT_CALLS: usize = 64;

/// Returns the counts with shortened stacks, and the calls, in address order, below which they now start.
pub fn cut_recursion(counts: Counts) -> (Counts, Vec<CodeAddress>) {
    let stacks = (0..counts.stacks.node_count()).map(NodeId::new);
    if stacks.clone().map(|stack| counts.under(stack).len()).sum::<usize>() <= MAX_UNCUT_COUNTS {
        return (counts, Vec::new());
    }
    let cut = choose_calls(&counts);
    if cut.is_empty() {
        return (counts, cut);
    }

    let mut raw = RawCounts { scale: counts.scale, ..RawCounts::default() };
    let mut shortened = vec![NodeId::ROOT];
    for stack in counts.stacks.nodes() {
        let (parent, call) = (shortened[counts.stacks.parent(stack).index()], counts.stacks.label(stack));
        shortened.push(if cut.binary_search(&call).is_ok() { NodeId::ROOT } else { raw.stacks.child(parent, call) });
    }
    let edge_counts = stacks.flat_map(|stack| {
        let shortened = shortened[stack.index()].index();
        counts.under(stack).map(move |counted| (shortened, counted))
    });
    raw.by_stack = Groups::collect(raw.stacks.node_count(), edge_counts);
    raw.edges = counts.edges.clone();
    drop(counts);
    (Counts::unite(vec![raw]), cut)
}

/// Repeatedly takes the call that most often occurs below itself.
fn choose_calls(counts: &Counts) -> Vec<CodeAddress> {
    let (mut numbers, mut calls) = (HashMap::default(), Vec::new());
    let mut number_of = |call| {
        *numbers.entry(call).or_insert_with(|| {
            calls.push(call);
            calls.len() as u32 - 1
        })
    };
    let order = counts.stacks.depth_first(NodeId::ROOT).skip(1);
    let order: Vec<_> = order.map(|(stack, depth)| (number_of(counts.stacks.label(stack)), depth as u32)).collect();

    let mut is_cut = vec![false; calls.len()];
    for _ in 0..MAX_CUT_CALLS {
        let mut repeats = vec![0; calls.len()];
        // By call, the depth of its innermost occurrence on the path; 0 if there is none.
        let mut innermost = vec![0; calls.len()];
        // For each frame on the path: its call, the depth of that call's previous occurrence, and the depth of the
        // innermost cut.
        let mut path: Vec<(u32, u32, u32)> = Vec::new();
        for &(call, depth) in &order {
            path.drain(depth as usize - 1..).rev().for_each(|(call, previous, _)| innermost[call as usize] = previous);
            let start = if is_cut[call as usize] { depth } else { path.last().map_or(0, |&(.., start)| start) };
            let previous = std::mem::replace(&mut innermost[call as usize], depth);
            repeats[call as usize] += usize::from(previous > start);
            path.push((call, previous, start));
        }
        let most = (0..calls.len()).max_by_key(|&call| repeats[call]);
        let Some(call) = most.filter(|_| repeats.iter().sum::<usize>() * RARE > order.len()) else { break };
        is_cut[call] = true;
    }
    let mut cut: Vec<_> = calls.into_iter().zip(is_cut).filter(|&(_, is_cut)| is_cut).map(|(call, _)| call).collect();
    cut.sort_unstable();
    cut
}
