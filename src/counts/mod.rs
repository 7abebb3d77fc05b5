//! Turns samples into counts of ranges and branches under each call stack.
//!
//! [`attribution`] finds the file that a sample is in, using the [`placement`] of the binary in the process. A sample
//! with [`branches`] is split into steps, each of which is checked against the code only on first sight. Any other is a
//! [`timer`] sample of one instruction. Both kinds get their call stacks from [`stacks`]. The sums are the types of
//! [`model`], which [`partial`] saves to files and reads back.

mod attribution;
mod branches;
mod data_access;
mod model;
pub mod partial;
mod placement;
mod recursive_calls;
mod relabel;
mod scale;
mod stacks;
mod stats;
mod timer;

use std::array::from_fn;

use anyhow::{Result, bail};
use rayon::prelude::*;

pub use attribution::code_match::counts_match_code;
pub use data_access::{VtableLoad, vtable_loads};
pub use model::{Accumulator, Counts, Edge, EdgeCount, Measured, RawCounts, Time};
pub use recursive_calls::cut_recursion;
pub use relabel::Relabelled;
pub use stats::{Method, SampleStats, SkipReason};

use crate::binary::Binary;
use crate::error::CountsError;
use crate::recording::{self, EventKind, Overview, ReadOptions, Source};
use attribution::counter::{self, Counter, Counters};
use placement::Identity;

#[derive(Clone, Copy, Default)]
pub struct CountOptions<'a> {
    pub read: ReadOptions<'a>,
    /// Count as if no call stacks had been recorded.
    pub ignore_stacks: bool,
}

/// What has been counted for one binary so far.
#[derive(Default)]
pub struct BinaryCounts {
    pub counts: Accumulator,
    pub stats: SampleStats,
}

impl BinaryCounts {
    /// The final sum, and the statistics of the samples behind it.
    pub fn finish(self) -> (Measured, SampleStats) {
        let measured = match self.stats.method == Some(Method::Timer) && self.stats.used > 0 {
            true => Measured::Time(self.counts.finish()),
            false => Measured::Executions(self.counts.finish().in_samples()),
        };
        (measured, self.stats)
    }
}

/// Reads `sources` in one pass each, and adds what they hold for each binary to its total.
pub fn count(
    binaries: &[Binary<'_>],
    sources: &[Source],
    options: CountOptions<'_>,
    totals: &mut [BinaryCounts],
) -> Result<Vec<Overview>> {
    let identities: Vec<_> = binaries.iter().map(Identity::of).collect();
    let read = |source| {
        let new_pair = |identity| from_fn(|_| Counter::new(identity, options.ignore_stacks));
        let new_counters = || identities.iter().map(|identity| from_fn(|_| new_pair(identity))).collect();
        let (workers, overview): (Vec<Vec<Counters<'_, '_>>>, _) = recording::read(source, options.read, new_counters)?;
        let mut by_binary: Vec<Vec<_>> = binaries.iter().map(|_| Vec::new()).collect();
        for counters in workers {
            by_binary.iter_mut().zip(counters).for_each(|(all, counter)| all.push(counter));
        }
        let results: Vec<_> = by_binary.into_iter().map(|counters| conclude(counters, &overview)).collect();
        anyhow::Ok((results, overview))
    };

    let mut overviews = Vec::new();
    // Small recordings are read side by side. Batches bound the memory of results not yet added up.
    for batch in sources.chunks(4 * rayon::current_num_threads()) {
        for (source, result) in batch.iter().zip(batch.par_iter().map(read).collect::<Vec<_>>()) {
            let (results, overview) = result?;
            let is_of_time = |stats: &SampleStats| {
                stats.method == Some(Method::Timer) && stats.event != Some(EventKind::BranchOperations)
            };
            if results.iter().any(|(_, stats)| is_of_time(stats)) {
                require_even_samples(source, &overview)?;
            }
            for (total, (summands, stats)) in totals.iter_mut().zip(results) {
                total.stats.add(stats, source.path())?;
                total.counts.add(summands);
            }
            overviews.push(overview);
        }
    }
    Ok(overviews)
}

/// Chooses between the two kinds of sample in a recording. Branch histories win if any is long enough to show a range.
/// Otherwise the single branches and the samples without branches are kept, for inference.
fn conclude(counters: Vec<Counters<'_, '_>>, overview: &Overview) -> (Vec<RawCounts>, SampleStats) {
    let (with_branches, without): (Vec<_>, Vec<_>) =
        counters.into_iter().flat_map(|[with_branches, without]| with_branches.into_iter().zip(without)).unzip();
    let samples = |all: &[Counter<'_, '_>]| all.iter().map(|counter| counter.samples).fold(0, u64::saturating_add);
    let lone_branches = without.iter().map(|counter| counter.lone_branches).fold(0, u64::saturating_add);
    let (method, counters, left_out) = match samples(&with_branches) > lone_branches {
        false => (Method::Timer, without, 0),
        true => (Method::Branches, with_branches, samples(&without) - lone_branches),
    };
    let (summands, mut stats) = counter::conclude(counters, method, overview);
    stats.leave_out(SkipReason::NoBranches, left_out);
    stats.method = (stats.used > 0).then_some(method);
    if stats.method == Some(Method::Timer) && lone_branches > 0 {
        (stats.event, stats.precise) = (Some(EventKind::BranchOperations), 0);
        stats.quantity = Some(EventKind::SPE_BRANCHES.to_owned());
    }
    (summands, stats)
}

/// Refuses samples without a branch history, unless they are spread evenly over time or instructions.
fn require_even_samples(source: &Source, overview: &Overview) -> Result<()> {
    let path = recording::name_of(source.path());
    let mut events = overview.events.iter().filter(|event| event.chosen);
    if let Some(filter) = events.clone().find_map(|event| event.branch_filter.as_ref()) {
        bail!(CountsError::FilteredBranches { input: path.into(), filter: filter.to_string() });
    }
    match (overview.kind.filter(|kind| !kind.is_even()), events.next()) {
        (Some(EventKind::MemoryOperations | EventKind::FilteredOperations), _) => {
            bail!(CountsError::FilteredSpe { input: path.into() })
        }
        (Some(_), Some(event)) => bail!(CountsError::UnsuitableEvent { input: path.into(), event: event.name.clone() }),
        _ => Ok(()),
    }
}
