//! One thread's counts of the samples in one file.

use std::num::NonZeroU64;
use std::sync::Arc;

use foldhash::HashSet;

use crate::binary::CodeAddress;
use crate::collections::{Groups, NodeId, Table, add_saturating};
use crate::counts::Edge;
use crate::counts::branches::steps::{StepId, Steps};
use crate::counts::branches::unwind::{RecordedStack, Unwinder, undo};
use crate::counts::model::{EdgeCount, RawCounts};
use crate::counts::placement::{Identity, Window, translate};
use crate::counts::scale::{Periods, Scale, events_of};
use crate::counts::stacks::pair;
use crate::counts::timer::{SampleMatch, TimerCounter};
use crate::recording::{BranchEntry, Object, RuntimeAddress, Sample};

pub struct FileCounts<'b, 'a> {
    pub unverified: Option<Arc<Object>>,
    is_patched: bool,
    steps: Steps<'b, 'a>,
    unwinder: Unwinder<'b, 'a>,
    /// The steps of the current sample.
    history: Vec<StepId>,
    /// The count of each step, from the samples that have no call stack.
    stackless: Vec<u64>,
    /// The count of each pair of a stack and a step, which are packed into one key.
    under_stacks: Table<u64, u64>,
    pub timer: TimerCounter<'b, 'a>,
    pub matching: u64,
    pub mismatched: u64,
    pub broken_stacks: u64,
    pub exact: u64,
    /// The sampling periods of the matching samples.
    pub periods: Periods,
    pub loads: HashSet<(Arc<Object>, u64)>,
}

impl<'b, 'a> FileCounts<'b, 'a> {
    pub fn new(identity: &'b Identity<'b, 'a>, unverified: Option<Arc<Object>>) -> Self {
        let binary = identity.binary;
        Self {
            unverified,
            is_patched: binary.kind.is_patched(),
            steps: Steps::new(binary),
            unwinder: Unwinder::new(binary),
            history: Vec::new(),
            stackless: Vec::new(),
            under_stacks: Table::default(),
            timer: TimerCounter::new(identity),
            matching: 0,
            mismatched: 0,
            broken_stacks: 0,
            exact: 0,
            periods: Periods::default(),
            loads: HashSet::default(),
        }
    }

    /// Counts a sample with branches, and returns whether it touches this file. `entries` are its branches without
    /// those of the kernel.
    #[inline]
    pub fn count(
        &mut self,
        sample: &Sample<'_>,
        entries: &[BranchEntry],
        frames: Option<&[RuntimeAddress]>,
        windows: &[Window],
    ) -> bool {
        let weight = sample.weight;
        let flags = self.steps.identify(entries, windows, &mut self.history);
        if !flags.has(StepId::INSIDE) {
            return false;
        }
        // An occasional branch that the code lacks is hardware noise, and costs only the ranges next to it.
        let steps_with = |flag| self.history.iter().filter(|step| step.has(flag)).count();
        if flags.has(StepId::MISMATCH) && 4 * steps_with(StepId::MISMATCH) > steps_with(StepId::INSIDE) {
            add_saturating(&mut self.mismatched, weight);
            return true;
        }
        self.note_match(sample);

        let events = events_of(sample);
        let Some(frames) = frames else {
            self.stackless.resize(self.steps.steps.len(), 0);
            self.history.iter().for_each(|step| add_saturating(&mut self.stackless[step.index()], events));
            return true;
        };
        let is_exact = sample.stack_copy.is_some() && !self.is_patched;
        let recorded = RecordedStack { frames, position: translate(windows, entries[0].to.get()), windows, is_exact };
        let is_broken = self.unwinder.unwind(&self.history, &self.steps.calls, recorded, |stack, step| {
            let key = pair(stack, step.0);
            match self.under_stacks.get_mut(key) {
                Some(count) => add_saturating(count, events),
                None => self.under_stacks.insert(key, events),
            }
        });
        add_saturating(&mut self.broken_stacks, u64::from(is_broken) * weight);
        true
    }

    /// Counts a sample without branches, and returns whether it lies in this file.
    pub fn count_instruction(
        &mut self,
        sample: &Sample<'_>,
        frames: Option<&[RuntimeAddress]>,
        windows: &[Window],
    ) -> bool {
        match self.timer.count(sample, frames, windows) {
            SampleMatch::Outside => return false,
            SampleMatch::Mismatch => add_saturating(&mut self.mismatched, sample.weight),
            SampleMatch::Inside { has_broken_stack } => {
                self.note_match(sample);
                add_saturating(&mut self.exact, u64::from(sample.is_exact) * sample.weight);
                add_saturating(&mut self.broken_stacks, u64::from(has_broken_stack) * sample.weight);
            }
        }
        true
    }

    #[inline]
    fn note_match(&mut self, sample: &Sample<'_>) {
        add_saturating(&mut self.matching, sample.weight);
        self.periods = self.periods.plus(Periods::of(sample));
    }

    /// `scale` is that of the file's samples in all threads.
    pub fn into_raw(self, scale: Option<Scale>) -> RawCounts {
        let scale = scale.filter(|_| self.periods.are_known());
        if !self.timer.is_empty() {
            return RawCounts { scale, ..self.timer.into_raw() };
        }
        let unit = scale.map_or(NonZeroU64::MIN, |scale| scale.unit);
        let mut raw = RawCounts { scale, ..RawCounts::default() };
        let mut stacks = self.unwinder.stacks;

        // Unwinding has undone every step already, so doing that again below makes no new stack.
        let contexts = stacks.contexts(&mut raw.stacks);
        // Each step has two slots here, for the edge numbers of its range and of its branch.
        let mut numbers = vec![u32::MAX; 2 * self.steps.steps.len()];
        let mut edge_counts = Vec::with_capacity(2 * (self.under_stacks.len() + self.stackless.len()));
        let mut add = |raw: &mut RawCounts, context: NodeId, slot: usize, edge: Option<Edge>, count: u64| {
            let Some(edge) = edge else { return };
            if numbers[slot] == u32::MAX {
                numbers[slot] = raw.edges.len() as u32;
                raw.edges.push(edge);
            }
            edge_counts.push((context, numbers[slot], count / unit));
        };

        for (index, (step, &count)) in
            self.steps.steps.iter().zip(&self.stackless).enumerate().filter(|(_, (_, count))| **count > 0)
        {
            let context = raw.stacks.child(NodeId::ROOT, RawCounts::NO_STACK);
            add(&mut raw, context, 2 * index, step.range, count);
            add(&mut raw, context, 2 * index + 1, step.branch, count);
        }
        for (key, count) in self.under_stacks.iter() {
            let (stack, id) = (NodeId::new((key >> 32) as usize), StepId(key as u32));
            let step = self.steps.steps[id.index()];
            add(&mut raw, contexts[stack.index()], 2 * id.index(), step.range, count);
            // A branch belongs to the context of its source.
            let context = match step.branch {
                Some(Edge::Branch { from: CodeAddress::OUTSIDE, .. }) => NodeId::ROOT,
                _ => contexts[undo(&mut stacks, stack, id, &self.steps.calls).index()],
            };
            add(&mut raw, context, 2 * id.index() + 1, step.branch, count);
        }
        let by_context = edge_counts.iter().map(|&(context, edge, count)| (context.index(), EdgeCount { edge, count }));
        raw.by_stack = Groups::collect(raw.stacks.node_count(), by_context);
        raw
    }
}
