//! Recorded call stacks: how far they can be trusted, and how each becomes one integer. A frame is checked against the
//! code when it is first pushed on a stack.

pub mod dwarf;
pub mod frame_pointers;
pub mod reachability;

use foldhash::{HashMap, HashSet};

use crate::binary::{Binary, Code, CodeAddress, SpanId};
use crate::collections::{ForestBuilder, NodeId, Table};
use reachability::{Reachability, TailJumps, call_before, only_call};

const OUTSIDE: CodeAddress = CodeAddress::OUTSIDE;

#[derive(Clone, Copy)]
pub(super) enum InnermostFrame {
    Caller,
    /// The walk skipped the caller, whose return address can only be this one.
    CallersCaller(CodeAddress),
    Unrelated,
}

/// A stack and a number as one key.
#[inline]
pub(super) fn pair(stack: NodeId, number: u32) -> u64 {
    (stack.index() as u64) << 32 | u64::from(number)
}

/// Interned call stacks, labelled with call instructions and with [`OUTSIDE`] for other objects' frames.
pub(super) struct Stacks<'b, 'a> {
    pub code: &'b Code<'a>,
    is_patched: bool,
    tail_jumps: TailJumps<'b, 'a>,
    pub forest: ForestBuilder<CodeAddress>,
    /// The result of pushing a return address on a stack, keyed by both.
    pushed: Table<u64, NodeId>,
    /// The results of [`Self::judge_innermost`], by its arguments, with the leaf's span for the leaf.
    innermost: HashMap<(CodeAddress, Option<SpanId>, bool), InnermostFrame>,
    /// The results of [`Self::reachability_from`], by return address and destination.
    reachabilities: HashMap<(CodeAddress, Option<SpanId>), Reachability>,
    /// The frames of the most recent stack, outermost first, which the next sample mostly shares. Each has its return
    /// address, its stack, and whether frames were dropped since the last frame outside the binary.
    latest: Vec<(CodeAddress, NodeId, bool)>,
    /// The frames in the binary's code that follow no call.
    false_frames: HashSet<CodeAddress>,
}

impl<'b, 'a> Stacks<'b, 'a> {
    pub fn new(binary: &'b Binary<'a>) -> Self {
        Self {
            code: &binary.code,
            is_patched: binary.kind.is_patched(),
            tail_jumps: TailJumps::new(&binary.code),
            forest: ForestBuilder::default(),
            pushed: Table::default(),
            innermost: HashMap::default(),
            reachabilities: HashMap::default(),
            latest: Vec::new(),
            false_frames: HashSet::default(),
        }
    }

    /// Adds the calling contexts to `contexts`, and returns the context of each stack. A context begins after the last
    /// frame outside the binary.
    pub fn contexts(&self, contexts: &mut ForestBuilder<CodeAddress>) -> Vec<NodeId> {
        let mut nodes = vec![NodeId::ROOT];
        for stack in (1..self.forest.node_count()).map(NodeId::new) {
            nodes.push(match self.forest.label(stack) {
                OUTSIDE => NodeId::ROOT,
                call => contexts.child(nodes[self.forest.parent(stack).index()], call),
            });
        }
        nodes
    }

    /// The frames in the binary's code, with repeats, and whether each follows a call.
    pub fn frames(&self) -> impl Iterator<Item = (CodeAddress, bool)> {
        let calls = (1..self.forest.node_count()).map(|stack| self.forest.label(NodeId::new(stack)));
        let true_frames = calls.filter(|&call| call != OUTSIDE).map(|call| (call, true));
        true_frames.chain(self.false_frames.iter().map(|&frame| (frame, false)))
    }

    /// The stack of these return addresses, innermost first, and whether outer ones had to be left out.
    pub fn of(&mut self, callers: &[CodeAddress]) -> (NodeId, bool) {
        let shared =
            self.latest.iter().zip(callers.iter().rev()).take_while(|(known, caller)| known.0 == **caller).count();
        self.latest.truncate(shared);
        let (mut stack, mut was_cut) =
            self.latest.last().map_or((NodeId::ROOT, false), |&(_, stack, was_cut)| (stack, was_cut));
        for &caller in callers.iter().rev().skip(shared) {
            let outer = stack;
            stack = self.push(outer, caller);
            // Nothing is lost beyond the outermost frame, which a runtime such as Go's makes up without a call.
            was_cut = caller != OUTSIDE
                && !self.latest.is_empty()
                && (was_cut || stack == NodeId::ROOT || self.forest.parent(stack) != outer);
            self.latest.push((caller, stack, was_cut));
        }
        (stack, was_cut)
    }

    /// The stack that a call makes of `stack`, given the address that it will return to.
    #[inline]
    pub fn push(&mut self, stack: NodeId, return_address: CodeAddress) -> NodeId {
        let key = pair(stack, return_address.0);
        self.pushed.get_mut(key).copied().unwrap_or_else(|| {
            let pushed = self.check_and_push(stack, return_address);
            self.pushed.insert(key, pushed);
            pushed
        })
    }

    #[cold]
    fn check_and_push(&mut self, stack: NodeId, return_address: CodeAddress) -> NodeId {
        let Some(call) = call_before(self.code, return_address, self.is_patched) else {
            if self.code.span_at(return_address).is_none() {
                return self.forest.child(stack, OUTSIDE);
            }
            self.false_frames.insert(return_address);
            return NodeId::ROOT;
        };
        let is_credible = stack == NodeId::ROOT
            || self.reachability(self.forest.label(stack), call.address) != Reachability::Impossible;
        self.forest.child(if is_credible { stack } else { NodeId::ROOT }, call.address)
    }

    /// How the innermost recorded frame relates to the sampled instruction, when no branch record tells.
    /// `may_skip` says whether the walk can have missed the caller.
    pub fn judge_innermost(
        &mut self,
        return_address: CodeAddress,
        leaf: CodeAddress,
        may_skip: bool,
    ) -> InnermostFrame {
        let key = (return_address, self.code.span_at(leaf), may_skip);
        if let Some(&known) = self.innermost.get(&key) {
            return known;
        }
        let code = self.code;
        let call = call_before(code, return_address, self.is_patched);
        let verdict = call.map_or(InnermostFrame::Caller, |call| match self.reachability(call.address, leaf) {
            Reachability::Direct => InnermostFrame::Caller,
            // Where the walk skips the true caller, only a direct call proves that this is the one.
            Reachability::Possible if !may_skip => InnermostFrame::Caller,
            _ if let Some(skipped) = only_call(code, call.target, leaf) => InnermostFrame::CallersCaller(skipped.end()),
            _ => InnermostFrame::Unrelated,
        });
        self.innermost.insert(key, verdict);
        verdict
    }

    /// Whether the call that returns to `return_address` can lead to `destination` with no further call.
    pub fn reachability_from(&mut self, return_address: CodeAddress, destination: CodeAddress) -> Reachability {
        let key = (return_address, self.code.span_at(destination));
        if let Some(&known) = self.reachabilities.get(&key) {
            return known;
        }
        let call = call_before(self.code, return_address, self.is_patched);
        let reachability = call.map_or(Reachability::Possible, |call| self.reachability(call.address, destination));
        self.reachabilities.insert(key, reachability);
        reachability
    }

    fn reachability(&mut self, site: CodeAddress, destination: CodeAddress) -> Reachability {
        if self.is_patched { Reachability::Possible } else { self.tail_jumps.reachability(site, destination) }
    }

    /// Whether `address` is the start of the function around `inside`.
    #[inline]
    pub fn is_entry_of(&self, address: CodeAddress, inside: CodeAddress) -> bool {
        self.code.span_at(inside).is_some_and(|span| self.code.span_range(span).start == address)
    }

    /// Whether two return addresses are of one call, which a patch may have shortened.
    #[inline]
    pub fn is_same_return(&self, first: CodeAddress, second: CodeAddress) -> bool {
        let call = |return_address| call_before(self.code, return_address, true).map(|call| call.address);
        first == second || (self.is_patched && call(first).is_some_and(|first| Some(first) == call(second)))
    }
}
