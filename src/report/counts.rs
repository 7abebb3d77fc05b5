//! Facts about one profile that comparisons start from.

use rayon::prelude::*;

use crate::collections::{NodeId, raise};
use crate::profile::{Layout, Profile};

/// Sums of records. Totals would not do: by line they count every instruction, and so follow the code's size.
pub struct NodeCounts {
    /// By node.
    pub own: Vec<u64>,
    /// By node, with its inlinees.
    pub inclusive: Vec<u64>,
    pub all: u64,
}

impl NodeCounts {
    pub fn of(profile: &Profile) -> Self {
        let sum = |node| {
            let records = profile.body(NodeId::new(node)).into_iter().flat_map(|body| body.records());
            records.fold(0u64, |sum, record| sum.saturating_add(record.count))
        };
        let own: Vec<_> = (0..profile.shape.node_count()).into_par_iter().map(sum).collect();
        let mut inclusive = own.clone();
        for node in profile.shape.nodes().rev().filter(|_| profile.layout == Layout::Nested) {
            let counts = inclusive[node.index()];
            raise(&mut inclusive[profile.shape.parent(node).index()], counts);
        }
        Self { all: own.iter().fold(0, |sum, &counts| counts.saturating_add(sum)), own, inclusive }
    }
}

/// Such as "pre-inlined by probe".
pub fn kind_of(profile: &Profile) -> String {
    let shape = match (profile.layout, profile.traits.preinlined) {
        (Layout::Contexts, _) => "context-sensitive",
        (Layout::Nested, true) => "pre-inlined",
        (Layout::Nested, false) => "flat",
    };
    format!("{shape} by {}", if profile.traits.probes { "probe" } else { "line" })
}
