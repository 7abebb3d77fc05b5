//! The pre-inliner's decisions, as the page's scripts read them.

use foldhash::HashMap;
use serde::Serialize;

use crate::preinline::{Decisions, Reason};
use crate::profile::NameId;

#[derive(Default, Serialize)]
pub struct DecisionColumns {
    by_probe: bool,
    reasons: Vec<Cases>,
    turns: Turns,
    calls: Calls,
}

#[derive(Serialize)]
struct Cases {
    /// `inlined` or `refused` for calls, `stopped` for functions.
    outcome: &'static str,
    name: &'static str,
    meaning: &'static str,
    cases: u64,
}

#[derive(Default, Serialize)]
struct Turns {
    functions: Vec<usize>,
    stopped_by: Vec<Option<usize>>,
}

#[derive(Default, Serialize)]
struct Calls {
    turns: Vec<usize>,
    callers: Vec<usize>,
    callees: Vec<usize>,
    sites: Vec<String>,
    counts: Vec<u64>,
    sizes: Vec<u64>,
    thresholds: Vec<Option<u64>>,
    scores: Vec<Option<f64>>,
    budgets_left: Vec<Option<u64>>,
    reasons: Vec<usize>,
}

impl DecisionColumns {
    /// `None` if no call was judged. Names that `symbols` lacks, as of trimmed functions, are added to it.
    pub fn of<'a>(all: &[&'a Decisions], symbols: &mut Vec<&'a [u8]>) -> Option<Self> {
        let mut columns = Self { by_probe: all.first()?.by_probe, ..Self::default() };
        let mut positions: HashMap<_, _> = symbols.iter().copied().zip(0..).collect();
        for decisions in all {
            let mut position = |name: NameId| {
                *positions.entry(decisions.names.text(name)).or_insert_with_key(|&symbol| {
                    symbols.push(symbol);
                    symbols.len() - 1
                })
            };
            for turn in &decisions.turns {
                for call in &turn.calls {
                    let verdict = &call.verdict;
                    let reason = columns.count(if verdict.inline { "inlined" } else { "refused" }, verdict.reason);
                    let calls = &mut columns.calls;
                    calls.turns.push(columns.turns.functions.len());
                    calls.callers.push(position(turn.caller_of(call)));
                    calls.callees.push(position(call.frame.name));
                    calls.sites.push(call.frame.site.to_string());
                    calls.counts.push(call.candidate.count);
                    calls.sizes.push(call.candidate.size);
                    calls.thresholds.push(verdict.threshold);
                    calls.scores.push(verdict.score);
                    calls.budgets_left.push(call.budget_left);
                    calls.reasons.push(reason);
                }
                let stopped_by = turn.stopped_by.map(|reason| columns.count("stopped", reason));
                columns.turns.functions.push(position(turn.function));
                columns.turns.stopped_by.push(stopped_by);
            }
        }
        (!columns.reasons.is_empty()).then_some(columns)
    }

    /// Counts one more case, and returns the position of its kind.
    fn count(&mut self, outcome: &'static str, Reason { name, meaning }: Reason) -> usize {
        let known = self.reasons.iter().position(|cases| (cases.outcome, cases.name) == (outcome, name));
        let position = known.unwrap_or(self.reasons.len());
        self.reasons.extend(known.is_none().then_some(Cases { outcome, name, meaning, cases: 0 }));
        self.reasons[position].cases += 1;
        position
    }
}
