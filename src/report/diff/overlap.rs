//! How alike two profiles are, record by record.

use rayon::prelude::*;
use serde::Serialize;

use crate::collections::NodeId;
use crate::profile::{Entry, Frame, NameId, Names, NodeCounts, Profile, TreeKind};

/// Each measure goes from 0 to 1. Two records match if function, inline frames and location all agree.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Overlap {
    /// The sum over all records of the smaller of its two shares of the counts.
    pub overlap: f64,
    /// llvm-profdata's "whole program profile similarity".
    pub similarity: f64,
    /// llvm-profdata's "whole program sample overlap", which takes no account of the recordings' lengths.
    pub sample_overlap: f64,
}

/// One of the two profiles.
pub(super) struct Side<'a> {
    pub profile: &'a Profile,
    /// The united id of each of its names.
    pub ids: &'a [NameId],
    pub counts: NodeCounts,
}

impl Side<'_> {
    pub fn name(&self, node: NodeId) -> NameId {
        self.ids[self.profile.shape.label(node).name.index()]
    }

    fn records(&self, node: NodeId) -> impl Iterator<Item = &Entry> {
        self.profile.body(node).into_iter().flat_map(|body| body.records()).filter(|record| record.count > 0)
    }
}

/// The nodes of both profiles at one path.
#[derive(Clone, Copy)]
struct Pair {
    nodes: [NodeId; 2],
    /// The position of the pair that is its top-level profile.
    top: usize,
}

impl Overlap {
    /// Both sides must have the same kind of tree, and some counts.
    pub(super) fn of(sides: [&Side<'_>; 2], names: &Names) -> Self {
        let pairs = pairs(sides, names);
        // llvm-profdata counts copies like all else.
        let [once, all] =
            [sides.map(|side| side.counts.all as f64), sides.map(|side| side.counts.all_with_copies as f64)];
        let top_counts =
            |pair: &Pair| [0, 1].map(|at| sides[at].counts.with_copies[pairs[pair.top].nodes[at].index()] as f64);
        // What the pair has in common: in shares of the profiles, in shares of its top-level profiles, and in counts.
        let common = |pair: &Pair| {
            let (top, mut sums) = (top_counts(pair), [0.0; 3]);
            let is_copy = [0, 1].iter().any(|&at| sides[at].counts.is_copy[pair.nodes[at].index()]);
            let mut others = sides[1].records(pair.nodes[1]).peekable();
            for record in sides[0].records(pair.nodes[0]) {
                while others.next_if(|other| other.location < record.location).is_some() {}
                let Some(other) = others.next_if(|other| other.location == record.location) else { continue };
                let (a, b) = (record.count as f64, other.count as f64);
                sums[0] += if is_copy { 0.0 } else { (a / once[0]).min(b / once[1]) };
                sums[1] += (a / top[0]).min(b / top[1]);
                sums[2] += a.min(b);
            }
            // llvm-profdata takes a function that ran in only one profile to be half alike.
            let is_listed = [0, 1].iter().all(|&at| sides[at].profile.has_body(pair.nodes[at]));
            if is_listed && top.contains(&0.0) {
                sums[1] = 0.5;
            }
            let shares = [top[0] / all[0], top[1] / all[1]];
            [sums[0], sums[1] * (1.0 - (shares[0] - shares[1]).abs()) * shares[0].midpoint(shares[1]), sums[2]]
        };
        // Summed in order, so that the result does not depend on the threads.
        let by_pair: Vec<_> = pairs[1..].par_iter().map(common).collect();
        let [overlap, similarity, counts] =
            [0, 1, 2].map(|measure| by_pair.iter().map(|sums| sums[measure]).sum::<f64>());
        Self {
            overlap: tidy(overlap),
            similarity: tidy(similarity),
            sample_overlap: tidy(counts / (all[0] + all[1] - counts)),
        }
    }
}

/// Takes off the error of adding floats, so that equal profiles overlap by exactly 1, and that of saturated sums.
pub(super) fn tidy(share: f64) -> f64 {
    ((share * 1e9).round().abs() / 1e9).min(1.0)
}

/// The paths that both profiles have, parents first. The first is the root.
fn pairs(sides: [&Side<'_>; 2], names: &Names) -> Vec<Pair> {
    let (tree_kind, order) = (sides[0].profile.tree_kind, TreeKind::Nested.sibling_order(names));
    let mut pairs = vec![Pair { nodes: [NodeId::ROOT; 2], top: 0 }];
    let (mut next, mut children) = (0, [Vec::new(), Vec::new()]);
    while let Some(&Pair { nodes, top }) = pairs.get(next) {
        let is_top = next == 0 || tree_kind == TreeKind::Contexts;
        for ((children, side), node) in children.iter_mut().zip(sides).zip(nodes) {
            let counted = |&(_, child): &(_, NodeId)| is_top || side.counts.with_copies[child.index()] > 0;
            let keyed = |(frame, child)| (order(Frame { name: side.name(child), ..frame }), child);
            children.clear();
            children.extend(side.profile.callees(node).filter(counted).map(keyed));
            children.sort_unstable();
        }
        let mut others = children[1].iter().peekable();
        for &(key, child) in &children[0] {
            while others.next_if(|other| other.0 < key).is_some() {}
            if let Some(&(_, other)) = others.next_if(|other| other.0 == key) {
                pairs.push(Pair { nodes: [child, other], top: if is_top { pairs.len() } else { top } });
            }
        }
        next += 1;
    }
    pairs
}
