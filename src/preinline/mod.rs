//! The pre-inliner: decides from the context trie what the compiler should inline.
//!
//! A compiler sees one unit at a time, so it cannot give a callee in another unit the counts of the calls that it left
//! out of line. Here the whole program is in view. Functions take turns, callers first ([`call_graph`]). At its turn a
//! function gathers those of its contexts that no caller inlined ([`overlay`]), and then inlines callees for as long
//! as the [`policy`] agrees ([`inliner`]). No record moves until the end, when each body is merged once.

mod call_graph;
mod compiler;
mod decisions;
mod inliner;
mod overlay;
mod policy;
mod sizes;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use self::call_graph::calls_of;
pub use self::decisions::{Decision, Decisions, Statistics, Turn};
use self::inliner::Inliner;
use self::overlay::{ContextId, Overlay};
pub use self::policy::{
    Benefit, Candidate, Growth, Host, Llvm, Nested, NoInlining, Policy, Priority, Program, Reason, Replay, Verdict,
};
use self::sizes::Sizes;
use crate::collections::{Groups, NodeId};
use crate::context::Facts;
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
    facts: &Facts,
    thresholds: Thresholds,
    options: &Options,
    request: Request,
) -> Preinlined {
    let instances = if options.byte_sizes { &facts.instances[..] } else { &[] };
    let (overlay, sizes) = rayon::join(|| Overlay::new(&trie), || Sizes::new(instances));
    let (order, contexts) = rayon::join(
        || call_graph::top_down(&trie, &overlay, thresholds.cold, options.sort_scc_members),
        || contexts_by_function(&trie, &overlay, options.policy.follows_compiler()),
    );
    let program = Program { thresholds, function_sizes: &facts.function_sizes };
    let mut inliner = Inliner::new(&trie, overlay, sizes, facts, &*options.policy, program, request);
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
fn contexts_by_function(trie: &Profile, overlay: &Overlay<'_>, inlinees_stay: bool) -> Groups<NodeId> {
    let stays =
        |node| inlinees_stay && overlay.was_inlined(ContextId::of(node)) && trie.has_body(trie.shape.parent(node));
    let below_top = trie.shape.nodes().skip(trie.shape.children(NodeId::ROOT).len());
    let promoted = below_top.filter(|&node| trie.has_body(node) && !stays(node));
    Groups::collect(trie.names.count(), promoted.map(|node| (trie.shape.label(node).name.index(), node)))
}
