//! Gives the counts of inlinees to their functions' top-level profiles.

use super::regroup::{Plan, regroup};
use crate::collections::{NodeId, Rows, add_saturating};
use crate::compiler::loader::Placement;
use crate::profile::{Attributes, Body, Entry, Frame, Header, Item, Losses, NameId, Profile, TreeKind, settle};

/// An inlinee stays nested only if it was entered so many times as often as its call was made out of line.
const MIN_NESTED_RATIO: u64 = 4;

/// Puts each inlinee of a nested profile where `placement` says, which is given its top-level function, its caller,
/// itself and its name.
pub fn unnest(
    profile: Profile,
    losses: &mut Losses,
    placement: impl Fn(NameId, NameId, Frame, &[u8]) -> Placement,
) -> Profile {
    let shape = &profile.shape;
    let (mut placements, mut hosts) =
        (vec![Placement::Nested; shape.node_count()], vec![NodeId::ROOT; shape.node_count()]);
    for node in shape.nodes() {
        let parent = shape.parent(node);
        hosts[node.index()] = if parent == NodeId::ROOT { node } else { hosts[parent.index()] };
        if parent != NodeId::ROOT && profile.total(node) > 0 {
            let (host, callee) = (shape.label(hosts[node.index()]).name, shape.label(node));
            placements[node.index()] =
                placement(host, shape.label(parent).name, callee, profile.names.text(callee.name));
        }
    }
    let profile = place(profile, losses, &placements);
    let placements = without_partial_inlinees(&profile);
    place(profile, losses, &placements)
}

/// A body that sums several contexts may have a call nested from some of them, and out of line from the others. The
/// compiler would inline it with the counts of those few, though the others may run its other blocks.
fn without_partial_inlinees(profile: &Profile) -> Vec<Placement> {
    let (shape, entry_counts) = (&profile.shape, entry_counts(profile));
    let mut placements = vec![Placement::Nested; shape.node_count()];
    for node in shape.nodes() {
        let (callee, entries) = (shape.label(node), profile.bodies.items(shape.parent(node).index()));
        let call = entries.binary_search_by_key(&(callee.site, Item::Call(callee.name)), |it| (it.location, it.item));
        if call.is_ok_and(|at| entries[at].count.saturating_mul(MIN_NESTED_RATIO) > entry_counts[node.index()]) {
            placements[node.index()] = Placement::TopLevel;
        }
    }
    placements
}

/// `placements` are by node.
fn place(profile: Profile, losses: &mut Losses, placements: &[Placement]) -> Profile {
    let shape = &profile.shape;
    if placements.iter().all(|&placement| placement == Placement::Nested) {
        return profile;
    }

    let (is_copy, entry_counts) = (profile.copies(), entry_counts(&profile));
    let leaves = |node: NodeId| placements[node.index()] == Placement::TopLevel;
    // By node, the part of its total that leaves with inlinees.
    let mut gone = vec![0u64; shape.node_count()];
    for node in shape.nodes().rev() {
        let counts = if leaves(node) { profile.total(node) } else { gone[node.index()] };
        add_saturating(&mut gone[shape.parent(node).index()], counts);
    }
    let bodies = Rows::build(shape.node_count(), Vec::new, |calls, node, entries| {
        let Body { header, entries: own } = profile.body(NodeId::new(node))?;
        entries.extend_from_slice(own);
        calls.clear();
        let leaving = profile.callees(NodeId::new(node)).filter(|&(_, inlinee)| leaves(inlinee));
        calls.extend(leaving.map(|(frame, inlinee)| call_to(frame, entry_counts[inlinee.index()])));
        add_calls(entries, calls, profile.traits.probes);
        Some(Header { total: header.total.saturating_sub(gone[node]), ..header })
    });

    // A member is a node, and whether it stands at the top level.
    let joins = |node: &NodeId| placements[node.index()] != Placement::Nested && !is_copy[node.index()];
    let top_level = shape.children(NodeId::ROOT).chain(shape.nodes().filter(joins));
    regroup(Plan {
        tree_kind: TreeKind::Nested,
        names: &profile.names,
        zero_sets: &profile.zero_sets,
        top_level: top_level.map(|node| (Frame::top_level(shape.label(node).name), (node, true))).collect(),
        children: |(node, _), found: &mut Vec<_>| {
            let staying = profile.callees(node).filter(|&(_, inlinee)| !leaves(inlinee));
            found.extend(staying.map(|(frame, inlinee)| (frame, (inlinee, false))));
        },
        bodies: |(node, is_top_level): (NodeId, bool), found: &mut Vec<_>| {
            let Some(mut header) = *bodies.header(node.index()) else { return };
            if is_top_level && shape.parent(node) != NodeId::ROOT {
                (header.head, header.attributes) = (entry_counts[node.index()], Attributes::default());
            } else if placements[node.index()] == Placement::Copied {
                header.attributes.insert(Attributes::COPIED_TO_BASE);
            }
            found.push(Body { header, entries: bodies.items(node.index()) });
        },
    })
    .into_profile(profile.traits, profile.names, losses)
}

pub fn call_to(callee: Frame, count: u64) -> Entry {
    Entry { location: callee.site, item: Item::Call(callee.name), count }
}

/// Adds to the settled `entries` of a body the `calls`, in order of location, that stand for inlinees that it has lost.
pub fn add_calls(entries: &mut Vec<Entry>, calls: &[Entry], by_probe: bool) {
    let settled = entries.len();
    for site in calls.chunk_by(|a, b| a.location == b.location) {
        let (location, sum) = (site[0].location, site.iter().fold(0u64, |sum, call| sum.saturating_add(call.count)));
        let record = entries[..settled].binary_search_by_key(&(location, Item::Record), |it| (it.location, it.item));
        match record {
            // A probe counts the calls that were not inlined, whereas a line counts its hottest instruction.
            Ok(at) if by_probe => add_saturating(&mut entries[at].count, sum),
            Ok(at) => entries[at].count = entries[at].count.max(sum),
            // A call probe's block has a probe of its own, but a line may be all that says that its block did not run.
            Err(_) if by_probe && sum == 0 => {}
            Err(_) => entries.push(Entry { location, item: Item::Record, count: sum }),
        }
        entries.extend(site.iter().filter(|call| call.count > 0));
    }
    settle(entries);
}

/// By node, how often it was entered. An inlinee has no head, so the compiler takes the count at its first location.
pub fn entry_counts(profile: &Profile) -> Vec<u64> {
    let mut counts = vec![0; profile.shape.node_count()];
    for node in profile.shape.nodes().rev() {
        let Some(body) = profile.body(node) else { continue };
        let has_head = profile.tree_kind == TreeKind::Contexts || profile.shape.parent(node) == NodeId::ROOT;
        let first_site = profile.callees(node).next().map(|(frame, _)| frame.site);
        counts[node.index()] = match body.records().next() {
            _ if has_head => body.header.head,
            Some(record) if first_site.is_none_or(|site| record.location < site) => record.count,
            _ => {
                let first = profile.callees(node).take_while(|(frame, _)| Some(frame.site) == first_site);
                first.fold(0u64, |sum, (_, child)| sum.saturating_add(counts[child.index()]))
            }
        };
    }
    counts
}
