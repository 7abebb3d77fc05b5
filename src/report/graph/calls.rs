//! The call graph of a profile, inlined calls included.

use std::path::PathBuf;

use serde::Serialize;

use super::Options;
use super::cut::{Edge, cut};
use crate::binary::DebugOptions;
use crate::collections::{NodeId, add_saturating};
use crate::demangle::demangle;
use crate::error::{self, ReportError};
use crate::matching::Build;
use crate::preinline::calls_of;
use crate::profile::{Census, NodeCounts, Profile, TreeKind};
use crate::storage::Storage;

/// The hottest functions of a profile, and the calls among them.
#[derive(Debug, Serialize)]
pub struct CallGraph {
    /// These three are of the whole graph.
    pub total_functions: usize,
    pub total_calls: usize,
    pub total_count: u64,
    /// In top-down order.
    pub functions: Vec<Function>,
    pub calls: Vec<Call>,
}

/// A vertex of the call graph.
#[derive(Debug, Serialize)]
pub struct Function {
    pub name: String,
    pub symbol: String,
    /// The sum of its records in all its contexts, with and without those of its inlinees.
    pub count: u64,
    pub own_count: u64,
    /// Its place in the top-down order of all functions, from 1.
    pub order: usize,
    /// The place of its strongly connected component among all, from 1.
    pub component: usize,
    pub component_size: usize,
}

/// All calls from one function to another, inlined or not.
#[derive(Debug, Serialize)]
pub struct Call {
    /// Positions in [`CallGraph::functions`].
    pub from: usize,
    pub to: usize,
    pub count: u64,
    /// The functions in between that were left out. If there are any, `count` is the lowest on the way.
    pub through: usize,
}

/// Fails if `profile` has no counts. If its names are hashes, they are looked up in the `binaries`.
pub fn call_graph(
    profile: &Profile,
    binaries: &[PathBuf],
    debug: &DebugOptions,
    options: Options,
) -> error::Result<CallGraph> {
    if !profile.has_counts() {
        return Err(ReportError::NoCounts.into());
    }
    let (names, Totals { counts, own_counts }, mut whole) = (&profile.names, Totals::of(profile), calls_of(profile));
    let storage = Storage::default();
    let build = Build::read(&storage, if names.hashed().is_some() { binaries } else { &[] }, debug, profile)?;

    // A flat profile also names the inlinees that never ran.
    let Census { figures, ran } = profile.census();
    whole.calls.retain(|&(from, to, _)| ran[from.index()] && ran[to.index()]);
    let (mut order, mut component) = (Vec::new(), 0);
    for members in (0..whole.components.len()).map(|component| whole.components.get(component)) {
        let members = members.iter().filter(|name| ran[name.index()]);
        let size = members.clone().count();
        component += usize::from(size > 0);
        order.extend(members.map(|&name| (name, component, size)));
    }
    let mut places = vec![0; names.count()];
    order.iter().enumerate().for_each(|(place, (name, ..))| places[name.index()] = place);

    let weights: Vec<_> = order.iter().map(|(name, ..)| counts[name.index()]).collect();
    let edges = whole.calls.iter().map(|&(from, to, weight)| Edge {
        from: places[from.index()],
        to: places[to.index()],
        weight,
    });
    let kept = cut(&weights, &edges.collect::<Vec<_>>(), options.top);
    let function = |&place: &usize| {
        let (name, component, component_size) = order[place];
        let symbol = build.symbol(names, name);
        Function {
            name: demangle(symbol).into_owned(),
            symbol: String::from_utf8_lossy(symbol).into_owned(),
            count: weights[place],
            own_count: own_counts[name.index()],
            order: place + 1,
            component,
            component_size,
        }
    };
    let calls = kept.links.iter().map(|it| Call { from: it.from, to: it.to, count: it.weight, through: it.through });
    let functions = kept.vertices.iter().map(function).collect();
    storage.require_unchanged()?;
    Ok(CallGraph {
        total_functions: figures.functions,
        total_calls: whole.calls.len(),
        total_count: figures.counts,
        functions,
        calls: calls.collect(),
    })
}

struct Totals {
    /// By name.
    counts: Vec<u64>,
    own_counts: Vec<u64>,
}

impl Totals {
    fn of(profile: &Profile) -> Self {
        let (shape, names) = (&profile.shape, profile.names.count());
        let mut totals = Self { counts: vec![0; names], own_counts: vec![0; names] };
        // The functions that the node is inlined into, and how often each is among them, so that recursion counts once.
        let (mut path, mut open) = (Vec::new(), vec![0u32; names]);
        let by_node = NodeCounts::of(profile);
        for (node, depth) in shape.children(NodeId::ROOT).flat_map(|top| shape.depth_first(top)) {
            let name = shape.label(node).name.index();
            let is_inlinee = profile.tree_kind == TreeKind::Nested && depth > 0;
            path.drain(if is_inlinee { depth } else { 0 }..).for_each(|left: usize| open[left] -= 1);
            if !by_node.is_copy[node.index()] {
                add_saturating(&mut totals.own_counts[name], by_node.own[node.index()]);
                add_saturating(
                    &mut totals.counts[name],
                    if open[name] == 0 { by_node.inclusive[node.index()] } else { 0 },
                );
            }
            open[name] += 1;
            path.push(name);
        }
        totals
    }
}
