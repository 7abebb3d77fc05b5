//! What LLVM's sample loader does with a nested context, for the policies that follow the compiler.
//!
//! The counts of a context reach the code only if the loader inlines the call, or hands them to the callee because it
//! has the callee in view. In the cases refused here it does neither, and the counts would be lost.

use super::{Reason, Verdict};
use crate::context::{Facts, View};
use crate::profile::{Frame, NameId};

const INLINED_BEFORE: Reason = Reason { name: "inlined-before", meaning: "the recorded binary has the call inlined" };
const RECURSIVE: Reason = Reason { name: "recursive", meaning: "the compiler never inlines a function into itself" };
const INDIRECT: Reason =
    Reason { name: "indirect", meaning: "the call is through a pointer, and the compiler promotes it by its targets" };
const OTHER_UNIT: Reason =
    Reason { name: "other-unit", meaning: "the callee is in another unit, and the binary was built without LTO" };
const NO_CONTEXT: Reason =
    Reason { name: "no-context", meaning: "the callee has no samples under this call, or recursion was cut here" };
const EARLIER_TURN: Reason =
    Reason { name: "earlier-turn", meaning: "the callee came first in the order: the call is in a cycle, or cold" };
const NOT_INLINABLE: Reason =
    Reason { name: "not-inlinable", meaning: "the callee is small and yet inlined nowhere, so it may be noinline" };
const UNBINDING: Reason = Reason {
    name: "may-be-declined",
    meaning: "rustc could decline the call, too late for the callee to get the counts",
};

/// A call that `caller` makes, somewhere within `host`.
#[derive(Clone, Copy)]
pub struct Call {
    pub host: NameId,
    pub caller: NameId,
    pub callee: Frame,
}

/// What the profile says of a call.
#[derive(Clone, Copy)]
pub struct Standing {
    pub was_inlined: bool,
    /// The callee is among the functions that the call lies in.
    pub is_recursive: bool,
    /// The callee leads back to the caller, so the compiler may take the two in either order.
    pub is_in_cycle: bool,
    pub by_probe: bool,
    /// See [`Request::is_advice`](super::Request::is_advice).
    pub is_advice: bool,
}

/// The verdict on a call that leaves the policy no choice.
pub fn foregone_verdict(call: Call, standing: Standing, facts: &Facts) -> Option<Verdict> {
    if standing.was_inlined {
        // rustc inlines much before it reads the profile, and then no function is left to take the counts.
        return Some(Verdict::inline(INLINED_BEFORE, 0));
    }
    // Counts that the loader hands back come too late in a cycle, and by line the call's own count is taken for 0.
    let must_succeed = standing.is_in_cycle || !standing.by_probe;
    let reason = if standing.is_recursive {
        RECURSIVE
    } else if is_out_of_view(call, facts) {
        OTHER_UNIT
    } else if facts.indirect_calls.contains(&(call.caller, call.callee.site)) {
        // The loader drops a nested target that is rare, `noinline` or of another type, and all before a ThinLTO link.
        INDIRECT
    } else if must_succeed && facts.never_inlined.contains(&call.callee.name) {
        NOT_INLINABLE
    } else if standing.is_advice && (standing.is_in_cycle || is_inlined_at_link(call, facts)) {
        UNBINDING
    } else {
        return None;
    };
    Some(Verdict::refuse(reason))
}

/// Why a sampled call has no context, and so was no candidate.
pub fn verdict_without_context(call: Call, callee_had_turn: bool, facts: &Facts) -> Verdict {
    Verdict::refuse(match callee_had_turn {
        _ if is_out_of_view(call, facts) => OTHER_UNIT,
        true if call.callee.name == call.host => RECURSIVE,
        true => EARLIER_TURN,
        false => NO_CONTEXT,
    })
}

/// Whether an inlined context must count for its function's own profile too. A ThinLTO build first optimizes each unit
/// alone, and would do so as if these calls never happened.
pub fn needs_copy(call: Call, is_advice: bool, facts: &Facts) -> bool {
    !is_advice && is_inlined_at_link(call, facts)
}

fn is_inlined_at_link(call: Call, facts: &Facts) -> bool {
    match facts.view(call.caller, call.callee.name) {
        View::Unknown => facts.view(call.host, call.callee.name) == View::AtLink,
        view => view == View::AtLink,
    }
}

fn is_out_of_view(call: Call, facts: &Facts) -> bool {
    facts.view(call.host, call.callee.name) == View::Never
}
