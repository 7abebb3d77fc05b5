//! Turns each node's contributions into its records, by the rules of the four modes.
//!
//! | | By line | By probe |
//! |---|---|---|
//! | A location's count | the largest of its instructions', summed over the function's copies | the sum of its probe's copies |
//! | A head | the calls that entered the function | the count of the entry probe |
//! | A flat total | instruction counts times bytes, with inlinees | probe counts, with inlinees |
//! | A context's total | instruction counts | block probe counts and calls |

use super::collect::{Contribution, ContributionsByNode};
use super::inferred_calls::with_inferred_calls;
use super::map::{CodeMap, PointKind};
use super::records::{Bodies, attribute_to_calls, call, cover_targets, follow_representatives, total_from_records};
use super::routes::Routes;
use super::{CompilerFamily, Options};
use crate::collections::{Boundary, Forest, NodeId, Rows, add_saturating, coalesce, sweep};
use crate::profile::{Attributes, Entry, Frame, Header, Item, Location, TreeKind, settle};

pub(super) fn build(
    map: &CodeMap,
    routes: &Routes,
    tree_kind: TreeKind,
    options: &Options,
    shape: &Forest<Frame>,
    contributions: ContributionsByNode,
    has_unknown_code: bool,
) -> Bodies {
    let builder = Builder { map, routes, is_flat: tree_kind == TreeKind::Nested, has_unknown_code };
    let mut bodies = Rows::build(shape.node_count(), Scratch::default, |scratch, node, entries| {
        let node = NodeId::new(node);
        let mut own = contributions.of(node).peekable();
        if node == NodeId::ROOT || (own.peek().is_none() && !builder.is_flat) {
            return None;
        }
        let mut header = builder.body(own, scratch, entries);
        if map.will_nest_lines() {
            attribute_to_calls(entries);
        }
        header.checksum = map.checksums[shape.label(node).name.index()];
        if builder.is_flat {
            // To GCC, a line with three calls would seem to run three times.
            if shape.parent(node) == NodeId::ROOT && options.compiler_family == CompilerFamily::Llvm {
                cover_targets(entries);
            }
            total_from_records(&mut header, entries, options);
        }
        Some(header)
    });
    drop(contributions);

    if builder.is_flat {
        for node in shape.nodes().rev() {
            let total = bodies.header(node.index()).map_or(0, |header| header.total);
            if let Some(parent) = bodies.header_mut(shape.parent(node).index()) {
                add_saturating(&mut parent.total, total);
            }
        }
    } else if !map.by_probe {
        bodies = with_inferred_calls(shape, &bodies, options, map.lines_add_up().then(|| map.inlined_calls()).as_ref());
    }
    bodies
}

struct Builder<'b> {
    map: &'b CodeMap,
    routes: &'b Routes,
    is_flat: bool,
    has_unknown_code: bool,
}

/// At this point, a run starts or ends. The last number is its [copy](CodeMap::copies).
type Change = (u32, bool, u64, u32);

#[derive(Default)]
struct Scratch {
    changes: Vec<Change>,
    /// The counts of the instructions that stand for their lines.
    representative: Vec<(Location, u64)>,
}

impl Builder<'_> {
    fn body(
        &self,
        contributions: impl Iterator<Item = Contribution>,
        scratch: &mut Scratch,
        entries: &mut Vec<Entry>,
    ) -> Header {
        let map = self.map;
        let mut header = Header::default();
        let mut was_inlined = false;
        let is_inlined = |scope: u32| !self.is_flat && map.scopes[scope as usize].is_inlined;
        scratch.changes.clear();
        scratch.representative.clear();
        for contribution in contributions {
            match contribution {
                Contribution::Run { first, length, count } => {
                    let scope = map.points[first as usize].scope;
                    let copy = if map.by_probe { 0 } else { map.copies[scope as usize] };
                    scratch
                        .changes
                        .extend([(first, true, count, copy), (first + u32::from(length), false, count, copy)]);
                    was_inlined = was_inlined || is_inlined(scope);
                }
                Contribution::Head { count } => add_saturating(&mut header.head, count),
                Contribution::Branch { edge, count } => {
                    let branch = self.routes.branch(edge).unwrap_or_default();
                    let Some((point, scope)) = branch.source else { continue };
                    was_inlined = was_inlined || is_inlined(scope);
                    let own = map.points[point as usize].location;
                    let probe = Location { discriminator: 0, ..own };
                    if map.by_probe && !self.is_flat {
                        entries.push(Entry { location: probe, item: Item::Record, count });
                        add_saturating(&mut header.total, count);
                    }
                    let location = if map.by_probe && self.is_flat { probe } else { own };
                    entries.extend(
                        branch.callee.into_iter().flat_map(|callee| call(location, Item::Call(callee), 0, count)),
                    );
                }
                Contribution::InlinedEntry { scope, count } => {
                    let inlinee = &map.scopes[scope as usize];
                    entries.extend(call(inlinee.site, Item::Call(inlinee.name), count, count));
                    add_saturating(&mut header.total, count);
                }
                Contribution::Vtable { load, count } => {
                    let (instruction, name) = map.vtables[load as usize];
                    let Some(point) = map.call_point(instruction) else { continue };
                    let location = map.points[point as usize].location;
                    entries.push(Entry { location, item: Item::Vtable(name), count });
                }
            }
        }
        if was_inlined {
            header.attributes.insert(Attributes::WAS_INLINED);
        }

        let first_of_runs = entries.len();
        self.count_copies(scratch, &mut header, entries);
        if map.lines_add_up() {
            follow_representatives(&mut entries[first_of_runs..], &mut scratch.representative);
        }
        let is_settled = !map.by_probe && first_of_runs == 0;
        let before_zeros = entries.len();
        self.add_zeros(&scratch.changes, entries);
        if !is_settled || entries.len() > before_zeros {
            settle(entries);
        }
        header
    }

    /// A scope ran in this context, so those of its probes or lines that have no count did not.
    fn add_zeros(&self, changes: &[Change], entries: &mut Vec<Entry>) {
        if self.is_flat || self.has_unknown_code || self.map.zero_sets.is_empty() {
            return;
        }
        let mut last = None;
        for scope in changes.iter().filter(|change| change.1).map(|change| self.map.points[change.0 as usize].scope) {
            if last.replace(scope) != Some(scope) {
                let location = self.map.zero_sets.get(scope as usize)[0];
                entries.push(Entry { location, item: Item::Zeros(scope), count: 0 });
            }
        }
    }

    /// Adds the records of the runs.
    fn count_copies(
        &self,
        Scratch { changes, representative }: &mut Scratch,
        header: &mut Header,
        entries: &mut Vec<Entry>,
    ) {
        let location = |record: &Entry| record.location;
        let keep_largest = |most: &mut Entry, record: &Entry| most.count = most.count.max(record.count);
        let add_up = |sum: &mut Entry, record: &Entry| add_saturating(&mut sum.count, record.count);
        changes.sort_unstable_by_key(|&(point, _, _, copy)| u64::from(copy) << 32 | u64::from(point));
        let first_of_all = entries.len();
        let (whole, parts) = changes.split_at(changes.partition_point(|change| change.3 != CodeMap::PART));
        for copy in whole.chunk_by(|a, b| a.3 == b.3) {
            let first = entries.len();
            self.count_points(copy, representative, header, entries);
            if !self.map.by_probe {
                coalesce(entries, first, location, keep_largest);
            }
        }
        if whole.first().map(|change| change.3) != whole.last().map(|change| change.3) {
            coalesce(entries, first_of_all, location, add_up);
            coalesce(representative, 0, |line| line.0, |sum, line| add_saturating(&mut sum.1, line.1));
        }
        if !parts.is_empty() {
            self.count_points(parts, representative, header, entries);
            coalesce(entries, first_of_all, location, keep_largest);
        }
    }

    /// Sweeps over the sorted runs, so that each point is visited once, with the sum of the runs that cover it.
    fn count_points(
        &self,
        changes: &[Change],
        representative: &mut Vec<(Location, u64)>,
        header: &mut Header,
        entries: &mut Vec<Entry>,
    ) {
        let first_of_runs = entries.len();
        let boundaries = changes.iter().map(|&(position, is_start, count, _)| Boundary { position, is_start, count });
        for (points, count) in sweep(boundaries) {
            for point in &self.map.points[points.start as usize..points.end as usize] {
                let record = Entry { location: point.location, item: Item::Record, count };
                match point.kind {
                    PointKind::Instruction { bytes, duplication_factor, is_representative } => {
                        add_saturating(
                            &mut header.total,
                            if self.is_flat { count.saturating_mul(bytes.into()) } else { count },
                        );
                        let count = count.saturating_mul(duplication_factor.into());
                        representative.extend(is_representative.then_some((point.location, count)));
                        match entries[first_of_runs..].last_mut().filter(|last| last.location == point.location) {
                            Some(last) => last.count = last.count.max(count),
                            None => entries.push(Entry { count, ..record }),
                        }
                    }
                    PointKind::CallProbe if !self.is_flat => {}
                    kind => {
                        add_saturating(&mut header.total, count);
                        add_saturating(&mut header.head, if kind == PointKind::EntryProbe { count } else { 0 });
                        entries.push(record);
                    }
                }
            }
        }
    }
}
