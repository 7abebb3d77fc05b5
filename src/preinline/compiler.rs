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

/// A call that `caller` makes, somewhere within `host`.
#[derive(Clone, Copy)]
pub struct Call {
    pub host: NameId,
    pub caller: NameId,
    pub callee: Frame,
}

/// The verdict on a call that leaves the policy no choice.
pub fn foregone_verdict(call: Call, was_inlined: bool, facts: &Facts) -> Option<Verdict> {
    if was_inlined {
        // rustc inlines much before it reads the profile, and then no function is left to take the counts.
        Some(Verdict::inline(INLINED_BEFORE, 0))
    } else if call.callee.name == call.host || call.callee.name == call.caller {
        Some(Verdict::refuse(RECURSIVE))
    } else if is_out_of_view(call, facts) {
        Some(Verdict::refuse(OTHER_UNIT))
    } else {
        // The loader drops a nested target that is rare, `noinline` or of another type, and all before a ThinLTO link.
        facts.indirect_calls.contains(&(call.caller, call.callee.site)).then(|| Verdict::refuse(INDIRECT))
    }
}

/// Why a sampled call has no context, and so was no candidate.
pub fn verdict_without_context(call: Call, facts: &Facts) -> Verdict {
    Verdict::refuse(if is_out_of_view(call, facts) { OTHER_UNIT } else { NO_CONTEXT })
}

/// Whether an inlined context must count for its function's own profile too. A ThinLTO build first optimizes each unit
/// alone, and would do so as if these calls never happened.
pub fn needs_copy(call: Call, facts: &Facts) -> bool {
    match facts.view(call.caller, call.callee.name) {
        View::Unknown => facts.view(call.host, call.callee.name) == View::AtLink,
        view => view == View::AtLink,
    }
}

fn is_out_of_view(call: Call, facts: &Facts) -> bool {
    facts.view(call.host, call.callee.name) == View::Never
}
