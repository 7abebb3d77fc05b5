//! By line, an inlined call leaves no branch. Its caller gets a call as frequent as the callee's first line.

use foldhash::HashSet;

use super::Options;
use super::records::{Bodies, call, cover_targets, total_from_records};
use crate::collections::{Forest, NodeId, Rows, add_saturating};
use crate::profile::{Attributes, Frame, Item, NameId, settle};

/// Without the `inlined_calls` of the binary, any context whose entry was not sampled is taken for one.
pub(super) fn with_inferred_calls(
    shape: &Forest<Frame>,
    bodies: &Bodies,
    options: &Options,
    inlined_calls: Option<&HashSet<(NameId, Frame)>>,
) -> Bodies {
    // Callees first, since an inferred call can be its caller's first line.
    let mut inferred: Vec<Option<u64>> = vec![None; shape.node_count()];
    let calls_in = |node, inferred: &[Option<u64>], found: &mut dyn FnMut(Frame, u64)| {
        shape
            .children(node)
            .for_each(|child| inferred[child.index()].into_iter().for_each(|count| found(shape.label(child), count)));
    };
    for node in shape.nodes().rev().filter(|&node| shape.parent(node) != NodeId::ROOT) {
        let header = bodies.header(node.index());
        if header.is_some_and(|header| header.head > 0) {
            continue;
        }
        let mut first = bodies
            .items(node.index())
            .iter()
            .find(|entry| entry.item == Item::Record)
            .map(|record| (record.location, record.count));
        let mut total = header.map(|header| header.total);
        calls_in(node, &inferred, &mut |Frame { site, .. }, count| {
            add_saturating(total.get_or_insert(0), count);
            match &mut first {
                Some((location, sum)) if *location == site => add_saturating(sum, count),
                Some((location, _)) if *location < site => {}
                _ => first = Some((site, count)),
            }
        });
        // A function that only passes a call on has no instruction, and so no header that could say.
        let is_inlined = |calls: &HashSet<_>| match header {
            Some(header) => header.attributes.contains(Attributes::WAS_INLINED),
            None => calls.contains(&(shape.label(shape.parent(node)).name, shape.label(node))),
        };
        inferred[node.index()] = total
            .filter(|_| inlined_calls.is_none_or(is_inlined))
            .map(|total| first.map_or(1, |(_, count)| count.max(u64::from(total > 0))));
    }

    Rows::build(
        shape.node_count(),
        || (),
        |(), node, entries| {
            let mut header = *bodies.header(node);
            entries.extend_from_slice(bodies.items(node));
            let own = entries.len();
            calls_in(NodeId::new(node), &inferred, &mut |Frame { site, name }, count| {
                entries.extend(call(site, Item::Call(name), count, count));
                add_saturating(&mut header.get_or_insert_default().total, count);
            });
            if entries.len() > own {
                settle(entries);
            }
            if inlined_calls.is_some() && inferred[node].is_some() {
                header.as_mut()?.attributes.insert(Attributes::WAS_INLINED);
            }
            total_from_records(header.as_mut()?, entries, options);
            cover_targets(entries);
            header
        },
    )
}
