//! Caps the cost of each chain of inlinings. Only code that ran has a cost, and siblings do not compete.

use super::{COLD, Candidate, Host, Policy, Program, Reason, TOO_DEEP, Verdict};

const FITS_CHAIN: Reason = Reason { name: "fits-chain", meaning: "the code that ran fits what is left of the cap" };
const TOO_COSTLY: Reason = Reason { name: "too-costly", meaning: "the code that ran exceeds what is left of the cap" };
const NEVER_RETURNS: Reason = Reason { name: "never-returns", meaning: "the callee never came back" };

/// Inlines frequent calls while the executed code of each chain stays under a cap. The default.
#[derive(Clone, Copy, Debug)]
pub struct Nested {
    /// A call must be hot, and have this share of all counts. Copies for rarer calls cost more in the instruction
    /// cache than they save.
    pub min_share: f64,
    /// The executed bytes of a callee and of all that it is inlined through.
    pub max_cost: u32,
    /// The longest chain.
    pub max_depth: u32,
}

impl Default for Nested {
    fn default() -> Self {
        Self { min_share: 0.0001, max_cost: 6000, max_depth: 7 }
    }
}

impl Policy for Nested {
    fn name(&self) -> &str {
        "nested"
    }

    fn judge(&self, candidate: &Candidate, _: &Host, program: &Program) -> Verdict {
        let left = u64::from(self.max_cost).saturating_sub(candidate.chain_cost);
        let verdict = if self.is_too_rare(candidate.count, program) {
            Verdict::refuse(COLD)
        } else if !candidate.returns {
            Verdict::refuse(NEVER_RETURNS)
        } else if candidate.depth > self.max_depth {
            Verdict::refuse(TOO_DEEP)
        } else if candidate.executed_size > left {
            Verdict::refuse(TOO_COSTLY)
        } else {
            Verdict::inline(FITS_CHAIN, candidate.executed_size)
        };
        Verdict { threshold: Some(left), ..verdict }
    }

    fn is_too_rare(&self, count: u64, program: &Program) -> bool {
        !program.is_frequent(count, self.min_share)
    }

    fn weighs_executed_code(&self) -> bool {
        true
    }
}
