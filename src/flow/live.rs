//! Which blocks are known to have run.

use std::collections::BinaryHeap;

use crate::cfg::{Exit, Graph};
use crate::collections::Groups;

/// Marks each block that was seen, or that lies on the likeliest path from the entry to such a block or from there to a
/// return. Any block that control must pass lies on those paths, however seldom it ran.
pub(super) fn live_blocks(graph: &Graph, counts: &[f64], was_seen: &[bool]) -> Vec<bool> {
    let blocks = 0..graph.blocks.len() as u32;
    let successors = Groups::collect(blocks.len(), graph.arcs.iter().map(|arc| (arc.from as usize, arc.to)));
    let predecessors = Groups::collect(blocks.len(), graph.arcs.iter().map(|arc| (arc.to as usize, arc.from)));
    let exits =
        blocks.clone().filter(|&block| matches!(graph.blocks[block as usize].exit, Exit::Return | Exit::TailCall));

    let mut is_live = was_seen.to_vec();
    for mut next in [heaviest_ways(0..1, &successors, counts), heaviest_ways(exits, &predecessors, counts)] {
        for mut block in blocks.clone().filter(|&block| was_seen[block as usize]) {
            // Each link is removed as it is followed, so all the walks together take linear time.
            while let Some(nearer) = next[block as usize].take() {
                is_live[nearer as usize] = true;
                block = nearer;
            }
        }
    }
    is_live
}

/// By block, the next one on its way to a root. The ways grow from the roots, through the hottest blocks first.
fn heaviest_ways(roots: impl Iterator<Item = u32>, neighbours: &Groups<u32>, counts: &[f64]) -> Vec<Option<u32>> {
    // Counts are positive, so their bits order as they do.
    let ranked = |block: u32| (counts[block as usize].to_bits(), block);
    let mut frontier: BinaryHeap<_> = roots.map(ranked).collect();
    let (mut next, mut is_found) = (vec![None; neighbours.len()], vec![false; neighbours.len()]);
    frontier.iter().for_each(|&(_, root)| is_found[root as usize] = true);
    while let Some((_, block)) = frontier.pop() {
        for &neighbour in neighbours.get(block as usize) {
            if !std::mem::replace(&mut is_found[neighbour as usize], true) {
                next[neighbour as usize] = Some(block);
                frontier.push(ranked(neighbour));
            }
        }
    }
    next
}
