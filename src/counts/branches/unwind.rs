//! Virtual unwinding: gives each step of a sample the call stack that it ran under.
//!
//! The recorded stack belongs to the newest branch. Going back in time, undoing a call pops a frame and
//! undoing a return pushes one:
//!
//! ```text
//! recorded stack: main > foo            runs under
//! newest   bar returns to foo           main > foo
//!          foo calls bar                main > foo > bar
//! oldest   main calls foo               main > foo
//! ```
//!
//! The recorded stack is not taken on trust. A frame-pointer walk skips the caller of a function that has no
//! frame (yet), gives junk in code without frame pointers, and is often [taken later](super::late_stack) than the
//! branches. But the calls that the branches show to be still open are certain. They form the top of the stack, and
//! the recorded frames go below them as far as the code allows each to have led to the next.

use super::late_stack::{LateStacks, StackViews};
use super::steps::{Call, StepId};
use crate::binary::{Binary, CodeAddress};
use crate::collections::NodeId;
use crate::counts::placement::{Window, translate_frames};
use crate::counts::stacks::frame_pointers::FrameState;
use crate::counts::stacks::{InnermostFrame, Stacks};
use crate::recording::RuntimeAddress;

const OUTSIDE: CodeAddress = CodeAddress::OUTSIDE;

/// The call stack of one sample, as recorded.
#[derive(Clone, Copy)]
pub struct RecordedStack<'s> {
    /// The sampled instruction, then return addresses.
    pub frames: &'s [RuntimeAddress],
    /// The target of the newest branch.
    pub position: CodeAddress,
    pub windows: &'s [Window],
    /// The walk followed unwind tables, which never skip a caller.
    pub is_exact: bool,
}

pub struct Unwinder<'b, 'a> {
    pub stacks: Stacks<'b, 'a>,
    late: LateStacks<'b, 'a>,
    /// The *events*, which are the steps that call, return or follow a gap. Only they change the stack.
    events: Vec<StepId>,
    /// The stack of the newest steps, and then two stacks for each event: its own, and that of the steps just older
    /// than it.
    stack_at: Vec<NodeId>,
    /// Calls whose return has been undone, but not yet the call.
    returned: Vec<CodeAddress>,
    /// Calls that had not returned when the history ends, innermost first.
    open: Vec<Call>,
    /// The recorded frames. Consecutive frames in other objects are merged into one.
    frames: Vec<CodeAddress>,
    /// The return addresses that we believe, innermost first.
    callers: Vec<CodeAddress>,
    /// The address at which each frame that the branches show resumes, innermost first.
    known: Vec<CodeAddress>,
}

impl<'b, 'a> Unwinder<'b, 'a> {
    pub fn new(binary: &'b Binary<'a>) -> Self {
        Self {
            stacks: Stacks::new(binary),
            late: LateStacks::new(binary),
            events: Vec::new(),
            stack_at: Vec::new(),
            returned: Vec::new(),
            open: Vec::new(),
            frames: Vec::new(),
            callers: Vec::new(),
            known: Vec::new(),
        }
    }

    /// Calls `visit` with each step and its stack. Returns whether the recorded stack was broken.
    #[inline]
    pub fn unwind(
        &mut self,
        steps: &[StepId],
        calls: &[Call],
        recorded: RecordedStack<'_>,
        mut visit: impl FnMut(NodeId, StepId),
    ) -> bool {
        let is_event = |step: StepId| usize::from(step.has(StepId::CALL | StepId::RETURN | StepId::GAP));
        // Which steps are events is unpredictable, so this loop and the last have no branches.
        self.events.resize(steps.len(), StepId::default());
        let mut count = 0;
        for &step in steps {
            self.events[count] = step;
            count += is_event(step);
        }
        self.events.truncate(count);

        self.stack_at.clear();
        let mut end = self.find_open_calls(0, calls, true);
        let is_broken = self.reconcile(recorded, steps, calls);
        let (mut stack, was_cut) = self.stacks.of(&self.callers);
        self.stack_at.push(stack);
        for event in 0..count {
            if event == end {
                end = self.find_open_calls(event, calls, false);
                self.callers.clear();
                self.callers.extend(self.open.iter().map(|call| call.return_address));
                stack = self.stacks.of(&self.callers).0;
            }
            let step = self.events[event];
            let older = undo(&mut self.stacks, stack, step, calls);
            self.stack_at.extend([stack, older]);
            stack = older;
        }

        let mut passed = 0;
        for &step in steps {
            visit(self.stack_at[2 * passed + is_event(step)], step);
            passed += is_event(step);
        }
        is_broken || was_cut
    }

    /// Fills `open` for the unbroken history that starts at event `first`, and returns where that ends.
    fn find_open_calls(&mut self, first: usize, calls: &[Call], is_newest: bool) -> usize {
        self.returned.clear();
        self.open.clear();
        for (event, &step) in self.events.iter().enumerate().skip(first) {
            let call = calls[step.index()];
            if step.has(StepId::GAP) && (event > first || is_newest) {
                return event;
            } else if step.has(StepId::RETURN) {
                self.returned.push(call.site);
            } else if step.has(StepId::CALL) {
                match self.returned.last() {
                    None => self.open.push(call),
                    Some(&site) if site == call.site => _ = self.returned.pop(),
                    // The PLT jumps into the binary without making a frame.
                    Some(_) if call.site == OUTSIDE => {}
                    // A longjmp, an exception or a switch of stacks.
                    Some(_) => return event,
                }
            }
        }
        self.events.len()
    }

    /// Fills `callers` from the open calls and the recorded frames. Returns whether those lacked frames.
    fn reconcile(&mut self, recorded: RecordedStack<'_>, steps: &[StepId], calls: &[Call]) -> bool {
        translate_frames(recorded.windows, recorded.frames, &mut self.frames);
        let leaf = self.frames.first().copied().unwrap_or(recorded.position);
        let is_prompt = self.follow_prompt_walk(leaf, recorded);
        if !is_prompt {
            self.follow_late_walk(recorded, steps, calls);
        }

        let frame_pointers = &mut self.late.distances.frame_pointers;
        if self.frames.len() < 2 && leaf != OUTSIDE {
            return self.frames.is_empty() || !frame_pointers.is_between_frames(leaf);
        }
        // A walk is complete, however late it was taken, if every function on it keeps a frame pointer.
        !is_prompt
            && !recorded.is_exact
            && (frame_pointers.state(leaf) == FrameState::Repurposed
                || self.open.iter().any(|call| frame_pointers.state(call.site) != FrameState::Framed))
    }

    /// Handles a walk that can have begun at `leaf` before another branch was taken. Returns whether this is such a
    /// walk, in which case `callers` is filled.
    fn follow_prompt_walk(&mut self, leaf: CodeAddress, recorded: RecordedStack<'_>) -> bool {
        let (code, position) = (self.stacks.code, recorded.position);
        let runs_into_leaf = || {
            let mut run = code.instructions_from(position).unwrap_or_default().iter();
            run.find(|it| it.end() > leaf || it.flow.always_branches()).is_some_and(|it| it.end() > leaf)
        };
        if leaf != position && !(position < leaf && runs_into_leaf()) {
            return false;
        }

        self.callers.clear();
        let mut rest = self.frames.get(1..).unwrap_or_default();
        for call in &self.open {
            let is_innermost = self.callers.is_empty() && !recorded.is_exact;
            // On entry to a function that calls itself, the skipped frame may look like the next one.
            let is_skipped = || is_innermost && call.site != OUTSIDE && self.stacks.is_entry_of(leaf, call.site);
            match rest.split_first() {
                Some((&frame, outer)) if self.stacks.is_same_return(frame, call.return_address) && !is_skipped() => {
                    rest = outer
                }
                // Not a call from outside but a jump, as from the PLT.
                Some(_) if call.site == OUTSIDE => continue,
                None if call.site == OUTSIDE => {}
                _ if is_innermost && leaf != OUTSIDE && self.late.distances.frame_pointers.may_skip_caller(leaf) => {}
                _ => return false,
            }
            self.callers.push(call.return_address);
        }
        if let Some(&frame) = rest.first().filter(|_| self.callers.is_empty()) {
            let may_skip = !recorded.is_exact
                && code.span_at(leaf).is_some()
                && self.late.distances.frame_pointers.may_skip_caller(leaf);
            match self.stacks.judge_innermost(frame, leaf, may_skip) {
                InnermostFrame::Caller => {}
                InnermostFrame::CallersCaller(return_address) => self.callers.push(return_address),
                InnermostFrame::Unrelated => rest = &[],
            }
        }
        self.callers.extend_from_slice(rest);
        true
    }

    /// Fills `callers` from a walk that began at some later time.
    #[inline(never)]
    fn follow_late_walk(&mut self, recorded: RecordedStack<'_>, steps: &[StepId], calls: &[Call]) {
        // The PLT jumps into the binary right after a call, and makes no frame.
        let is_through_plt = |call: &Call| {
            let is_call_at = |step: StepId, site| step.has(StepId::CALL) && calls[step.index()].site == site;
            call.site != OUTSIDE
                && steps.windows(2).any(|pair| is_call_at(pair[0], OUTSIDE) && is_call_at(pair[1], call.site))
        };
        self.callers.clear();
        for (index, call) in self.open.iter().enumerate() {
            if call.site != OUTSIDE || !self.open.get(index + 1).is_some_and(is_through_plt) {
                self.callers.push(call.return_address);
            }
        }
        let position = self.stacks.code.span_at(recorded.position).map_or(OUTSIDE, |_| recorded.position);
        if self.callers.last().unwrap_or(&position) == &OUTSIDE {
            // No context reaches across another object's frame.
            return;
        }
        self.known.clear();
        self.known.push(position);
        self.known.extend(self.callers.iter().filter(|&&caller| caller != OUTSIDE));
        let views = StackViews { known: &self.known, frames: &self.frames, is_exact: recorded.is_exact };
        self.late.add_callers(views, &mut self.stacks, &mut self.callers);
    }
}

/// The stack that held before the branch of `step` was taken.
#[inline]
pub fn undo(stacks: &mut Stacks<'_, '_>, stack: NodeId, step: StepId, calls: &[Call]) -> NodeId {
    let call = calls[step.index()];
    if step.has(StepId::RETURN) {
        stacks.push(stack, call.return_address)
    } else if step.has(StepId::CALL) && stacks.forest.label(stack) == call.site {
        stacks.forest.parent(stack)
    } else {
        stack
    }
}
