//! Shares out the counts of code that several functions have in common, among those that may have run it.
//!
//! A call belongs to the twin that its debug info names, and so does all that ran under it. Counts without such a call on
//! their stack are shared as the sampled calls are. Where a call may be for several twins, each gets its counts, at top
//! level: too much for one that never ran does less harm than too little for one that did.

use std::collections::BTreeMap;

use anyhow::Result;
use elsa::FrozenMap;
use foldhash::HashMap;
use rayon::prelude::*;

use super::{Input, Stacks};
use crate::binary::{Binary, Code, CodeAddress, Twins, Unfolded};
use crate::collections::NodeId;
use crate::counts::{Counts, Edge, EdgeCount, RawCounts, Relabelled};

/// Counts are given so many times at most, and else divided. More would raise the compiler's threshold for hot code.
const MAX_COPIES: f64 = 4.0;
/// LLVM promotes no more targets of one call.
const MAX_TARGETS: usize = 3;
/// A twin that is seldom called may run long, so it gets at least this share.
const MIN_SHARE: f64 = 0.05;
/// Shares travel one call further among twins each round.
const ROUNDS: usize = 8;

/// Members of one set of twins, each with the share of the counts that it gets.
type Shares = Vec<(usize, f64)>;

/// Gives each twin in the counted code its own addresses, in `binary` and in `input`.
pub fn unfold(binary: &mut Binary<'_>, input: &mut Input<'_>) -> Result<()> {
    let (Stacks::Calls { cut }, counts) = (&mut input.stacks, &input.counts) else { return Ok(()) };
    let code = &binary.code;
    let mut is_touched = vec![false; code.span_starts().len()];
    let calls = counts.stacks.nodes().map(|stack| counts.stacks.label(stack));
    let spans = counts.edges.iter().flat_map(|edge| edge.ends()).chain(calls).filter_map(|at| code.span_at(at));
    spans.for_each(|span| is_touched[span.index()] = true);
    let entries: Vec<_> = code.span_starts().iter().zip(is_touched).filter(|it| it.1).map(|it| *it.0).collect();
    let unfolded = binary.unfold(&entries)?;
    if !unfolded.twins.is_empty() {
        let callers = Callers::new(&binary.code, &unfolded, counts);
        *cut = callers.unclear_calls();
        input.counts = callers.rewrite(counts, cut);
    }
    Ok(())
}

/// Where a branch enters a set of twins.
#[derive(Clone, Copy)]
struct Way {
    set: usize,
    /// The one whose forwarder it leads to.
    member: Option<usize>,
}

/// The members of a set that some counts may be for.
///
/// A set can have thousands of members and as many callers, but those make few distinct choices. So counts are added up
/// by choice before they are shared out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Choice {
    One(usize),
    /// The members that the compiler merged, and perhaps another.
    Merged {
        and: Option<usize>,
    },
    All,
    /// The members that the sampled calls are for, in their proportions.
    AsCalled,
}

/// Who calls the twins.
struct Callers<'c, 'a> {
    code: &'c Code<'a>,
    unfolded: &'c Unfolded<'a>,
    ways: HashMap<CodeAddress, Way>,
    /// By source, the counted branches that enter twins.
    calls: BTreeMap<CodeAddress, Vec<(Way, u64)>>,
    /// By set, over all calls.
    shares: Vec<Shares>,
    /// By set and name.
    members: HashMap<(usize, &'a [u8]), usize>,
    /// By set, the members that the compiler merged.
    merged: Vec<Vec<usize>>,
    /// The results of [`Self::shares_of`], by its arguments.
    chosen: FrozenMap<(usize, Choice), Shares>,
}

impl<'c, 'a> Callers<'c, 'a> {
    fn new(code: &'c Code<'a>, unfolded: &'c Unfolded<'a>, counts: &Counts) -> Self {
        let (mut ways, mut members) = (HashMap::default(), HashMap::default());
        let mut merged = vec![Vec::new(); unfolded.twins.len()];
        for (set, twins) in unfolded.twins.iter().enumerate() {
            ways.insert(twins.range.start, Way { set, member: None });
            for (member, twin) in twins.members.iter().enumerate() {
                ways.extend(twin.forwarder.iter().map(|code| (code.start, Way { set, member: Some(member) })));
                members.insert((set, twin.name), member);
                merged[set].extend(twin.is_merged.then_some(member));
            }
        }
        let to_all = |twins: &Twins<'_>| evenly((0..twins.members.len()).collect());
        let shares = unfolded.twins.iter().map(to_all).collect();
        let mut callers =
            Self { code, unfolded, ways, calls: BTreeMap::new(), shares, members, merged, chosen: FrozenMap::new() };
        for (&edge, &count) in counts.edges.iter().zip(counts.flat()) {
            if let Some(way) = callers.way_of(edge).filter(|_| !callers.is_in_forwarder(edge.ends()[0])) {
                callers.calls.entry(edge.ends()[0]).or_default().push((way, count.max(1)));
            }
        }
        (0..ROUNDS).for_each(|_| callers.update_shares());
        callers
    }

    fn update_shares(&mut self) {
        let mut sums = vec![(0.0, BTreeMap::<Choice, f64>::new()); self.shares.len()];
        for (&from, ways) in &self.calls {
            for &(way, count) in ways.iter().filter(|(way, _)| self.set_at(from) != Some(way.set)) {
                let (all, by_choice) = &mut sums[way.set];
                *all += count as f64;
                for (call, part) in self.copies_of_call(from) {
                    *by_choice.entry(self.callees(call, way)).or_default() += count as f64 * part;
                }
            }
        }
        for (set, (all, by_choice)) in sums.into_iter().enumerate().filter(|(_, sum)| sum.0 > 0.0) {
            let mut by_member = BTreeMap::<usize, f64>::new();
            for (choice, count) in by_choice {
                for &(member, share) in self.shares_of(set, choice) {
                    *by_member.entry(member).or_default() += count * share;
                }
            }
            let least = MIN_SHARE * (MAX_COPIES / by_member.len() as f64).min(1.0);
            self.shares[set] = by_member.into_iter().map(|(member, sum)| (member, (sum / all).max(least))).collect();
        }
    }

    /// The calls, in address order, below which the stack does not tell which twin runs.
    fn unclear_calls(&self) -> Vec<CodeAddress> {
        let mut unclear = Vec::new();
        for (&from, ways) in self.calls.iter().filter(|(from, _)| **from != CodeAddress::OUTSIDE) {
            let is_on_stack = self.code.instruction_at(from).is_some_and(|branch| branch.flow.is_call());
            let is_unclear = |call, way: Way| {
                self.shares_of(way.set, self.callees(call, way)).len() > 1
                    || (!is_on_stack && self.shares[way.set].len() > 1)
            };
            let calls = self.copies_of_call(from).into_iter().map(|(call, _)| call);
            unclear.extend(calls.filter(|&call| ways.iter().any(|&(way, _)| is_unclear(call, way))));
        }
        unclear.sort_unstable();
        unclear
    }

    fn set_at(&self, address: CodeAddress) -> Option<usize> {
        let sets = &self.unfolded.twins;
        let set = sets.partition_point(|twins| twins.range.start <= address).checked_sub(1)?;
        sets[set].range.contains(&address).then_some(set)
    }

    fn is_in_forwarder(&self, address: CodeAddress) -> bool {
        let start = self.code.span_at(address).map(|span| self.code.span_range(span).start);
        start.and_then(|start| self.ways.get(&start)).is_some_and(|way| way.member.is_some())
    }

    fn way_of(&self, edge: Edge) -> Option<Way> {
        let Edge::Branch { from, to } = edge else { return None };
        // A loop may go back to the first instruction.
        let is_call = || self.code.instruction_at(from).is_some_and(|branch| branch.flow.is_call());
        self.ways.get(&to).copied().filter(|way| self.set_at(from) != Some(way.set) || is_call())
    }

    /// Where a member has what lies at `address`, if that is in its set's code.
    fn moved(&self, address: CodeAddress, set: usize, member: usize) -> CodeAddress {
        let Twins { range, members } = &self.unfolded.twins[set];
        if range.contains(&address) {
            CodeAddress(address.0 - range.start.0 + members[member].entry.0)
        } else {
            address
        }
    }

    /// A call in each twin that may have made it, with its part of the count.
    fn copies_of_call(&self, call: CodeAddress) -> Vec<(CodeAddress, f64)> {
        let Some(set) = self.set_at(call) else { return vec![(call, 1.0)] };
        let all: f64 = self.shares[set].iter().map(|(_, share)| share).sum();
        self.shares[set].iter().map(|&(member, share)| (self.moved(call, set, member), share / all)).collect()
    }

    /// The twins that a call, in its own twin's code, may be for.
    fn callees(&self, call: CodeAddress, way: Way) -> Choice {
        let Twins { range, members } = &self.unfolded.twins[way.set];
        let named = self.unfolded.callees.get(&call).and_then(|&name| {
            let variant = || members.iter().position(|member| member.answers_to(name));
            self.members.get(&(way.set, name)).copied().or_else(variant)
        });
        let last_before = members.partition_point(|member| member.entry <= call).checked_sub(1);
        let recursive = last_before.filter(|&member| call.0 - members[member].entry.0 < range.end.0 - range.start.0);
        let may_be_meant = |&member: &usize| named.is_none_or(|named| member == named || members[member].is_merged);
        match (way.member.or(recursive.filter(may_be_meant)), named) {
            (Some(member), _) => Choice::One(member),
            (None, Some(named)) => Choice::Merged { and: (!members[named].is_merged).then_some(named) },
            (None, None) => Choice::All,
        }
    }

    fn shares_of(&self, set: usize, choice: Choice) -> &[(usize, f64)] {
        if let Some(known) = self.chosen.get(&(set, choice)) {
            return known;
        }
        let mut members: Vec<_> = match choice {
            Choice::One(member) => vec![member],
            Choice::Merged { and } => self.merged[set].iter().copied().chain(and).collect(),
            Choice::All => (0..self.unfolded.twins[set].members.len()).collect(),
            Choice::AsCalled => return &self.shares[set],
        };
        members.sort_unstable();
        self.chosen.insert((set, choice), evenly(members))
    }

    /// The twins of a set that may run directly under a frame.
    fn running_under(&self, frame: Frame, set: usize) -> Choice {
        let direct = self.code.instruction_at(frame.sampled).and_then(|call| self.ways.get(&call.target)).copied();
        let counted = self.calls.get(&frame.sampled).into_iter().flatten().map(|&(way, _)| way);
        let mut ways = direct.into_iter().chain(counted).filter(|way| way.set == set);
        match (frame.call, ways.next()) {
            (Some(call), Some(way)) if ways.all(|other| other.member == way.member) => self.callees(call, way),
            _ => Choice::AsCalled,
        }
    }

    fn rewrite(&self, counts: &Counts, cut: &[CodeAddress]) -> Counts {
        let mut known = HashMap::default();
        let top = Frame { sampled: CodeAddress::OUTSIDE, call: None };
        let mut frames = Vec::with_capacity(counts.stacks.node_count());
        frames.push(top);
        for stack in counts.stacks.nodes() {
            let (outer, sampled) = (frames[counts.stacks.parent(stack).index()], counts.stacks.label(stack));
            let call = self.set_at(sampled).map_or(Some(sampled), |set| {
                let choice = *known.entry((outer, set)).or_insert_with(|| self.running_under(outer, set));
                match *self.shares_of(set, choice) {
                    [(member, _)] => Some(self.moved(sampled, set, member)),
                    _ => None,
                }
            });
            frames.push(if sampled == RawCounts::NO_STACK { top } else { Frame { sampled, call } });
        }

        let classify =
            |&edge: &Edge| (self.set_at(edge.ends()[0]), self.way_of(edge), self.is_in_forwarder(edge.ends()[0]));
        let classes: Vec<_> = counts.edges.iter().map(classify).collect();
        let kept: Vec<_> = classes.iter().map(|class| matches!(class, (None, None, false))).collect();
        let mut out = Output::default();
        // By edge and set, the counts that several twins share, which keep no stack.
        let mut shared = BTreeMap::<(u32, usize, Choice), f64>::new();
        for (node, &frame) in (0..).map(NodeId::new).zip(&frames) {
            for EdgeCount { edge: number, count } in counts.under(node).filter(|it| !kept[it.edge as usize]) {
                let edge = counts.edges[number as usize];
                match classes[number as usize] {
                    (.., true) => {}
                    (None, way, _) => self.add(&mut out, Some(node), edge, way, count as f64),
                    (Some(set), way, _) => {
                        let choice = *known.entry((frame, set)).or_insert_with(|| self.running_under(frame, set));
                        match self.shares_of(set, choice) {
                            shares @ [_] => {
                                self.share_out(&mut out, Some(node), (edge, way), set, shares, count as f64)
                            }
                            _ => *shared.entry((number, set, choice)).or_default() += count as f64,
                        }
                    }
                }
            }
        }
        for ((number, set, choice), count) in shared {
            let edge = (counts.edges[number as usize], classes[number as usize].1);
            self.share_out(&mut out, None, edge, set, self.shares_of(set, choice), count);
        }
        for ((set, choice), count) in std::mem::take(&mut out.calls_beyond_targets) {
            for &(member, share) in &self.shares_of(set, choice)[MAX_TARGETS..] {
                let to = self.unfolded.twins[set].members[member].entry;
                out.add(None, Edge::Branch { from: CodeAddress::OUTSIDE, to }, count * share);
            }
        }

        let label_of = |stack: NodeId| match frames[stack.index()] {
            frame if frame == top => Some(RawCounts::NO_STACK),
            frame => frame.call.filter(|call| cut.binary_search(call).is_err()),
        };
        let relabelled = counts.relabel(label_of, !out.stackless.is_empty());
        drop(frames);
        let added = out.round(&relabelled, counts.stacks.node_count());
        counts.moved(relabelled, &kept, &added)
    }

    /// Gives the count of an edge in the code of `set` to the members in `shares`.
    fn share_out(
        &self,
        out: &mut Output,
        stack: Option<NodeId>,
        (edge, way): (Edge, Option<Way>),
        set: usize,
        shares: &[(usize, f64)],
        count: f64,
    ) {
        let all: f64 = shares.iter().map(|(_, share)| share).sum();
        for &(member, share) in shares {
            let [start, end] = edge.ends().map(|address| self.moved(address, set, member));
            let (edge, share) = match edge {
                Edge::Range { .. } => (Edge::Range { first: start, last: end.max(start) }, share),
                // The callee is entered no more often for having several callers.
                Edge::Branch { .. } => (Edge::Branch { from: start, to: end }, share / all),
            };
            self.add(out, stack, edge, way, count * share);
        }
    }

    fn add(&self, out: &mut Output, stack: Option<NodeId>, edge: Edge, way: Option<Way>, count: f64) {
        let Some(way) = way else { return out.add(stack, edge, count) };
        let (from, members) = (edge.ends()[0], &self.unfolded.twins[way.set].members);
        let choice = self.callees(from, way);
        let callees = self.shares_of(way.set, choice);
        if callees.len() > MAX_TARGETS {
            *out.calls_beyond_targets.entry((way.set, choice)).or_default() += count;
        }
        let targets = &callees[..callees.len().min(MAX_TARGETS)];
        for &(member, share) in targets {
            let (to, as_target) = (members[member].entry, 1.0 / targets.len() as f64);
            out.add(stack, Edge::Branch { from, to }, count * as_target);
            // The rest of its entries, so that its head agrees with its body.
            if share > as_target {
                out.add(None, Edge::Branch { from: CodeAddress::OUTSIDE, to }, count * (share - as_target));
            }
        }
    }
}

fn evenly(members: Vec<usize>) -> Shares {
    let share = (MAX_COPIES / members.len() as f64).min(1.0);
    members.into_iter().map(|member| (member, share)).collect()
}

/// The innermost call of a stack.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Frame {
    sampled: CodeAddress,
    /// In the code of the twin that made it, if that is known.
    call: Option<CodeAddress>,
}

/// The counts that concern twins.
#[derive(Default)]
struct Output {
    /// By set, the calls that may be for more twins than are listed as their targets. The others still get entries.
    calls_beyond_targets: BTreeMap<(usize, Choice), f64>,
    parts: Vec<Part>,
    /// These are added up at once, since one count may have hundreds of such parts.
    stackless: HashMap<Edge, f64>,
}

#[derive(Clone, Copy)]
struct Part {
    edge: Edge,
    /// As it was sampled.
    stack: Option<NodeId>,
    count: f64,
}

impl Output {
    fn add(&mut self, stack: Option<NodeId>, edge: Edge, count: f64) {
        match stack {
            Some(_) => self.parts.push(Part { edge, stack, count }),
            None => *self.stackless.entry(edge).or_default() += count,
        }
    }

    /// Adds up the parts under each of the new stacks, and rounds the sums.
    fn round(self, relabelled: &Relabelled, sampled_stacks: usize) -> Vec<(NodeId, Edge, u64)> {
        let mut parts = self.parts;
        parts.extend(self.stackless.into_iter().map(|(edge, count)| Part { edge, stack: None, count }));
        // For each sampled stack, the first that it is merged with, and the new one.
        let mut merged = vec![(NodeId::ROOT, NodeId::ROOT); sampled_stacks];
        for stack in relabelled.stacks.nodes() {
            let first = relabelled.former(stack).min().unwrap_or_default();
            relabelled.former(stack).for_each(|former| merged[former.index()] = (first, stack));
        }
        parts.iter_mut().filter_map(|part| part.stack.as_mut()).for_each(|stack| *stack = merged[stack.index()].0);
        parts.par_sort_by_key(|part| (part.edge, part.stack));

        let stackless =
            relabelled.stacks.find_child(NodeId::ROOT, RawCounts::NO_STACK, |call| call).unwrap_or_default();
        let mut rounded = Vec::new();
        for of_edge in parts.chunk_by(|a, b| a.edge == b.edge) {
            // An edge's remainder is carried from one stack to the next. Its total is rounded up, for 0 means "did not run".
            let mut total = 0.0_f64;
            for same in of_edge.chunk_by(|a, b| a.stack == b.stack) {
                let before = total;
                total += same.iter().map(|part| part.count).sum::<f64>();
                let stack = same[0].stack.map_or(stackless, |first| merged[first.index()].1);
                rounded.push((stack, same[0].edge, (total.ceil() - before.ceil()) as u64));
            }
        }
        rounded
    }
}
