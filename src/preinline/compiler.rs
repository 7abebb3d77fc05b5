//! The verdicts that follow from what the compiler can do, for the policies that follow it.

use super::{Reason, Verdict};
use crate::compiler::loader::{Call, Obstacle};

const INLINED_BEFORE: Reason = Reason { name: "inlined-before", meaning: "the recorded binary has the call inlined" };
const NO_CONTEXT: Reason =
    Reason { name: "no-context", meaning: "the callee has no samples under this call, or recursion was cut here" };
const EARLIER_TURN: Reason =
    Reason { name: "earlier-turn", meaning: "the callee came first in the order: the call is in a cycle, or cold" };

/// The verdict on a call that leaves the policy no choice.
pub fn foregone_verdict(call: impl FnOnce() -> Call, was_inlined: bool) -> Option<Verdict> {
    if was_inlined {
        // rustc inlines much before it reads the profile, and then no function is left to take the counts.
        return Some(Verdict::inline(INLINED_BEFORE, 0));
    }
    call().obstacle().map(reason).map(Verdict::refuse)
}

/// Why a sampled call has no context, and so was no candidate.
pub fn verdict_without_context(call: Call, callee_had_turn: bool) -> Verdict {
    Verdict::refuse(match call.obstacle() {
        Some(obstacle @ (Obstacle::OtherUnit | Obstacle::Recursive)) => reason(obstacle),
        _ if callee_had_turn => EARLIER_TURN,
        _ => NO_CONTEXT,
    })
}

fn reason(obstacle: Obstacle) -> Reason {
    let (name, meaning) = match obstacle {
        Obstacle::Recursive => ("recursive", "the compiler never inlines a function into itself"),
        Obstacle::OtherUnit => ("other-unit", "the callee is in another unit, and the binary was built without LTO"),
        Obstacle::Indirect => {
            ("indirect", "the call is through a pointer, and the compiler promotes it by its targets")
        }
        Obstacle::Alias => ("alias", "the callee has another name, and the compiler inlines no call to that"),
        Obstacle::MayLookCold => {
            ("not-inlinable", "the compiler may not inline the call, and would then take its block for cold")
        }
    };
    Reason { name, meaning }
}
