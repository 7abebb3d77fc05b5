//! The second stage: turns the counted samples into how often each binary's code ran.

use anyhow::Result;

use super::reading::Tallies;
use super::{CompilerFamily, ContextOptions, Run};
use crate::context::{Input, Stacks};
use crate::counts::{self, BinaryCounts, Measured, SampleStats};
use crate::flow;
use crate::profile::TreeKind;

/// The execution counts of one binary.
pub(super) struct Counted<'a> {
    /// The binary's position in the job.
    pub index: usize,
    pub input: Input<'a>,
    /// The job's options, in which the compiler family is no longer automatic.
    pub options: ContextOptions,
    /// How many times as many timer samples a good profile needs, if there are too few.
    pub shortfall: Option<f64>,
}

impl<'a> Run<'a> {
    /// Returns an entry for each binary that has counts.
    pub(super) fn count(&mut self, tallies: Tallies<'a>, family: CompilerFamily) -> Result<Vec<Counted<'a>>> {
        let Tallies { totals, has_counts, mut stacks, .. } = tallies;
        let (sums, stats): (Vec<_>, Vec<_>) =
            self.phases.time("merge counts", || totals.into_iter().map(BinaryCounts::finish).unzip());
        let families = self.choose_compiler_families(family, &sums)?;
        let mut counted = Vec::new();
        for (index, counts) in sums.into_iter().enumerate().filter(|&(index, _)| has_counts[index]) {
            let options = ContextOptions { compiler_family: families[index], ..self.job.context };
            counted.push(self.count_binary(index, counts, &stats[index], std::mem::take(&mut stacks), options)?);
        }
        Ok(counted)
    }

    fn count_binary(
        &mut self,
        index: usize,
        measured: Measured,
        stats: &SampleStats,
        stacks: Stacks<'a>,
        options: ContextOptions,
    ) -> Result<Counted<'a>> {
        let (job, binary) = (self.job, &self.binaries[index]);
        let read_loads = |trace| self.phases.time("merge counts", || counts::vtable_loads(binary, trace, job.pid));
        let vtable_loads = job.data_access_trace.as_deref().map(read_loads).transpose()?.unwrap_or_default();
        let (counts, is_inferred, shortfall) = match measured {
            Measured::Executions(counts) => (counts, false, None),
            Measured::Time(time) => {
                let has_stacks = options.tree_kind(&time) == TreeKind::Contexts;
                let options = flow::Options {
                    keep_contexts: if has_stacks { job.timer_contexts } else { Some(false) },
                    estimate_unknown: options.compiler_family.is_gcc(),
                    keep_flows: false,
                };
                let inferred = self.phases.time("infer counts", || flow::infer(binary, &time, stats, options));
                (inferred.counts, true, inferred.shortfall)
            }
        };
        let input = Input { counts, has_unknown_code: is_inferred, stacks, vtable_loads };
        Ok(Counted { index, input, options, shortfall })
    }
}
