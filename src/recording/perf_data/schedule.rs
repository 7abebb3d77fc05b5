//! Holds samples back until the mappings of their time are known.
//!
//! perf writes one CPU's buffer after another, so records are out of time order, but only so far: none is older
//! than the newest record of the round before last. Changes wait in a queue and are applied in time order; samples
//! are never sorted, only held.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::metadata::ListedBuildId;
use super::spe;
use crate::recording::input::{BLOCK_SIZE, Block};
use crate::recording::timeline::{Change, Fallback, Timeline, TimelineBuilder};

/// How many bytes may be held. A file can be read again if that was too few; a pipe cannot.
const FILE_WINDOW: usize = 8 << 20;
const PIPE_WINDOW: usize = 64 << 20;

pub(super) enum Pass {
    /// Through a pipe: a change that comes late holds from then on.
    Only,
    /// Through a file: a change that comes late turns this pass into `MappingsOnly`.
    Hopeful,
    MappingsOnly,
    Second(Timeline),
}

/// What a worker decodes in one go.
pub(super) enum Samples {
    Records(Block, Vec<SampleEntry>),
    Trace(spe::Buffer),
}

impl Samples {
    /// The memory that they keep in use.
    fn size(&self) -> usize {
        match self {
            Self::Records(..) => BLOCK_SIZE,
            Self::Trace(buffer) => size_of::<Self>() + buffer.bytes.len(),
        }
    }

    fn latest(&self) -> Option<u64> {
        match self {
            Self::Records(_, entries) => entries.iter().map(|entry| entry.time).max(),
            Self::Trace(buffer) => Some(buffer.latest()),
        }
    }
}

pub(super) struct SampleEntry {
    pub offset: u32,
    pub event: u32,
    pub time: u64,
}

pub(super) struct Schedule {
    pass: Pass,
    builder: TimelineBuilder,
    /// All changes, in file order, with their times.
    changes: Vec<(u64, Change)>,
    /// Those not yet applied: time and index.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    /// A build id has come after changes that may need it were applied.
    must_reapply: bool,
    /// Each with the time of its newest sample.
    held: VecDeque<(Samples, u64)>,
    held_size: usize,
    latest_of_last_round: u64,
    /// No record still to come should be older than this.
    settled: u64,
    /// The time of the newest sample that was let go.
    released: Option<u64>,
    pub late_changes: u64,
}

impl Schedule {
    pub fn new(pass: Pass) -> Self {
        Self {
            pass,
            builder: TimelineBuilder::default(),
            changes: Vec::new(),
            queue: BinaryHeap::new(),
            must_reapply: false,
            held: VecDeque::new(),
            held_size: 0,
            latest_of_last_round: 0,
            settled: 0,
            released: None,
            late_changes: 0,
        }
    }

    pub fn set_fallback(&mut self, fallback: Fallback) {
        self.builder.fallback = fallback;
    }

    pub fn add_change(&mut self, mut time: u64, change: Change) {
        match (&self.pass, self.released.filter(|&released| time < released)) {
            (Pass::Second(_), _) => return,
            (Pass::Only, Some(released)) => {
                self.late_changes += 1;
                time = released;
            }
            (_, Some(_)) => self.give_up(),
            (_, None) => {}
        }
        self.queue.push(Reverse((time, self.changes.len())));
        self.changes.push((time, change));
    }

    pub fn add_build_id(&mut self, listed: &ListedBuildId) {
        if self.builder.add_build_id(&listed.name, listed.in_kernel, listed.id) && self.released.is_some() {
            match self.pass {
                Pass::Only => self.must_reapply = true,
                Pass::Hopeful => self.give_up(),
                Pass::MappingsOnly | Pass::Second(_) => {}
            }
        }
    }

    fn give_up(&mut self) {
        self.pass = Pass::MappingsOnly;
        self.held.clear();
        self.held_size = 0;
    }

    /// Whether this pass decodes traces. Reading a file twice costs less than finding a trace's times serially.
    pub fn accepts_traces(&mut self) -> bool {
        if matches!(self.pass, Pass::Hopeful) {
            self.give_up();
        }
        !matches!(self.pass, Pass::MappingsOnly)
    }

    /// `latest` is the time of the newest record so far.
    pub fn finish_round(&mut self, latest: u64) {
        self.settle(self.latest_of_last_round);
        self.latest_of_last_round = latest;
    }

    pub fn settle(&mut self, time: u64) {
        self.settled = self.settled.max(time);
    }

    pub fn hold(&mut self, samples: Samples) {
        let latest = match (&self.pass, &samples) {
            (Pass::MappingsOnly, _) => None,
            (Pass::Second(_), Samples::Trace(_)) => Some(0),
            _ => samples.latest(),
        };
        if let Some(latest) = latest {
            self.held_size += samples.size();
            self.held.push_back((samples, latest));
        }
    }

    /// The oldest held samples, if they need wait no longer, with a timeline that covers them.
    pub fn release(&mut self) -> Option<(Samples, Timeline)> {
        let may_go = |latest| match self.pass {
            Pass::Second(_) => true,
            Pass::Only => latest <= self.settled || self.held_size > PIPE_WINDOW,
            Pass::Hopeful | Pass::MappingsOnly => latest <= self.settled || self.held_size > FILE_WINDOW,
        };
        let (samples, latest) = self.held.pop_front_if(|&mut (_, latest)| may_go(latest))?;
        self.held_size -= samples.size();
        if let Pass::Second(timeline) = &self.pass {
            return Some((samples, timeline.clone()));
        }
        let time = latest.max(self.released.unwrap_or(0));
        self.released = Some(time);
        Some((samples, self.timeline_until(time)))
    }

    /// The whole timeline, if this pass did not deliver the samples.
    pub fn timeline_for_second_pass(&mut self) -> Option<Timeline> {
        self.must_reapply = true;
        matches!(self.pass, Pass::MappingsOnly).then(|| self.timeline_until(u64::MAX))
    }

    fn timeline_until(&mut self, limit: u64) -> Timeline {
        if std::mem::take(&mut self.must_reapply) {
            self.builder.timeline = Timeline::default();
            self.queue = self.changes.iter().enumerate().map(|(index, &(time, _))| Reverse((time, index))).collect();
        }
        while let Some(&Reverse((time, index))) = self.queue.peek().filter(|next| next.0.0 <= limit) {
            self.queue.pop();
            self.builder.apply(time, &self.changes[index].1);
        }
        self.builder.timeline.clone()
    }
}
