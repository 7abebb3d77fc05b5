//! What each kind of record means to the serial part of reading.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Error;

use super::attribute::field;
use super::deferred::Joiner;
use super::fields::{Fields, word};
use super::metadata::{ListedBuildId, Metadata};
use super::records::{HEADER_SIZE, Record, kind};
use super::schedule::{Pass, SampleEntry, Samples, Schedule};
use super::{sample, spe};
use crate::recording::Overview;
use crate::recording::timeline::Fallback;

const SIZE_OVERFLOWED: &str = "A compressed record is too long for its size field, a fault of \
    `perf record -z` that came with perf 6.16; record again without `-z`.";

pub(super) struct Dispatcher {
    pub metadata: Metadata,
    pub schedule: Schedule,
    pub findings: Findings,
    pub error: Option<Error>,
    spe: spe::Tracker,
    deferred: Joiner,
    wanted_pid: Option<u32>,
    /// The greatest time so far. Without timestamps, it counts records.
    latest: u64,
    has_samples: bool,
}

#[derive(Default)]
pub(super) struct Findings {
    /// Samples that belong to no known event, or are too short to tell.
    pub unattributed_samples: u64,
    pub cut_short: bool,
    pub is_damaged: bool,
    /// The damage is a compressed record that is too long for its 16-bit size.
    pub size_overflowed: bool,
    /// The number of records of which `perf record -z` wrote only the start.
    pub unflushed_records: u64,
    has_trace: bool,
    trace_losses: spe::Losses,
    lost_in_buffers: u64,
    lost_by_events: u64,
}

/// What the framer is to do about a record.
pub(super) enum Next {
    Record,
    Sample {
        event: u32,
        time: u64,
    },
    /// A payload follows that the record's size does not include.
    Skip(u64),
    /// A payload with samples follows, which the record's size does not include.
    Trace(spe::Origin, u64),
    /// This part of the record is compressed records.
    Expand(Range<usize>),
    /// The record's size is wrong, so the next one cannot be found.
    Damaged,
}

impl Dispatcher {
    pub fn new(metadata: Metadata, pass: Pass, wanted_pid: Option<u32>) -> Self {
        let mut schedule = Schedule::new(pass);
        metadata.build_ids.iter().for_each(|listed| schedule.add_build_id(listed));
        let findings = Findings::default();
        let mut dispatcher = Self {
            metadata,
            schedule,
            findings,
            error: None,
            spe: spe::Tracker::default(),
            deferred: Joiner::default(),
            wanted_pid,
            latest: 0,
            has_samples: false,
        };
        dispatcher.choose_fallback();
        dispatcher
    }

    #[inline]
    pub fn dispatch(&mut self, record: &Record<'_>) -> Next {
        if record.kind != kind::SAMPLE {
            return self.dispatch_other(record).unwrap_or(Next::Record);
        }
        self.has_samples = true;
        self.locate_sample(record).unwrap_or_else(|| {
            self.findings.unattributed_samples += 1;
            Next::Record
        })
    }

    #[inline]
    fn locate_sample(&mut self, record: &Record<'_>) -> Option<Next> {
        let (events, body) = (&self.metadata.events, record.body);
        let event = events.of_sample(body)?;
        let time = if events.have_times() { events.all()[event].sample_time(body)? } else { self.next_tick() };
        self.latest = self.latest.max(time);
        if events.all()[event].defers_user_frames()
            && let Some(decoded) = sample::decode_alone(record, &events.all()[event], time, &mut Vec::new())
            && let Some(cookie) = decoded.cookie
        {
            let entry = SampleEntry { offset: 0, event: event as u32, time };
            self.schedule.may_forget = false;
            self.deferred.add_sample(cookie, entry, record, &mut self.schedule);
            return Some(Next::Record);
        }
        Some(Next::Sample { event: event as u32, time })
    }

    fn next_tick(&self) -> u64 {
        self.latest.saturating_add(1)
    }

    /// Unknown and malformed records are passed over.
    fn dispatch_other(&mut self, record: &Record<'_>) -> Option<Next> {
        /// This flag marks samples that a filter dropped on purpose.
        const MISC_LOST_TO_FILTER: u16 = 1 << 15;
        let mut fields = Fields(record.body);
        if matches!(record.kind, kind::FORK | kind::EXIT) {
            self.note_thread(record);
        }
        match record.kind {
            kind::MMAP
            | kind::MMAP2
            | kind::COMM
            | kind::FORK
            | kind::ITRACE_START
            | kind::SWITCH
            | kind::SWITCH_CPU_WIDE => {
                let events = &self.metadata.events;
                let change = record.change().or_else(|| self.spe.change(record, events))?;
                let time =
                    if events.have_times() { events.trailing(record.body, field::TIME)? } else { self.next_tick() };
                self.latest = self.latest.max(time);
                self.schedule.add_change(time, change);
            }
            kind::CALLCHAIN_DEFERRED => self.deferred.add_chain(record, &mut self.schedule)?,
            kind::FINISHED_ROUND => self.schedule.finish_round(self.latest),
            kind::LOST => {
                self.findings.lost_in_buffers = self.findings.lost_in_buffers.saturating_add(word(record.body, 1)?);
            }
            kind::LOST_SAMPLES if record.misc & MISC_LOST_TO_FILTER == 0 => {
                self.findings.lost_by_events = self.findings.lost_by_events.saturating_add(fields.u64()?);
            }
            kind::AUX => self.findings.trace_losses.add(word(record.body, 2)?),
            kind::ATTRIBUTE => {
                let attribute = fields.bytes(word(record.body, 0)? >> 32)?;
                if let Err(error) = Arc::make_mut(&mut self.metadata.events).add(attribute, fields.0) {
                    self.error = Some(error);
                }
                self.choose_fallback();
            }
            // An event cannot be renamed once workers may have seen it.
            kind::EVENT_UPDATE if !self.has_samples => self.metadata.update_event(fields)?,
            kind::FEATURE if !self.has_samples => self.metadata.add_feature(fields.u64()?, fields.0),
            kind::BUILD_ID => self.schedule.add_build_id(&ListedBuildId::parse(record)?),
            kind::TRACING_DATA => return Some(Next::Skip(fields.u32()?.into())),
            kind::TIME_CONV => self.spe.clock = spe::Clock::parse(record.body),
            kind::AUXTRACE_INFO if !self.has_samples => {
                self.schedule.may_forget = false;
                self.spe.describe(record.body, Arc::make_mut(&mut self.metadata.events))?;
            }
            kind::AUXTRACE => {
                let length = fields.u64()?;
                let origin = self.spe.origin(record.body, &self.metadata.events, self.latest);
                self.findings.has_trace |= origin.is_none();
                self.has_samples |= origin.is_some();
                let origin = origin.filter(|_| length > 0 && self.schedule.accepts_traces());
                return Some(origin.map_or(Next::Skip(length), |origin| Next::Trace(origin, length)));
            }
            kind::COMPRESSED => return Some(Next::Expand(HEADER_SIZE..record.size())),
            kind::COMPRESSED2 => {
                let part = record.compressed_part();
                self.findings.size_overflowed |= part.is_none();
                return Some(part.map_or(Next::Damaged, Next::Expand));
            }
            _ => {}
        }
        None
    }

    fn note_thread(&mut self, record: &Record<'_>) -> Option<()> {
        let events = &self.metadata.events;
        let time = if events.have_times() { events.trailing(record.body, field::TIME)? } else { self.latest };
        self.schedule.exits.note(record, time)
    }

    fn choose_fallback(&mut self) {
        if self.metadata.events.all().iter().any(|event| !event.has(field::TID)) {
            self.schedule.set_fallback(Fallback::to(self.wanted_pid));
        }
    }

    pub fn hold(&mut self, samples: Samples) {
        if !self.metadata.events.have_times() {
            self.schedule.settle(self.latest);
        }
        self.schedule.hold(samples);
    }

    /// At the end of the input, all samples that were held back are released.
    pub fn finish(&mut self) {
        self.deferred.flush(&mut self.schedule);
        self.schedule.settle(u64::MAX);
    }

    /// Fills in what an overview says beyond events and samples.
    pub fn report(&self, overview: &mut Overview) {
        let findings = &self.findings;
        overview.architecture = self.metadata.architecture.clone();
        overview.cut_short = findings.cut_short || findings.is_damaged;
        // Since perf 6.1, what was lost in the buffers is reported once more at the end, by event.
        overview.lost_samples =
            findings.lost_in_buffers.max(findings.lost_by_events).saturating_add(findings.unflushed_records);
        findings.trace_losses.report(overview);

        let mut events = self.metadata.events.all().iter().zip(&overview.events);
        let lacks_user_frames = events.any(|(event, info)| info.chosen && event.lacks_user_frames());
        let notes = [
            (findings.is_damaged, "A record is damaged; what follows it in its file could not be read."),
            (findings.size_overflowed, SIZE_OVERFLOWED),
            (
                findings.has_trace,
                "The recording holds a hardware trace other than Arm SPE, which is not decoded; \
                 `perf inject --itrace=i1000il --strip` turns a branch trace into samples.",
            ),
            (
                self.schedule.late_changes > 0,
                "Some records came through the pipe so far out of order that samples may lack their mappings; \
                 save the recording to a file and pass that.",
            ),
            (
                lacks_user_frames,
                "The call stacks hold no frames of user code, as with `--call-graph lbr`; \
                 record with `--call-graph fp` or `dwarf` for calling contexts.",
            ),
        ];
        overview.notes.extend(notes.into_iter().filter(|note| note.0).map(|note| note.1.to_owned()));
        if self.deferred.unjoined_samples > 0 {
            let count = self.deferred.unjoined_samples;
            overview.notes.push(format!("Samples whose deferred user frames were not found: {count}."));
        }
    }
}
