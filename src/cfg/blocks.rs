//! Cuts the reached instructions into blocks, and numbers these in reverse post-order.

use super::body::{Body, Index};
use super::{Arc, ArcKind, Block, Graph};
use crate::collections::Groups;

pub(super) fn cut(body: &Body, reached: &[bool]) -> Graph {
    let starts = starts(body, reached);
    // Until they are ordered, blocks are numbered by address.
    let mut block_of = vec![0; reached.len()];
    let mut bounds: Vec<(Index, Index)> = Vec::new();
    for index in (0..reached.len() as Index).filter(|&index| reached[index as usize]) {
        match bounds.last_mut() {
            Some((_, last)) if !starts[index as usize] => *last = index,
            _ => bounds.push((index, index)),
        }
        block_of[index as usize] = bounds.len() as u32 - 1;
    }
    let mut successors = Groups::default();
    let mut found = Vec::new();
    for &(first, last) in &bounds {
        found.extend(body.node(last).falls.then_some((last + 1, ArcKind::FallThrough)));
        (first..=last).for_each(|index| found.extend(body.jumps(index)));
        found.sort_unstable();
        found.dedup_by_key(|(to, _)| *to);
        successors.push(found.drain(..).map(|(to, kind)| (block_of[to as usize], kind)));
    }

    let order = reverse_post_order(block_of[body.entry as usize], &successors);
    let mut by_address = vec![0; bounds.len()];
    order.iter().zip(0..).for_each(|(&block, number)| by_address[block as usize] = number);
    let mut arcs = Vec::with_capacity(successors.item_count());
    let mut blocks = Vec::with_capacity(order.len());
    for (&block, from) in order.iter().zip(0..) {
        let onward = successors.get(block as usize).iter();
        arcs.extend(onward.map(|&(to, kind)| Arc { from, to: by_address[to as usize], kind }));
        let (first, last) = bounds[block as usize];
        let (first, exit, last) = (body.node(first).instruction, body.exit(last), body.node(last).instruction);
        blocks.push(Block { first: first.address, last: last.address, end: last.end(), exit });
    }
    Graph { blocks, arcs, by_address }
}

/// Whether a block starts at each node.
fn starts(body: &Body, reached: &[bool]) -> Vec<bool> {
    let mut starts = vec![false; reached.len() + 1];
    starts[body.entry as usize] = true;
    for (index, node) in body.nodes.iter().enumerate().filter(|&(index, _)| reached[index]) {
        let flow = node.instruction.flow;
        starts[index + 1] |= !node.falls || flow.can_branch() && !flow.is_call();
        body.jumps(index as Index).for_each(|(to, _)| starts[to as usize] = true);
    }
    starts
}

fn reverse_post_order(entry: u32, successors: &Groups<(u32, ArcKind)>) -> Vec<u32> {
    let mut order = Vec::with_capacity(successors.len());
    let mut seen = vec![false; successors.len()];
    seen[entry as usize] = true;
    let mut path = vec![(entry, successors.get(entry as usize).iter())];
    while let Some((block, rest)) = path.last_mut() {
        // Taking the last first leaves the result close to address order.
        match rest.rfind(|&&(to, _)| !std::mem::replace(&mut seen[to as usize], true)) {
            Some(&(to, _)) => path.push((to, successors.get(to as usize).iter())),
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}
