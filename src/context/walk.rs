//! Shares the counts out among collectors, and leads each through its share.

use rayon::prelude::*;

use super::collect::{Call, Collected, Collector, Context, Contribution, Rules};
use super::map::CodeMap;
use super::routes::{Routes, split_by_scope};
use super::tail_calls::TailCalls;
use super::{Input, NamedContext, Options, Purpose, Stacks, recursion};
use crate::binary::{Binary, CodeAddress};
use crate::collections::NodeId;
use crate::counts::{Edge, EdgeCount};
use crate::profile::{Frame, TreeKind};

/// Enough to even out the load. Every task repeats the nodes that lead to its own.
const TASKS_PER_THREAD: usize = 8;
/// Keeps a task's tree and contributions in the cache.
const MAX_TALLIES_PER_TASK: usize = 1 << 14;

pub(super) fn collect(
    binary: &Binary<'_>,
    map: &CodeMap,
    routes: &Routes,
    input: &Input<'_>,
    options: &Options,
    keep_all_branches: bool,
) -> Vec<Collected> {
    let tree_kind = input.tree_kind(options);
    let restores = options.restore_tail_calls.unwrap_or(map.by_probe || map.purpose != Purpose::AsSampled)
        && tree_kind == TreeKind::Contexts;
    let tail_calls = restores.then(|| TailCalls::new(&binary.code, map, &input.counts.edges, options.max_tail_calls));
    let rules = Rules { map, routes, tree_kind, options, tail_calls: tail_calls.as_ref(), keep_all_branches };
    match (tree_kind, &input.stacks) {
        (TreeKind::Nested, _) => collect_flat(rules, input),
        (TreeKind::Contexts, Stacks::Calls { .. }) => collect_stacks(rules, input),
        (TreeKind::Contexts, Stacks::Named(contexts)) => vec![collect_named(rules, input, contexts)],
    }
}

fn task_count() -> usize {
    TASKS_PER_THREAD * rayon::current_num_threads()
}

/// Each task takes a stretch of the code.
fn collect_flat(rules: Rules<'_>, input: &Input<'_>) -> Vec<Collected> {
    let (map, edges, counts) = (rules.map, &input.counts.edges, input.counts.flat());
    let first_branch = edges.partition_point(|edge| matches!(edge, Edge::Range { .. }));
    let extents_per_task = map.extents.len() / task_count() + 1;
    let collect = |(task, extents): (usize, &[super::map::Extent])| {
        let start = if task == 0 { CodeAddress(0) } else { extents[0].range.start };
        let end = map.extents.get((task + 1) * extents_per_task).map(|next| next.range.start);
        let is_before_end = |address| end.is_none_or(|end| address < end);
        let mut collector = Collector::new(rules);
        for kind in [0..first_branch, first_branch..edges.len()] {
            let first = kind.start + edges[kind.clone()].partition_point(|edge| edge.ends()[0] < start);
            let ours = (first..kind.end).take_while(|&edge| is_before_end(edges[edge].ends()[0]));
            ours.for_each(|edge| collector.add_tally(EdgeCount { edge: edge as u32, count: counts[edge] }));
        }
        let mut runs = Vec::new();
        extents
            .iter()
            .filter(|extent| extent.is_executed && (!input.has_unknown_code || rules.options.zero_all_functions))
            .for_each(|extent| split_by_scope(map, extent.points.clone(), &mut runs));
        runs.into_iter().for_each(|run| collector.add_run(run, 0));
        for (number, load) in (0..)
            .zip(&input.vtable_loads)
            .filter(|(_, load)| start <= load.instruction && is_before_end(load.instruction))
        {
            if let Some(point) = map.call_point(load.instruction) {
                collector.add_contribution(
                    map.points[point as usize].scope,
                    Contribution::Vtable { load: number, count: load.count },
                );
            }
        }
        collector.place(Context::Unknown);
        collector.finish()
    };
    map.extents.par_chunks(extents_per_task).enumerate().with_max_len(1).map(collect).collect()
}

/// Each task takes a stretch of the stacks in depth-first order, where neighbours share most frames.
fn collect_stacks(rules: Rules<'_>, input: &Input<'_>) -> Vec<Collected> {
    let counts = &input.counts;
    // By line, a context with no sampled entry is credited with as many calls as its first line has counts. So a call
    // that was never sampled, such as the one that starts `main` or a thread, would be inlined as hot.
    let ends_unsampled_calls = rules.map.will_nest_lines();
    let call_of = |stack| {
        let call = Call::at(rules.map, counts.stacks.label(stack));
        if ends_unsampled_calls && !counts.has_branch_from(call.address) { call.ending_context() } else { call }
    };
    let order: Vec<_> = counts.stacks.depth_first(NodeId::ROOT).map(|(stack, depth)| (stack, depth as u32)).collect();
    let all: usize = order.iter().map(|&(stack, _)| counts.under(stack).len()).sum();
    let (tallies_per_task, mut tallies) = ((all / task_count()).clamp(256, MAX_TALLIES_PER_TASK), 0);
    let ends_task = |&(stack, _): &(NodeId, u32)| {
        tallies += counts.under(stack).len();
        let is_full = tallies >= tallies_per_task;
        tallies *= usize::from(!is_full);
        is_full
    };
    let tasks: Vec<_> = order.split_inclusive(ends_task).collect();

    let collect = |stacks: &[(NodeId, u32)]| {
        let mut collector = Collector::new(rules);
        let mut calls: Vec<_> = counts.stacks.ancestry(stacks[0].0).map(call_of).collect();
        calls.reverse();
        let mut shortened = Vec::new();
        for &(stack, depth) in stacks {
            if stack != NodeId::ROOT {
                calls.truncate(depth as usize - 1);
                calls.push(call_of(stack));
            }
            if counts.under(stack).len() == 0 {
                continue;
            }
            counts.under(stack).for_each(|tally| collector.add_tally(tally));
            collector.place(if counts.is_stackless(stack) {
                Context::Unknown
            } else if rules.map.by_probe {
                shortened.clone_from(&calls);
                Context::Calls(shorten_for_probes(&mut shortened, rules.options))
            } else {
                Context::Calls(&calls)
            });
        }
        collector.finish()
    };
    tasks.into_par_iter().with_max_len(1).map(collect).collect()
}

/// With probes, recursion is folded and depth is limited among the calls too, before their frames are known.
pub(super) fn shorten_for_probes<'c, T: Copy + Eq>(calls: &'c mut Vec<T>, options: &Options) -> &'c [T] {
    recursion::compress(calls, options.max_recursion_length);
    &calls[calls.len().saturating_sub(options.max_stack_depth.min(options.max_context_depth))..]
}

fn collect_named(rules: Rules<'_>, input: &Input<'_>, contexts: &[NamedContext<'_>]) -> Collected {
    let mut collector = Collector::new(rules);
    let mut names = rules.map.input_names.iter();
    let mut node_of = |context: &NamedContext<'_>| {
        let frames = context.iter().zip(names.by_ref()).map(|(&(site, _), &name)| Frame { site, name });
        frames.fold(NodeId::ROOT, |parent, frame| collector.forest.child(parent, frame))
    };
    let nodes: Vec<_> = contexts.iter().map(&mut node_of).collect();
    for stack in (0..input.counts.stacks.node_count()).map(NodeId::new) {
        input.counts.under(stack).for_each(|tally| collector.add_tally(tally));
        collector.place(match stack {
            NodeId::ROOT => Context::Calls(&[]),
            _ => nodes
                .get(input.counts.stacks.label(stack).0 as usize)
                .map_or(Context::Unknown, |&node| Context::Node(node)),
        });
    }
    collector.finish()
}
