//! Puts the lines of a chunk together into samples.

use std::mem;

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use foldhash::HashMap;

use super::branches;
use super::columns::Columns;
use super::file_offsets::OffsetRepair;
use super::framer::Chunk;
use super::line::{Frame, Line};
use crate::error::RecordingError;
use crate::recording::collector::{Collector, Request};
use crate::recording::event::{MAX_EVENTS, UNNAMED};
use crate::recording::timeline::Viewer;
use crate::recording::{BranchEntry, EventInfo, Overview, RuntimeAddress, Sample, SampleSink};

pub(super) struct Decoder<'a, S> {
    collector: Collector<'a, S>,
    events: HashMap<Vec<u8>, usize>,
    stack: Vec<RuntimeAddress>,
    branches: Vec<BranchEntry>,
    repair: OffsetRepair,
    pub findings: Findings,
}

/// The lines of a sample so far.
#[derive(Default)]
struct Pending<'t> {
    count: Option<u64>,
    columns: Option<Columns<'t>>,
    frames: Vec<Frame<'t>>,
    /// Whether `frames` are known to be a call stack, rather than one sample each.
    is_stack: bool,
}

impl<'a, S: SampleSink> Decoder<'a, S> {
    pub fn new(request: &'a Request<'a, S>) -> Self {
        Self {
            collector: Collector::new(request),
            events: HashMap::default(),
            stack: Vec::new(),
            branches: Vec::new(),
            repair: OffsetRepair::default(),
            findings: Findings::default(),
        }
    }

    pub fn into_collector(self) -> Collector<'a, S> {
        self.collector
    }

    pub fn decode(&mut self, chunk: Chunk) -> Result<()> {
        let text = &*chunk.text;
        let mut viewer = Viewer::new(&chunk.timeline);
        let mut pending = Pending::default();
        let mut start = 0;
        while start < text.len() {
            let (line, length) = Line::parse(&text[start..]);
            let time = chunk.position + start as u64;
            start += length + 1;
            let is_unterminated = start > text.len();

            let ends_previous = match line {
                Line::Blank | Line::Remark | Line::Count(_) | Line::Columns(..) => true,
                Line::Address(_) => pending.columns.is_some_and(|columns| columns.ip.is_some()),
                Line::Frame(_) | Line::Branches(_) | Line::DamagedBranches | Line::SymbolicBranches | Line::Unknown => {
                    false
                }
            };
            if ends_previous {
                self.finish_without_branches(&mut pending, &mut viewer, time)?;
            }
            let mut entries = None;
            match line {
                Line::Blank | Line::Remark => {}
                Line::Count(count) => pending.count = Some(count),
                Line::Frame(frame) => pending.add_frame(frame, true),
                Line::Address(frame) => pending.add_frame(frame, pending.columns.is_some()),
                Line::Columns(columns, branches) => (pending.columns, entries) = (Some(columns), branches),
                Line::Branches(branches) => {
                    pending.is_stack |=
                        !pending.frames.is_empty() || pending.columns.is_some_and(|own| own.ip.is_none());
                    entries = Some(branches);
                }
                Line::DamagedBranches => {
                    self.collector.count_malformed(mem::take(&mut pending).count.unwrap_or(1));
                    self.findings.cut_short |= is_unterminated;
                }
                Line::SymbolicBranches => self.findings.has_symbolic_branches = true,
                Line::Unknown => self.findings.unknown_lines += 1,
            }
            if let Some(entries) = entries {
                self.parse_branches(entries, is_unterminated);
                self.finish(&mut pending, &mut viewer, time)?;
            }
        }
        // perf ends a call stack with its branches or with an empty line.
        self.findings.ends_in_stack |= chunk.is_last && pending.is_stack;
        self.finish_without_branches(&mut pending, &mut viewer, chunk.position + text.len() as u64)
    }

    fn parse_branches(&mut self, mut entries: &[u8], is_unterminated: bool) {
        if is_unterminated && let Some(last) = entries.rfind(" 0x") {
            // If the others have flags and the last entry has none, its target may have lost digits.
            let has_flags = |text: &[u8]| ["/P", "/M", "/-"].iter().any(|flag| text.contains_str(flag));
            if has_flags(&entries[..last]) && !has_flags(&entries[last..]) {
                entries = &entries[..last];
                self.findings.cut_short = true;
            }
        }
        let rest = branches::parse(entries, &mut self.branches);
        self.findings.damaged_histories += u64::from(!rest.is_empty() && rest.contains_str("/0x"));
    }

    /// `next` is the position of the line after the sample, which may be a mapping that the sample must not see.
    #[inline]
    fn finish_without_branches(&mut self, pending: &mut Pending<'_>, viewer: &mut Viewer<'_>, next: u64) -> Result<()> {
        let time = next.saturating_sub(1);
        if pending.is_stack || pending.columns.is_some() {
            return self.finish(pending, viewer, time);
        }
        for index in 0..pending.frames.len() {
            let columns = Some(Columns { ip: Some(pending.frames[index].address), ..Columns::default() });
            self.finish(&mut Pending { count: pending.count.take(), columns, ..Pending::default() }, viewer, time)?;
        }
        pending.frames.clear();
        Ok(())
    }

    /// Delivers the pending sample with `self.branches`, and clears both.
    fn finish(&mut self, pending: &mut Pending<'_>, viewer: &mut Viewer<'_>, time: u64) -> Result<()> {
        let columns = pending.columns.take().unwrap_or_default();
        let weight = pending.count.take().unwrap_or(1);
        let has_call_stack = mem::take(&mut pending.is_stack);
        let event = self.event(columns.event.unwrap_or(UNNAMED.as_bytes()))?;
        let info = self.collector.event_mut(event);
        info.has_branch_stacks |= !self.branches.is_empty();
        info.has_call_stacks |= has_call_stack;

        let view = viewer.view(columns.task, time);
        if !self.collector.wants_process(view.pid) {
            self.findings.may_have_dropped_threads |= columns.task_may_be_thread;
            self.collector.count_other_process(event, weight);
        } else if pending.frames.len().max(self.branches.len()) > super::MAX_FRAMES {
            self.collector.count_malformed(weight);
        } else if weight > 0 {
            self.stack.clear();
            self.stack.extend(pending.frames.iter().map(|frame| RuntimeAddress::new(frame.address)));
            let kernel_depth = self.stack.iter().take_while(|frame| frame.get() >> 63 == 1).count();
            let (frames, user_stack) = (&pending.frames[kernel_depth..], &mut self.stack[kernel_depth..]);
            self.findings.had_file_offsets |= self.repair.apply(frames, user_stack, &self.branches, &view.space, time);

            let ip = self.stack.first().copied().unwrap_or(RuntimeAddress::new(columns.ip.unwrap_or(0)));
            let (kernel_stack, user_stack) = self.stack.split_at(kernel_depth);
            let sample = Sample {
                time,
                ip,
                weight,
                period: columns.period.unwrap_or(0),
                has_call_stack,
                kernel_stack,
                user_stack,
                branches: &self.branches,
                ..Sample::default()
            };
            self.collector.deliver(event, &sample, &view.space);
        }
        pending.frames.clear();
        self.branches.clear();
        Ok(())
    }

    fn event(&mut self, name: &[u8]) -> Result<usize> {
        if let Some(&event) = self.events.get(name) {
            return Ok(event);
        }
        let event = self.events.len();
        ensure!(event < MAX_EVENTS, RecordingError::TooManyEventNames { limit: MAX_EVENTS });
        self.collector.add_event(EventInfo::named(String::from_utf8_lossy(name).into_owned()), None);
        self.events.insert(name.to_vec(), event);
        Ok(event)
    }
}

impl<'t> Pending<'t> {
    #[inline]
    fn add_frame(&mut self, frame: Frame<'t>, is_stack: bool) {
        self.is_stack |= is_stack;
        // perf repeats a frame for each function that is inlined there, innermost first.
        if self.frames.last().is_some_and(|last| last.address == frame.address && last.details.ends_with(b"(inlined)"))
        {
            self.frames.pop();
        }
        if !RuntimeAddress::new(frame.address).is_context_marker() {
            self.frames.push(frame);
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Findings {
    pub unknown_lines: u64,
    pub has_symbolic_branches: bool,
    damaged_histories: u64,
    cut_short: bool,
    ends_in_stack: bool,
    had_file_offsets: bool,
    may_have_dropped_threads: bool,
}

impl Findings {
    pub fn merge(self, other: Self) -> Self {
        Self {
            unknown_lines: self.unknown_lines + other.unknown_lines,
            has_symbolic_branches: self.has_symbolic_branches | other.has_symbolic_branches,
            damaged_histories: self.damaged_histories + other.damaged_histories,
            cut_short: self.cut_short | other.cut_short,
            ends_in_stack: self.ends_in_stack | other.ends_in_stack,
            had_file_offsets: self.had_file_offsets | other.had_file_offsets,
            may_have_dropped_threads: self.may_have_dropped_threads | other.may_have_dropped_threads,
        }
    }

    pub fn report(self, overview: &mut Overview) {
        // Editors drop the empty line at the end of a file. If no branches are expected, the last sample is complete
        // without it.
        let has_branches = overview.events.iter().any(|event| event.has_branch_stacks);
        overview.cut_short = self.cut_short || (self.ends_in_stack && has_branches);
        if self.damaged_histories > 0 {
            let count = self.damaged_histories;
            overview.notes.push(format!("Samples whose branches were read only up to a damaged entry: {count}."));
        }
        if self.had_file_offsets {
            overview.notes.push(
                "This version of `perf script` prints stack frames as file offsets, which were turned back into \
                 addresses; the perf.data file gives exact stacks."
                    .into(),
            );
        }
        if self.may_have_dropped_threads {
            overview.notes.push(
                "The text has one id per sample, which was taken for the process's; if it is the thread's, \
                 print both with `perf script -F +pid`."
                    .into(),
            );
        }
    }
}
