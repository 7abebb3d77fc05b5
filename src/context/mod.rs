//! Counts into a profile: flat, or as the trie of calling contexts; by line, or by probe.
//!
//! 1. The [`map`] says what each piece of sampled code stands for in the source.
//! 2. Each distinct range and branch is looked up in it once ([`routes`]).
//! 3. Threads [`collect`] facts for the nodes of their own trees, following the stacks.
//! 4. The trees are united, and each node's facts become its [`bodies`].
//!
//! The map also yields the [`BinaryFacts`] that the pre-inliner needs of the binary.

mod bodies;
mod collect;
pub mod discriminator;
mod facts;
mod inferred_calls;
mod map;
mod path;
mod records;
mod recursion;
mod routes;
mod tail_calls;
mod twins;
pub mod unsymbolized;
mod walk;

use anyhow::Result;

pub use facts::{BinaryFacts, Instance, Views};
pub use map::{
    Bound, Bounds, CodeMap, CodeMark, Coverage, FunctionPoints, Gap, MarkedScope, WantedFacts, bounds_in_code,
    call_sites, facts_of_counts, facts_of_flat_profile, facts_of_profile, facts_of_symbols, function_names,
    names_for_gcc, points_of,
};
pub use twins::unfold;

use crate::binary::{Binary, CodeAddress};
use crate::collections::Forest;
use crate::counts::{Counts, VtableLoad};
use crate::profile::{GcovVersion, Location, Profile, Traits, TreeKind};
use routes::Routes;

/// How counts become a profile.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// It decides what a location is.
    pub compiler_family: CompilerFamily,
    /// Make a flat profile even from call stacks.
    pub ignore_stacks: bool,
    /// Correlate by line even if the binary has probes.
    pub ignore_probes: bool,
    /// With probes, take functions that have no debug info from the symbol table.
    pub functions_from_symbols: bool,
    /// Multiply the counts of unrolled and vectorized lines by their duplication factor.
    pub duplication_factors: bool,
    /// In a flat profile, give zero records to functions that have no samples too.
    pub zero_all_functions: bool,
    /// Make each total the sum of its records.
    pub totals_from_records: bool,
    /// The longest repeated sequence of frames that is folded into one.
    pub max_recursion_length: usize,
    /// The callers kept in a context, inlined ones included.
    pub max_context_depth: usize,
    /// With probes, the callers kept before inlined ones are added.
    pub max_stack_depth: usize,
    /// Whether to restore the frames that tail calls removed. `None` does so with probes or for the pre-inliner.
    pub restore_tail_calls: Option<bool>,
    /// The longest chain of tail calls that is restored.
    pub max_tail_calls: usize,
}

impl Options {
    /// Of the profile that `counts` give.
    pub(crate) fn tree_kind<Quantity>(&self, counts: &Counts<Quantity>) -> TreeKind {
        let wants_contexts = !self.ignore_stacks && !self.compiler_family.is_gcc();
        if counts.has_call_stacks() && wants_contexts { TreeKind::Contexts } else { TreeKind::Nested }
    }
}

/// The compiler that will read the profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CompilerFamily {
    /// GCC if it built most of the sampled code, and otherwise LLVM. A job settles this before it symbolizes.
    #[default]
    Automatic,
    /// clang or rustc.
    Llvm,
    /// The GCC that built the code, or one that reads this version. The profile is flat and by line.
    Gcc(Option<GcovVersion>),
}

impl CompilerFamily {
    pub(crate) fn is_gcc(self) -> bool {
        matches!(self, Self::Gcc(_))
    }

    /// Settles an automatic choice on LLVM, for results that do not depend on who built the code.
    pub(crate) fn or_llvm(self) -> Self {
        if self == Self::Automatic { Self::Llvm } else { self }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            compiler_family: CompilerFamily::Automatic,
            ignore_stacks: false,
            ignore_probes: false,
            functions_from_symbols: true,
            duplication_factors: true,
            zero_all_functions: false,
            totals_from_records: false,
            max_recursion_length: usize::MAX,
            max_context_depth: usize::MAX,
            max_stack_depth: usize::MAX,
            restore_tail_calls: None,
            max_tail_calls: usize::MAX,
        }
    }
}

/// Everything counted for one binary.
pub struct Input<'a> {
    pub counts: Counts,
    /// Code that lies in no range may have run, so it gets no record. Otherwise it did not run, and gets a zero.
    pub has_unknown_code: bool,
    pub stacks: Stacks<'a>,
    pub vtable_loads: Vec<VtableLoad<'a>>,
}

/// What the labels of [`Counts::stacks`] mean.
pub enum Stacks<'a> {
    /// Each is the address of a call. The callees of the calls in `cut`, which are in address order, are top-level.
    Calls { cut: Vec<CodeAddress> },
    /// The contexts came as text. Each stack has one label, which is a position among these.
    Named(Vec<NamedContext<'a>>),
}

impl Default for Stacks<'_> {
    fn default() -> Self {
        Self::Calls { cut: Vec::new() }
    }
}

/// Each function from the outermost, with the site in the one before that calls it.
pub type NamedContext<'a> = Vec<(Location, &'a [u8])>;

/// What the contexts are built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// They stay as they were sampled or named. So does a flat profile.
    AsSampled,
    /// They will be pre-inlined, so they end where the compiler cannot or should not inline.
    Preinliner,
    /// The same, by a policy that follows the compiler; see [`CodeMap::lines_add_up`].
    FollowsCompiler,
}

impl Input<'_> {
    pub fn tree_kind(&self, options: &Options) -> TreeKind {
        options.tree_kind(&self.counts)
    }
}

/// Reads what the binary says about the code that `input` touches.
pub fn symbolize<'a>(binary: &Binary<'a>, input: &Input<'a>, options: &Options, purpose: Purpose) -> Result<CodeMap> {
    map::build(binary, input, options, purpose)
}

/// Builds the profile that `input` amounts to.
pub fn build(binary: &Binary<'_>, mut map: CodeMap, input: Input<'_>, options: &Options) -> Profile {
    let tree_kind = input.tree_kind(options);
    let (routes, ()) = rayon::join(|| Routes::new(&binary.code, &map, &input, tree_kind), || binary.release());
    let (forests, facts): (Vec<_>, Vec<_>) =
        walk::collect(binary, &map, &routes, &input, options, false).into_iter().unzip();
    let has_unknown_code = input.has_unknown_code;
    drop(input);

    let (shape, members) = Forest::unite(&forests, tree_kind.sibling_order(&map.names));
    drop(forests);
    let facts = collect::ContributionsByNode { members, by_part: facts };
    let bodies = bodies::build(&map, &routes, tree_kind, options, &shape, facts, has_unknown_code);
    let traits = Traits {
        probes: map.by_probe,
        flow_sensitive: map.flow_sensitive,
        preinlined: false,
        for_gcc: options.compiler_family.is_gcc(),
        gcov_version: None,
    };
    let zero_sets = std::mem::take(&mut map.zero_sets);
    Profile { tree_kind, traits, names: map.names, shape, bodies, zero_sets }
}
