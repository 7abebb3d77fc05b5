//! Inlines what is hotter than it is big, within a budget that adapts to the binary.

use super::{COLD, Candidate, Host, Policy, Priority, Program, Reason, TOO_DEEP, TOO_LARGE, Verdict};

const WORTH_ITS_SIZE: Reason = Reason { name: "worth-its-size", meaning: "the call is frequent for the callee's size" };
const TINY: Reason = Reason { name: "tiny", meaning: "the callee is hardly larger than the call" };
const LOW_SCORE: Reason = Reason { name: "low-score", meaning: "the call is rare for the callee's size" };
const OVER_BUDGET: Reason = Reason { name: "over-budget", meaning: "the function has no room left for the callee" };
const INLINING_LIMIT: Reason = Reason { name: "inlining-limit", meaning: "the function has inlined the most calls" };

/// A candidate's score is its frequency over its size. Sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Benefit {
    /// A call must be hot, and have this share of all counts.
    pub min_share: f64,
    /// The least score of a callee that is not tiny.
    pub min_score: f64,
    /// The largest callee.
    pub max_size: u32,
    /// A callee below this size needs no score, and is judged as though `tiny_allowance` less had been inlined.
    pub tiny_size: u32,
    /// See `tiny_size`.
    pub tiny_allowance: u32,
    /// What inlining saves, since the call goes away.
    pub call_size: u32,
    /// A budget is the function's size times the growth, at least this, and at most the cap.
    pub min_budget: u32,
    /// The growth that a function may have in spite of the cap.
    pub assured_growth: f64,
    /// The first of each pair holds for a binary with few small functions, since much is inlined there already.
    pub growth: [f64; 2],
    /// The greatest budget, as a pair like `growth`.
    pub cap: [f64; 2],
    /// The shares of functions below `small_size` that count as few and as many.
    pub small_share: [f64; 2],
    /// See `small_share`.
    pub small_size: u32,
    /// The longest chain of inlined calls.
    pub max_depth: u32,
    /// The most calls inlined into one function.
    pub max_inlinings: u32,
}

impl Default for Benefit {
    fn default() -> Self {
        Self {
            min_share: 0.0,
            min_score: 0.0001,
            max_size: 500,
            tiny_size: 12,
            tiny_allowance: 100,
            call_size: 6,
            min_budget: 50,
            assured_growth: 1.1,
            growth: [2.0, 5.0],
            cap: [600.0, 6000.0],
            small_share: [0.25, 0.5],
            small_size: 50,
            max_depth: 7,
            max_inlinings: 60,
        }
    }
}

impl Policy for Benefit {
    fn name(&self) -> &str {
        "benefit"
    }

    fn judge(&self, candidate: &Candidate, host: &Host, program: &Program) -> Verdict {
        let (size, is_tiny) = (candidate.size, candidate.size < self.tiny_size.into());
        let forgiven = if is_tiny { (host.used - host.size).min(self.tiny_allowance.into()) } else { 0 };
        let verdict = if !is_tiny && !program.is_frequent(candidate.count, self.min_share) {
            Verdict::refuse(COLD)
        } else if candidate.depth > self.max_depth {
            Verdict::refuse(TOO_DEEP)
        } else if !is_tiny && score(candidate) < self.min_score {
            Verdict::refuse(LOW_SCORE)
        } else if size > self.max_size.into() {
            Verdict { threshold: Some(self.max_size.into()), ..Verdict::refuse(TOO_LARGE) }
        } else if host.budget.is_some_and(|budget| host.used - forgiven + size >= budget) {
            Verdict::refuse(OVER_BUDGET)
        } else {
            Verdict::inline(if is_tiny { TINY } else { WORTH_ITS_SIZE }, size.saturating_sub(self.call_size.into()))
        };
        Verdict { score: Some(score(candidate)), ..verdict }
    }

    fn priority(&self, candidate: &Candidate) -> Priority {
        // The bits of numbers that are not negative compare as the numbers do.
        Priority([score(candidate).to_bits(), 0, 0])
    }

    fn budget(&self, size: u64, program: &Program) -> Option<u64> {
        let small = program.function_sizes.partition_point(|&size| size < self.small_size);
        let share = small as f64 / program.function_sizes.len().max(1) as f64;
        let [few, many] = self.small_share;
        let position = if share >= many {
            1.0
        } else if share <= few {
            0.0
        } else {
            (share - few) / (many - few)
        };
        let between = |[low, high]: [f64; 2]| low + position * (high - low);
        let size = size as f64;
        let wanted = (between(self.growth) * size).max(self.min_budget.into());
        Some(wanted.min(between(self.cap).max(self.assured_growth * size)) as u64)
    }

    fn limit_reached(&self, host: &Host) -> Option<Reason> {
        (host.inlinings >= self.max_inlinings).then_some(INLINING_LIMIT)
    }
}

fn score(candidate: &Candidate) -> f64 {
    candidate.frequency / candidate.size.max(1) as f64
}
