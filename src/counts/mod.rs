//! Samples into range and branch counts per call stack.
//!
//! A branch entry is touched once, as integers: it becomes a [step](steps), which is checked against the code
//! only on first sight. With call stacks, the [unwinder](unwind) then gives each step its stack.

mod account;
mod counter;
mod data_access;
mod model;
mod noise;
pub mod partial;
mod placement;
mod reach;
mod stacks;
mod steps;
mod unwind;

use anyhow::{Result, bail};
use rayon::prelude::*;

pub use account::{Account, Reason};
pub use data_access::{VtableLoad, vtable_loads};
pub use model::{Counts, Edge, Part, Sum, Tally};

use crate::binary::Binary;
use crate::recording::{self, EventKind, Overview, ReadOptions, Source};
use counter::Counter;
use placement::Identity;

#[derive(Clone, Copy, Default)]
pub struct CountOptions<'a> {
    pub read: ReadOptions<'a>,
    /// Count as if no call stacks had been recorded.
    pub ignore_stacks: bool,
}

/// What has been counted for one binary so far.
#[derive(Default)]
pub struct Total {
    pub counts: Sum,
    pub account: Account,
}

/// Reads `sources` in one pass each, and adds what they hold for each binary to its total.
pub fn count(
    binaries: &[Binary<'_>],
    sources: &[Source],
    options: CountOptions<'_>,
    totals: &mut [Total],
) -> Result<Vec<Overview>> {
    let identities: Vec<_> = binaries.iter().map(Identity::of).collect();
    let read = |source| {
        let new_counters = || identities.iter().map(|identity| Counter::new(identity, options.ignore_stacks)).collect();
        let (workers, overview): (Vec<Vec<Counter<'_, '_>>>, _) = recording::read(source, options.read, new_counters)?;
        let mut by_binary: Vec<Vec<_>> = binaries.iter().map(|_| Vec::new()).collect();
        for counters in workers {
            by_binary.iter_mut().zip(counters).for_each(|(all, counter)| all.push(counter));
        }
        let results: Vec<_> = by_binary.into_iter().map(|counters| counter::conclude(counters, &overview)).collect();
        anyhow::Ok((results, overview))
    };

    let mut overviews = Vec::new();
    // Small recordings are read side by side. Batches bound the memory of results not yet added up.
    for batch in sources.chunks(4 * rayon::current_num_threads()) {
        for (source, result) in batch.iter().zip(batch.par_iter().map(read).collect::<Vec<_>>()) {
            let (results, overview) = result?;
            require_branches(source, &overview, results.first().map(|(_, account)| account))?;
            for (total, (parts, account)) in totals.iter_mut().zip(results) {
                total.account.add(account, source.path())?;
                total.counts.add(parts);
            }
            overviews.push(overview);
        }
    }
    Ok(overviews)
}

/// Refuses a recording that has samples but no branch history.
fn require_branches(source: &Source, overview: &Overview, account: Option<&Account>) -> Result<()> {
    let chosen =
        overview.samples - overview.other_event_samples - overview.other_process_samples - overview.malformed_samples;
    if chosen == 0 || account.is_none_or(|account| account.unused(Reason::NoBranches) < chosen) {
        return Ok(());
    }
    let path = source.path().display();
    let mut events = overview.events.iter().filter(|event| event.chosen);
    if let Some(filter) = events.find_map(|event| event.branch_filter.as_ref()) {
        bail!(
            "{path} has only {filter} branch records, which are not a history of all taken branches; \
             record with `perf record -b`, and `-g` rather than `--call-graph lbr` for call stacks"
        );
    }
    let kind = if overview.kind == Some(EventKind::Clock) { "timer samples" } else { "samples" };
    match source {
        Source::PerfData(_) => bail!("{path} has {kind} without branch stacks; record with `perf record -b`"),
        Source::PerfScript(_) => bail!(
            "{path} has {kind} without branch stacks; record with `perf record -b`, and print with `perf script -F ip,brstack`"
        ),
    }
}
