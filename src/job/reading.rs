//! The first stage: reads the inputs, and tallies their samples for each binary.

use std::path::Path;

use anyhow::{Context, Result};

use super::inputs::Addresses;
use super::{BinaryReport, Job, RecordingReport, Report, Run, checks};
use crate::binary::Binary;
use crate::context::{Stacks, unsymbolized};
use crate::counts::{self, BinaryCounts, CountOptions, RawCounts, partial};
use crate::error::{CountsError, FileError};
use crate::recording::ReadOptions;
use crate::storage::Storage;

/// What the inputs hold. The lists have an entry for each binary.
pub(super) struct Tallies<'a> {
    pub totals: Vec<BinaryCounts>,
    /// A binary without counts gets no profile. At least one has counts.
    pub has_counts: Vec<bool>,
    /// What the stack labels of the first binary mean. Those of the others are always addresses of calls.
    pub stacks: Stacks<'a>,
    /// Whether call stacks were read from some recording.
    pub has_recorded_stacks: bool,
}

impl<'a> Run<'a> {
    /// The report says what was read and where the samples went.
    pub(super) fn read(&mut self, inputs: Addresses<'_>) -> Result<(Tallies<'a>, Report)> {
        let (job, binaries) = (self.job, &self.binaries);
        let mut totals: Vec<_> = binaries.iter().map(|_| BinaryCounts::default()).collect();
        let (recordings, has_counts, stacks): (Vec<_>, Vec<_>, _) = match inputs {
            Addresses::Samples { recordings, saved_counts } => {
                let read = ReadOptions {
                    event: job.event.as_deref(),
                    pid: job.pid,
                    build_id: job.script_build_id.as_deref(),
                    progress: self.phases.observer.on_input,
                };
                let options = CountOptions { read, ignore_stacks: job.context.ignore_stacks };
                let overviews = self.phases.time("count samples", || {
                    partial::add(saved_counts, binaries, &mut totals)?;
                    counts::count(binaries, recordings, options, &mut totals)
                })?;
                let reports = (recordings.iter().zip(overviews))
                    .map(|(source, overview)| RecordingReport { path: source.path().to_owned(), overview });
                (reports.collect(), totals.iter().map(|total| total.stats.used > 0).collect(), Stacks::default())
            }
            Addresses::Unsymbolized(path) => {
                let read = || read_unsymbolized(job, self.storage, &binaries[0], path);
                let (counts, stacks) = self.phases.time("count samples", read)?;
                let has_counts = !counts.edges.is_empty();
                totals[0].counts.add(vec![counts]);
                (Vec::new(), vec![has_counts], stacks)
            }
        };
        let mut events = recordings.iter().flat_map(|recording| &recording.overview.events);
        let has_recorded_stacks =
            !job.context.ignore_stacks && events.any(|event| event.chosen && event.has_call_stacks);

        let describe = |index: usize| BinaryReport {
            samples: totals[index].stats.clone(),
            is_skipped: !has_counts[index],
            ..BinaryReport::new(&binaries[index])
        };
        let report = Report { recordings, binaries: (0..binaries.len()).map(describe).collect(), phases: Vec::new() };
        checks::require_samples(inputs, job.pid, &report)?;
        Ok((Tallies { totals, has_counts, stacks, has_recorded_stacks }, report))
    }

    /// Checks that tallies which are saved without being symbolized are the same as they would be with symbols.
    pub(super) fn require_symbols(&self, tallies: &Tallies<'_>) -> Result<()> {
        let sampled = self.binaries.iter().zip(&tallies.has_counts);
        sampled
            .filter(|&(_, &has_counts)| has_counts && tallies.has_recorded_stacks)
            .try_for_each(|(binary, _)| checks::require_symbols(binary))
    }
}

fn read_unsymbolized<'a>(
    job: &Job,
    storage: &'a Storage,
    binary: &Binary<'a>,
    path: &Path,
) -> Result<(RawCounts, Stacks<'a>)> {
    let text = storage.read(path).map_err(|error| FileError::Unreadable { path: path.into(), error })?;
    let (counts, stacks) = unsymbolized::decode(binary, text, job.address_base)
        .with_context(|| CountsError::NotUnsymbolized { path: path.into() })?;
    checks::require_matching_code(binary, path, &counts)?;
    Ok((counts, stacks))
}
