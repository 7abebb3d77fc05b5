//! What a policy is told and what it answers. The queue, the promotion of contexts and the records are the loop's.

mod benefit;
mod llvm;
mod nested;

use std::fmt::Debug;

use serde::Serialize;

pub use benefit::Benefit;
pub use llvm::{Growth, Llvm, Replay};
pub use nested::Nested;

use crate::profile::Thresholds;

/// Decides which calls to inline, one function at a time.
pub trait Policy: Debug + Send + Sync {
    /// For statistics and explanations.
    fn name(&self) -> &str;

    /// Whether to inline `candidate` into `host`. If so, its own calls become candidates.
    fn judge(&self, candidate: &Candidate, host: &Host, program: &Program) -> Verdict;

    /// Candidates are judged from the greatest down. By default the most called is first.
    fn priority(&self, candidate: &Candidate) -> Priority {
        Priority([candidate.count, 0, 0])
    }

    /// Whether [`Self::judge`] refuses any call with this count. It is then not measured, which saves much time.
    fn is_too_rare(&self, _count: u64, _program: &Program) -> bool {
        false
    }

    /// The size that a function of `size` may grow to, for [`Host::budget`].
    fn budget(&self, _size: u64, _program: &Program) -> Option<u64> {
        None
    }

    /// The limit at which `host` takes no more candidates, if it has reached one.
    fn limit_reached(&self, _host: &Host) -> Option<Reason> {
        None
    }

    /// Whether the loop sees to it that the compiler loses no counts. It then keeps what the recorded binary had
    /// inlined, refuses what the compiler would not inline, and shows the policy only the other calls, each callee
    /// with its own inlinees. Without this, every context is a candidate, as in llvm-profgen.
    fn follows_compiler(&self) -> bool {
        true
    }

    /// Whether to fill [`Candidate::executed_size`] and [`Candidate::returns`], which takes time.
    fn weighs_executed_code(&self) -> bool {
        false
    }
}

/// What holds for the whole profile.
#[derive(Clone, Copy, Debug)]
pub struct Program<'a> {
    /// Of the profile before pre-inlining.
    pub thresholds: Thresholds,
    /// The bytes of each function in the binary, in ascending order.
    pub function_sizes: &'a [u32],
}

impl Program<'_> {
    /// Whether `count` is hot, and at least `share` of all counts.
    pub fn is_frequent(&self, count: u64, share: f64) -> bool {
        count >= self.thresholds.hot && count as f64 >= share * self.thresholds.sum as f64
    }
}

/// The function whose turn it is.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Host {
    /// Before it inlined anything.
    pub size: u64,
    /// Its size and the costs of all that was inlined so far.
    pub used: u64,
    /// What [`Policy::budget`] gave. The policy enforces it.
    pub budget: Option<u64>,
    /// The candidates that the policy has inlined into it so far.
    pub inlinings: u32,
}

/// One target of one call site, in one context. Sizes are bytes, unless the options ask for records.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Candidate {
    /// How often the call was made.
    pub count: u64,
    /// Of the callee.
    pub size: u64,
    /// The part of `size` that ran in this context.
    pub executed_size: u64,
    /// Calls for each entry of the host.
    pub frequency: f64,
    /// 1 for a call in the host, and 1 more for each candidate that it lies in.
    pub depth: u32,
    /// The sum of the costs of the candidates that it lies in.
    pub chain_cost: u64,
    /// In the recorded binary.
    pub was_inlined: bool,
    /// False if the callee never came back in the recording.
    pub returns: bool,
}

/// Compared from the first number to the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority(pub [u64; 3]);

/// A policy's answer on one candidate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Verdict {
    /// Otherwise the context's counts go to the callee's own profile.
    pub inline: bool,
    /// For statistics and explanations.
    pub reason: Reason,
    /// What inlining adds to [`Host::used`] and to the chain.
    pub cost: u64,
    /// The size or cost that the candidate had to stay within, if the policy has one.
    pub threshold: Option<u64>,
    /// What the policy rated the candidate, if it has such a number.
    pub score: Option<f64>,
}

impl Verdict {
    /// Inlines, at this [`cost`](Self::cost).
    pub fn inline(reason: Reason, cost: u64) -> Self {
        Self { inline: true, cost, ..Self::refuse(reason) }
    }

    /// Leaves the call as it is.
    pub fn refuse(reason: Reason) -> Self {
        Self { inline: false, reason, cost: 0, threshold: None, score: None }
    }
}

/// Why a verdict fell, or a function stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reason {
    /// A few lowercase words with hyphens, which scripts may rely on.
    pub name: &'static str,
    /// A clause for people, such as "the call is too rare".
    pub meaning: &'static str,
}

impl Serialize for Reason {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

const COLD: Reason = Reason { name: "cold", meaning: "the call is too rare" };
const TOO_LARGE: Reason = Reason { name: "too-large", meaning: "the callee is larger than the threshold" };
const TOO_DEEP: Reason = Reason { name: "too-deep", meaning: "the chain of inlined calls is at its greatest length" };

/// Inlines nothing: each function gets the sum of its contexts.
#[derive(Clone, Copy, Debug)]
pub struct NoInlining;

impl Policy for NoInlining {
    fn name(&self) -> &str {
        "none"
    }

    fn judge(&self, _: &Candidate, _: &Host, _: &Program) -> Verdict {
        Verdict::refuse(Reason { name: "no-inlining", meaning: "the policy inlines nothing" })
    }

    fn follows_compiler(&self) -> bool {
        false
    }
}
