//! llvm-profgen's two policies: by hotness and size, or as the recorded binary had it.

use super::{COLD, Candidate, Host, Policy, Priority, Program, Reason, TOO_LARGE, Verdict};
use crate::profile::Thresholds;

const SMALL_ENOUGH: Reason =
    Reason { name: "small-enough", meaning: "the callee is below the threshold for its count" };
const REPLAYED: Reason = Reason { name: "replayed", meaning: "the recorded binary has the call inlined" };
const NOT_REPLAYED: Reason = Reason { name: "not-inlined-before", meaning: "the recorded binary makes a real call" };
const MINIMUM: Reason = Reason { name: "minimum-limit", meaning: "a small function has grown to the lowest limit" };
const MAXIMUM: Reason = Reason { name: "maximum-limit", meaning: "the function has grown to the highest limit" };
const GROWTH: Reason = Reason { name: "growth-limit", meaning: "the function has grown by the greatest factor" };

/// The hotter a call, the larger a callee is inlined.
#[derive(Clone, Copy, Debug)]
pub struct Llvm {
    /// A hundredth of the size up to which the hottest calls are inlined.
    pub hot_threshold: i32,
    /// The size below which cold calls are inlined. It is added to every other threshold.
    pub cold_threshold: i32,
    /// Scales the threshold of a call that is not cold and was inlined in the recorded binary.
    pub previous_inlining_multiplier: u32,
    /// When a function stops.
    pub growth: Growth,
}

/// Inlines exactly what the recorded binary had inlined, within the limits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Replay(pub Growth);

/// A function stops inlining at `factor` times its size, kept between `min` and `max`.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    /// Of the function's size before it inlined anything.
    pub factor: u32,
    /// The lowest limit, which wins over `max`.
    pub min: u32,
    /// The highest limit.
    pub max: u32,
}

impl Default for Llvm {
    fn default() -> Self {
        Self { hot_threshold: 1500, cold_threshold: 0, previous_inlining_multiplier: 100, growth: Growth::default() }
    }
}

impl Default for Growth {
    fn default() -> Self {
        Self { factor: 12, min: 100, max: 50_000 }
    }
}

impl Policy for Llvm {
    fn name(&self) -> &str {
        "llvm"
    }

    fn judge(&self, candidate: &Candidate, _: &Host, program: &Program) -> Verdict {
        let (threshold, refusal) = match candidate.count <= program.thresholds.cold {
            true => (self.cold_threshold.try_into().unwrap_or(0), COLD),
            false => (self.size_threshold(candidate, program.thresholds), TOO_LARGE),
        };
        let is_small = candidate.size < threshold;
        let verdict = if is_small { Verdict::inline(SMALL_ENOUGH, candidate.size) } else { Verdict::refuse(refusal) };
        Verdict { threshold: Some(threshold), ..verdict }
    }

    fn priority(&self, candidate: &Candidate) -> Priority {
        free_then_hot_then_small(candidate)
    }

    fn budget(&self, size: u64, _: &Program) -> Option<u64> {
        Some(self.growth.budget(size))
    }

    fn limit_reached(&self, host: &Host) -> Option<Reason> {
        self.growth.limit_reached(host)
    }

    fn follows_compiler(&self) -> bool {
        false
    }
}

impl Llvm {
    /// For a call that is not cold: it grows with the count, up to that of the hottest records.
    fn size_threshold(&self, candidate: &Candidate, Thresholds { cold, top, .. }: Thresholds) -> u64 {
        let hotness = if top > cold { ((candidate.count - cold) as f64 / (top - cold) as f64).min(1.0) } else { 1.0 };
        let threshold = f64::from(self.hot_threshold) * hotness * 100.0 + f64::from(self.cold_threshold) + 1.0;
        let multiplier = if candidate.was_inlined { self.previous_inlining_multiplier } else { 1 };
        (threshold as u64).saturating_mul(multiplier.into())
    }
}

impl Policy for Replay {
    fn name(&self) -> &str {
        "replay"
    }

    fn judge(&self, candidate: &Candidate, _: &Host, _: &Program) -> Verdict {
        if candidate.was_inlined { Verdict::inline(REPLAYED, candidate.size) } else { Verdict::refuse(NOT_REPLAYED) }
    }

    fn priority(&self, candidate: &Candidate) -> Priority {
        free_then_hot_then_small(candidate)
    }

    fn budget(&self, size: u64, _: &Program) -> Option<u64> {
        Some(self.0.budget(size))
    }

    fn limit_reached(&self, host: &Host) -> Option<Reason> {
        self.0.limit_reached(host)
    }

    fn follows_compiler(&self) -> bool {
        false
    }
}

impl Growth {
    fn budget(self, size: u64) -> u64 {
        size.saturating_mul(self.factor.into()).min(self.max.into()).max(self.min.into())
    }

    fn limit_reached(self, host: &Host) -> Option<Reason> {
        match host.budget.filter(|&budget| host.used >= budget)? {
            budget if budget == u64::from(self.max) => Some(MAXIMUM),
            budget if budget == u64::from(self.min) => Some(MINIMUM),
            _ => Some(GROWTH),
        }
    }
}

fn free_then_hot_then_small(candidate: &Candidate) -> Priority {
    Priority([(candidate.size == 0).into(), candidate.count, !candidate.size])
}
