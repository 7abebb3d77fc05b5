//! The straight runs of code that led to sampled branches, which Arm SPE gives by the previous branch's target.
//!
//! Each time that a conditional branch is not taken, it lies in exactly one run that ends in a taken branch. So it is
//! seen in two independent ways, as a sample of its own and in such a run, and each counts for half.

use foldhash::HashMap;

use crate::binary::{Code, CodeAddress, Flow};
use crate::collections::add_saturating;
use crate::counts::placement::{Window, translate};
use crate::recording::Sample;

#[derive(Default)]
pub struct SpeRuns {
    /// For each run, given by its first and last instruction, the events to credit to each untaken branch in it.
    events: HashMap<[CodeAddress; 2], u64>,
}

impl SpeRuns {
    /// Notes the run of a sample at `leaf`, and returns how many of its `events` go to `leaf` itself.
    #[inline]
    pub fn note(
        &mut self,
        code: &Code<'_>,
        sample: &Sample<'_>,
        leaf: CodeAddress,
        windows: &[Window],
        events: u64,
    ) -> u64 {
        let start = sample.run_start.map(|start| translate(windows, start.get()));
        let Some(start) = start.filter(|&start| start <= leaf) else { return events };
        if sample.sampled_branch.is_some() {
            add_saturating(self.events.entry([start, leaf]).or_default(), events.div_ceil(2));
        } else if code.instruction_at(leaf).is_some_and(|instruction| instruction.flow == Flow::Conditional) {
            return events / 2;
        }
        events
    }

    /// The branches that were not taken, with their events. A run that the code does not allow has none.
    pub fn untaken_branches(self, code: &Code<'_>) -> impl Iterator<Item = (CodeAddress, u64)> {
        self.events.into_iter().flat_map(move |([first, last], events)| {
            let branches =
                move || code.instructions_in(first..last).filter(|instruction| instruction.flow.can_branch());
            let can_run = code.instruction_at(first).is_some() && branches().all(|it| it.flow == Flow::Conditional);
            can_run.then(branches).into_iter().flatten().map(move |branch| (branch.address, events))
        })
    }
}
