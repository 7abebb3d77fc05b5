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
//! frame (yet), gives junk in code without frame pointers, and may be taken later than the branches. But the
//! calls that the branches show to be still open are certain. They form the top of the stack, and the recorded
//! frames go below them as far as the code allows each to have led to the next.

use super::placement::{Window, translate_frames};
use super::stacks::{Innermost, Stacks};
use super::steps::{Link, StepId};
use crate::binary::{Binary, CodeAddress};
use crate::collections::NodeId;
use crate::recording::RuntimeAddress;

const OUTSIDE: CodeAddress = CodeAddress::OUTSIDE;

/// The call stack of one sample, as recorded.
#[derive(Clone, Copy)]
pub(super) struct Recorded<'s> {
    /// The sampled instruction, then return addresses.
    pub frames: &'s [RuntimeAddress],
    /// The target of the newest branch.
    pub position: CodeAddress,
    pub windows: &'s [Window],
}

pub(super) struct Unwinder<'b, 'a> {
    pub stacks: Stacks<'b, 'a>,
    /// The steps that call, return or follow a gap.
    events: Vec<StepId>,
    /// The stack before the first event, then for each event its own and that of the older steps.
    stack_at: Vec<NodeId>,
    /// Calls whose return has been undone, but not yet the call.
    returned: Vec<CodeAddress>,
    /// Calls that had not returned when the history ends, innermost first.
    open: Vec<Link>,
    /// The recorded frames, with each run of outside ones made one.
    frames: Vec<CodeAddress>,
    /// The return addresses that we believe, innermost first.
    callers: Vec<CodeAddress>,
}

impl<'b, 'a> Unwinder<'b, 'a> {
    pub fn new(binary: &'b Binary<'a>) -> Self {
        Self {
            stacks: Stacks::new(binary),
            events: Vec::new(),
            stack_at: Vec::new(),
            returned: Vec::new(),
            open: Vec::new(),
            frames: Vec::new(),
            callers: Vec::new(),
        }
    }

    /// Calls `visit` with each step and its stack. Returns whether the recorded stack was broken.
    #[inline]
    pub fn unwind(
        &mut self,
        steps: &[StepId],
        links: &[Link],
        recorded: Recorded<'_>,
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
        let mut end = self.find_open_calls(0, links, true);
        let is_broken = self.reconcile(recorded);
        let (mut stack, was_cut) = self.stacks.of(&self.callers);
        self.stack_at.push(stack);
        for event in 0..count {
            if event == end {
                end = self.find_open_calls(event, links, false);
                self.callers.clear();
                self.callers.extend(self.open.iter().map(|call| call.return_address));
                stack = self.stacks.of(&self.callers).0;
            }
            let step = self.events[event];
            let older = self.stacks.undo(stack, step, links);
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
    fn find_open_calls(&mut self, first: usize, links: &[Link], is_newest: bool) -> usize {
        self.returned.clear();
        self.open.clear();
        for (event, &step) in self.events.iter().enumerate().skip(first) {
            let link = links[step.index()];
            if step.has(StepId::GAP) && (event > first || is_newest) {
                return event;
            } else if step.has(StepId::RETURN) {
                self.returned.push(link.site);
            } else if step.has(StepId::CALL) {
                match self.returned.last() {
                    None => self.open.push(link),
                    Some(&site) if site == link.site => _ = self.returned.pop(),
                    // The PLT jumps into the binary without making a frame.
                    Some(_) if link.site == OUTSIDE => {}
                    // A longjmp, an exception or a switch of stacks.
                    Some(_) => return event,
                }
            }
        }
        self.events.len()
    }

    /// Fills `callers` from the open calls and the recorded frames. Returns whether those lacked frames.
    fn reconcile(&mut self, recorded: Recorded<'_>) -> bool {
        translate_frames(recorded.windows, recorded.frames, &mut self.frames);
        let (&leaf, mut rest) = self.frames.split_first().unwrap_or((&recorded.position, &[]));

        let code = self.stacks.code;
        let (mut top, mut excused) = (leaf, 1);
        if leaf != recorded.position && code.span_at(leaf) != code.span_at(recorded.position) {
            // The program went on between the last branch record and the walk of the stack.
            top = recorded.position;
            let function = code.span_at(top);
            let called_from =
                rest.iter().position(|frame| code.span_at(CodeAddress(frame.0.wrapping_sub(1))) == function);
            let returned_to = self.open.iter().position(|call| code.span_at(call.site) == code.span_at(leaf));
            match (returned_to, called_from) {
                (Some(call), _) => excused += call + 1,
                (None, Some(frame)) => rest = &rest[frame + 1..],
                (None, None) => (rest, excused) = (&[], usize::MAX),
            }
        }

        self.callers.clear();
        let mut missing = 0;
        for call in &self.open {
            match rest.split_first() {
                Some((&frame, outer))
                    if frame == call.return_address || self.stacks.is_patched_return(frame, call.site) =>
                {
                    rest = outer
                }
                // Not a call from outside but a jump, as from the PLT.
                Some(_) if call.site == OUTSIDE => continue,
                _ => missing += usize::from(call.site != OUTSIDE),
            }
            self.callers.push(call.return_address);
        }
        if let Some(&frame) = rest.first().filter(|_| self.callers.is_empty()) {
            match self.stacks.judge_innermost(frame, top) {
                Innermost::Caller => {}
                Innermost::CallersCaller(return_address) => self.callers.push(return_address),
                Innermost::Unrelated => rest = &[],
            }
        }
        self.callers.extend_from_slice(rest);
        missing > excused || (self.frames.len() < 2 && leaf != OUTSIDE)
    }
}
