//! Samples without a branch history: the events that passed at each sampled instruction, per call stack.
//!
//! Each instruction is counted as a range of its own, so these counts add up like any others. They say where time went,
//! and [`crate::flow`] turns their sum into how often code ran.

mod spe_runs;

use foldhash::HashMap;

use super::model::{Edge, EdgeCount, RawCounts};
use super::placement::{Identity, Window, translate, translate_frames};
use super::scale::events_of;
use super::stacks::frame_pointers::{FramePointers, FrameState};
use super::stacks::{InnermostFrame, Stacks};
use crate::binary::CodeAddress;
use crate::collections::{Groups, NodeId, add_saturating};
use crate::recording::{RuntimeAddress, Sample};
use spe_runs::SpeRuns;

const OUTSIDE: CodeAddress = CodeAddress::OUTSIDE;

/// How a sample relates to a file.
pub(super) enum SampleMatch {
    Outside,
    /// No instruction starts at its address.
    Mismatch,
    Inside {
        has_broken_stack: bool,
    },
}

/// What is known of the calls that led to a sample.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SampleStack {
    Whole(NodeId),
    /// All calls are known but the innermost. The count goes under [`RawCounts::NO_STACK`] below these.
    AboveCaller(NodeId),
    /// The walk skipped the caller, which was itself called from another object, as `main` is.
    AboveOutermost,
}

const UNKNOWN: SampleStack = SampleStack::AboveCaller(NodeId::ROOT);

/// Counts one thread's timer samples in one file.
pub(super) struct TimerCounter<'b, 'a> {
    pub stacks: Stacks<'b, 'a>,
    is_patched: bool,
    /// By sampled address: the instruction there, `OUTSIDE` for a mismatch, or `None` outside the binary's code.
    instructions: HashMap<CodeAddress, Option<CodeAddress>>,
    frame_pointers: FramePointers<'b, 'a>,
    events: HashMap<(SampleStack, Edge), u64>,
    runs: SpeRuns,
    /// The return addresses of the current sample, innermost first.
    callers: Vec<CodeAddress>,
}

impl<'b, 'a> TimerCounter<'b, 'a> {
    pub fn new(identity: &'b Identity<'b, 'a>) -> Self {
        let binary = identity.binary;
        Self {
            stacks: Stacks::new(binary),
            is_patched: binary.kind.is_patched(),
            instructions: HashMap::default(),
            frame_pointers: FramePointers::new(binary),
            events: HashMap::default(),
            runs: SpeRuns::default(),
            callers: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty() && self.stacks.forest.node_count() == 1
    }

    /// The distinct sampled addresses in the binary's code.
    pub fn addresses(&self) -> impl Iterator<Item = CodeAddress> {
        self.instructions.iter().filter(|(_, instruction)| instruction.is_some()).map(|(&address, _)| address)
    }

    /// `frames` is the call stack, if one is to be used: the sampled instruction, then return addresses.
    pub fn count(&mut self, sample: &Sample<'_>, frames: Option<&[RuntimeAddress]>, windows: &[Window]) -> SampleMatch {
        let address = translate(windows, sample.ip.get());
        let (code, is_patched) = (self.stacks.code, self.is_patched);
        let find = || {
            code.span_at(address)?;
            let instruction = code.instruction_around(address).map(|instruction| instruction.address);
            Some(instruction.filter(|&start| is_patched || start == address).unwrap_or(OUTSIDE))
        };
        let leaf = match *self.instructions.entry(address).or_insert_with(find) {
            None => {
                // The time was spent in another object, but the stack still shows that the calls leading there ran.
                let callers = frames.and_then(|frames| frames.get(1..)).unwrap_or_default();
                translate_frames(windows, callers, &mut self.callers);
                if self.callers.iter().any(|&caller| caller != OUTSIDE) {
                    self.stacks.of(&self.callers);
                }
                return SampleMatch::Outside;
            }
            Some(OUTSIDE) => return SampleMatch::Mismatch,
            Some(leaf) => leaf,
        };

        let is_exact = sample.stack_copy.is_some() && !is_patched;
        let (stack, has_broken_stack) =
            frames.map_or((UNKNOWN, false), |frames| self.stack_of(leaf, frames, windows, is_exact));
        let events = events_of(sample);
        let own_events = self.runs.note(code, sample, leaf, windows, events);
        if own_events > 0 {
            add_saturating(
                self.events.entry((stack, Edge::Range { first: leaf, last: leaf })).or_default(),
                own_events,
            );
        }
        if let Some(branch) = sample.sampled_branch {
            let edge = Edge::Branch { from: leaf, to: translate(windows, branch.to.get()) };
            add_saturating(self.events.entry((stack, edge)).or_default(), events);
        }
        SampleMatch::Inside { has_broken_stack }
    }

    /// The stack that `leaf` ran under, and whether the recorded one is broken.
    fn stack_of(
        &mut self,
        leaf: CodeAddress,
        frames: &[RuntimeAddress],
        windows: &[Window],
        is_exact: bool,
    ) -> (SampleStack, bool) {
        let [walked_from, callers @ ..] = frames else { return (UNKNOWN, true) };
        let walked_from = translate(windows, walked_from.get());
        // A precise event's address is older than the walk of the stack.
        if walked_from != leaf && self.stacks.code.span_at(walked_from) != self.stacks.code.span_at(leaf) {
            return (UNKNOWN, false);
        }
        translate_frames(windows, callers, &mut self.callers);
        let Some(&innermost) = self.callers.first() else {
            return (UNKNOWN, is_exact || !self.frame_pointers.is_between_frames(walked_from));
        };
        // Unwind tables, unlike frame pointers, never skip a caller.
        match (!is_exact).then(|| self.frame_pointers.state(walked_from)) {
            None => {}
            Some(FrameState::Repurposed) => return (UNKNOWN, true),
            // The walk began at the caller's frame, if that has one.
            Some(FrameState::Frameless) if self.frame_pointers.state(innermost) != FrameState::Framed => {
                return (UNKNOWN, true);
            }
            Some(FrameState::Frameless) if innermost == OUTSIDE => return (SampleStack::AboveOutermost, false),
            Some(FrameState::Frameless) => match self.stacks.judge_innermost(innermost, leaf, true) {
                InnermostFrame::CallersCaller(skipped) if self.frame_pointers.state(skipped) == FrameState::Framed => {
                    self.callers.insert(0, skipped)
                }
                _ => return (SampleStack::AboveCaller(self.stacks.of(&self.callers).0), false),
            },
            Some(FrameState::Framed) => {
                let may_skip = self.frame_pointers.may_skip_caller(walked_from);
                match self.stacks.judge_innermost(innermost, walked_from, may_skip) {
                    InnermostFrame::Caller => {}
                    InnermostFrame::CallersCaller(skipped) => self.callers.insert(0, skipped),
                    InnermostFrame::Unrelated => return (UNKNOWN, false),
                }
            }
        }
        let (stack, was_cut) = self.stacks.of(&self.callers);
        (SampleStack::Whole(stack), was_cut)
    }

    pub fn into_raw(mut self) -> RawCounts {
        for (branch, events) in self.runs.untaken_branches(self.stacks.code) {
            add_saturating(
                self.events.entry((UNKNOWN, Edge::Range { first: branch, last: branch })).or_default(),
                events,
            );
        }
        let mut raw = RawCounts::default();
        let contexts = self.stacks.contexts(&mut raw.stacks);
        let mut numbers = HashMap::default();
        let mut edge_counts = Vec::with_capacity(self.events.len());
        for ((stack, edge), count) in self.events {
            let edge = *numbers.entry(edge).or_insert_with(|| {
                raw.edges.push(edge);
                raw.edges.len() as u32 - 1
            });
            let context = match stack {
                SampleStack::Whole(stack) => contexts[stack.index()],
                SampleStack::AboveOutermost => {
                    let outside = raw.stacks.child(NodeId::ROOT, OUTSIDE);
                    raw.stacks.child(outside, RawCounts::NO_STACK)
                }
                SampleStack::AboveCaller(stack) => raw.stacks.child(contexts[stack.index()], RawCounts::NO_STACK),
            };
            edge_counts.push((context.index(), EdgeCount { edge, count }));
        }
        raw.by_stack = Groups::collect(raw.stacks.node_count(), edge_counts.iter().copied());
        raw
    }
}
