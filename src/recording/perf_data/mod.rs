//! The perf.data format, as files, pipes and `--threads` directories.

mod attribute;
mod deferred;
mod dispatch;
mod exits;
mod fields;
mod framer;
mod header;
mod metadata;
mod records;
mod sample;
mod schedule;
mod spe;

use std::path::Path;

use anyhow::{Result, ensure};

use self::attribute::Events;
use self::framer::{Chunk, RecordFramer};
use self::schedule::{Pass, Samples};
use super::collector::{self, Collector, Request};
use super::timeline::Viewer;
use super::{Overview, SampleSink, pipeline};
use crate::error::RecordingError;

pub(super) fn read<S: SampleSink>(path: &Path, request: &Request<'_, S>) -> Result<(Vec<S>, Overview)> {
    let recording = header::open(path)?;
    let events = recording.metadata.events.all();
    if !events.is_empty() {
        collector::check_wanted_event(request.options.event, events.iter().map(|event| &event.info))?;
    }
    let read_once = |pass, progress| {
        let mut framer = RecordFramer::new(recording.metadata.clone(), pass, request.options.pid);
        let new_worker = || (Collector::new(request), spe::Findings::default());
        let workers = pipeline::run(&recording.input, &mut framer, progress, new_worker, decode)?;
        anyhow::Ok((framer, workers))
    };

    let first_pass = match recording.input.block_count() {
        None => Pass::Only,
        // Each file of the directory covers the whole recording, so the mappings are known only when all files have
        // been read.
        Some(_) if recording.is_directory => Pass::MappingsOnly,
        Some(_) => Pass::Hopeful,
    };
    let progress = request.options.progress;
    let (mut framer, mut workers) = read_once(first_pass, progress.filter(|_| !recording.is_directory))?;
    if framer.dispatcher.schedule.needs_pass_for_mappings() {
        drop(framer);
        (framer, workers) = read_once(Pass::MappingsOnly, None)?;
    }
    if let Some(timeline) = framer.dispatcher.schedule.timeline_for_second_pass() {
        workers.clear();
        (framer, workers) = read_once(Pass::Second(timeline), progress.filter(|_| recording.is_directory))?;
    }

    let mut rest = Collector::new(request);
    declare_events(&mut rest, &framer.dispatcher.metadata.events);
    rest.count_malformed(framer.dispatcher.findings.unattributed_samples);
    let mut findings = spe::Findings::default();
    workers.iter().for_each(|(_, own)| findings.add(own));
    let collectors = workers.into_iter().map(|(collector, _)| collector);
    let (sinks, mut overview) = collector::finish(request, collectors.chain([rest]))?;
    ensure!(
        overview.samples > 0 || !framer.dispatcher.findings.size_overflowed,
        RecordingError::CompressedRecordTooLong
    );
    findings.report(&mut overview);
    framer.dispatcher.report(&mut overview);
    overview.cut_short |= recording.cut_short;
    Ok((sinks, overview))
}

fn decode<S: SampleSink>((collector, findings): &mut (Collector<'_, S>, spe::Findings), chunk: Chunk) -> Result<()> {
    declare_events(collector, &chunk.events);
    let mut viewer = Viewer::new(&chunk.timeline);
    let (block, entries) = match &chunk.samples {
        Samples::Records(block, entries) => (block, entries),
        Samples::Trace(buffer) => {
            spe::decode(buffer, &chunk.events.all()[buffer.origin.event], &mut viewer, collector, findings);
            return Ok(());
        }
    };
    let mut scratch = Vec::new();
    for entry in entries {
        let event = entry.event as usize;
        let record = &block[entry.offset as usize..];
        let Some(decoded) = sample::decode(record, &chunk.events.all()[event], entry.time, &mut scratch) else {
            collector.count_malformed(1);
            continue;
        };
        if decoded.in_guest || !collector.wants_process(decoded.pid) {
            collector.count_other_process(event, 1);
        } else {
            collector.deliver(event, &decoded.sample, &viewer.view(decoded.pid, entry.time).space);
        }
    }
    Ok(())
}

/// Tells `collector` of the events that are new to it: a pipe can declare more at any time.
fn declare_events<S: SampleSink>(collector: &mut Collector<'_, S>, events: &Events) {
    for (index, event) in events.all().iter().enumerate().skip(collector.event_count()) {
        collector.add_event(event.info.clone(), Some(index));
    }
}
