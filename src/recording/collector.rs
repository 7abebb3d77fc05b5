//! Routes decoded samples to sinks, accounts for the others, and chooses the event.
//!
//! Which event is best among those that have samples is known only at the end. So each event has its own sink,
//! and the losers' are dropped: one pass is enough, even on a pipe.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::event::{Suitability, UNNAMED};
use super::{AddressSpace, EventInfo, Overview, ReadOptions, Sample, SampleSink};
use crate::error::RecordingError;

pub(super) struct Request<'a, S> {
    pub options: ReadOptions<'a>,
    /// Return the sinks of all events, not only of the chosen ones.
    pub every_event: bool,
    pub new_sink: &'a (dyn Fn() -> S + Sync),
}

/// One worker's share of the results.
pub(super) struct Collector<'a, S> {
    request: &'a Request<'a, S>,
    tallies: Vec<Tally<S>>,
    /// The best of the declared events that this worker has had samples of.
    best: Option<Suitability>,
    malformed: u64,
}

struct Tally<S> {
    /// The event's index in the header of a perf.data. Script text has no header: what an event's samples hold
    /// shows only as they come, so no event is given up early.
    declared_at: Option<usize>,
    info: EventInfo,
    /// Samples of the wanted processes.
    in_scope: u64,
    is_candidate: bool,
    sinks: Vec<S>,
}

impl<'a, S: SampleSink> Collector<'a, S> {
    pub fn new(request: &'a Request<'a, S>) -> Self {
        Self { request, tallies: Vec::new(), best: None, malformed: 0 }
    }

    pub fn event_count(&self) -> usize {
        self.tallies.len()
    }

    /// Events are numbered from 0 in the order of these calls.
    pub fn add_event(&mut self, info: EventInfo, declared_at: Option<usize>) {
        self.tallies.push(Tally {
            declared_at,
            is_candidate: self.request.every_event || info.suitability(self.request.options.event).is_some(),
            info,
            in_scope: 0,
            sinks: Vec::new(),
        });
    }

    pub fn event_mut(&mut self, event: usize) -> &mut EventInfo {
        &mut self.tallies[event].info
    }

    pub fn wants_process(&self, pid: Option<u32>) -> bool {
        pid.zip(self.request.options.pid).is_none_or(|(pid, wanted)| pid == wanted)
    }

    pub fn count_malformed(&mut self, weight: u64) {
        self.malformed = self.malformed.saturating_add(weight);
    }

    pub fn count_other_process(&mut self, event: usize, weight: u64) {
        let info = self.event_mut(event);
        info.samples = info.samples.saturating_add(weight);
    }

    #[inline]
    pub fn deliver(&mut self, event: usize, sample: &Sample<'_>, space: &AddressSpace) {
        if self.tallies[event].in_scope == 0 {
            self.compete(event);
        }
        let tally = &mut self.tallies[event];
        tally.info.samples = tally.info.samples.saturating_add(sample.weight);
        tally.in_scope = tally.in_scope.saturating_add(sample.weight);
        if tally.is_candidate {
            if tally.sinks.is_empty() {
                tally.sinks.push((self.request.new_sink)());
            }
            tally.sinks[0].sample(sample, space);
        }
    }

    /// Once `event` is known to have samples, the samples of lower-ranked events need not be processed.
    #[cold]
    fn compete(&mut self, event: usize) {
        let wanted = self.request.options.event;
        let suitability = self.tallies[event].info.suitability(wanted);
        if self.request.every_event || self.tallies[event].declared_at.is_none() || suitability <= self.best {
            return;
        }
        self.best = suitability;
        for tally in self.tallies.iter_mut().filter(|tally| tally.is_candidate) {
            if tally.info.suitability(wanted) < self.best {
                tally.is_candidate = false;
                tally.sinks.clear();
            }
        }
    }
}

impl<S> Tally<S> {
    fn absorb(&mut self, other: Self) {
        self.info.samples = self.info.samples.saturating_add(other.info.samples);
        self.info.has_branch_stacks |= other.info.has_branch_stacks;
        self.info.has_call_stacks |= other.info.has_call_stacks;
        self.in_scope = self.in_scope.saturating_add(other.in_scope);
        self.sinks.extend(other.sinks);
    }
}

/// Adds up the workers' results, and fills in all that an overview says about events and samples.
pub(super) fn finish<'a, S: SampleSink + 'a>(
    request: &Request<'_, S>,
    collectors: impl IntoIterator<Item = Collector<'a, S>>,
) -> Result<(Vec<S>, Overview)> {
    let mut overview = Overview::default();
    let mut merged: BTreeMap<_, Tally<S>> = BTreeMap::new();
    for collector in collectors {
        overview.malformed_samples = overview.malformed_samples.saturating_add(collector.malformed);
        for tally in collector.tallies {
            let key = (tally.declared_at, tally.info.name.clone());
            match merged.get_mut(&key) {
                Some(sum) => sum.absorb(tally),
                None => drop(merged.insert(key, tally)),
            }
        }
    }
    let wanted = request.options.event;
    check_wanted_event(wanted, merged.values().map(|tally| &tally.info))?;
    let rank = |tally: &Tally<S>| Some((tally.in_scope > 0, tally.info.suitability(wanted)?));
    let best = merged.values().filter_map(rank).max().map(|(_, suitability)| suitability);

    let mut sinks = Vec::new();
    overview.samples = overview.malformed_samples;
    for Tally { mut info, in_scope, sinks: event_sinks, .. } in merged.into_values() {
        info.chosen = best.is_some() && info.suitability(wanted) == best;
        overview.samples = overview.samples.saturating_add(info.samples);
        overview.other_process_samples = overview.other_process_samples.saturating_add(info.samples - in_scope);
        if info.chosen {
            overview.kind = (info.name != UNNAMED).then_some(info.kind);
        } else {
            overview.other_event_samples = overview.other_event_samples.saturating_add(in_scope);
        }
        if info.chosen || request.every_event {
            sinks.extend(event_sinks);
        }
        overview.events.push(info);
    }
    Ok((sinks, overview))
}

/// Fails if the user asked for an event that is not among `events`.
pub(super) fn check_wanted_event<'a>(
    wanted: Option<&str>,
    events: impl Iterator<Item = &'a EventInfo> + Clone,
) -> Result<()> {
    let Some(wanted) = wanted else { return Ok(()) };
    if events.clone().any(|event| event.suitability(Some(wanted)).is_some()) {
        return Ok(());
    }
    let usable = events.filter(|event| event.suitability(None).is_some() && event.name != UNNAMED);
    let names: Vec<&str> = usable.map(|event| event.name.as_str()).collect();
    if names.is_empty() {
        bail!(RecordingError::EventsUnnamed);
    }
    bail!(RecordingError::NoSuchEvent {
        wanted: wanted.to_owned(),
        recorded: names.iter().map(ToString::to_string).collect()
    })
}
