//! Turns each node's facts into its records, by the rules of the four modes.
//!
//! | | By line | By probe |
//! |---|---|---|
//! | A location's count | the largest of its instructions' | the sum of its probe's copies |
//! | A head | the calls that entered the function | the count of the entry probe |
//! | A flat total | instruction counts times bytes, with inlinees | probe counts, with inlinees |
//! | A context's total | instruction counts | block probe counts and calls |

use foldhash::HashSet;

use super::collect::Fact;
use super::map::{CodeMap, MarkKind};
use super::routes::Routes;
use super::{Options, Reader};
use crate::collections::{Forest, Groups, Member, NodeId, Rows, coalesce, raise};
use crate::profile::{Attributes, Entry, Frame, Header, Item, Layout, Location, NameId, settle};

type Bodies = Rows<Option<Header>, Entry>;

pub(super) struct Facts {
    /// By node of the united tree.
    pub members: Groups<Member>,
    pub by_part: Vec<Groups<Fact>>,
}

impl Facts {
    pub fn of(&self, node: NodeId) -> impl Iterator<Item = Fact> {
        let members = self.members.get(node.index()).iter();
        members.flat_map(|member| self.by_part[member.part as usize].get(member.node.index())).copied()
    }
}

pub(super) fn build(
    map: &CodeMap,
    routes: &Routes,
    layout: Layout,
    options: &Options,
    shape: &Forest<Frame>,
    facts: Facts,
    has_unknown_code: bool,
) -> Bodies {
    let will_nest_lines = map.is_for_preinliner && !map.by_probe;
    let builder = Builder { map, routes, is_flat: layout == Layout::Nested, has_unknown_code };
    let mut bodies = Rows::build(shape.node_count(), Scratch::default, |scratch, node, entries| {
        let node = NodeId::new(node);
        let mut own = facts.of(node).peekable();
        if node == NodeId::ROOT || (own.peek().is_none() && !builder.is_flat) {
            return None;
        }
        let mut header = builder.body(own, scratch, entries);
        if will_nest_lines {
            attribute_to_calls(entries);
        }
        header.checksum = map.checksums[shape.label(node).name.index()];
        if builder.is_flat {
            // To GCC, a line with three calls would seem to run three times.
            if shape.parent(node) == NodeId::ROOT && options.reader == Reader::Llvm {
                cover_targets(entries);
            }
            total_from_records(&mut header, entries, options);
        }
        Some(header)
    });
    drop(facts);

    if builder.is_flat {
        for node in shape.nodes().rev() {
            let total = bodies.header(node.index()).map_or(0, |header| header.total);
            if let Some(parent) = bodies.header_mut(shape.parent(node).index()) {
                raise(&mut parent.total, total);
            }
        }
    } else if !map.by_probe {
        bodies = with_inferred_calls(shape, &bodies, options, map.lines_add_up.then(|| map.inlined_calls()).as_ref());
    }
    bodies
}

struct Builder<'b> {
    map: &'b CodeMap,
    routes: &'b Routes,
    is_flat: bool,
    has_unknown_code: bool,
}

/// At this mark, a run starts or ends.
type Change = (u32, bool, u64);

#[derive(Default)]
struct Scratch {
    changes: Vec<Change>,
    /// The counts of the instructions that stand for their lines.
    leading: Vec<(Location, u64)>,
}

impl Builder<'_> {
    fn body(&self, facts: impl Iterator<Item = Fact>, scratch: &mut Scratch, entries: &mut Vec<Entry>) -> Header {
        let map = self.map;
        let mut header = Header::default();
        let mut was_inlined = false;
        scratch.changes.clear();
        scratch.leading.clear();
        for fact in facts {
            match fact {
                Fact::Run { first, length, count } => {
                    scratch.changes.extend([(first, true, count), (first + u32::from(length), false, count)]);
                    was_inlined |= map.scopes[map.marks[first as usize].scope as usize].is_inlined;
                }
                Fact::Head { count } => raise(&mut header.head, count),
                Fact::Branch { edge, count } => {
                    let branch = self.routes.branch(edge).unwrap_or_default();
                    let Some((mark, scope)) = branch.source else { continue };
                    was_inlined |= map.scopes[scope as usize].is_inlined;
                    let own = map.marks[mark as usize].location;
                    let probe = Location { discriminator: 0, ..own };
                    if map.by_probe && !self.is_flat {
                        entries.push(Entry { location: probe, item: Item::Record, count });
                        raise(&mut header.total, count);
                    }
                    let location = if map.by_probe && self.is_flat { probe } else { own };
                    entries.extend(
                        branch.callee.into_iter().flat_map(|callee| call(location, Item::Call(callee), 0, count)),
                    );
                }
                Fact::InlinedEntry { scope, count } => {
                    let inlinee = &map.scopes[scope as usize];
                    entries.extend(call(inlinee.site, Item::Call(inlinee.name), count, count));
                    raise(&mut header.total, count);
                }
                Fact::Vtable { load, count } => {
                    let (location, name) = map.vtables[load as usize];
                    entries.push(Entry { location, item: Item::Vtable(name), count });
                }
            }
        }
        if was_inlined && !self.is_flat {
            header.attributes.insert(Attributes::WAS_INLINED);
        }

        let first_of_runs = entries.len();
        self.count_marks(scratch, &mut header, entries);
        if !map.by_probe {
            coalesce(
                entries,
                first_of_runs,
                |record| record.location,
                |most, record| most.count = most.count.max(record.count),
            );
        }
        if map.lines_add_up {
            follow_leading(&mut entries[first_of_runs..], &mut scratch.leading);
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
        for scope in changes.iter().filter(|change| change.1).map(|change| self.map.marks[change.0 as usize].scope) {
            if last.replace(scope) != Some(scope) {
                let location = self.map.zero_sets.get(scope as usize)[0];
                entries.push(Entry { location, item: Item::Zeros(scope), count: 0 });
            }
        }
    }

    /// Sweeps over the runs, so that each mark is visited once, with the sum of the runs that cover it.
    fn count_marks(&self, Scratch { changes, leading }: &mut Scratch, header: &mut Header, entries: &mut Vec<Entry>) {
        changes.sort_unstable_by_key(|&(mark, ..)| mark);
        let (mut open, mut sum) = (0i64, 0u128);
        let first_of_runs = entries.len();
        for pair in changes.windows(2) {
            let [(start, opens, count), (end, ..)] = [pair[0], pair[1]];
            (open, sum) = if opens {
                (open + 1, sum.wrapping_add(count.into()))
            } else {
                (open - 1, sum.wrapping_sub(count.into()))
            };
            if open <= 0 {
                continue;
            }
            let count = u64::try_from(sum).unwrap_or(u64::MAX);
            for mark in &self.map.marks[start as usize..end as usize] {
                let record = Entry { location: mark.location, item: Item::Record, count };
                match mark.kind {
                    MarkKind::Instruction { bytes, duplication_factor, leads } => {
                        raise(&mut header.total, if self.is_flat { count.saturating_mul(bytes.into()) } else { count });
                        let count = count.saturating_mul(duplication_factor.into());
                        leading.extend(leads.then_some((mark.location, count)));
                        match entries[first_of_runs..].last_mut().filter(|last| last.location == mark.location) {
                            Some(last) => last.count = last.count.max(count),
                            None => entries.push(Entry { count, ..record }),
                        }
                    }
                    MarkKind::CallProbe if !self.is_flat => {}
                    kind => {
                        raise(&mut header.total, count);
                        raise(&mut header.head, if kind == MarkKind::EntryProbe { count } else { 0 });
                        entries.push(record);
                    }
                }
            }
        }
    }
}

/// A target, and the record that every target needs.
fn call(location: Location, target: Item, executions: u64, count: u64) -> [Entry; 2] {
    [Entry { location, item: Item::Record, count: executions }, Entry { location, item: target, count }]
}

/// By line, an inlined call leaves no branch. Its caller gets a call as frequent as the callee's first line.
///
/// Without the `inlined_calls` of the binary, any context whose entry was not sampled is taken for one.
fn with_inferred_calls(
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
            raise(total.get_or_insert(0), count);
            match &mut first {
                Some((location, sum)) if *location == site => raise(sum, count),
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
                raise(&mut header.get_or_insert_default().total, count);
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

/// A location ran at least as often as it made calls.
fn cover_targets(entries: &mut [Entry]) {
    for at_location in entries.chunk_by_mut(|a, b| a.location == b.location) {
        let calls = sum_of(at_location, |item| matches!(item, Item::Call(_)));
        at_location[0].count = at_location[0].count.max(calls);
    }
}

/// Lowers a line's count to that of its calls, where the two differ only by the noise of sampling.
///
/// Nesting subtracts the calls from the line. The compiler would take the little that is left for the line's count,
/// and on a function's first line for its entry count.
fn attribute_to_calls(entries: &mut [Entry]) {
    for at_location in entries.chunk_by_mut(|a, b| a.location == b.location) {
        let (count, calls) = (at_location[0].count, sum_of(at_location, |item| matches!(item, Item::Call(_))));
        if calls > 0 && is_noise(count, calls) {
            at_location[0].count = calls;
        }
    }
}

/// Lowers each line's count to that of its leading instruction, unless this context clearly ran another copy of it.
fn follow_leading(records: &mut [Entry], leading: &mut [(Location, u64)]) {
    leading.sort_unstable();
    for record in records {
        let up_to_line = &leading[..leading.partition_point(|&(location, _)| location <= record.location)];
        let count = up_to_line.last().filter(|line| line.0 == record.location).map_or(0, |line| line.1);
        if is_noise(record.count, count) {
            record.count = count;
        }
    }
}

/// Whether `count` exceeds `other` by no more than sampling explains.
fn is_noise(count: u64, other: u64) -> bool {
    count.saturating_sub(other) <= 3 * count.isqrt()
}

fn total_from_records(header: &mut Header, entries: &[Entry], options: &Options) {
    if options.totals_from_records {
        header.total = sum_of(entries, |item| item == Item::Record);
    }
}

fn sum_of(entries: &[Entry], is_wanted: impl Fn(Item) -> bool) -> u64 {
    entries.iter().filter(|entry| is_wanted(entry.item)).fold(0, |sum, entry| sum.saturating_add(entry.count))
}
