//! What a count stands for, so that recordings with different sampling periods add up.

use std::num::NonZeroU64;

use super::Method;
use crate::recording::Sample;

/// Counts are kept in a unit that divides every period, so adding up is exact in any order and grouping.
/// They are rounded only at the end, to samples of the shortest period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    /// The events that a count of 1 stands for.
    pub unit: NonZeroU64,
    pub shortest_period: NonZeroU64,
}

impl Scale {
    pub(super) fn common(self, other: Self) -> Self {
        let (mut unit, mut rest) = (self.unit, other.unit.get());
        while let Some(divisor) = NonZeroU64::new(rest) {
            (unit, rest) = (divisor, unit.get() % divisor);
        }
        Self { unit, shortest_period: self.shortest_period.min(other.shortest_period) }
    }

    pub(super) fn units_per_sample(self) -> u64 {
        (self.shortest_period.get() / self.unit).max(1)
    }
}

/// What a sample weighs. `perf record` retunes the period all the time unless it is given `-c`, and a sample stands
/// for all the events since the one before, whether they are cycles or taken branches.
#[inline]
pub(super) fn events_of(sample: &Sample<'_>) -> u64 {
    sample.weight.saturating_mul(sample.period.max(1))
}

/// The periods of the samples that were counted. Other samples must not affect the mean, because `perf record -F` gives
/// the samples of an idle CPU far shorter periods.
#[derive(Clone, Copy, Default)]
pub(super) struct Periods {
    events: u128,
    samples: u128,
    longest: u64,
}

impl Periods {
    #[inline]
    pub fn of(sample: &Sample<'_>) -> Self {
        let samples = u128::from(if sample.period > 0 { sample.weight } else { 0 });
        Self { events: samples * u128::from(sample.period), samples, longest: sample.period }
    }

    #[inline]
    pub fn plus(self, other: Self) -> Self {
        Self {
            events: self.events.saturating_add(other.events),
            samples: self.samples + other.samples,
            longest: self.longest.max(other.longest),
        }
    }

    pub fn are_known(self) -> bool {
        self.samples > 0
    }

    /// `None` if no sample had a period.
    pub fn scale(self, method: Method) -> Option<Scale> {
        let mean = NonZeroU64::new(self.events.checked_div(self.samples)? as u64)?;
        // With one period for all, branches are counted in whole samples and need no rounding later.
        let is_in_samples = method == Method::Branches && mean.get() == self.longest;
        Some(Scale { unit: if is_in_samples { mean } else { NonZeroU64::MIN }, shortest_period: mean })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_is_of_the_samples_that_have_a_period() {
        let mean = |samples: &[(u64, u64)]| {
            let periods =
                samples.iter().map(|&(weight, period)| Periods::of(&Sample { weight, period, ..Sample::default() }));
            let scale = periods.fold(Periods::default(), Periods::plus).scale(Method::Branches);
            scale.map(|scale| scale.shortest_period.get())
        };
        assert_eq!(mean(&[(1, 250), (1, 350)]), Some(300));
        assert_eq!(mean(&[(3, 100), (1, 500), (9, 0)]), Some(200));
        assert_eq!(mean(&[(1, 0)]), None);
    }
}
