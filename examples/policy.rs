//! Pre-inlines with a policy of its own, and prints the calls that were inlined into a function:
//! `cargo run --example policy -- BINARY PERF_DATA FUNCTION`.

use anyhow::{Result, bail};
use profgen::job::{Job, Observer, Source};
use profgen::policy::{self, Candidate, Host, Policy, Program, Reason, Verdict};
use profgen::report::explain::{Call, explain};

const SMALL: Reason = Reason { name: "small", meaning: "the call is hot and the callee is small" };
const LARGE_OR_RARE: Reason = Reason { name: "large-or-rare", meaning: "the callee is large or the call is not hot" };

/// Inlines hot calls to callees of at most `max_size` bytes.
#[derive(Debug)]
struct SmallCallees {
    max_size: u64,
}

impl Policy for SmallCallees {
    fn name(&self) -> &str {
        "small-callees"
    }

    fn judge(&self, candidate: &Candidate, _: &Host, program: &Program<'_>) -> Verdict {
        if candidate.size <= self.max_size && candidate.count >= program.thresholds.hot {
            Verdict::inline(SMALL, candidate.size)
        } else {
            Verdict::refuse(LARGE_OR_RARE)
        }
    }
}

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let [binary, recording, function] = &words[..] else { bail!("usage: policy BINARY PERF_DATA FUNCTION") };
    for call in inlined_calls(binary, recording, function, 64)? {
        println!("{} into {}: {}", call.callee.name, call.caller.name, call.verdict.reason.meaning);
    }
    Ok(())
}

fn inlined_calls(binary: &str, recording: &str, function: &str, max_size: u64) -> Result<Vec<Call>> {
    let job = Job {
        binaries: vec![binary.into()],
        recordings: vec![Source::PerfData(recording.into())],
        preinliner: Some(policy::Options::new(SmallCallees { max_size })),
        ..Job::default()
    };
    let functions = explain(&job, function, 1, Observer::default())?.functions;
    let calls = functions.into_iter().filter_map(|function| function.tree).flat_map(|tree| tree.calls);
    Ok(calls.filter(|call| call.verdict.inline).collect())
}

#[test]
fn the_policy_decides() -> Result<()> {
    for (max_size, expected) in [(64, false), (200, true)] {
        let calls = inlined_calls("testdata/demo", "testdata/demo.perf.data", "main", max_size)?;
        let is_inlined = |name| calls.iter().any(|call| call.callee.name == name && call.verdict.reason == SMALL);
        assert_eq!((is_inlined("next_random"), is_inlined("contains")), (true, expected));
    }
    Ok(())
}
