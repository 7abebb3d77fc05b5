//! The calls among the sampled functions: direct ones from the code, and indirect ones from the call stacks.

use foldhash::HashMap;
use rayon::prelude::*;

use super::function::{Function, Site};
use crate::binary::CodeAddress;
use crate::collections::{Groups, coalesce};

/// If more calls than this could have led to some samples, the samples are credited to none of them.
const MAX_CANDIDATES: usize = 16;
/// A target is dropped if tail calls from the site's other targets explain this share of it.
const TAIL_CALLED_SHARE: f64 = 0.4;

pub(super) struct CallGraph {
    /// By callee, in the order of their sites.
    pub incoming_calls: Groups<IncomingCall>,
    /// For each function, the samples whose caller is known, even if that is in another object.
    pub stacked: Vec<f64>,
}

#[derive(Clone, Copy)]
pub(super) struct IncomingCall {
    pub caller: usize,
    pub site: Site,
    /// The callee's samples directly under this call.
    pub samples: f64,
}

/// A function that an indirect call led to.
#[derive(Clone, Copy)]
pub(super) struct IndirectTarget {
    pub caller: usize,
    pub site: Site,
    pub callee: usize,
    pub entry: CodeAddress,
    pub samples: f64,
    /// The number of calls, estimated from the callee's entry count so that a slow callee is not overrated.
    pub calls: f64,
}

/// Finds the calls that a recorded frame can stand for, given that tail calls leave no frame.
struct Index<'i, 's> {
    functions: &'i [Function<'s>],
    /// By address: each call, with no samples.
    sites: HashMap<CodeAddress, IncomingCall>,
    /// By function and callee, which is `None` for indirect calls.
    between: HashMap<(usize, Option<usize>), Vec<IncomingCall>>,
    /// By indirect call: the functions that were sampled directly under it.
    seen_under: HashMap<CodeAddress, Vec<usize>>,
}

impl CallGraph {
    pub fn new(functions: &[Function<'_>]) -> Self {
        let mut index =
            Index { functions, sites: HashMap::default(), between: HashMap::default(), seen_under: HashMap::default() };
        let mut direct = vec![Vec::new(); functions.len()];
        for (caller, function) in functions.iter().enumerate() {
            for &site in &function.sites {
                let (incoming, callee) =
                    (IncomingCall { caller, site, samples: 0.0 }, site.target.and_then(|entry| index.number_of(entry)));
                index.sites.insert(site.address, incoming);
                callee.into_iter().for_each(|callee| direct[callee].push(incoming));
                if callee.is_some() || site.target.is_none() {
                    index.between.entry((caller, callee)).or_default().push(incoming);
                }
            }
            function
                .sampled
                .callers
                .iter()
                .for_each(|&(call, _)| index.seen_under.entry(call).or_default().push(caller));
        }

        let found: Vec<_> = direct
            .into_par_iter()
            .enumerate()
            .map(|(callee, incoming_calls)| index.add_samples(callee, incoming_calls))
            .collect();
        let mut graph = Self { incoming_calls: Groups::default(), stacked: Vec::new() };
        for (incoming_calls, stacked) in found {
            graph.incoming_calls.push(incoming_calls);
            graph.stacked.push(stacked);
        }
        graph
    }

    /// In the order of their sites.
    pub fn indirect_targets(&self, functions: &[Function<'_>]) -> Vec<IndirectTarget> {
        let calls_of = |callee: usize, incoming: &IncomingCall| {
            incoming.samples * functions[callee].entries() / self.stacked[callee]
        };
        let targets_in = |callee: usize| {
            let incoming_calls = self.incoming_calls.get(callee);
            let tail_calls: Vec<_> = incoming_calls
                .iter()
                .filter(|incoming| incoming.site.is_tail_call && incoming.site.target.is_some())
                .take(MAX_CANDIDATES)
                .collect();
            // A function that a target jumps to seems to be a target itself.
            let tail_called = move |address: CodeAddress| -> f64 {
                let through = |tail: &&IncomingCall| {
                    let (caller, incoming_calls) = (&functions[tail.caller], self.incoming_calls.get(tail.caller));
                    let incoming = &incoming_calls
                        [incoming_calls.binary_search_by_key(&address, |incoming| incoming.site.address).ok()?];
                    Some(calls_of(tail.caller, incoming) * caller.counts[tail.site.edge as usize] / caller.entries())
                };
                tail_calls.iter().filter_map(through).sum()
            };
            let entry = functions[callee].sampled.entry;
            let target = move |incoming @ &IncomingCall { caller, site, samples }: &IncomingCall| IndirectTarget {
                caller,
                site,
                callee,
                entry,
                samples,
                calls: calls_of(callee, incoming),
            };
            let indirect = incoming_calls.iter().filter(|incoming| incoming.site.target.is_none()).map(target);
            indirect.filter(move |target| tail_called(target.site.address) < TAIL_CALLED_SHARE * target.calls)
        };
        let mut targets: Vec<_> = (0..functions.len()).into_par_iter().flat_map_iter(targets_in).collect();
        targets.sort_unstable_by_key(|target| (target.site.address, target.callee));
        targets
    }
}

impl Index<'_, '_> {
    fn number_of(&self, entry: CodeAddress) -> Option<usize> {
        self.functions.binary_search_by_key(&entry, |function| function.sampled.entry).ok()
    }

    /// Adds what the callee's stacks show to its direct `incoming_calls`. Also returns its samples whose caller is known.
    fn add_samples(&self, callee: usize, mut incoming_calls: Vec<IncomingCall>) -> (Vec<IncomingCall>, f64) {
        let sampled = self.functions[callee].sampled;
        let mut stacked = 0.0;
        for &(call, samples) in &sampled.callers {
            stacked += samples;
            let Some(&incoming) = self.sites.get(&call) else { continue };
            match incoming.site.target.filter(|&target| target != sampled.entry) {
                None => incoming_calls.push(IncomingCall { samples, ..incoming }),
                Some(other) => {
                    _ = self.share_out(samples, self.number_of(other).as_slice(), callee, true, &mut incoming_calls)
                }
            }
        }
        for &(call, samples) in &sampled.grand_callers {
            let target = self.sites.get(&call).and_then(|incoming| incoming.site.target);
            let direct = target.and_then(|target| self.number_of(target));
            let callers =
                self.seen_under.get(&call).filter(|_| target.is_none()).map_or(direct.as_slice(), Vec::as_slice);
            if self.share_out(samples, callers, callee, false, &mut incoming_calls) {
                stacked += samples;
            }
        }
        coalesce(&mut incoming_calls, 0, |incoming| incoming.site.address, |sum, more| sum.samples += more.samples);
        (incoming_calls, stacked)
    }

    /// Shares `samples` out, by their counts, among the calls or tail calls in `callers` that can lead to `callee`.
    fn share_out(
        &self,
        samples: f64,
        callers: &[usize],
        callee: usize,
        is_tail_call: bool,
        incoming_calls: &mut Vec<IncomingCall>,
    ) -> bool {
        let calls_to = |callee| -> Vec<_> {
            let lists = callers
                .iter()
                .filter(|_| callers.len() <= MAX_CANDIDATES)
                .filter_map(|&caller| self.between.get(&(caller, callee)));
            let calls = lists
                .flat_map(|list| list.iter().take(4 * MAX_CANDIDATES))
                .filter(|incoming| incoming.site.is_tail_call == is_tail_call);
            calls.copied().collect()
        };
        let mut candidates = calls_to(Some(callee));
        if candidates.is_empty() {
            candidates = calls_to(None);
            let seen = &self.functions[callee].sampled.callers;
            let was_seen =
                |incoming: &IncomingCall| seen.binary_search_by_key(&incoming.site.address, |call| call.0).is_ok();
            if candidates.iter().any(was_seen) {
                candidates.retain(was_seen);
            }
        }
        if candidates.len() > MAX_CANDIDATES {
            return false;
        }
        let count_of = |incoming: &IncomingCall| self.functions[incoming.caller].counts[incoming.site.edge as usize];
        let sum: f64 = candidates.iter().map(count_of).sum();
        incoming_calls.extend(
            candidates.iter().map(|incoming| IncomingCall { samples: samples * count_of(incoming) / sum, ..*incoming }),
        );
        !candidates.is_empty()
    }
}
