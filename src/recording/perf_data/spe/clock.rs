//! From ticks of the system counter to perf's time, as `linux/perf_event.h` lays down for `time_zero`.

use crate::recording::perf_data::fields::word;

#[derive(Clone, Copy)]
pub(in super::super) struct Clock {
    shift: u32,
    multiplier: u64,
    zero: u64,
    /// A counter of fewer than 64 bits is read relative to this value, under the mask.
    base: u64,
    mask: u64,
}

impl Clock {
    /// Reads a `TIME_CONV` record. Before perf 5.10 it ends after three words.
    pub fn parse(body: &[u8]) -> Option<Self> {
        let [shift, multiplier, zero] = [word(body, 0)?, word(body, 1)?, word(body, 2)?];
        let is_short = body.get(41).is_some_and(|&flag| flag != 0);
        let (base, mask) = if is_short { (word(body, 3)?, word(body, 4)?) } else { (0, u64::MAX) };
        (shift < 64 && multiplier != 0).then_some(Self { shift: shift as u32, multiplier, zero, base, mask })
    }

    #[inline]
    pub fn time(&self, ticks: u64) -> u64 {
        let ticks = self.base.wrapping_add(ticks.wrapping_sub(self.base) & self.mask);
        self.zero.wrapping_add(((u128::from(ticks) * u128::from(self.multiplier)) >> self.shift) as u64)
    }
}
