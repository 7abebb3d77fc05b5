//! Samples of single branches. They may be of all branches, or only of those that were taken, as when a history is one
//! entry deep. Then a conditional branch's samples count one of its arcs and not its block.

use super::circulation::Evidence;
use super::network::Network;
use super::observation::{Clock, Observation, PRECISE_TRUST};
use super::samples::{FunctionSamples, Samples};
use crate::binary::{Code, Flow};
use crate::cfg::{ArcKind, Graph};

/// Even the tightest loops leave a larger share of their conditional branches untaken than stray samples make up.
const MIN_UNTAKEN_SHARE: f64 = 0.001;

/// What samples of single branches were picked from. Script text does not say.
pub(super) fn clock_of(code: &Code<'_>, samples: &Samples) -> Clock {
    let (mut all, mut taken, mut untaken) = (0.0, 0.0, 0.0);
    for function in &samples.functions {
        for &(address, hits) in &function.hits {
            let own: f64 = function.targets_of(address).map(|target| target.1).sum();
            let is_conditional = code.instruction_at(address).is_some_and(|it| it.flow == Flow::Conditional);
            (all, taken) = (all + hits, taken + own);
            untaken += if is_conditional { hits - own } else { 0.0 };
        }
    }
    match untaken {
        _ if taken + untaken < all / 2.0 => Clock::Operations,
        _ if untaken < MIN_UNTAKEN_SHARE * all => Clock::TakenBranches,
        _ => Clock::Branches,
    }
}

/// The observations of the arcs that conditional branches take. Adds what taken branches show to the `blocks`' own.
pub(super) fn observe(
    code: &Code<'_>,
    graph: &Graph,
    sampled: &FunctionSamples,
    network: &mut Network,
    blocks: &mut [Evidence],
) -> Vec<Observation> {
    let mut arrivals = vec![Evidence { samples: 0.0, exposure: 1.0 }; blocks.len()];
    let fallen_into = graph.arcs.iter().filter(|arc| arc.kind == ArcKind::FallThrough).map(|arc| arc.to);
    fallen_into.chain([0]).for_each(|block| arrivals[block as usize].exposure = 0.0);
    for &([_, to], samples) in &sampled.branches {
        graph
            .block_at(to)
            .into_iter()
            .filter(|&block| block != 0)
            .for_each(|block| arrivals[block as usize].samples += samples);
    }

    let mut all = Vec::new();
    for ((number, block), arrival) in (0..).zip(&graph.blocks).zip(arrivals) {
        let mut seen = arrival;
        if let Some(branch) = code.instruction_at(block.last).filter(|it| it.flow == Flow::Conditional) {
            let samples = sampled.hits_at(block.last);
            let edge = network.remove_votes(number, graph.block_at(branch.target));
            all.extend(edge.map(|edge| Observation { edge, samples, exposure: 1.0, trust: PRECISE_TRUST }));
            seen.samples = seen.samples.max(samples);
        }
        // These only start the estimate off, and tell which blocks ran.
        let own = &mut blocks[number as usize];
        if own.samples == 0.0 {
            *own = Evidence {
                samples: seen.samples,
                exposure: own.exposure.max(seen.exposure).max(seen.samples.min(1.0)),
            };
        }
    }
    all
}
