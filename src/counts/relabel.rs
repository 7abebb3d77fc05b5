//! Gives the calls on the stacks new labels, and moves the counts along.
//!
//! Deep recursion makes millions of stacks, so the new forest grows from the old one on all cores, without hashing.

use rayon::prelude::*;

use super::{Counts, Edge, EdgeCount, RawCounts};
use crate::binary::CodeAddress;
use crate::collections::{Forest, Groups, NodeId};

impl Counts {
    /// Gives the innermost call of each stack a new label. `None` cuts the stack there, so that it becomes the root.
    ///
    /// `add_stackless` asks for the stack of [`RawCounts::NO_STACK`], even if no other becomes that.
    pub fn relabel(&self, label_of: impl Fn(NodeId) -> Option<CodeAddress> + Sync, add_stackless: bool) -> Relabelled {
        let cut = self.stacks.nodes().filter(|&stack| label_of(stack).is_none());
        let expand = |stack, former: &[NodeId], found: &mut Vec<_>| {
            let children = former_stacks(stack, former).flat_map(|former| self.stacks.children(former));
            found.extend(children.filter_map(|child| Some((label_of(child)?, child))));
            found.extend((add_stackless && stack == NodeId::ROOT).then_some((RawCounts::NO_STACK, NodeId::ROOT)));
        };
        let (stacks, former) = Forest::grow(std::iter::once(NodeId::ROOT).chain(cut), |call| call, expand);
        Relabelled { stacks, former }
    }

    /// Moves the counts of the edges that are `kept` to the `relabelled` stacks, and adds others under those.
    pub fn moved(&self, relabelled: Relabelled, kept: &[bool], added: &[(NodeId, Edge, u64)]) -> Self {
        let old = self.edges.iter().zip(kept).filter(|(_, is_kept)| **is_kept).map(|(&edge, _)| edge);
        let mut edges: Vec<_> = old.chain(added.iter().map(|&(_, edge, _)| edge)).collect();
        edges.sort();
        edges.dedup();
        let number = |edge: Edge| edges.partition_point(|&other| other < edge) as u32;
        let numbers: Vec<_> = self.edges.par_iter().zip(kept).map(|(&edge, kept)| kept.then(|| number(edge))).collect();
        let added: Vec<_> = added
            .par_iter()
            .map(|&(stack, edge, count)| (stack.index(), EdgeCount { edge: number(edge), count }))
            .collect();
        let added = Groups::collect(relabelled.stacks.node_count(), added.iter().copied());
        let Relabelled { stacks, former } = relabelled;
        Self::sum(stacks, edges, self.scale, |stack, row| {
            let renumber = |counted: EdgeCount| Some(EdgeCount { edge: numbers[counted.edge as usize]?, ..counted });
            for former in former_stacks(NodeId::new(stack), former.get(stack)) {
                row.extend(self.under(former).filter_map(renumber));
            }
            row.extend_from_slice(added.get(stack));
        })
    }
}

/// The stacks that [`Counts::relabel`] makes.
pub struct Relabelled {
    pub stacks: Forest<CodeAddress>,
    former: Groups<NodeId>,
}

impl Relabelled {
    /// The stacks that became this one.
    pub fn former(&self, stack: NodeId) -> impl Iterator<Item = NodeId> {
        former_stacks(stack, self.former.get(stack.index()))
    }
}

/// Among the members of any stack but the root, the root only holds the place of a stack that was added.
fn former_stacks(stack: NodeId, members: &[NodeId]) -> impl Iterator<Item = NodeId> {
    members.iter().copied().filter(move |&member| member != NodeId::ROOT || stack == NodeId::ROOT)
}
