//! The decision loop that all policies share.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Request;
use super::compiler;
use super::tracker::{ContextId, ContextTracker};
use super::{Candidate, Decision, Host, Policy, Priority, Program, Sizes, Statistics, Turn, Verdict};
use crate::collections::{Groups, NodeId};
use crate::compiler::loader::Call;
use crate::context::BinaryFacts;
use crate::guid::Guid;
use crate::profile::regroup::{Plan, Regrouped, regroup};
use crate::profile::{Attributes, Body, Frame, Header, Location, NameId, Profile, TreeKind};

pub struct Inliner<'a> {
    trie: &'a Profile,
    guids: &'a [Guid],
    tracker: ContextTracker<'a>,
    sizes: Sizes<'a>,
    facts: &'a BinaryFacts,
    policy: &'a dyn Policy,
    program: Program<'a>,
    keeps_counts_at_top_level: bool,
    /// By name.
    had_turn: Vec<bool>,
    kept: Vec<Kept>,
    /// By kept context: for a copy, its nodes as they were then, since it goes on to be merged with others.
    copied_nodes: Groups<NodeId>,
    statistics: Statistics,
    /// `None` unless somebody asked.
    turns: Option<Vec<Turn>>,
}

/// A context of the result: a top-level function, or one that is inlined.
#[derive(Clone, Copy)]
struct Kept {
    /// A position in [`Inliner::kept`].
    caller: Option<usize>,
    frame: Frame,
    context: ContextId,
    attributes: Attributes,
    /// It is a chosen call that its function's own profile counts too, or lies in one.
    is_copy: bool,
}

/// What the calls of a kept context inherit from it.
#[derive(Clone, Copy, Default)]
struct Chain {
    depth: u32,
    cost: u64,
    /// A position in [`Turn::calls`].
    decision: Option<usize>,
}

#[derive(Clone, Copy)]
struct Queued {
    callee: Kept,
    candidate: Candidate,
    callers_decision: Option<usize>,
    foregone: Option<Verdict>,
}

/// The greatest goes first. The fields are in order of weight.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    urgency: Urgency,
    function: Guid,
    /// The caller, numbered in the order of inlining, and the site in it.
    call: Reverse<(usize, Location)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Judged(Priority),
    /// These hold up no other call, and what they call competes from the start.
    Foregone,
}

/// The candidates of one function.
#[derive(Default)]
struct Queue {
    /// Positions in `all`.
    ranked: BinaryHeap<(Rank, usize)>,
    all: Vec<Queued>,
}

impl<'a> Inliner<'a> {
    pub fn new(
        trie: &'a Profile,
        tracker: ContextTracker<'a>,
        sizes: Sizes<'a>,
        facts: &'a BinaryFacts,
        policy: &'a dyn Policy,
        program: Program<'a>,
        Request { explain, keep_counts_at_top_level }: Request,
    ) -> Self {
        let statistics = Statistics { policy: policy.name().to_owned(), ..Statistics::default() };
        let (guids, turns) = (trie.names.guids(), explain.then(Vec::new));
        Self {
            trie,
            guids,
            tracker,
            sizes,
            facts,
            policy,
            program,
            keeps_counts_at_top_level: keep_counts_at_top_level,
            had_turn: vec![false; guids.len()],
            kept: Vec::new(),
            copied_nodes: Groups::default(),
            statistics,
            turns,
        }
    }

    /// Gives each function of the `components` its turn, in their order. `contexts` are by name.
    pub fn take_turns(&mut self, components: &Groups<NameId>, contexts: &Groups<NodeId>) {
        for &function in (0..components.len()).flat_map(|number| components.get(number)) {
            self.take_turn(function, contexts.get(function.index()));
        }
    }

    /// Gathers the `contexts` of `function`, and judges its best candidate until there is none.
    fn take_turn(&mut self, function: NameId, contexts: &[NodeId]) {
        self.had_turn[function.index()] = true;
        let Some(context) = self.tracker.promote(function, contexts) else { return };
        let top = Kept {
            caller: None,
            frame: Frame::top_level(function),
            context,
            attributes: self.tracker.attributes(context),
            is_copy: false,
        };
        let entries = self.tracker.all_calls(context);
        let mut turn = Turn { function, entries, host: Host::default(), stopped_by: None, calls: Vec::new() };
        let mut queue = Queue::default();
        self.keep(top, Chain::default(), &mut turn, &mut queue);
        if !queue.all.is_empty() || self.turns.is_some() {
            let size = self.size(top, false);
            turn.host = Host { size, used: size, budget: self.policy.budget(size, &self.program), inlinings: 0 };
        }
        while let Some((_, position)) = queue.ranked.pop() {
            let Queued { mut callee, candidate, callers_decision, foregone } = queue.all[position];
            let verdict = self.judge(&candidate, foregone, &mut turn);
            let decision = self.record(&mut turn, callers_decision, callee.frame, candidate, verdict);
            if verdict.inline {
                let is_chosen = foregone.is_none();
                turn.host.used = turn.host.used.saturating_add(verdict.cost);
                turn.host.inlinings += u32::from(is_chosen);
                callee.attributes.insert(Attributes::SHOULD_INLINE);
                if is_chosen && self.keeps_counts_at_top_level {
                    callee.attributes.insert(Attributes::IS_COPY);
                    callee.is_copy = true;
                }
                if !callee.is_copy {
                    self.tracker.settle(callee.context);
                }
                let depth = candidate.depth - u32::from(!is_chosen);
                let chain = Chain { depth, cost: candidate.chain_cost.saturating_add(verdict.cost), decision };
                self.keep(callee, chain, &mut turn, &mut queue);
            }
        }
        if let Some(limit) = turn.stopped_by {
            *self.statistics.stopped.entry(limit).or_default() += 1;
        }
        if let Some(turns) = &mut self.turns {
            turns.push(turn);
        }
    }

    fn judge(&mut self, candidate: &Candidate, foregone: Option<Verdict>, turn: &mut Turn) -> Verdict {
        if foregone.is_none()
            && let Some(limit) = turn.stopped_by.or_else(|| self.policy.limit_reached(&turn.host))
        {
            turn.stopped_by = Some(limit);
            return Verdict::refuse(limit);
        }
        let verdict = foregone.unwrap_or_else(|| self.policy.judge(candidate, &turn.host, &self.program));
        self.statistics.count(&verdict);
        verdict
    }

    /// Returns the decision's position, if decisions are recorded.
    fn record(
        &self,
        turn: &mut Turn,
        caller: Option<usize>,
        frame: Frame,
        candidate: Candidate,
        verdict: Verdict,
    ) -> Option<usize> {
        self.turns.as_ref()?;
        let budget_left = turn.host.budget.map(|budget| budget.saturating_sub(turn.host.used));
        turn.calls.push(Decision { caller, frame, candidate, budget_left, verdict });
        Some(turn.calls.len() - 1)
    }

    /// Adds `caller` to the result, and its callees to the queue.
    fn keep(&mut self, caller: Kept, chain: Chain, turn: &mut Turn, queue: &mut Queue) {
        let position = self.kept.len();
        self.kept.push(caller);
        self.copied_nodes.push(self.tracker.nodes(caller.context).take_while(|_| caller.is_copy));
        let (host, entries) = (turn.function, turn.entries.max(1));
        let called = |count| Candidate {
            count,
            frequency: count as f64 / entries as f64,
            depth: chain.depth + 1,
            chain_cost: chain.cost,
            returns: true,
            ..Candidate::default()
        };
        for context in self.tracker.callees(caller.context) {
            let (frame, attributes) = (self.tracker.frame(context), self.tracker.attributes(context));
            let callee = Kept { caller: Some(position), frame, context, attributes, is_copy: caller.is_copy };
            let was_inlined = self.tracker.was_inlined(context);
            let foregone = match self.policy.follows_compiler() {
                true => compiler::foregone_verdict(|| self.call(host, position, frame), was_inlined),
                false => None,
            };
            // Most verdicts are foregone or follow from the count, and then only an explanation needs the measures.
            let is_explained = self.turns.is_some();
            let count = if foregone.is_none() || is_explained { self.tracker.call_count(context) } else { 0 };
            let mut candidate = Candidate { was_inlined, ..called(count) };
            if is_explained || (foregone.is_none() && !self.policy.is_too_rare(count, &self.program)) {
                candidate.frequency = called(self.tracker.all_calls(context)).frequency;
                candidate = self.measure(callee, candidate);
            }
            if caller.is_copy && foregone.is_none() {
                self.tracker.discount(context);
            }
            let rank = Rank {
                urgency: foregone
                    .map_or_else(|| Urgency::Judged(self.policy.priority(&candidate)), |_| Urgency::Foregone),
                function: self.guids[callee.frame.name.index()],
                call: Reverse((position, callee.frame.site)),
            };
            queue.ranked.push((rank, queue.all.len()));
            queue.all.push(Queued { callee, candidate, callers_decision: chain.decision, foregone });
        }
        if self.turns.is_some() {
            for (frame, count) in self.tracker.other_calls(caller.context) {
                let verdict = compiler::verdict_without_context(
                    self.call(host, position, frame),
                    self.had_turn[frame.name.index()],
                );
                let size = self.sizes.with_inlinees(self.guids[frame.name.index()]).unwrap_or(0);
                self.record(
                    turn,
                    chain.decision,
                    frame,
                    Candidate { size, executed_size: size, ..called(count) },
                    verdict,
                );
            }
        }
    }

    /// The call to `callee` from the kept context at `caller`.
    fn call(&self, host: NameId, caller: usize, callee: Frame) -> Call {
        /// Far above what a policy inlines. It keeps a profile that is deeper still from taking quadratic time.
        const MAX_RECURSION_LENGTH: usize = 256;
        let callers = std::iter::successors(Some(caller), |&inner| self.kept[inner].caller);
        let is_recursive = callers.take(MAX_RECURSION_LENGTH).any(|caller| self.kept[caller].frame.name == callee.name);
        Call { is_recursive, ..self.facts.call(host, self.kept[caller].frame.name, callee) }
    }

    /// Adds what the binary says of `callee`.
    fn measure(&mut self, callee: Kept, candidate: Candidate) -> Candidate {
        let size = self.size(callee, candidate.was_inlined);
        if !self.policy.weighs_executed_code() || candidate.was_inlined {
            return Candidate { size, executed_size: size, ..candidate };
        }
        let returns = !self.facts.never_returning.contains(&callee.frame.name);
        Candidate { size, executed_size: self.executed_size(callee).min(size), returns, ..candidate }
    }

    fn size(&mut self, context: Kept, was_inlined: bool) -> u64 {
        let brings_inlinees = self.policy.follows_compiler() && !was_inlined;
        let whole = brings_inlinees.then(|| self.sizes.with_inlinees(self.guids[context.frame.name.index()]));
        whole.flatten().unwrap_or_else(|| {
            let path = std::iter::successors(Some(context), |inner| Some(self.kept[inner.caller?]));
            let bytes = self.sizes.of(path.map(|kept| (self.guids[kept.frame.name.index()], kept.frame.site)));
            bytes.unwrap_or_else(|| self.tracker.records(context.context).len() as u64)
        })
    }

    /// The bytes that ran in `callee` and in what the recorded binary has inlined into it.
    fn executed_size(&mut self, callee: Kept) -> u64 {
        // The inlinees are kept for the while, so that each has the size of its own copy.
        let first = self.kept.len();
        self.kept.push(Kept { caller: None, ..callee });
        let (mut next, mut bytes) = (first, 0.0);
        while let Some(&part) = self.kept.get(next) {
            bytes += self.size(part, true) as f64 * self.executed_share(part);
            for context in self.tracker.callees(part.context) {
                if self.tracker.was_inlined(context) {
                    self.kept.push(Kept { caller: Some(next), frame: self.tracker.frame(context), context, ..part });
                }
            }
            next += 1;
        }
        self.kept.truncate(first);
        bytes.round() as u64
    }

    /// Without the binary's shares, each record stands for as many bytes as any other.
    fn executed_share(&self, part: Kept) -> f64 {
        let records = self.tracker.records(part.context);
        let executed = records.iter().filter(|record| record.count > 0);
        if self.facts.byte_shares.is_empty() {
            return executed.count() as f64 / records.len().max(1) as f64;
        }
        let shares = executed.filter_map(|record| self.facts.byte_shares.get(&(part.frame.name, record.location)));
        shares.map(|&share| f64::from(share)).sum()
    }

    pub fn finish(self) -> (Regrouped, Statistics, Option<Vec<Turn>>) {
        let Self { trie, tracker, kept, copied_nodes, .. } = &self;
        // Group 0 is the top level.
        let callers = kept.iter().enumerate().map(|(at, kept)| (kept.caller.map_or(0, |caller| caller + 1), at));
        let callees = Groups::collect(kept.len() + 1, callers);
        let callees = |group| callees.get(group).iter().map(|&position| (kept[position].frame, position));
        let regrouped = regroup(Plan {
            tree_kind: TreeKind::Contexts,
            names: &trie.names,
            zero_sets: &trie.zero_sets,
            top_level: callees(0).collect(),
            children: |position: usize, found: &mut Vec<_>| found.extend(callees(position + 1)),
            bodies: |position: usize, found: &mut Vec<_>| {
                let Kept { context, attributes, is_copy, .. } = kept[position];
                let nodes =
                    copied_nodes.get(position).iter().copied().chain(tracker.nodes(context).take_while(|_| !is_copy));
                let bodies = nodes.filter_map(|node| trie.body(node));
                found.extend(bodies.map(|body| Body { header: Header { attributes, ..body.header }, ..body }));
            },
        });
        (regrouped, self.statistics, self.turns)
    }
}
