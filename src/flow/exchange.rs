//! Reconciles counts across calls: a function is entered as often as its callers call it.

use super::call_graph::{CallGraph, IncomingCall, IndirectTarget};
use super::function::Function;
use super::observation::Observation;

/// A function's stacks say who calls it only if this share of its samples has one.
const MIN_STACKED_SHARE: f64 = 0.5;
/// Its known callers are taken for all if they have this share of its stacks or, without stacks, of its entries.
const MIN_STACKS_EXPLAINED: f64 = 0.8;
const MIN_ENTRIES_EXPLAINED: f64 = 0.4;

/// A caller's count is treated as if it came from the samples of this many instructions.
const CALLER_EXPOSURE: f64 = 10.0;
/// The highest weight, in samples, of each kind of hint.
const TRUST_IN_CALLERS: f64 = 2.5;
const TRUST_IN_INDIRECT_CALLER: f64 = 1.0;
const TRUST_IN_STACKS: f64 = 1.0;
const TRUST_IN_TARGETS: f64 = 0.5;
const TRUST_IN_CALLEE: f64 = 0.5;

/// For each function, what the others' counts say about its own.
pub(super) fn exchange(graph: &CallGraph, functions: &[Function<'_>]) -> Vec<Vec<Observation>> {
    let mut hints = vec![Vec::new(); functions.len()];
    let targets = graph.indirect_targets(functions);
    for (callee, function) in functions.iter().enumerate() {
        let incoming_calls = graph.incoming_calls.get(callee);
        let count_of = |incoming: &IncomingCall| functions[incoming.caller].counts[incoming.site.edge as usize];
        let direct = || incoming_calls.iter().filter(|incoming| incoming.site.target.is_some());
        let calls: f64 = direct().map(count_of).sum();
        let (entries, samples) = (function.entries(), function.sampled.total());
        let stacked = graph.stacked[callee];
        let has_stacks = stacked > MIN_STACKED_SHARE * samples;
        let are_all_known = match has_stacks {
            true => direct().map(|incoming| incoming.samples).sum::<f64>() > MIN_STACKS_EXPLAINED * stacked,
            false => calls > MIN_ENTRIES_EXPLAINED * entries,
        };
        if are_all_known || calls > entries {
            let edge = function.entry_edge();
            hints[callee].push(Observation {
                edge,
                samples: calls * CALLER_EXPOSURE,
                exposure: CALLER_EXPOSURE,
                trust: TRUST_IN_CALLERS,
            });
        }
        for incoming in direct().filter(|_| samples > 0.0) {
            let edge = incoming.site.edge;
            // Samples under a tail call are traced to it only from a direct call, so some may be missing.
            if has_stacks && !incoming.site.is_tail_call {
                hints[incoming.caller].push(Observation {
                    edge,
                    samples: incoming.samples,
                    exposure: stacked / entries,
                    trust: TRUST_IN_STACKS,
                });
            } else if are_all_known {
                let share = count_of(incoming) / calls;
                hints[incoming.caller].push(Observation {
                    edge,
                    samples: share * samples,
                    exposure: samples / entries,
                    trust: TRUST_IN_CALLEE * share,
                });
            }
        }
    }
    for at_site in targets.chunk_by(|a, b| a.site.address == b.site.address) {
        let (samples, calls) =
            at_site.iter().fold((0.0, 0.0), |sum, target| (sum.0 + target.samples, sum.1 + target.calls));
        let IndirectTarget { caller, site, .. } = at_site[0];
        hints[caller].push(Observation {
            edge: site.edge,
            samples,
            exposure: samples / calls,
            trust: TRUST_IN_TARGETS,
        });
        let scale = functions[caller].counts[site.edge as usize] / calls;
        for target in at_site {
            let function = &functions[target.callee];
            let share = target.samples / graph.stacked[target.callee];
            hints[target.callee].push(Observation {
                edge: function.entry_edge(),
                samples: scale * target.calls * CALLER_EXPOSURE,
                exposure: share * CALLER_EXPOSURE,
                trust: TRUST_IN_INDIRECT_CALLER * share,
            });
        }
    }
    hints
}
