//! The calls among the sampled functions: direct ones from the code, and indirect ones from the call stacks.

use foldhash::HashMap;
use rayon::prelude::*;

use super::function::{Function, Site};
use crate::binary::CodeAddress;
use crate::collections::{Groups, coalesce};

/// Samples that so many calls could have led to say nothing about any of them.
const MAX_CANDIDATES: usize = 16;
/// A target is dropped if tail calls from the site's other targets explain this share of it.
const TAIL_CALLED_SHARE: f64 = 0.4;

pub(super) struct CallGraph {
    /// By callee, in the order of their sites.
    pub links: Groups<Link>,
    /// By function: its samples whose caller is known, be it in another object.
    pub stacked: Vec<f64>,
}

#[derive(Clone, Copy)]
pub(super) struct Link {
    pub caller: usize,
    pub site: Site,
    /// The callee's samples directly under this call.
    pub samples: f64,
}

/// A function that an indirect call led to.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub caller: usize,
    pub site: Site,
    pub callee: usize,
    pub entry: CodeAddress,
    pub samples: f64,
    /// By the callee's count, and so not by the time that it takes.
    pub calls: f64,
}

/// Finds the calls that a recorded frame can stand for.
struct Index<'i, 's> {
    functions: &'i [Function<'s>],
    /// By address: each call, with no samples.
    sites: HashMap<CodeAddress, Link>,
    /// By function and callee, which is `None` for indirect calls.
    between: HashMap<(usize, Option<usize>), Vec<Link>>,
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
                let (link, callee) =
                    (Link { caller, site, samples: 0.0 }, site.target.and_then(|entry| index.number_of(entry)));
                index.sites.insert(site.address, link);
                callee.into_iter().for_each(|callee| direct[callee].push(link));
                if callee.is_some() || site.target.is_none() {
                    index.between.entry((caller, callee)).or_default().push(link);
                }
            }
            function
                .sampled
                .callers
                .iter()
                .for_each(|&(call, _)| index.seen_under.entry(call).or_default().push(caller));
        }

        let found: Vec<_> =
            direct.into_par_iter().enumerate().map(|(callee, links)| index.add_samples(callee, links)).collect();
        let mut graph = Self { links: Groups::default(), stacked: Vec::new() };
        for (links, stacked) in found {
            graph.links.push(links);
            graph.stacked.push(stacked);
        }
        graph
    }

    /// In the order of their sites.
    pub fn indirect_targets(&self, functions: &[Function<'_>]) -> Vec<Target> {
        let calls_of = |callee: usize, link: &Link| link.samples * functions[callee].entries() / self.stacked[callee];
        let targets_in = |callee: usize| {
            let links = self.links.get(callee);
            let tail_calls: Vec<_> = links
                .iter()
                .filter(|link| link.site.is_tail_call && link.site.target.is_some())
                .take(MAX_CANDIDATES)
                .collect();
            // A function that a target jumps to seems to be a target itself.
            let tail_called = move |address: CodeAddress| -> f64 {
                let through = |tail: &&Link| {
                    let (caller, links) = (&functions[tail.caller], self.links.get(tail.caller));
                    let link = &links[links.binary_search_by_key(&address, |link| link.site.address).ok()?];
                    Some(calls_of(tail.caller, link) * caller.counts[tail.site.edge as usize] / caller.entries())
                };
                tail_calls.iter().filter_map(through).sum()
            };
            let entry = functions[callee].sampled.entry;
            let target = move |link @ &Link { caller, site, samples }: &Link| Target {
                caller,
                site,
                callee,
                entry,
                samples,
                calls: calls_of(callee, link),
            };
            let indirect = links.iter().filter(|link| link.site.target.is_none()).map(target);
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

    /// Adds what the callee's stacks show to its direct `links`. Also returns its samples whose caller is known.
    fn add_samples(&self, callee: usize, mut links: Vec<Link>) -> (Vec<Link>, f64) {
        let sampled = self.functions[callee].sampled;
        let mut stacked = 0.0;
        for &(call, samples) in &sampled.callers {
            stacked += samples;
            let Some(&link) = self.sites.get(&call) else { continue };
            match link.site.target.filter(|&target| target != sampled.entry) {
                None => links.push(Link { samples, ..link }),
                Some(other) => _ = self.share_out(samples, self.number_of(other).as_slice(), callee, true, &mut links),
            }
        }
        for &(call, samples) in &sampled.grand_callers {
            let target = self.sites.get(&call).and_then(|link| link.site.target);
            let direct = target.and_then(|target| self.number_of(target));
            let callers =
                self.seen_under.get(&call).filter(|_| target.is_none()).map_or(direct.as_slice(), Vec::as_slice);
            if self.share_out(samples, callers, callee, false, &mut links) {
                stacked += samples;
            }
        }
        coalesce(&mut links, 0, |link| link.site.address, |sum, more| sum.samples += more.samples);
        (links, stacked)
    }

    /// Shares `samples` out, by their counts, among the calls or tail calls in `callers` that can lead to `callee`.
    fn share_out(
        &self,
        samples: f64,
        callers: &[usize],
        callee: usize,
        is_tail_call: bool,
        links: &mut Vec<Link>,
    ) -> bool {
        let calls_to = |callee| -> Vec<_> {
            let lists = callers
                .iter()
                .filter(|_| callers.len() <= MAX_CANDIDATES)
                .filter_map(|&caller| self.between.get(&(caller, callee)));
            let calls = lists
                .flat_map(|list| list.iter().take(4 * MAX_CANDIDATES))
                .filter(|link| link.site.is_tail_call == is_tail_call);
            calls.copied().collect()
        };
        let mut candidates = calls_to(Some(callee));
        if candidates.is_empty() {
            candidates = calls_to(None);
            let seen = &self.functions[callee].sampled.callers;
            let was_seen = |link: &Link| seen.binary_search_by_key(&link.site.address, |call| call.0).is_ok();
            if candidates.iter().any(was_seen) {
                candidates.retain(was_seen);
            }
        }
        if candidates.len() > MAX_CANDIDATES {
            return false;
        }
        let count_of = |link: &Link| self.functions[link.caller].counts[link.site.edge as usize];
        let sum: f64 = candidates.iter().map(count_of).sum();
        links.extend(candidates.iter().map(|link| Link { samples: samples * count_of(link) / sum, ..*link }));
        !candidates.is_empty()
    }
}
