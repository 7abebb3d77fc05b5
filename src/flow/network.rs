//! A control-flow graph as a closed network, in which every count is the flow of an edge.
//!
//! Block `b` is edge `b`, from a node where its arcs arrive to one where they leave. The exits lead to a node for
//! the world outside, and the entry edge leads from there to the first block.

use std::ops::Range;

use foldhash::HashMap;

use super::samples::FunctionSamples;
use crate::cfg::{Arc, ArcKind, Exit, Graph};
use crate::collections::Groups;

/// Indirect jumps with the same targets share their edges if they have more than this many. That keeps the network of a
/// threaded interpreter linear in size.
const MAX_UNSHARED_TARGETS: usize = 4;
/// How an exception or a fatal error compares with any other way out of a block, before samples are seen.
const UNLIKELY: f64 = 0.01;

#[derive(Default)]
pub(super) struct Network {
    pub node_count: usize,
    /// By edge.
    pub ends: Vec<[u32; 2]>,
    /// By edge.
    pub preferences: Vec<Preference>,
    /// The sets of edges that flow chooses among.
    pub choices: Vec<Range<usize>>,
    /// By block: the edge by which it leaves the function.
    pub exits: Vec<Option<u32>>,
    /// By block: the edges that leave it.
    departures: Vec<Range<usize>>,
    /// The edges that leave each hub, which is a node that the jumps with the same targets all lead to.
    hub_edges: Vec<Range<usize>>,
}

/// The reasons to prefer one edge of a choice.
#[derive(Clone, Copy, Default)]
pub(super) struct Preference {
    /// Its probability before samples are seen.
    pub prior: f64,
    /// The sampled branches that took it.
    pub votes: f64,
}

impl Network {
    /// `has_branch_samples` says that samples tell whether their instruction branched.
    pub fn new(graph: &Graph, sampled: &FunctionSamples, has_branch_samples: bool) -> Self {
        let block_count = graph.blocks.len() as u32;
        let (arrival, departure, outside) = (|block: u32| 2 * block, |block: u32| 2 * block + 1, 2 * block_count);
        let mut network = Self { node_count: outside as usize + 1, ..Self::default() };
        network.ends.extend((0..block_count).map(|block| [arrival(block), departure(block)]));
        network.ends.push([outside, arrival(0)]);
        network.preferences.resize(network.ends.len(), Preference::default());

        let prior = |arc: &Arc| {
            let is_fatal = graph.blocks[arc.to as usize].exit == Exit::NoReturn;
            if is_fatal || arc.kind == ArcKind::Unwind { UNLIKELY } else { 1.0 }
        };
        let mut hubs: HashMap<Vec<u32>, u32> = HashMap::default();
        let mut options = Vec::new();
        for ((number, block), leaves) in (0..).zip(&graph.blocks).zip(ways_out(graph)) {
            let arcs = graph.arcs_from(number);
            let is_shared = shares_table_arcs(arcs);
            if is_shared {
                let targets = arcs.iter().filter(is_table);
                let hub = *hubs.entry(targets.clone().map(|arc| arc.to).collect()).or_insert_with(|| {
                    let hub = network.node_count as u32;
                    network.node_count += 1;
                    network.hub_edges.push(network.ends.len()..network.ends.len() + targets.clone().count());
                    network.add_choice(
                        hub,
                        targets.map(|arc| (arrival(arc.to), Preference { prior: prior(arc), votes: 0.0 })),
                    );
                    hub
                });
                options.push((hub, Preference { prior: 1.0, votes: 0.0 }));
            }
            for arc in arcs.iter().filter(|arc| !(is_shared && is_table(arc))) {
                let taken = sampled.targets_of(block.last);
                let votes = match arc.kind {
                    _ if !has_branch_samples => 0.0,
                    ArcKind::FallThrough => sampled.hits_at(block.last) - taken.map(|target| target.1).sum::<f64>(),
                    _ => taken
                        .filter(|target| target.0 == graph.blocks[arc.to as usize].first)
                        .map(|target| target.1)
                        .sum(),
                };
                options.push((arrival(arc.to), Preference { prior: prior(arc), votes: votes.max(0.0) }));
            }
            if leaves {
                let taken = sampled.targets_of(block.last).filter(|target| graph.block_at(target.0).is_none());
                let prior = if block.exit == Exit::None { UNLIKELY } else { 1.0 };
                options.push((outside, Preference { prior, votes: taken.map(|target| target.1).sum() }));
            }
            network.departures.push(network.ends.len()..network.ends.len() + options.len());
            network.add_choice(departure(number), options.drain(..));
            network.exits.push(leaves.then_some(network.ends.len() as u32 - 1));
        }
        network
    }

    pub fn entry(&self) -> u32 {
        self.exits.len() as u32
    }

    /// The flow of each arc of `graph`, given the `flows` of the edges. Jumps that share a hub divide their flow among
    /// the targets in the same proportions.
    pub fn arc_flows(&self, graph: &Graph, flows: &[f64]) -> Vec<f64> {
        let first_hub = self.node_count - self.hub_edges.len();
        let mut arc_flows = Vec::with_capacity(graph.arcs.len());
        for (block, edges) in (0..).zip(&self.departures) {
            // A block's edges are in the order of its arcs, after the edge to its hub.
            let (arcs, mut own_edges) = (graph.arcs_from(block), edges.clone());
            let (mut shared_edges, mut share) = (0..0, 0.0);
            if shares_table_arcs(arcs) {
                shared_edges = self.hub_edges[self.ends[edges.start][1] as usize - first_hub].clone();
                share = flows[edges.start] / flows[shared_edges.clone()].iter().sum::<f64>();
                own_edges.start += 1;
            }
            for arc in arcs {
                let shared = is_table(&arc).then(|| shared_edges.next()).flatten().map(|edge| share * flows[edge]);
                arc_flows.extend(shared.or_else(|| own_edges.next().map(|edge| flows[edge])));
            }
        }
        arc_flows
    }

    /// Takes back the votes on the ways out of `block`, and returns the edge to the block `target`, or else its exit.
    pub fn remove_votes(&mut self, block: u32, target: Option<u32>) -> Option<u32> {
        let mut edges = self.departures[block as usize].clone();
        self.preferences[edges.clone()].iter_mut().for_each(|preference| preference.votes = 0.0);
        let edge = edges.find(|&edge| Some(self.ends[edge][1]) == target.map(|target| 2 * target));
        edge.map(|edge| edge as u32).or(self.exits[block as usize])
    }

    fn add_choice(&mut self, from: u32, options: impl Iterator<Item = (u32, Preference)>) {
        let first = self.ends.len();
        for (to, preference) in options {
            self.ends.push([from, to]);
            self.preferences.push(preference);
        }
        if let preferences @ [_, _, ..] = &mut self.preferences[first..] {
            let sum: f64 = preferences.iter().map(|preference| preference.prior).sum();
            preferences.iter_mut().for_each(|preference| preference.prior /= sum);
            self.choices.push(first..self.ends.len());
        }
    }
}

fn is_table(arc: &&Arc) -> bool {
    matches!(arc.kind, ArcKind::Table | ArcKind::Guessed)
}

/// Whether the table arcs among a block's `arcs` go through a hub.
fn shares_table_arcs(arcs: &[Arc]) -> bool {
    arcs.iter().filter(is_table).count() > MAX_UNSHARED_TARGETS
}

/// By block: whether flow may leave the function there. An endless loop gets a way out, as the process finds one.
fn ways_out(graph: &Graph) -> Vec<bool> {
    let count = graph.blocks.len();
    let predecessors = Groups::collect(count, graph.arcs.iter().map(|arc| (arc.to as usize, arc.from as usize)));
    let mut leaves: Vec<_> = graph.blocks.iter().map(|block| block.exit != Exit::None).collect();
    let (mut can_leave, mut pending) = (vec![false; count], Vec::new());
    let exits: Vec<_> = (0..count).filter(|&block| leaves[block]).collect();
    for block in exits.into_iter().chain((0..count).rev()) {
        leaves[block] |= !can_leave[block];
        pending.push(block);
        while let Some(next) = pending.pop() {
            if !std::mem::replace(&mut can_leave[next], true) {
                pending.extend_from_slice(predecessors.get(next));
            }
        }
    }
    leaves
}
