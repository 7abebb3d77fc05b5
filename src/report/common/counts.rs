//! Facts about one profile that comparisons start from.

use rayon::prelude::*;

use crate::collections::{NodeId, add_saturating};
use crate::profile::{Profile, Traits, TreeKind};

/// Sums of records. Totals would not do: by line they count every instruction, and so follow the code's size.
///
/// A [copy](Profile::copies) repeats counts of a top-level profile, and so has none of its own.
pub struct NodeCounts {
    /// By node.
    pub own: Vec<u64>,
    pub is_copy: Vec<bool>,
    /// By node, with its inlinees. Copies are among them.
    pub inclusive: Vec<u64>,
    pub all: u64,
    pub all_with_copies: u64,
}

impl NodeCounts {
    pub fn of(profile: &Profile) -> Self {
        let sum = |node| {
            let records = profile.body(NodeId::new(node)).into_iter().flat_map(|body| body.records());
            records.map(|record| record.count).fold(0, u64::saturating_add)
        };
        let mut inclusive: Vec<_> = (0..profile.shape.node_count()).into_par_iter().map(sum).collect();
        let is_copy = profile.copies();
        let own: Vec<_> =
            inclusive.iter().zip(&is_copy).map(|(&counts, &is_copy)| if is_copy { 0 } else { counts }).collect();
        let [all, all_with_copies] = [&own, &inclusive].map(|sums| sums.iter().copied().fold(0, u64::saturating_add));
        for node in profile.shape.nodes().rev().filter(|_| profile.tree_kind == TreeKind::Nested) {
            let counts = inclusive[node.index()];
            add_saturating(&mut inclusive[profile.shape.parent(node).index()], counts);
        }
        Self { own, is_copy, inclusive, all, all_with_copies }
    }
}

/// Such as `by probe, pre-inlined`. A file does not tell whether it is flat: its inlinees may be contexts too.
pub fn kind(tree_kind: TreeKind, traits: Traits) -> String {
    let contexts = if tree_kind == TreeKind::Contexts { ", un-nested contexts" } else { "" };
    let preinlined = if traits.preinlined { ", pre-inlined" } else { "" };
    format!("by {}{contexts}{preinlined}", if traits.probes { "probe" } else { "line" })
}
