//! The pre-inliner: decides from the context trie what the compiler should inline.
//!
//! A compiler sees one unit at a time, so it cannot give a callee in another unit the counts of the calls that it left
//! out of line. Here the whole program is in view. Functions take turns, callers first ([`call_graph`]). At its turn a
//! function gathers those of its contexts that no caller inlined ([`overlay`]), and then inlines callees for as long
//! as the [`policy`] agrees, given their [`sizes`]. No record moves until the end, when each body is merged once.

mod call_graph;
mod overlay;
mod policy;
mod sizes;
#[cfg(test)]
mod tests;

use std::collections::BinaryHeap;

use serde::Serialize;

pub use self::call_graph::{Calls, calls_of};
use self::overlay::{ContextId, Overlay};
use self::policy::{Candidate, Limit, Policy, Rank, Verdict};
pub use self::sizes::Instance;
use self::sizes::Sizes;
use crate::collections::{Groups, NodeId};
use crate::guid::Guid;
use crate::profile::regroup::{Plan, Regrouped, regroup};
use crate::profile::{Attributes, Frame, Layout, Losses, NameId, Profile, Thresholds, Traits};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Sizes are bytes of code in the profiled binary. Otherwise they are numbers of records.
    pub byte_sizes: bool,
    /// Inline exactly what the profiled binary had inlined, within the limits.
    pub replay: bool,
    /// Scales the threshold of a call that is not cold and was inlined in the profiled binary.
    pub previous_inlining_multiplier: u32,
    /// A hundredth of the size up to which the hottest calls are inlined.
    pub hot_threshold: i32,
    /// The size below which cold calls are inlined. It is added to every other threshold.
    pub cold_threshold: i32,
    /// A function stops inlining at this multiple of its size, kept between `limit_min` and `limit_max`.
    pub growth_limit: u32,
    pub limit_min: u32,
    pub limit_max: u32,
    /// Order mutually recursive functions by the weights of their calls.
    pub sort_scc_members: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            byte_sizes: true,
            replay: false,
            previous_inlining_multiplier: 100,
            hot_threshold: 1500,
            cold_threshold: 0,
            growth_limit: 12,
            limit_min: 100,
            limit_max: 50_000,
            sort_scc_members: true,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Statistics {
    /// Candidates.
    pub inlined: u64,
    pub refused: u64,
    /// The refused candidates, by reason. The rest were not inlined in the binary that is replayed.
    pub too_large: u64,
    pub cold: u64,
    /// Functions that still had candidates when they reached their size limit, by what set it.
    pub stopped_by_minimum: u64,
    pub stopped_by_maximum: u64,
    pub stopped_by_growth: u64,
}

impl Statistics {
    fn count(&mut self, verdict: Verdict) {
        self.inlined += u64::from(verdict == Verdict::Inline);
        self.refused += u64::from(verdict != Verdict::Inline);
        self.too_large += u64::from(verdict == Verdict::TooLarge);
        self.cold += u64::from(verdict == Verdict::Cold);
    }
}

/// Reduces `trie` to top-level functions and the contexts that should be inlined into them.
///
/// A profile that is not of [`Layout::Contexts`] comes back as it is.
pub fn preinline(
    trie: Profile,
    instances: &[Instance],
    thresholds: &Thresholds,
    options: &Options,
) -> (Profile, Statistics, Losses) {
    let mut losses = Losses::default();
    if trie.layout != Layout::Contexts {
        return (trie, Statistics::default(), losses);
    }
    let guids = trie.names.guids();
    let (overlay, sizes) =
        rayon::join(|| Overlay::new(&trie), || Sizes::new(if options.byte_sizes { instances } else { &[] }));
    let (order, contexts) = rayon::join(
        || call_graph::top_down(&trie, &overlay, thresholds.cold, options.sort_scc_members),
        || contexts_by_function(&trie),
    );
    let policy = Policy { options, thresholds };
    let mut inliner = Inliner { guids, overlay, sizes, policy, kept: Vec::new(), statistics: Statistics::default() };
    for function in order {
        if let Some(top) = inliner.overlay.promote(function, contexts.get(function.index())) {
            inliner.inline_into(top);
        }
    }

    let (regrouped, statistics) = (inliner.merge_bodies(&trie), inliner.statistics);
    let traits = Traits { preinlined: true, ..trie.traits };
    (regrouped.into_profile(traits, trie.names, &mut losses), statistics, losses)
}

/// By name, the nodes with a body below the top level, breadth first.
fn contexts_by_function(trie: &Profile) -> Groups<NodeId> {
    let below_top =
        trie.shape.nodes().skip(trie.shape.children(NodeId::ROOT).len()).filter(|&node| trie.has_body(node));
    Groups::collect(trie.names.count(), below_top.map(|node| (trie.shape.label(node).name.index(), node)))
}

/// A context of the result: a top-level function, or one that is inlined.
#[derive(Clone, Copy)]
struct Kept {
    /// A position in [`Inliner::kept`].
    caller: Option<usize>,
    frame: Frame,
    context: ContextId,
}

struct Inliner<'a> {
    guids: &'a [Guid],
    overlay: Overlay<'a>,
    sizes: Sizes<'a>,
    policy: Policy<'a>,
    kept: Vec<Kept>,
    statistics: Statistics,
}

/// The candidates of one function.
#[derive(Default)]
struct Queue {
    /// Positions in `candidates`.
    ranked: BinaryHeap<(Rank, usize)>,
    candidates: Vec<(Candidate, Kept)>,
}

impl Inliner<'_> {
    /// The decision loop: takes the best candidate until there is none or the function is too large.
    fn inline_into(&mut self, top: ContextId) {
        let function = Kept { caller: None, frame: Frame::top_level(self.overlay.frame(top).name), context: top };
        let mut queue = Queue::default();
        self.keep(function, &mut queue);
        if queue.ranked.is_empty() {
            return;
        }
        let mut used = self.size(function);
        let (limit, cause) = self.policy.size_limit(used);
        while used < limit
            && let Some((_, position)) = queue.ranked.pop()
        {
            let (candidate, callee) = queue.candidates[position];
            let verdict = self.policy.verdict(&candidate);
            self.statistics.count(verdict);
            if verdict == Verdict::Inline {
                used += candidate.size;
                self.overlay.inline(callee.context);
                self.keep(callee, &mut queue);
            }
        }
        if !queue.ranked.is_empty() {
            match cause {
                Limit::Minimum => self.statistics.stopped_by_minimum += 1,
                Limit::Maximum => self.statistics.stopped_by_maximum += 1,
                Limit::Growth => self.statistics.stopped_by_growth += 1,
            }
        }
    }

    /// Adds `caller` to the result, and its callees to the queue.
    fn keep(&mut self, caller: Kept, queue: &mut Queue) {
        let position = self.kept.len();
        self.kept.push(caller);
        for context in self.overlay.callees(caller.context) {
            let callee = Kept { caller: Some(position), frame: self.overlay.frame(context), context };
            let candidate = Candidate {
                function: self.guids[callee.frame.name.index()],
                call: (position, callee.frame.site),
                count: self.overlay.call_count(context),
                size: self.size(callee),
                was_inlined: self.overlay.attributes(context).contains(Attributes::WAS_INLINED),
            };
            queue.ranked.push((self.policy.rank(&candidate), queue.candidates.len()));
            queue.candidates.push((candidate, callee));
        }
    }

    fn size(&mut self, context: Kept) -> u64 {
        let path = std::iter::successors(Some(context), |inner| Some(self.kept[inner.caller?]));
        let guid = |name: NameId| self.guids[name.index()];
        let bytes = self.sizes.of(path.map(|kept| (guid(kept.frame.name), kept.frame.site)));
        bytes.unwrap_or_else(|| self.overlay.record_count(context.context))
    }

    fn merge_bodies(&self, trie: &Profile) -> Regrouped {
        // Group 0 is the top level.
        let callers = self.kept.iter().enumerate().map(|(at, kept)| (kept.caller.map_or(0, |caller| caller + 1), at));
        let callees = Groups::collect(self.kept.len() + 1, callers);
        let callees = |group| callees.get(group).iter().map(|&position| (self.kept[position].frame, position));
        regroup(Plan {
            layout: Layout::Contexts,
            names: &trie.names,
            zero_sets: &trie.zero_sets,
            top_level: callees(0).collect(),
            children: |position: usize, found: &mut Vec<_>| found.extend(callees(position + 1)),
            bodies: |position: usize, found: &mut Vec<_>| {
                found.extend(self.overlay.bodies(self.kept[position].context))
            },
        })
    }
}
