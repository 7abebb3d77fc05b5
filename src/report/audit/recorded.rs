//! What the recording shows of the rebuilt program.

use anyhow::Result;

use crate::binary::{Binary, CodeAddress};
use crate::counts::Edge;
use crate::job::{self, Job};
use crate::storage::Storage;

/// A sample has one range fewer than branches, so all counts come from its ranges, which keeps them on one scale.
pub(super) struct Recorded {
    /// Else the counts are estimates from timer samples, and no branch is known to be taken.
    pub has_branches: bool,
    /// The addresses at which ranges start and end, sorted, each with the sum of the counts up to it.
    started: Vec<(CodeAddress, f64)>,
    ended: Vec<(CodeAddress, f64)>,
    /// The bytes of code that ran, each as often as it did.
    pub executed_bytes: f64,
}

impl Recorded {
    pub fn count<'a>(job: &'a Job, storage: &'a Storage) -> Result<(Binary<'a>, Self)> {
        let (binary, input) = job::execution_counts(job, storage)?;
        let (mut started, mut ended, mut executed_bytes) = (Vec::new(), Vec::new(), 0.0);
        for (edge, &count) in input.counts.edges.iter().zip(input.counts.flat()) {
            let &Edge::Range { first, last } = edge else { continue };
            started.push((first, count as f64));
            ended.push((last, count as f64));
            let end = binary.code.instruction_at(last).map_or(last, |last| last.end());
            executed_bytes += f64::from(end.0.saturating_sub(first.0)) * count as f64;
        }
        for changes in [&mut started, &mut ended] {
            changes.sort_by_key(|&(address, _)| address);
            (1..changes.len()).for_each(|at| changes[at].1 += changes[at - 1].1);
        }
        Ok((binary, Self { has_branches: !input.has_unknown_code, started, ended, executed_bytes }))
    }

    /// How often the instruction at `address` ran.
    pub fn runs(&self, address: CodeAddress) -> f64 {
        (sum_below(&self.started, address.0.saturating_add(1)) - sum_below(&self.ended, address.0)).max(0.0)
    }

    /// How often the branch at `address` was taken.
    pub fn taken(&self, address: CodeAddress) -> f64 {
        sum_below(&self.ended, address.0.saturating_add(1)) - sum_below(&self.ended, address.0)
    }
}

fn sum_below(sums: &[(CodeAddress, f64)], bound: u32) -> f64 {
    sums[..sums.partition_point(|(address, _)| address.0 < bound)].last().map_or(0.0, |&(_, sum)| sum)
}
