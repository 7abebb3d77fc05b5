//! The last steps before a profile is written: cold merging, trimming, nesting and filtering.

use rayon::prelude::*;

use super::nest::nest;
use super::regroup::{Plan, regroup, retain};
use crate::collections::{ForestBuilder, Groups, NodeId, add_saturating};
use crate::profile::{Attributes, Frame, Losses, Profile, Thresholds, TreeKind};

/// Compilers give these names to unrelated functions in many units, so their counts would mislead.
const AMBIGUOUS_PREFIXES: [&[u8]; 2] = [b"__cxx_global_var_init", b"__tls_init"];

/// The last steps before a profile is written.
#[derive(Clone, Copy, Debug)]
pub struct FinishOptions {
    /// Drop functions below the cold threshold, or contexts below the hot one.
    pub trim_cold: bool,
    /// Shorten contexts below the hot threshold. By default this is done unless the profile is pre-inlined.
    pub merge_cold_contexts: Option<bool>,
    /// The frames that a cold context keeps, at least one.
    pub max_cold_context_depth: usize,
    /// Turn contexts into inlinees.
    pub nest: bool,
    /// When nesting, also add each inlinee to its function's top-level profile.
    pub merged_base_profiles: bool,
    /// When nesting, leave a line its count although its real call becomes an inlinee. The compiler gives the call
    /// itself no weight if it does not inline it.
    pub keep_calling_lines: bool,
    /// After nesting, write inlinees as a flat profile does, and leave the decisions to the compiler.
    pub unmark_preinlined: bool,
    /// Tell the compiler to inline every context.
    pub mark_all_preinlined: bool,
}

impl FinishOptions {
    /// Whether each pre-inlined context ends up below its caller and nowhere else. Given un-nested contexts, the
    /// compiler itself merges those that it does not inline.
    pub(crate) fn only_nests(&self) -> bool {
        self.nest && !self.merged_base_profiles && self.merge_cold_contexts != Some(true)
    }
}

impl Default for FinishOptions {
    fn default() -> Self {
        Self {
            trim_cold: false,
            merge_cold_contexts: None,
            max_cold_context_depth: 1,
            nest: true,
            merged_base_profiles: false,
            keep_calling_lines: false,
            unmark_preinlined: false,
            mark_all_preinlined: false,
        }
    }
}

/// Makes a flat or context profile ready to be written. The result has no [`Item::Zeros`](crate::profile::Item::Zeros).
pub fn finish(mut profile: Profile, thresholds: &Thresholds, options: &FinishOptions) -> (Profile, Losses) {
    let mut losses = Losses::default();
    let has_contexts = profile.tree_kind == TreeKind::Contexts;
    let merge_cold = has_contexts && options.merge_cold_contexts.unwrap_or(!profile.traits.preinlined);
    if merge_cold && thresholds.hot > 0 {
        profile = merge_cold_contexts(profile, thresholds.hot, options.max_cold_context_depth.max(1), &mut losses);
    }
    if options.trim_cold {
        profile = if !has_contexts {
            trim(profile, thresholds.cold, Unit::Function, &mut losses)
        } else if profile.traits.preinlined && !merge_cold {
            trim(profile, thresholds.hot, Unit::Function, &mut losses)
        } else {
            trim(profile, thresholds.hot, Unit::Context, &mut losses)
        };
    }
    if !profile.zero_sets.is_empty() {
        profile = retain(&profile, |_| true).into_profile(profile.traits, profile.names, &mut losses);
    }
    if has_contexts && options.nest {
        profile = nest(profile, options, &mut losses);
        if options.unmark_preinlined {
            unmark_preinlined(&mut profile);
        }
    }
    profile = drop_ambiguous(profile, &mut losses);
    if options.mark_all_preinlined {
        profile.traits.preinlined = true;
        edit_attributes(&mut profile, |attributes| attributes.insert(Attributes::SHOULD_INLINE));
    }
    (profile, losses)
}

/// Leaves the decisions to the compiler. Copies stay marked, or their counts would weigh twice.
pub fn unmark_preinlined(profile: &mut Profile) {
    profile.traits.preinlined = false;
    edit_attributes(profile, |attributes| attributes.0 &= Attributes::COPIED_TO_BASE.0);
}

fn edit_attributes(profile: &mut Profile, edit: impl Fn(&mut Attributes)) {
    for node in profile.shape.nodes() {
        profile.bodies.header_mut(node.index()).iter_mut().for_each(|header| edit(&mut header.attributes));
    }
}

/// Cuts each context with a total below `threshold` to its last `depth` frames.
fn merge_cold_contexts(profile: Profile, threshold: u64, depth: usize, losses: &mut Losses) -> Profile {
    let shape = &profile.shape;
    let is_cold = |node| profile.total(node) < threshold;
    let mut leads_to_hot = vec![false; shape.node_count()];
    for node in shape.nodes().rev() {
        leads_to_hot[node.index()] |= !is_cold(node);
        leads_to_hot[shape.parent(node).index()] |= leads_to_hot[node.index()];
    }

    let mut paths = ForestBuilder::default();
    let mut whole_path = vec![NodeId::ROOT; shape.node_count()];
    let (mut hot, mut cold, mut frames) = (Vec::new(), Vec::new(), Vec::new());
    for node in shape.nodes() {
        if leads_to_hot[node.index()] {
            whole_path[node.index()] = paths.child(whole_path[shape.parent(node).index()], shape.label(node));
        }
        if !is_cold(node) {
            hot.push((whole_path[node.index()].index(), node));
        } else if profile.has_body(node) {
            frames.clear();
            frames.extend(shape.ancestry(node).take(depth).map(|node| shape.label(node)));
            let outermost = frames.pop().map(|frame| Frame::top_level(frame.name));
            let shortened = outermost.iter().chain(frames.iter().rev());
            cold.push((shortened.fold(NodeId::ROOT, |path, &frame| paths.child(path, frame)).index(), node));
        }
    }

    // A hot context comes first, and so keeps its attributes. Those of cold ones held for their longer paths.
    let members = Groups::collect(paths.node_count(), hot.iter().chain(&cold).copied());
    let body = |&node| {
        let mut body = profile.body(node)?;
        if is_cold(node) {
            body.header.attributes = Attributes::default();
        }
        Some(body)
    };
    let children = paths.children();
    let children = |path: NodeId| children.get(path.index()).iter().map(|&child| (paths.label(child), child));
    regroup(Plan {
        tree_kind: TreeKind::Contexts,
        names: &profile.names,
        zero_sets: &profile.zero_sets,
        top_level: children(NodeId::ROOT).collect(),
        children: |path, found: &mut Vec<_>| found.extend(children(path)),
        bodies: |path: NodeId, found: &mut Vec<_>| found.extend(members.get(path.index()).iter().filter_map(body)),
    })
    .into_profile(profile.traits, profile.names, losses)
}

/// What trimming judges and drops as one.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    /// A top-level function with all that is inlined into it.
    Function,
    Context,
}

/// Drops each unit with a total below `threshold`.
fn trim(profile: Profile, threshold: u64, unit: Unit, losses: &mut Losses) -> Profile {
    let shape = &profile.shape;
    let mut owners = vec![NodeId::ROOT; shape.node_count()];
    let mut totals: Vec<Option<u64>> = vec![None; shape.node_count()];
    for node in shape.nodes() {
        let parent = shape.parent(node);
        let owner = if unit == Unit::Context || parent == NodeId::ROOT { node } else { owners[parent.index()] };
        owners[node.index()] = owner;
        // A nested total includes the inlinees' already.
        if profile.has_body(node) && (owner == node || profile.tree_kind == TreeKind::Contexts) {
            add_saturating(totals[owner.index()].get_or_insert(0), profile.total(node));
        }
    }
    for &total in totals.iter().flatten().filter(|&&total| total < threshold) {
        *losses += Losses { trimmed_functions: 1, trimmed_counts: total, ..Losses::default() };
    }
    let keep = |node: NodeId| totals[owners[node.index()].index()] >= Some(threshold);
    retain(&profile, keep).into_profile(profile.traits, profile.names, losses)
}

fn drop_ambiguous(profile: Profile, losses: &mut Losses) -> Profile {
    let is_ambiguous = |node| {
        let name = profile.names.text(profile.shape.label(node).name);
        AMBIGUOUS_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    };
    if !profile.shape.par_nodes().any(is_ambiguous) {
        return profile;
    }
    // A nested total includes the inlinees', and a copy's counts are in a top-level profile too.
    let mut is_counted = profile.copies();
    for node in profile.shape.nodes() {
        let is_included = profile.tree_kind == TreeKind::Nested && is_counted[profile.shape.parent(node).index()];
        if is_included || is_counted[node.index()] {
            is_counted[node.index()] = true;
        } else if is_ambiguous(node) {
            is_counted[node.index()] = true;
            add_saturating(&mut losses.ambiguous_counts, profile.total(node));
        }
    }
    retain(&profile, |node| !is_ambiguous(node)).into_profile(profile.traits, profile.names, losses)
}
