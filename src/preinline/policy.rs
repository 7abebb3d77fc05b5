//! Which calls are worth inlining: LLVM's rules, by hotness and size.

use std::cmp::Reverse;

use super::Options;
use crate::guid::Guid;
use crate::profile::{Location, Thresholds};

#[derive(Clone, Copy)]
pub struct Candidate {
    pub function: Guid,
    /// The caller, numbered in the order of inlining, and the site in it.
    pub call: (usize, Location),
    pub count: u64,
    pub size: u64,
    /// In the profiled binary.
    pub was_inlined: bool,
}

/// Candidates are judged from the greatest down. The fields are in order of weight.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    is_free: bool,
    count: u64,
    size: Reverse<u64>,
    function: Guid,
    call: Reverse<(usize, Location)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Inline,
    TooLarge,
    Cold,
    WasNotInlined,
}

/// What set a function's size limit.
pub enum Limit {
    Minimum,
    Maximum,
    Growth,
}

pub struct Policy<'a> {
    pub options: &'a Options,
    pub thresholds: &'a Thresholds,
}

impl Policy<'_> {
    pub fn rank(&self, candidate: &Candidate) -> Rank {
        let &Candidate { function, call, count, size, .. } = candidate;
        Rank { is_free: size == 0, count, size: Reverse(size), function, call: Reverse(call) }
    }

    pub fn verdict(&self, candidate: &Candidate) -> Verdict {
        if self.options.replay {
            if candidate.was_inlined { Verdict::Inline } else { Verdict::WasNotInlined }
        } else if candidate.count <= self.thresholds.cold {
            let threshold = self.options.cold_threshold.try_into().unwrap_or(0);
            if candidate.size < threshold { Verdict::Inline } else { Verdict::Cold }
        } else if candidate.size < self.size_threshold(candidate) {
            Verdict::Inline
        } else {
            Verdict::TooLarge
        }
    }

    /// The size at which a function that starts at `size` stops inlining.
    pub fn size_limit(&self, size: u64) -> (u64, Limit) {
        let (min, max) = (u64::from(self.options.limit_min), u64::from(self.options.limit_max));
        match size.saturating_mul(self.options.growth_limit.into()).min(max).max(min) {
            limit if limit == max => (limit, Limit::Maximum),
            limit if limit == min => (limit, Limit::Minimum),
            limit => (limit, Limit::Growth),
        }
    }

    /// For a call that is not cold: it grows with the count, up to that of the hottest records.
    fn size_threshold(&self, candidate: &Candidate) -> u64 {
        let (&Thresholds { cold, top, .. }, options) = (self.thresholds, self.options);
        let hotness = if top > cold { ((candidate.count - cold) as f64 / (top - cold) as f64).min(1.0) } else { 1.0 };
        let threshold = f64::from(options.hot_threshold) * hotness * 100.0 + f64::from(options.cold_threshold) + 1.0;
        let multiplier = if candidate.was_inlined { options.previous_inlining_multiplier } else { 1 };
        (threshold as u64).saturating_mul(multiplier.into())
    }
}
