//! Makes the profile that a selection describes, such that the compiler draws no false conclusion from what is gone.
//!
//! - A body keeps its zeros. A missing record means "unknown", and the compiler would send flow through it. Only a
//!   lukewarm body by probe makes do with the first of each run.
//! - An inlinee that goes becomes a call, and its counts join its function's top-level profile: what the compiler
//!   itself does with one that it does not inline. Its caller's total stays, since that decides the caller's inlining.
//! - A function that goes leaves nothing, and is compiled as without a profile. Zeros would mark it as cold.
//! - Counts are rounded, the more the smaller they are, but never to or from zero.

use super::ranking::{Ranking, Selection, thinned};
use crate::collections::{Groups, NodeId, Rows};
use crate::profile::regroup::{Plan, regroup};
use crate::profile::transform::unnest::{add_calls, call_to};
use crate::profile::{Attributes, Body, Entry, Frame, Header, Item, Losses, Profile, TreeKind};

/// A call target is kept if its count is worth this many bytes. It costs that much because it often adds a name.
const TARGET_BYTES: f64 = 8.0;
/// A body keeps all its zeros if its mean count is worth this many bytes.
const HOT_ENTRY_BYTES: f64 = 30.0;
/// A top-level profile that only merging creates may cost this share of the allowance.
const MAX_NEW_FUNCTION_SHARE: f64 = 0.05;
/// The significant bits that a count keeps at least, and that a total keeps.
const MIN_BITS: u32 = 3;

pub struct Cut {
    pub profile: Profile,
    /// What was kept and what was merged, as shares of all counts.
    pub kept: f64,
    pub merged: f64,
}

pub fn cut(profile: &Profile, ranking: &Ranking, selection: &Selection, rounds: bool) -> Cut {
    let shape = &profile.shape;
    let is_kept = |node: &NodeId| selection.kept[node.index()];
    let merged = merged_nodes(profile, ranking, selection);
    let survivors: Vec<_> = shape.nodes().filter(is_kept).chain(merged.iter().copied()).collect();
    let mut rows = vec![0; shape.node_count()];
    survivors.iter().zip(0u32..).for_each(|(node, row)| rows[node.index()] = row);
    let bodies = Rows::build(survivors.len(), Vec::new, |scratch, row, entries| {
        with_lost_inlinees_as_calls(profile, ranking, selection, survivors[row], scratch, entries)
    });

    let children = |node| profile.callees(node).filter(|(_, child)| is_kept(child));
    let at_top_level = |&node: &NodeId| (Frame::top_level(shape.label(node).name), node);
    let mut smaller = regroup(Plan {
        tree_kind: profile.tree_kind,
        names: &profile.names,
        zero_sets: &Groups::default(),
        top_level: children(NodeId::ROOT).chain(merged.iter().map(at_top_level)).collect(),
        children: |node, found: &mut Vec<_>| found.extend(children(node)),
        bodies: |node: NodeId, found: &mut Vec<_>| {
            let row = rows[node.index()] as usize;
            found.extend(bodies.header(row).map(|header| Body { header, entries: bodies.items(row) }));
        },
    })
    .into_profile(profile.traits, profile.names.clone(), &mut Losses::default());
    coarsen(&mut smaller, selection.price, rounds);

    let counts = |nodes: &mut dyn Iterator<Item = NodeId>| {
        nodes.filter(|&node| !ranking.is_copy(node)).fold(0.0, |sum, node| sum + ranking.worth(node).counts)
    };
    let all = counts(&mut shape.nodes()).max(1.0);
    let moved = counts(&mut merged.into_iter().filter(|&node| shape.parent(node) != NodeId::ROOT));
    Cut { profile: smaller, kept: counts(&mut survivors.into_iter()) / all, merged: moved / all }
}

/// The bodies of one function that were not selected.
#[derive(Clone, Copy, Default)]
struct Pool {
    /// Bodies with another checksum cannot join the pool.
    checksum: Option<u64>,
    has_profile: bool,
    counts: f64,
    cost: f64,
}

/// The unselected nodes whose function has a top-level profile, or is worth one for the sum of them.
fn merged_nodes(profile: &Profile, ranking: &Ranking, selection: &Selection) -> Vec<NodeId> {
    let shape = &profile.shape;
    let (mut pools, mut loose) = (vec![Pool::default(); profile.names.count()], Vec::new());
    for node in shape.nodes() {
        let (is_kept, counts) = (selection.kept[node.index()], ranking.worth(node).counts);
        let matters = if is_kept { shape.parent(node) == NodeId::ROOT } else { counts > 0.0 && !ranking.is_copy(node) };
        let Some(Header { checksum, .. }) = profile.bodies.header(node.index()).filter(|_| matters) else { continue };
        let pool = &mut pools[shape.label(node).name.index()];
        if *pool.checksum.get_or_insert(checksum) == checksum {
            pool.has_profile |= is_kept;
            pool.counts += counts;
            pool.cost = pool.cost.max(ranking.top_level_cost(node));
            loose.extend((!is_kept).then_some(node));
        }
    }
    loose.retain(|&node| {
        let Pool { has_profile, counts, cost, .. } = pools[shape.label(node).name.index()];
        has_profile || (counts > selection.price * cost && cost <= MAX_NEW_FUNCTION_SHARE * selection.allowance)
    });
    loose
}

fn with_lost_inlinees_as_calls(
    profile: &Profile,
    ranking: &Ranking,
    selection: &Selection,
    node: NodeId,
    calls: &mut Vec<Entry>,
    entries: &mut Vec<Entry>,
) -> Option<Header> {
    let Body { mut header, entries: own } = profile.body(node)?;
    let is_merged = !selection.kept[node.index()];
    if is_merged {
        (header.head, header.attributes) = (ranking.entry_count(node), Attributes::default());
    }
    entries.extend_from_slice(own);
    // The callers of un-nested contexts list their calls already.
    if profile.tree_kind == TreeKind::Contexts {
        return Some(header);
    }
    calls.clear();
    for (frame, inlinee) in profile.callees(node).filter(|(_, inlinee)| !selection.kept[inlinee.index()]) {
        calls.push(call_to(frame, ranking.entry_count(inlinee)));
    }
    add_calls(entries, calls, profile.traits.probes);
    Some(header)
}

/// Drops the call targets and zeros that are not worth `price`, and rounds counts.
fn coarsen(profile: &mut Profile, price: f64, rounds: bool) {
    let round = |count| if rounds { rounded(count, price) } else { count };
    let is_target = |entry: &Entry| entry.item != Item::Record;
    let is_worthwhile = |entry: &&Entry| !is_target(entry) || entry.count as f64 >= TARGET_BYTES * price;
    let coarse = |exact: &mut Vec<Entry>, node, entries: &mut Vec<Entry>| {
        let body @ Body { header, entries: all } = profile.body(NodeId::new(node))?;
        let counts: f64 = body.records().map(|record| record.count as f64).sum();
        let is_lukewarm = counts < HOT_ENTRY_BYTES * price * all.len() as f64;
        exact.clear();
        exact.extend(thinned(all, profile.traits.probes && is_lukewarm));
        let places = exact.chunk_by(|a, b| a.location == b.location);
        let hottest_block = places.clone().filter(|place| place.len() == 1).map(|place| place[0].count).max();
        for (position, place) in places.enumerate() {
            let left = place.iter().filter(is_worthwhile);
            // With no targets, a call probe only repeats its block's count. But the first record is the entry count.
            let is_bare_call = profile.traits.probes && place.len() > 1 && !left.clone().any(is_target);
            if !is_bare_call || position == 0 || Some(place[0].count) > hottest_block {
                entries.extend(left.map(|entry| Entry { count: round(entry.count), ..*entry }));
            }
        }
        let total = if rounds && price > 0.0 { rounded(header.total, f64::MAX) } else { header.total };
        Some(Header { total, head: round(header.head), ..header })
    };
    profile.bodies = Rows::build(profile.shape.node_count(), Vec::new, coarse);
    if profile.tree_kind == TreeKind::Nested {
        for node in profile.shape.nodes().rev() {
            let inner = profile.shape.children(node).fold(0u64, |sum, child| sum.saturating_add(profile.total(child)));
            if let Some(header) = profile.bodies.header_mut(node.index()) {
                header.total = header.total.max(inner);
            }
        }
    }
}

/// `count` to the nearest multiple of a power of two.
///
/// An error of `e` misleads by about `e² / count`, as sampling noise does. The step makes that the price of a byte.
pub(super) fn rounded(count: u64, price: f64) -> u64 {
    // One step for each octave keeps counts in their order.
    let step = ((1u64 << count.checked_ilog2().unwrap_or(0)) as f64 * price).sqrt() as u64;
    let spare_bits = (u64::BITS - count.leading_zeros()).saturating_sub(MIN_BITS);
    let bits = step.checked_ilog2().unwrap_or(0).min(spare_bits);
    count.saturating_add(1 << bits >> 1) >> bits << bits
}
