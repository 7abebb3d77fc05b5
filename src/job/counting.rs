//! The first half of a job: its inputs into counts for each binary.

use anyhow::{Context, Result, anyhow};

use super::{BinaryReport, CompilerFamily, RecordingReport, Run, checks};
use crate::context::{Input, Stacks, unsymbolized};
use crate::counts::{self, BinaryCounts, CountOptions, Counts, Method, partial};
use crate::error::{CountsError, FileError};
use crate::flow;
use crate::profile::TreeKind;
use crate::recording::ReadOptions;

impl<'a> Run<'a> {
    /// What the inputs hold for each binary, and what the stacks of the first mean.
    pub(super) fn read(&mut self) -> Result<(Vec<BinaryCounts>, Stacks<'a>)> {
        let (job, binaries) = (self.job, &self.binaries);
        let mut totals: Vec<_> = binaries.iter().map(|_| BinaryCounts::default()).collect();
        let (mut stacks, mut has_unsymbolized_counts) = (Stacks::default(), false);
        let read = ReadOptions {
            event: job.event.as_deref(),
            pid: job.pid,
            build_id: job.script_build_id.as_deref(),
            progress: self.phases.observer.on_input,
        };
        let overviews = self.phases.time("count samples", || {
            if let Some(path) = &job.unsymbolized_profile {
                let text = self
                    .storage
                    .read(path)
                    .map_err(|error| anyhow!(FileError::Unreadable { path: path.into(), error }))?;
                let part;
                (part, stacks) = unsymbolized::decode(&binaries[0], text, job.address_base)
                    .with_context(|| CountsError::NotUnsymbolized { path: path.into() })?;
                checks::require_fit(&binaries[0], path, &part)?;
                has_unsymbolized_counts = !part.edges.is_empty();
                totals[0].counts.add(vec![part]);
            }
            partial::add(&job.partial_counts, binaries, &mut totals)?;
            counts::count(
                binaries,
                &job.recordings,
                CountOptions { read, ignore_stacks: job.context.ignore_stacks },
                &mut totals,
            )
        })?;
        let recordings = job.recordings.iter().zip(overviews);
        self.report.recordings =
            recordings.map(|(source, overview)| RecordingReport { path: source.path().to_owned(), overview }).collect();

        for (report, total) in self.report.binaries.iter_mut().zip(&totals) {
            report.samples = total.stats.clone();
            report.is_skipped = total.stats.used == 0 && !has_unsymbolized_counts;
        }
        checks::require_samples(job, &self.report)?;
        Ok((totals, stacks))
    }

    /// For counts that are saved without being symbolized.
    pub(super) fn require_symbols(&self) -> Result<()> {
        let mut events = self.report.recordings.iter().flat_map(|recording| &recording.overview.events);
        let has_stacks = !self.job.context.ignore_stacks && events.any(|event| event.chosen && event.has_call_stacks);
        let mut binaries = self.binaries.iter().zip(&self.report.binaries);
        binaries.try_for_each(|(binary, report)| match has_stacks && !report.is_skipped {
            true => checks::require_symbols(binary),
            false => Ok(()),
        })
    }

    /// How often the code of each binary ran.
    pub(super) fn count(&mut self) -> Result<Vec<Input<'a>>> {
        let (totals, mut stacks) = self.read()?;
        let finish = |(total, report): (BinaryCounts, &BinaryReport)| {
            let sum = total.counts.finish();
            if is_inferred(report) { sum } else { sum.in_samples() }
        };
        let sums: Vec<_> =
            self.phases.time("merge counts", || totals.into_iter().zip(&self.report.binaries).map(finish).collect());
        self.choose_compiler_families(&sums)?;
        let inputs = sums.into_iter().enumerate();
        inputs.map(|(index, counts)| self.input(index, counts, std::mem::take(&mut stacks))).collect()
    }

    fn input(&mut self, index: usize, mut counts: Counts, stacks: Stacks<'a>) -> Result<Input<'a>> {
        let context = self.context_options(index);
        let (job, binary, report) = (self.job, &self.binaries[index], &mut self.report.binaries[index]);
        let read_loads = |trace| self.phases.time("merge counts", || counts::vtable_loads(binary, trace, job.pid));
        let vtable_loads = job.data_access_trace.as_deref().map(read_loads).transpose()?.unwrap_or_default();
        let is_inferred = is_inferred(report);
        if is_inferred {
            let has_stacks = context.tree_kind(&counts) == TreeKind::Contexts;
            let keep_contexts = if has_stacks { job.timer_contexts } else { Some(false) };
            let options =
                flow::Options { keep_contexts, estimate_unknown: context.compiler_family != CompilerFamily::Llvm };
            let inferred = self.phases.time("infer counts", || flow::infer(binary, &counts, &report.samples, options));
            (counts, report.shortfall) = (inferred.counts, inferred.shortfall);
        }
        Ok(Input { counts, has_unknown_code: is_inferred, stacks, vtable_loads })
    }
}

/// The tallies of branch records are execution counts already.
fn is_inferred(binary: &BinaryReport) -> bool {
    binary.samples.method == Some(Method::Timer) && !binary.is_skipped
}
