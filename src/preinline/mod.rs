//! The pre-inliner: decides from the context trie what the compiler should inline.
//!
//! A compiler sees one unit at a time, so it cannot give a callee in another unit the counts of the calls that it left
//! out of line. Here the whole program is in view. Functions take turns, callers first ([`call_graph`]). At its turn a
//! function gathers those of its contexts that no caller inlined ([`tracker`]), and then inlines callees for as long
//! as the [`policy`] agrees ([`inliner`]). No record moves until the end, when each body is merged once.

mod call_graph;
mod compiler;
mod decisions;
mod inliner;
mod policy;
mod sizes;
#[cfg(test)]
mod tests;
mod tracker;

use std::sync::Arc;

pub use self::call_graph::calls_of;
pub use self::decisions::{Decision, Decisions, Statistics, Turn};
use self::inliner::Inliner;
pub use self::policy::{
    Benefit, Candidate, Growth, Host, Llvm, Nested, NoInlining, Policy, Priority, Program, Reason, Replay, Verdict,
};
use self::sizes::Sizes;
use self::tracker::{ContextId, ContextTracker};
use crate::collections::{Groups, NodeId};
use crate::context::BinaryFacts;
use crate::profile::{Losses, Profile, Thresholds, Traits};

/// How the pre-inliner works.
#[derive(Clone, Debug)]
pub struct Options {
    /// It ranks and judges the candidates.
    pub policy: Arc<dyn Policy>,
    /// Sizes are bytes of code in the recorded binary. Otherwise they are numbers of records.
    pub byte_sizes: bool,
    /// Order mutually recursive functions by the weights of their calls.
    pub sort_scc_members: bool,
}

impl Options {
    /// The defaults, with another policy.
    pub fn new(policy: impl Policy + 'static) -> Self {
        Self { policy: Arc::new(policy), byte_sizes: true, sort_scc_members: true }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new(Nested::default())
    }
}

pub struct Preinlined {
    pub profile: Profile,
    pub statistics: Statistics,
    pub decisions: Option<Decisions>,
    pub losses: Losses,
}

/// What a job asks of one run, besides its [`Options`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    /// Record the [`Decisions`].
    pub explain: bool,
    /// Leave the counts of each chosen call to the callee's own profile too; see [`crate::compiler::loader`].
    pub keep_counts_at_top_level: bool,
}

/// Reduces `trie`, a profile of contexts, to top-level functions and the contexts that should be inlined into them.
pub fn preinline(
    trie: Profile,
    facts: &BinaryFacts,
    thresholds: Thresholds,
    options: &Options,
    request: Request,
) -> Preinlined {
    let instances = if options.byte_sizes { &facts.instances[..] } else { &[] };
    let (tracker, sizes) = rayon::join(|| ContextTracker::new(&trie), || Sizes::new(instances));
    let (order, contexts) = rayon::join(
        || call_graph::top_down(&trie, &tracker, thresholds.cold, options.sort_scc_members),
        || contexts_by_function(&trie, &tracker, options.policy.follows_compiler()),
    );
    let program = Program { thresholds, function_sizes: &facts.function_sizes };
    let mut inliner = Inliner::new(&trie, tracker, sizes, facts, &*options.policy, program, request);
    inliner.take_turns(&order, &contexts);

    let (regrouped, statistics, turns) = inliner.finish();
    let by_probe = trie.traits.probes;
    let decisions = turns.map(|turns| Decisions { names: trie.names.clone(), thresholds, by_probe, turns });
    let traits = Traits { preinlined: true, ..trie.traits };
    let mut losses = Losses::default();
    Preinlined { profile: regrouped.into_profile(traits, trie.names, &mut losses), statistics, decisions, losses }
}

/// By name, the nodes with a body below the top level, breadth first.
///
/// With `inlinees_stay`, those that were inlined are left out, so that they wait for their callers' turns. Within a
/// cycle, or below a cold call, their own would come first.
fn contexts_by_function(trie: &Profile, tracker: &ContextTracker<'_>, inlinees_stay: bool) -> Groups<NodeId> {
    let stays =
        |node| inlinees_stay && tracker.was_inlined(ContextId::of(node)) && trie.has_body(trie.shape.parent(node));
    let below_top = trie.shape.nodes().skip(trie.shape.children(NodeId::ROOT).len());
    let promoted = below_top.filter(|&node| trie.has_body(node) && !stays(node));
    Groups::collect(trie.names.count(), promoted.map(|node| (trie.shape.label(node).name.index(), node)))
}
