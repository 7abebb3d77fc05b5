//! The counts of single instructions and branches, summed over all call stacks.

use std::ops::Range;

use crate::binary::{Code, CodeAddress};
use crate::collections::{Boundary, add_saturating, coalesce, sweep};
use crate::counts::Counts;

/// All three lists are sorted by address.
pub(super) struct Totals {
    /// Disjoint stretches of code, each with the count of the instructions that start in it.
    stretches: Vec<(Range<CodeAddress>, u64)>,
    /// The instructions at which ranges end, each with the count of those ranges.
    range_ends: Vec<(CodeAddress, u64)>,
    /// The source, target and count of each branch.
    branches: Vec<(CodeAddress, CodeAddress, u64)>,
}

impl Totals {
    pub fn new(counts: &Counts) -> Self {
        let (mut boundaries, mut range_ends) = (Vec::new(), Vec::new());
        for (first, last, count) in counts.ranges() {
            boundaries.extend(Boundary::both(first..CodeAddress(last.0 + 1), count));
            range_ends.push((last, count));
        }
        boundaries.sort_unstable_by_key(|boundary| boundary.position);
        coalesce(&mut range_ends, 0, |end| end.0, |sum, end| add_saturating(&mut sum.1, end.1));
        Self { stretches: sweep(boundaries).collect(), range_ends, branches: counts.branches().collect() }
    }

    pub fn runs(&self, address: CodeAddress) -> u64 {
        self.most_runs(address..CodeAddress(address.0.saturating_add(1)))
    }

    /// The highest count of any instruction in `range`.
    pub fn most_runs(&self, range: Range<CodeAddress>) -> u64 {
        let rest = self.stretches[self.stretches.partition_point(|it| it.0.end <= range.start)..].iter();
        rest.take_while(|it| it.0.start < range.end).map(|it| it.1).max().unwrap_or(0)
    }

    /// How often the branch at `address` was taken, according to branch records.
    ///
    /// A sample has one branch more than it has ranges. Counting the ranges that end at the branch, rather than the
    /// branch itself, keeps this count on the same scale as [`Self::runs`].
    pub fn taken(&self, address: CodeAddress) -> u64 {
        self.range_ends.binary_search_by_key(&address, |end| end.0).map_or(0, |found| self.range_ends[found].1)
    }

    /// Where the branch at `address` went, and how often.
    pub fn targets(&self, address: CodeAddress) -> impl Iterator<Item = (CodeAddress, u64)> + Clone {
        let rest = self.branches[self.branches.partition_point(|branch| branch.0 < address)..].iter();
        rest.take_while(move |branch| branch.0 == address).map(|&(_, target, count)| (target, count))
    }

    /// Like [`Self::targets`], with the counts scaled so that they add up to exactly [`Self::taken`].
    pub fn scaled_targets(&self, address: CodeAddress) -> impl Iterator<Item = (CodeAddress, u64)> {
        let targets = self.targets(address);
        let mut taken_left = u128::from(self.taken(address));
        let mut recorded_left: u128 = targets.clone().map(|target| u128::from(target.1)).sum();
        targets.map(move |(target, count)| {
            let share = (taken_left * u128::from(count)).checked_div(recorded_left).unwrap_or(0);
            (taken_left, recorded_left) = (taken_left - share, recorded_left - u128::from(count));
            (target, share as u64)
        })
    }

    pub fn executed_bytes(&self, code: &Code<'_>) -> f64 {
        // A range covers only the first byte of its last instruction.
        let rest_of = |last| code.instruction_at(last).map_or(-1.0, |last| f64::from(last.length) - 1.0);
        let stretches =
            self.stretches.iter().map(|(range, count)| f64::from(range.end.0 - range.start.0) * *count as f64);
        stretches.chain(self.range_ends.iter().map(|&(last, count)| rest_of(last) * count as f64)).sum()
    }
}
