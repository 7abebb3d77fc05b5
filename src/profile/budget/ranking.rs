//! Orders bodies by counts per byte.
//!
//! An inlinee needs its callers, so this is a knapsack on a tree. Each body forms a bundle with those of its inlinees
//! that raise its worth, and no body ranks before its caller.

use rayon::prelude::*;

use crate::collections::NodeId;
use crate::profile::transform::unnest::entry_counts;
use crate::profile::{Entry, Item, Profile, TreeKind};

// What things add to a compressed file, in bytes, roughly. Only their proportions decide what is kept.
const ZERO_COST: f64 = 1.2;
const RECORD_COST: f64 = 2.0;
const TARGET_COST: f64 = 2.0;
const HEADING_COST: f64 = 5.0;
const FRAME_COST: f64 = 1.0;
const OFFSET_COST: f64 = 5.0;
const HASH_COST: f64 = 8.0;
const COST_PER_LETTER: f64 = 0.25;

/// The counts of an inlinee or context are worth only this share, since they still serve their function if it is
/// merged.
const CONTEXT_WORTH: f64 = 0.3;

pub struct Ranking<'a> {
    profile: &'a Profile,
    /// By node.
    bodies: Vec<Worth>,
    /// By node: how often it was entered, as the compiler reckons.
    entries: Vec<u64>,
    /// By node: its counts are in its function's top-level profile too.
    is_copy: Vec<bool>,
    /// Each node with the counts per byte of its bundle, best first.
    order: Vec<(f64, NodeId)>,
}

#[derive(Clone, Copy, Default)]
pub struct Worth {
    pub counts: f64,
    /// Estimated bytes.
    pub cost: f64,
}

impl Worth {
    fn per_byte(self) -> f64 {
        self.counts / self.cost
    }
}

/// The nodes that stay where they are.
pub struct Selection {
    pub kept: Vec<bool>,
    /// The price of a byte: the counts that one more byte of allowance would keep.
    pub price: f64,
    /// The estimated bytes that it was made for.
    pub allowance: f64,
}

impl<'a> Ranking<'a> {
    pub fn of(profile: &'a Profile, hashed_names: bool) -> Self {
        let shape = &profile.shape;
        let bodies = worths(profile, hashed_names);
        let (mut bundles, mut inlinees) = (bodies.clone(), Vec::new());
        for node in shape.nodes().rev() {
            if shape.parent(node) != NodeId::ROOT {
                bundles[node.index()].counts *= CONTEXT_WORTH;
            }
            inlinees.clear();
            inlinees.extend(shape.children(node).map(|child| bundles[child.index()]));
            inlinees.retain(|inlinee| inlinee.counts > 0.0);
            inlinees.sort_by(|a, b| b.per_byte().total_cmp(&a.per_byte()));
            let bundle = &mut bundles[node.index()];
            for inlinee in &inlinees {
                if inlinee.per_byte() > bundle.per_byte() {
                    *bundle = Worth { counts: bundle.counts + inlinee.counts, cost: bundle.cost + inlinee.cost };
                }
            }
        }

        let mut order = vec![(f64::INFINITY, NodeId::ROOT)];
        for node in shape.nodes() {
            order.push((bundles[node.index()].per_byte().min(order[shape.parent(node).index()].0), node));
        }
        order.swap_remove(0);
        // Callers have lower ids, and so come first among equals.
        order.par_sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        Self { profile, bodies, entries: entry_counts(profile), is_copy: profile.copies(), order }
    }

    /// The best nodes that cost no more than `allowance` together.
    pub fn select(&self, allowance: f64) -> Selection {
        let (mut kept, mut left, mut price) = (self.nothing_kept(), allowance, 0.0);
        for &(per_byte, node) in &self.order {
            let cost = self.worth(node).cost;
            if cost <= left && kept[self.profile.shape.parent(node).index()] {
                (kept[node.index()], left) = (true, left - cost);
            } else if cost <= allowance {
                // A body that could never fit says nothing of what a byte is worth.
                price = per_byte.max(price);
            }
        }
        Selection { kept, price, allowance }
    }

    /// The smallest selection that has any counts.
    pub fn cheapest(&self) -> Option<Selection> {
        let shape = &self.profile.shape;
        let mut costs = vec![0.0; shape.node_count()];
        shape.nodes().for_each(|node| costs[node.index()] = costs[shape.parent(node).index()] + self.worth(node).cost);
        let counted = shape.nodes().filter(|&node| self.worth(node).counts > 0.0 && !self.is_copy(node));
        let node = counted.min_by(|a, b| costs[a.index()].total_cmp(&costs[b.index()]))?;
        let mut kept = self.nothing_kept();
        shape.ancestry(node).for_each(|node| kept[node.index()] = true);
        Some(Selection { kept, price: f64::MAX, allowance: 0.0 })
    }

    pub fn total_cost(&self) -> f64 {
        self.bodies.iter().map(|body| body.cost).sum()
    }

    pub fn worth(&self, node: NodeId) -> Worth {
        self.bodies[node.index()]
    }

    /// What `node` would cost as a top-level profile.
    pub fn top_level_cost(&self, node: NodeId) -> f64 {
        self.worth(node).cost + OFFSET_COST + HASH_COST
    }

    pub fn entry_count(&self, node: NodeId) -> u64 {
        self.entries[node.index()]
    }

    pub fn is_copy(&self, node: NodeId) -> bool {
        self.is_copy[node.index()]
    }

    fn nothing_kept(&self) -> Vec<bool> {
        let mut kept = vec![false; self.bodies.len()];
        kept[NodeId::ROOT.index()] = true;
        kept
    }
}

fn worths(profile: &Profile, hashed_names: bool) -> Vec<Worth> {
    let shape = &profile.shape;
    let (mut uses, mut depths) = (vec![0u32; profile.names.count()], vec![0u32; shape.node_count()]);
    for node in shape.nodes() {
        uses[shape.label(node).name.index()] += u32::from(profile.total(node) > 0);
        depths[node.index()] = depths[shape.parent(node).index()] + 1;
    }
    let worth = |node: NodeId| {
        let Some(body) = profile.body(node) else { return Worth { counts: 0.0, cost: FRAME_COST } };
        let (name, depth) = (shape.label(node).name, depths[node.index()]);
        let name_cost = if hashed_names { HASH_COST } else { COST_PER_LETTER * profile.names.text(name).len() as f64 };
        // All bodies of a function share its name, and repeats of its checksum compress well.
        let shared = name_cost + if profile.traits.probes { HASH_COST } else { 0.0 };
        let listing = match profile.tree_kind {
            TreeKind::Contexts => OFFSET_COST + FRAME_COST * f64::from(depth),
            TreeKind::Nested if depth == 1 => OFFSET_COST,
            TreeKind::Nested => 0.0,
        };
        let cost = HEADING_COST + listing + shared / f64::from(uses[name.index()].max(1));
        let entries = thinned(body.entries, profile.traits.probes);
        entries.fold(Worth { counts: 0.0, cost }, |Worth { counts, cost }, entry| match entry.item {
            Item::Record if entry.count == 0 => Worth { counts, cost: cost + ZERO_COST },
            Item::Record => Worth { counts: counts + entry.count as f64, cost: cost + RECORD_COST },
            _ => Worth { counts, cost: cost + TARGET_COST },
        })
    };
    rayon::iter::once(Worth::default()).chain(shape.par_nodes().map(worth)).collect()
}

/// `entries`, if `is_wanted` with only the first of each run of zeros.
///
/// Probes are numbered in block order, so that one mostly guards the cold region that the others lie in.
pub fn thinned(entries: &[Entry], is_wanted: bool) -> impl Iterator<Item = &Entry> {
    let is_zero = |entry: &Entry| entry.item == Item::Record && entry.count == 0;
    let places = entries.chunk_by(|a, b| a.location == b.location);
    let mut follows_zero = false;
    places
        .filter(move |place| {
            let is_bare_zero = place.iter().all(is_zero);
            !(std::mem::replace(&mut follows_zero, is_bare_zero) && is_bare_zero && is_wanted)
        })
        .flatten()
}
