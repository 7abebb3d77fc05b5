//! Reads a function's counts from branch records.

use super::totals::Totals;
use super::{Call, Count, FunctionProfile};
use crate::binary::{Code, Flow};
use crate::cfg::{Arc, ArcKind, Graph};

pub(super) fn function(code: &Code<'_>, graph: Graph, totals: &Totals) -> FunctionProfile {
    // A call splits the ranges in a block, so sampling can give its instructions slightly different counts.
    let blocks: Vec<_> = graph.blocks.iter().map(|it| Count::Known(totals.most_runs(it.first..it.end))).collect();

    let mut arcs = Vec::with_capacity(graph.arcs.len());
    for leaving in graph.arcs.chunk_by(|a, b| a.from == b.from) {
        let source = graph.blocks[leaving[0].from as usize];
        let flow = code.instruction_at(source.last).map_or(Flow::Next, |last| last.flow);
        let targets: Vec<_> = totals.scaled_targets(source.last).filter(|_| !flow.is_call()).collect();
        let runs_on = match flow {
            Flow::Jump | Flow::IndirectJump | Flow::Return => 0,
            Flow::Call | Flow::IndirectCall => totals.runs(source.last),
            Flow::Next | Flow::Padding | Flow::Conditional => {
                totals.runs(source.last).saturating_sub(totals.taken(source.last))
            }
        };
        let count_of = |arc: &Arc| {
            let target = graph.blocks[arc.to as usize].first;
            // The unwinder enters a landing pad from another object, so no branch record shows that arc. Nor does one
            // show an arc that was guessed for want of any jump.
            if arc.kind == ArcKind::Unwind || (arc.kind == ArcKind::Guessed && flow != Flow::IndirectJump) {
                return Count::bounded_by([arc.from, arc.to].map(|block| blocks[block as usize]));
            }
            let jumps = targets.binary_search_by_key(&target, |it| it.0).map_or(0, |found| targets[found].1);
            // A conditional jump to the next instruction has one arc for both of its sides.
            Count::Known(jumps.saturating_add(if target == source.end { runs_on } else { 0 }))
        };
        arcs.extend(leaving.iter().map(count_of));
    }

    let mut calls = Vec::new();
    for site in graph.calls(code) {
        // An indirect jump that the graph could not resolve may also have gone to blocks of its own function.
        let is_local = |target| site.is_tail_call && graph.block_at(target).is_some_and(|block| block != 0);
        let (local, others): (Vec<_>, Vec<_>) = totals.scaled_targets(site.address).partition(|it| is_local(it.0));
        let total = totals.taken(site.address) - local.iter().map(|target| target.1).sum::<u64>();
        calls.extend(Call::split(&site, Count::Known(total), others.into_iter()));
    }
    FunctionProfile { graph, blocks, arcs, calls }
}
