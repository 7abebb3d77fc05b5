//! Makes the most of a graph whose jump tables are not all resolved.
//!
//! Sampled code that no arc reaches hangs on the entry block, and each unresolved jump seems to leave the function.
//! Flow would then take every turn of an interpreter for a call. So such jumps get arcs to that code instead.

use super::graph::{Arc, ArcKind, Exit, Graph, Graphs};
use crate::binary::{Code, CodeAddress, Flow};

/// Bounds the product of unresolved jumps and their possible targets.
const MAX_ARCS: usize = 1 << 18;

/// The graph of the function at `entry`, with blocks at the sorted addresses `seen`.
pub(super) fn graph_of(code: &Code<'_>, graphs: &Graphs<'_, '_>, entry: CodeAddress, seen: &[CodeAddress]) -> Graph {
    let is_stray = |arc: &Arc| arc.from == 0 && arc.kind == ArcKind::Guessed;
    let graph = graphs.build(entry, seen);
    if !graph.arcs.iter().any(is_stray) {
        return graph;
    }
    // A case begins before its first sample.
    let mut starts: Vec<_> = seen.iter().filter_map(|&address| start_of_run(code, address)).collect();
    starts.extend(seen);
    starts.sort_unstable();
    let mut graph = graphs.build(entry, &starts);

    let is_unresolved = |&block: &u32| {
        let block = graph.blocks[block as usize];
        matches!(block.exit, Exit::TailCall { .. })
            && code.instruction_at(block.last).is_some_and(|jump| jump.flow == Flow::IndirectJump)
    };
    let jumps: Vec<_> = (0..graph.blocks.len() as u32).filter(is_unresolved).collect();
    let cases: Vec<_> = graph.arcs.iter().filter(|arc| is_stray(arc)).map(|arc| arc.to).collect();
    if !jumps.is_empty() && jumps.len() * cases.len() <= MAX_ARCS {
        graph.arcs.retain(|arc| !is_stray(arc));
        for from in jumps {
            graph.arcs.extend(cases.iter().map(|&to| Arc { from, to, kind: ArcKind::Guessed }));
        }
        graph.arcs.sort_by_key(|arc| arc.from);
    }
    graph
}

/// The first of the instructions that can only have run on into `address`, if it is near.
fn start_of_run(code: &Code<'_>, address: CodeAddress) -> Option<CodeAddress> {
    const MAX_INSTRUCTIONS: usize = 64;
    let all = code.instructions(code.span_at(address)?);
    let before = &all[..all.partition_point(|instruction| instruction.address <= address)];
    let ends_run = |flow| matches!(flow, Flow::Jump | Flow::IndirectJump | Flow::Return);
    let length = 1 + before.iter().rev().skip(1).take(MAX_INSTRUCTIONS).position(|it| ends_run(it.flow))?;
    before[before.len() - length..].iter().find(|it| it.flow != Flow::Padding).map(|first| first.address)
}
