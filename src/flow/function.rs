//! The counts of one function: its observations, weighed against each other and made to conserve flow.

use super::circulation::{Circulation, Evidence};
use super::network::Network;
use super::observation::{Clock, Observation, observe};
use super::samples::FunctionSamples;
use super::taken_branches;
use crate::binary::{Code, CodeAddress};
use crate::cfg::{CallInstruction, Graph, Graphs};

/// The number of solver steps for the first estimate, and after each exchange with callers and callees.
const FIRST_STEPS: usize = 8;
const LATER_STEPS: usize = 5;
/// Where the estimate starts from in a block without samples.
const INITIAL_SAMPLES: f64 = 0.02;
/// The weight, in samples, of the assumption that a branch follows its prior probabilities.
const PRIOR_SAMPLES: f64 = 0.1;
/// The weight, in samples, of an edge's current flow. It damps the steps without moving the optimum.
const DAMPING_SAMPLES: f64 = 0.02;
/// Below this count, both weights shrink with the count. Otherwise they would outweigh the evidence that code is cold.
const FADING_COUNT: f64 = 0.05;
/// Keeps every flow positive, and far too small to be written.
const FLOOR_SAMPLES: f64 = 0.0001;

pub(super) struct Function<'s> {
    pub sampled: &'s FunctionSamples,
    pub graph: Graph,
    /// In address order.
    pub sites: Vec<Site>,
    /// Each block's own samples, before any weighting.
    pub blocks: Vec<Evidence>,
    /// The flow of each edge of the network. The first edges are the blocks.
    pub counts: Vec<f64>,
    network: Network,
    observations: Vec<Observation>,
    /// `None` if the graph is too tangled. Then each block keeps the count that its own samples give.
    circulation: Option<Circulation>,
}

/// A call or tail call.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub address: CodeAddress,
    pub block: u32,
    /// The edge whose count it has.
    pub edge: u32,
    /// `None` for an indirect call.
    pub target: Option<CodeAddress>,
    pub is_tail_call: bool,
}

impl<'s> Function<'s> {
    /// Makes a first estimate, from the function's own samples.
    pub fn new(code: &Code<'_>, graphs: &Graphs<'_, '_>, sampled: &'s FunctionSamples, clock: Clock) -> Option<Self> {
        let mut seen: Vec<_> = sampled.hits.iter().map(|hit| hit.0).chain(sampled.open_calls.iter().copied()).collect();
        seen.sort();
        let graph = graphs.build(sampled.entry, &seen);
        if graph.blocks.is_empty() {
            return None;
        }
        let mut network = Network::new(&graph, sampled, !sampled.branches.is_empty());

        let mut observations = observe(code, &graph, sampled, clock);
        let site = |CallInstruction { address, block, target, is_tail_call }| {
            let edge = network.exits[block as usize].filter(|_| is_tail_call).unwrap_or(block);
            Site { address, block, edge, target, is_tail_call }
        };
        let sites = graph.calls(code).into_iter().map(site).collect();
        let mut blocks = vec![Evidence::default(); graph.blocks.len()];
        for &Observation { edge, samples, exposure, .. } in &observations {
            blocks[edge as usize] += Evidence { samples, exposure };
        }
        if clock == Clock::TakenBranches {
            observations.extend(taken_branches::observe(code, &graph, sampled, &mut network, &mut blocks));
        }

        let mut initial: Vec<_> =
            blocks.iter().map(|block| (block.samples + INITIAL_SAMPLES) / block.exposure.max(1.0)).collect();
        // Where only branches are sampled, a block without one starts from the block that it runs into.
        for block in (1..blocks.len()).rev().filter(|&next| blocks[next - 1].exposure == 0.0) {
            initial[block - 1] = initial[block];
        }
        let count_at = |node: u32| initial.get(node as usize / 2).copied().unwrap_or(f64::MAX);
        let counts: Vec<_> = network.ends.iter().map(|&[from, to]| count_at(from).min(count_at(to))).collect();
        let circulation = Circulation::new(network.node_count, network.ends.clone(), counts.clone());
        let mut function = Self { sampled, graph, sites, blocks, counts, network, observations, circulation };
        function.improve(&[], FIRST_STEPS);
        Some(function)
    }

    /// Improves the estimate, given the `hints` from callers and callees.
    pub fn reconsider(&mut self, hints: &[Observation]) {
        self.improve(hints, LATER_STEPS);
    }

    pub fn entry_edge(&self) -> u32 {
        self.network.entry()
    }

    /// How often it was called.
    pub fn entries(&self) -> f64 {
        self.counts[self.entry_edge() as usize]
    }

    /// The count of each arc of the graph, or `None` if the graph was too tangled to solve.
    pub fn arc_counts(&self) -> Option<Vec<f64>> {
        self.circulation.as_ref().map(|_| self.network.arc_flows(&self.graph, &self.counts))
    }

    /// The weight of the evidence depends on the counts, so it is computed again before each step.
    fn improve(&mut self, hints: &[Observation], steps: usize) {
        let Some(circulation) = &mut self.circulation else { return };
        let mut evidence = vec![Evidence::default(); self.counts.len()];
        for _ in 0..steps {
            let flows = &circulation.flows;
            for (evidence, &flow) in evidence.iter_mut().zip(flows) {
                let exposure = DAMPING_SAMPLES / (FADING_COUNT + flow);
                *evidence = Evidence { samples: FLOOR_SAMPLES + exposure * flow, exposure };
            }
            for observation in self.observations.iter().chain(hints) {
                evidence[observation.edge as usize] += observation.evidence(flows[observation.edge as usize]);
            }
            // A prior on the probabilities of each choice, so that one stray sample does not decide it.
            for choice in &self.network.choices {
                let flow: f64 = flows[choice.clone()].iter().sum();
                let strength = PRIOR_SAMPLES * flow / (FADING_COUNT + flow);
                let preferences = &self.network.preferences[choice.clone()];
                let exposure = (strength + preferences.iter().map(|preference| preference.votes).sum::<f64>()) / flow;
                for (evidence, preference) in evidence[choice.clone()].iter_mut().zip(preferences) {
                    *evidence += Evidence { samples: strength * preference.prior + preference.votes, exposure };
                }
            }
            circulation.step(&evidence);
        }
        self.counts.clone_from(&circulation.flows);
    }
}
