//! Holds samples back until the mappings of their time are known.
//!
//! perf writes one CPU's buffer after another, so records are out of time order, but only so far: none is older
//! than the newest record of the round before last. Changes wait in a queue and are applied in time order; samples
//! are never sorted, only held. In a long recording, what no sample can need any more is forgotten.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use super::exits::Exits;
use super::metadata::ListedBuildId;
use super::spe;
use crate::recording::input::{BLOCK_SIZE, Block};
use crate::recording::timeline::{Change, Fallback, Timeline, TimelineBuilder};

/// How many bytes may be held. A file can be read again if that was too few; a pipe cannot.
const FILE_WINDOW: usize = 8 << 20;
const PIPE_WINDOW: usize = 64 << 20;

/// Old mappings are dropped once in each epoch, which is at least this many changes long. The latest epoch is always
/// kept.
const CHANGES_PER_EPOCH: usize = 1 << 15;

pub(super) enum Pass {
    /// The one pass through a pipe. A mapping record that comes after its samples were decoded applies only to later
    /// ones.
    Only,
    /// The first pass through a file. If a mapping record comes after its samples were decoded, the pass goes on as
    /// `MappingsOnly`, and a second pass decodes the samples again.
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
    /// The bytes of memory that these samples keep in use.
    fn size(&self) -> usize {
        match self {
            Self::Records(..) => BLOCK_SIZE,
            Self::Trace(buffer) => size_of::<Self>() + buffer.bytes.len(),
        }
    }

    fn times(&self) -> Option<RangeInclusive<u64>> {
        match self {
            Self::Records(_, entries) => {
                let times = entries.iter().map(|entry| entry.time);
                Some(times.clone().min()?..=times.max()?)
            }
            Self::Trace(buffer) => Some(0..=buffer.latest()),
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
    /// The changes not yet applied, by time and number in the file.
    queue: BTreeMap<(u64, u64), Change>,
    change_count: u64,
    /// The changes applied in this epoch. During the first epoch these are all of them, so a pass that switches to
    /// `MappingsOnly` can go on without starting over.
    applied: Vec<((u64, u64), Change)>,
    /// The time at which this epoch began, unless it is the first.
    epoch_start: Option<u64>,
    /// The timeline does not cover samples that are older.
    horizon: u64,
    /// Whether old mappings may be dropped. It is false if samples can come arbitrarily late, as in traces and with
    /// deferred frames.
    pub may_forget: bool,
    pub exits: Exits,
    held: VecDeque<(Samples, RangeInclusive<u64>)>,
    held_size: usize,
    latest_of_last_round: u64,
    /// No record still to come should be older than this.
    settled: u64,
    /// The time of the newest sample that was released for decoding.
    released: Option<u64>,
    pub late_changes: u64,
}

impl Schedule {
    pub fn new(pass: Pass) -> Self {
        Self {
            pass,
            builder: TimelineBuilder::default(),
            queue: BTreeMap::new(),
            change_count: 0,
            applied: Vec::new(),
            epoch_start: None,
            horizon: 0,
            may_forget: true,
            exits: Exits::default(),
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
        if !self.needs_pass_for_mappings() {
            self.change_count += 1;
            self.queue.insert((time, self.change_count), change);
        }
    }

    pub fn add_build_id(&mut self, listed: &ListedBuildId) {
        if self.builder.add_build_id(&listed.name, listed.in_kernel, listed.id) && self.released.is_some() {
            match self.pass {
                Pass::Only => self.builder.identify_mapped(&listed.name, listed.in_kernel, listed.id),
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
        let times = match (&self.pass, &samples) {
            (Pass::MappingsOnly, _) => None,
            (Pass::Second(_), Samples::Trace(_)) => Some(0..=0),
            _ => samples.times(),
        };
        let Some(times) = times else { return };
        match (&self.pass, *times.start() < self.horizon) {
            (Pass::Hopeful, true) => return self.give_up(),
            (_, is_late) => self.late_changes += u64::from(is_late),
        }
        self.held_size += samples.size();
        self.held.push_back((samples, times));
    }

    /// The oldest held samples, if they need wait no longer, with a timeline that covers them.
    pub fn release(&mut self) -> Option<(Samples, Timeline)> {
        let may_go = |latest| match self.pass {
            Pass::Second(_) => true,
            Pass::Only => latest <= self.settled || self.held_size > PIPE_WINDOW,
            Pass::Hopeful | Pass::MappingsOnly => latest <= self.settled || self.held_size > FILE_WINDOW,
        };
        let (samples, times) = self.held.pop_front_if(|(_, times)| may_go(*times.end()))?;
        self.held_size -= samples.size();
        if let Pass::Second(timeline) = &self.pass {
            return Some((samples, timeline.clone()));
        }
        let time = self.released.unwrap_or(0).max(*times.end());
        self.released = Some(time);
        while let Some(next) = self.queue.first_entry().filter(|next| next.key().0 <= time) {
            self.builder.apply(next.key().0, next.get());
            self.applied.push(next.remove_entry());
        }
        let timeline = self.builder.timeline.clone();
        // Dropping old mappings visits the whole timeline, so it is done only after as many changes as the timeline has
        // entries.
        if self.applied.len() > CHANGES_PER_EPOCH.max(timeline.size()) {
            self.end_epoch(time);
        }
        Some((samples, timeline))
    }

    fn end_epoch(&mut self, time: u64) {
        self.applied.clear();
        if let Some(start) = self.epoch_start.replace(time).filter(|_| self.may_forget) {
            let needed = self.held.iter().map(|(_, times)| *times.start()).fold(start, u64::min);
            self.horizon = self.horizon.max(needed);
            self.builder.forget_before(self.horizon, &self.exits.take_before(self.horizon));
        }
    }

    /// Whether this pass neither delivered the samples nor kept all changes.
    pub fn needs_pass_for_mappings(&self) -> bool {
        matches!(self.pass, Pass::MappingsOnly) && self.epoch_start.is_some()
    }

    /// The whole timeline, if this pass did not deliver the samples.
    pub fn timeline_for_second_pass(&mut self) -> Option<Timeline> {
        matches!(self.pass, Pass::MappingsOnly).then(|| {
            self.builder.timeline = Timeline::default();
            self.queue.extend(self.applied.drain(..));
            std::mem::take(&mut self.queue)
                .into_iter()
                .for_each(|((time, _), change)| self.builder.apply(time, &change));
            self.builder.timeline.clone()
        })
    }
}
