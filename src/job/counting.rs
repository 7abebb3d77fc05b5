//! The first half of a job: its inputs into counts for each binary.

use anyhow::{Context, Result, anyhow};

use super::{RecordingReport, Run, checks};
use crate::binary::Binary;
use crate::context::{self, Input, NamedContext, unsymbolized};
use crate::counts::{self, CountOptions, Method, Total, partial};
use crate::flow;
use crate::profile::Layout;
use crate::recording::ReadOptions;

impl<'a> Run<'a> {
    /// What the inputs hold for each binary, and the contexts that they give by name.
    pub(super) fn read(&mut self) -> Result<(Vec<Total>, Vec<NamedContext<'a>>)> {
        let (job, binaries) = (self.job, &self.binaries);
        let mut totals: Vec<_> = binaries.iter().map(|_| Total::default()).collect();
        let (mut named_contexts, mut has_unsymbolized_counts) = (Vec::new(), false);
        let read = ReadOptions { event: job.event.as_deref(), pid: job.pid, progress: self.phases.observer.on_input };
        let overviews = self.phases.time("count samples", || {
            if let Some(path) = &job.unsymbolized_profile {
                let text = self
                    .storage
                    .read(path)
                    .map_err(|error| anyhow!("cannot read {}: {error}; check the path", path.display()))?;
                let (part, named) = unsymbolized::decode(&binaries[0], text, job.address_base).with_context(|| {
                    format!("{} is not an unsymbolized profile, as --skip-symbolization writes", path.display())
                })?;
                checks::require_fit(&binaries[0], path, &part)?;
                has_unsymbolized_counts = !part.edges.is_empty();
                totals[0].counts.add(vec![part]);
                named_contexts = named;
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
            report.samples = total.account.clone();
            report.is_skipped = total.account.used == 0 && !has_unsymbolized_counts;
        }
        checks::require_samples(job, &self.report.binaries)?;
        Ok((totals, named_contexts))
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

    /// Everything counted for each binary.
    pub(super) fn count(&mut self) -> Result<Vec<Input<'a>>> {
        let (totals, mut named_contexts) = self.read()?;
        let (job, binaries) = (self.job, &self.binaries);
        let input_of = |(binary, total): (&Binary<'a>, Total)| {
            let vtable_loads = job.data_access_trace.as_ref().map(|trace| counts::vtable_loads(binary, trace, job.pid));
            let vtable_loads = vtable_loads.transpose()?.unwrap_or_default();
            Ok(Input {
                counts: total.counts.finish(),
                named_contexts: std::mem::take(&mut named_contexts),
                vtable_loads,
                has_unknown_code: false,
                is_for_preinliner: false,
                lines_add_up: false,
                cut_calls: Vec::new(),
            })
        };
        self.phases.time("merge counts", || binaries.iter().zip(totals).map(input_of).collect())
    }

    /// Turns the tallies of timer samples into execution counts. Those of branch records already are.
    pub(super) fn infer_counts(&mut self, index: usize, input: &mut Input<'a>) {
        let (binary, report) = (&self.binaries[index], &mut self.report.binaries[index]);
        if report.samples.method == Some(Method::Timer) {
            let has_stacks = input.layout(&self.job.context) == Layout::Contexts;
            let keep_contexts = if has_stacks { self.job.timer_contexts } else { Some(false) };
            let options =
                flow::Options { keep_contexts, estimate_unknown: self.job.context.reader != context::Reader::Llvm };
            let inferred =
                self.phases.time("infer counts", || flow::infer(binary, &input.counts, &report.samples, options));
            (input.counts, input.has_unknown_code, report.shortfall) = (inferred.counts, true, inferred.shortfall);
        }
    }
}
