//! Arm SPE: the hardware picks one operation in so many, and writes a record of it to a trace buffer.

mod buffer;
mod clock;
mod losses;
mod packets;
mod tracker;

pub(super) use buffer::{Buffer, Origin};
pub(super) use clock::Clock;
pub(super) use losses::Losses;
pub(super) use tracker::Tracker;

use self::packets::Records;
use super::attribute::Event;
use crate::recording::collector::Collector;
use crate::recording::timeline::Viewer;
use crate::recording::{EventKind, Overview, Sample, SampleSink};

/// Delivers each operation that ran as a sample.
pub(super) fn decode<S: SampleSink>(
    Buffer { origin, bytes }: &Buffer,
    event: &Event,
    viewer: &mut Viewer<'_>,
    collector: &mut Collector<'_, S>,
    findings: &mut Findings,
) {
    let only_branches = event.info.kind == EventKind::BranchOperations;
    for record in Records::new(bytes) {
        let Some(operation) = record else {
            collector.count_malformed(1);
            continue;
        };
        if !operation.has_retired() || (only_branches && !operation.is_branch) {
            findings.skipped += 1;
            continue;
        }
        let exact_time = origin.time(operation.timestamp);
        let time = exact_time.unwrap_or(origin.written);
        // In a pid namespace, the hardware's thread ids are not those of the mappings.
        let task = (operation.context.filter(|&thread| viewer.view(Some(thread), time).has_process()))
            .or_else(|| viewer.process_on(origin.cpu?, exact_time?))
            .or(origin.thread)
            .or(operation.context);
        findings.without_process += u64::from(task.is_none());

        let view = viewer.view(task, time);
        if collector.wants_process(view.pid) {
            let (ip, sampled_branch) = (operation.address, operation.taken_branch());
            let sample = Sample {
                time,
                ip,
                weight: 1,
                period: event.fixed_period,
                sampled_branch,
                run_start: operation.previous_target,
                ..Sample::default()
            };
            collector.deliver(origin.event, &sample, &view.space);
        } else {
            collector.count_other_process(origin.event, 1);
        }
    }
}

#[derive(Default)]
pub(super) struct Findings {
    skipped: u64,
    without_process: u64,
}

impl Findings {
    pub fn add(&mut self, other: &Self) {
        self.skipped += other.skipped;
        self.without_process += other.without_process;
    }

    pub fn report(&self, overview: &mut Overview) {
        overview.skipped_operations = self.skipped;
        if self.without_process > 0 {
            overview.notes.push(format!(
                "SPE samples that nothing ties to a process: {}; record with `ts_enable=1` and `--switch-events`.",
                self.without_process
            ));
        }
    }
}
