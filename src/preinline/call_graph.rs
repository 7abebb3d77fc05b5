//! The order in which functions take their turns: callers first, and along the heaviest calls within a cycle.

use std::cmp::Reverse;
use std::collections::VecDeque;

use foldhash::HashMap;
use petgraph::Direction::Outgoing;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::unionfind::UnionFind;
use petgraph::visit::EdgeRef;
use rayon::prelude::*;

use super::tracker::{ContextId, ContextTracker};
use crate::collections::{Groups, NodeId, sum_by_key};
use crate::profile::{Frame, Item, NameId, Profile};

/// Functions in name order, and how often each calls another. A function's calls are visited in name order too.
type CallGraph = DiGraph<NameId, u64>;

/// Every function of `trie`, by strongly connected component. Calls of weight up to `cold` have no say, unless that is 0.
pub fn top_down(trie: &Profile, tracker: &ContextTracker, cold: u64, sort_cycles: bool) -> Groups<NameId> {
    let weights = sum_by_key(trie.shape.par_nodes(), |node, add| {
        let (call, weight) = call_into(trie, tracker, node);
        add(call, weight);
    });
    let graph = build(trie, weights, |weight| cold == 0 || weight > cold);
    top_down_components(&graph, sort_cycles)
}

/// The calls of a finished profile.
pub struct Calls {
    /// The strongly connected components in top-down order, as are the functions within each.
    pub components: Groups<NameId>,
    /// Caller, callee and count, which is not 0.
    pub calls: Vec<(NameId, NameId, u64)>,
}

/// Unlike in a raw trie, most calls here are only targets in their callers' records. Copies count once.
pub fn calls_of(profile: &Profile) -> Calls {
    let copies = profile.copies();
    let is_copy = |node: NodeId| copies[node.index()];
    let (shape, tracker, order) =
        (&profile.shape, ContextTracker::new(profile), profile.tree_kind.sibling_order(&profile.names));
    let weights = sum_by_key(shape.par_nodes(), |node, add| {
        if !is_copy(shape.parent(node)) {
            let (call, weight) = call_into(profile, &tracker, node);
            add(call, weight);
        }
        for entry in profile.bodies.items(node.index()).iter().filter(|_| !is_copy(node)) {
            let Item::Call(name) = entry.item else { continue };
            let callee = shape.find_child(node, Frame { site: entry.location, name }, &order);
            if !callee.is_some_and(|callee| profile.has_body(callee)) {
                add((Some(shape.label(node).name), name), entry.count);
            }
        }
    });
    let graph = build(profile, weights, |weight| weight > 0);
    let components = top_down_components(&graph, true);
    let calls = graph.edge_references().rev().map(|edge| (graph[edge.source()], graph[edge.target()], *edge.weight()));
    Calls { components, calls: calls.collect() }
}

/// A caller, or none for a top-level function, and a callee.
type Call = (Option<NameId>, NameId);

fn call_into(profile: &Profile, tracker: &ContextTracker, node: NodeId) -> (Call, u64) {
    let (shape, parent) = (&profile.shape, profile.shape.parent(node));
    let caller = (parent != NodeId::ROOT).then(|| shape.label(parent).name);
    let known = profile.has_body(parent) && profile.has_body(node);
    ((caller, shape.label(node).name), if known { tracker.call_count(ContextId::of(node)) } else { 0 })
}

fn build(profile: &Profile, weights: HashMap<Call, u64>, has_say: impl Fn(u64) -> bool) -> CallGraph {
    let mut calls: Vec<_> = weights.into_iter().collect();
    calls.par_sort_unstable();

    let mut present = vec![false; profile.names.count()];
    for &((caller, callee), _) in &calls {
        caller.into_iter().chain([callee]).for_each(|name| present[name.index()] = true);
    }
    let mut graph = CallGraph::new();
    let vertex = |name: NameId| if present[name.index()] { graph.add_node(name) } else { NodeIndex::end() };
    let vertices: Vec<_> = profile.names.ids().map(vertex).collect();
    // The graph lists a vertex's latest edge first.
    for ((caller, callee), weight) in calls.into_iter().rev() {
        if let Some(caller) = caller.filter(|_| has_say(weight)) {
            graph.add_edge(vertices[caller.index()], vertices[callee.index()], weight);
        }
    }
    graph
}

/// The members of each component, callers first.
fn top_down_components(graph: &CallGraph, sort_cycles: bool) -> Groups<NameId> {
    let (components, mut ordered) = (components(graph), Groups::default());
    let mut visit = |members: &[NodeIndex]| _ = ordered.push(members.iter().map(|&member| graph[member]));
    for members in (0..components.len()).rev().map(|component| components.get(component)) {
        if sort_cycles && members.len() > 1 {
            visit(&along_heaviest_calls(graph, members));
        } else {
            visit(members);
        }
    }
    ordered
}

/// The strongly connected components, callees first, each in the order in which its members were discovered.
///
/// This is Tarjan's algorithm. petgraph's own recurses, and call chains can be longer than the stack allows.
fn components(graph: &CallGraph) -> Groups<NodeIndex> {
    const UNSEEN: usize = 0;
    const FINISHED: usize = usize::MAX;
    // For an unfinished vertex, the length of `unfinished` just after it was pushed.
    let mut heights = vec![UNSEEN; graph.node_count()];
    let (mut components, mut unfinished, mut path) = (Groups::default(), Vec::new(), Vec::new());
    for start in graph.node_indices() {
        let mut next = Some(start).filter(|start| heights[start.index()] == UNSEEN);
        loop {
            if let Some(vertex) = next.take() {
                unfinished.push(vertex);
                heights[vertex.index()] = unfinished.len();
                path.push((vertex, graph.neighbors_directed(vertex, Outgoing), unfinished.len()));
            }
            let Some((vertex, callees, lowest)) = path.last_mut() else { break };
            match callees.next() {
                Some(callee) if heights[callee.index()] == UNSEEN => next = Some(callee),
                Some(callee) => *lowest = heights[callee.index()].min(*lowest),
                None => {
                    let (height, lowest) = (heights[vertex.index()], *lowest);
                    path.pop();
                    if lowest == height {
                        unfinished[height - 1..].iter().for_each(|member| heights[member.index()] = FINISHED);
                        components.push(unfinished.drain(height - 1..));
                    } else if let Some((_, _, callers_lowest)) = path.last_mut() {
                        *callers_lowest = lowest.min(*callers_lowest);
                    }
                }
            }
        }
    }
    components
}

/// Orders a component from the top down, along the spanning tree of its heaviest calls.
fn along_heaviest_calls(graph: &CallGraph, members: &[NodeIndex]) -> Vec<NodeIndex> {
    // From here on a member is its position in name order.
    let mut sorted = members.to_vec();
    sorted.sort_unstable();
    let position = |vertex| sorted.binary_search(&vertex).ok();
    let edges = members.iter().rev().flat_map(|&member| graph.edges(member));
    let mut calls: Vec<_> =
        edges.filter_map(|edge| Some((position(edge.source())?, position(edge.target())?, *edge.weight()))).collect();
    calls.sort_by_key(|&(_, _, weight)| Reverse(weight));

    let mut parts = UnionFind::new(members.len());
    let mut tree: Vec<_> =
        calls.iter().map(|&(from, to, _)| (from, to)).filter(|&(from, to)| parts.union(from, to)).collect();
    tree.sort_unstable();
    let callees = Groups::collect(members.len(), tree.iter().copied());
    let mut waiting_for = vec![0u32; members.len()];
    tree.iter().for_each(|&(_, callee)| waiting_for[callee] += 1);

    let mut seen = vec![false; members.len()];
    let callers = calls.iter().map(|call| call.0).filter(|&caller| !std::mem::replace(&mut seen[caller], true));
    let mut ready: VecDeque<_> = callers.filter(|&caller| waiting_for[caller] == 0).collect();
    let mut order = Vec::with_capacity(members.len());
    while let Some(member) = ready.pop_front() {
        order.push(sorted[member]);
        for &callee in callees.get(member) {
            waiting_for[callee] -= 1;
            if waiting_for[callee] == 0 {
                ready.push_back(callee);
            }
        }
    }
    order
}
