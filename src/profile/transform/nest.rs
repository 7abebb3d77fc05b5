//! Turns contexts into inlinees, the form that compilers load fastest.

use super::regroup::{Plan, regroup};
use crate::collections::{NodeId, Rows, add_saturating};
use crate::profile::{Attributes, Body, Entry, FinishOptions, Frame, Header, Item, Losses, Profile, TreeKind};

/// `profile` with its contexts, if it has any, as inlinees.
pub fn nested(profile: Profile) -> Profile {
    if profile.tree_kind == TreeKind::Contexts {
        nest(profile, &FinishOptions::default(), &mut Losses::default())
    } else {
        profile
    }
}

/// Nests each context in its caller. One whose caller has no body joins its function's top-level profile, as does one
/// marked [`Attributes::COPIED_TO_BASE`], and every one if the options say so.
pub fn nest(trie: Profile, options: &FinishOptions, losses: &mut Losses) -> Profile {
    let (bodies, copy_to_base) =
        (bodies_with_inlinees(&trie, options.keep_calling_lines), options.merged_base_profiles);
    let is_copied = |body: Body| copy_to_base || body.header.attributes.contains(Attributes::COPIED_TO_BASE);
    let is_outermost = |node, body| is_copied(body) || !trie.has_body(trie.shape.parent(node));
    let outermost = post_order(&trie).filter(|&node| trie.body(node).is_some_and(|body| is_outermost(node, body)));
    let body =
        |node: NodeId| Some(Body { header: (*bodies.header(node.index()))?, entries: bodies.items(node.index()) });
    let mut nested = regroup(Plan {
        tree_kind: TreeKind::Nested,
        names: &trie.names,
        zero_sets: &trie.zero_sets,
        top_level: outermost.map(|node| (Frame::top_level(trie.shape.label(node).name), node)).collect(),
        children: |node, found: &mut Vec<_>| found.extend(inlinees(&trie, node)),
        bodies: |node, found: &mut Vec<_>| found.extend(body(node)),
    })
    .into_profile(trie.traits, trie.names, losses);

    for node in nested.shape.nodes() {
        let Some(header) = nested.bodies.header_mut(node.index()) else { continue };
        if nested.shape.parent(node) == NodeId::ROOT {
            header.attributes.0 &= !Attributes::COPIED_TO_BASE.0;
            continue;
        }
        // No format has room for an inlinee's head.
        header.head = 0;
        if copy_to_base || header.attributes.contains(Attributes::IS_COPY) {
            header.attributes.0 &= !Attributes::IS_COPY.0;
            header.attributes.insert(Attributes::COPIED_TO_BASE);
        }
    }
    nested
}

fn inlinees(trie: &Profile, node: NodeId) -> impl Iterator<Item = (Frame, NodeId)> {
    trie.callees(node).filter(|&(_, child)| trie.has_body(child))
}

/// Callees before their callers. Of the contexts that join in one profile, the first sets its attributes.
fn post_order(trie: &Profile) -> impl Iterator<Item = NodeId> {
    let (mut pending, mut reversed) = (vec![NodeId::ROOT], Vec::new());
    while let Some(node) = pending.pop() {
        reversed.push(node);
        pending.extend(trie.shape.children(node));
    }
    reversed.into_iter().rev()
}

/// Each body without the calls that are now inlined, and with its inlinees in its total.
fn bodies_with_inlinees(trie: &Profile, keep_calling_lines: bool) -> Rows<Option<Header>, Entry> {
    let mut bodies = Rows::build(trie.shape.node_count(), Vec::new, |inlined, node, entries| {
        let Body { header, entries: old_entries } = trie.body(NodeId::new(node))?;
        inlined.clear();
        let was_inlined =
            |child| trie.body(child).is_some_and(|it| it.header.attributes.contains(Attributes::WAS_INLINED));
        inlined.extend(
            inlinees(trie, NodeId::new(node)).map(|(frame, child)| (frame, !keep_calling_lines || was_inlined(child))),
        );
        inlined.sort_unstable();
        let mut removed = 0u64;
        for place in old_entries.chunk_by(|a, b| a.location == b.location) {
            add_saturating(&mut removed, copy_without_calls(place, inlined, entries));
        }
        // For now, the total holds what must come off it.
        Some(Header { total: removed, ..header })
    });
    for node in trie.shape.nodes().rev() {
        let inner = inlinees(trie, node).filter_map(|(_, child)| *bodies.header(child.index()));
        let total = inner.fold(trie.total(node), |total, header| total.saturating_add(header.total));
        if let Some(header) = bodies.header_mut(node.index()) {
            header.total = total.saturating_sub(header.total);
        }
    }
    bodies
}

/// Copies the entries of one location, less the calls to the sorted frames `inlined`, each of which says whether its
/// count comes off the record. Returns what the record lost.
fn copy_without_calls(place: &[Entry], inlined: &[(Frame, bool)], entries: &mut Vec<Entry>) -> u64 {
    let (record, site) = (place[0], place[0].location);
    if record.item != Item::Record || inlined.binary_search_by_key(&site, |(frame, _)| frame.site).is_err() {
        entries.extend_from_slice(place);
        return 0;
    }
    let comes_off = |entry: &Entry| {
        let Item::Call(name) = entry.item else { return None };
        inlined.binary_search_by_key(&Frame { site, name }, |inlinee| inlinee.0).ok().map(|at| inlined[at].1)
    };
    let removed = place.iter().filter(|call| comes_off(call) == Some(true));
    let removed = removed.fold(0u64, |sum, call| sum.saturating_add(call.count));
    let rest = place[1..].iter().filter(|entry| comes_off(entry).is_none());
    // Targets that stay out of line need their record, even when it has come down to zero.
    if record.count > removed || rest.clone().any(|entry| matches!(entry.item, Item::Call(_))) {
        entries.push(Entry { count: record.count.saturating_sub(removed), ..record });
    }
    entries.extend(rest);
    removed.min(record.count)
}
