//! What the loop decided: always in sum, and call by call for those who ask.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Candidate, Host, Reason, Verdict};
use crate::profile::{Frame, NameId, Names, Thresholds};

/// What the pre-inliner decided, in sum.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Statistics {
    /// Its name.
    pub policy: String,
    /// Candidates, with those that the recorded binary had inlined.
    pub inlined: u64,
    /// Candidates, not counting those that a limit cut off.
    pub refused: u64,
    /// The candidates of both kinds, by the reason for their verdict.
    pub reasons: BTreeMap<Reason, u64>,
    /// The functions that still had candidates when they reached a limit.
    pub stopped: BTreeMap<Reason, u64>,
}

/// Every function's turn, in the order in which they were taken.
#[derive(Clone, Debug)]
pub struct Decisions {
    /// These may differ from those of the finished profile.
    pub names: Names,
    pub thresholds: Thresholds,
    /// Sites are pseudo-probe indices, not lines.
    pub by_probe: bool,
    pub turns: Vec<Turn>,
}

#[derive(Clone, Debug)]
pub struct Turn {
    pub function: NameId,
    /// How often it was entered, not counting where it is inlined.
    pub entries: u64,
    /// At the end of the turn.
    pub host: Host,
    pub stopped_by: Option<Reason>,
    /// In the order of judging, so a caller comes before its callees.
    pub calls: Vec<Decision>,
}

#[derive(Clone, Copy, Debug)]
pub struct Decision {
    /// The position in [`Turn::calls`] of the inlined call that makes this one; `None` if the function itself does.
    pub caller: Option<usize>,
    pub frame: Frame,
    pub candidate: Candidate,
    /// Before the verdict.
    pub budget_left: Option<u64>,
    pub verdict: Verdict,
}

impl Statistics {
    pub(super) fn count(&mut self, verdict: &Verdict) {
        *if verdict.inline { &mut self.inlined } else { &mut self.refused } += 1;
        *self.reasons.entry(verdict.reason).or_default() += 1;
    }
}

impl Turn {
    /// The function in whose source `call` is written.
    pub fn caller_of(&self, call: &Decision) -> NameId {
        call.caller.map_or(self.function, |caller| self.calls[caller].frame.name)
    }
}
