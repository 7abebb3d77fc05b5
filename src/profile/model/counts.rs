//! The counts of each node of a profile, from which every share of the counts is worked out.

use rayon::prelude::*;

use super::{Profile, TreeKind};
use crate::collections::{NodeId, add_saturating};

/// Sums of records, by node. Totals would not do: by line they count every instruction, and so follow the code's size.
///
/// A [copy](Profile::copies) repeats counts of a top-level profile, and so has none of its own.
pub struct NodeCounts {
    /// The node's own records.
    pub own: Vec<u64>,
    /// The records of the node and of its inlinees.
    pub inclusive: Vec<u64>,
    /// Like `inclusive`, but with the records of copies, as llvm-profdata adds them up.
    pub with_copies: Vec<u64>,
    pub is_copy: Vec<bool>,
    /// The sum of `own`.
    pub all: u64,
    pub all_with_copies: u64,
}

impl NodeCounts {
    pub fn of(profile: &Profile) -> Self {
        let sum = |node| profile.body(NodeId::new(node)).map_or(0, |body| body.counts());
        let mut with_copies: Vec<_> = (0..profile.shape.node_count()).into_par_iter().map(sum).collect();
        let is_copy = profile.copies();
        let own: Vec<_> =
            with_copies.iter().zip(&is_copy).map(|(&counts, &is_copy)| if is_copy { 0 } else { counts }).collect();
        let [all, all_with_copies] = [&own, &with_copies].map(|sums| sums.iter().copied().fold(0, u64::saturating_add));
        let mut inclusive = own.clone();
        for node in profile.shape.nodes().rev().filter(|_| profile.tree_kind == TreeKind::Nested) {
            for sums in [&mut inclusive, &mut with_copies] {
                let counts = sums[node.index()];
                add_saturating(&mut sums[profile.shape.parent(node).index()], counts);
            }
        }
        Self { own, inclusive, with_copies, is_copy, all, all_with_copies }
    }
}
