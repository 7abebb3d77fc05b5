//! What samples say about a count.

use super::circulation::Evidence;
use super::samples::FunctionSamples;
use crate::binary::{Code, Cost, Flow};
use crate::cfg::{ArcKind, Graph};

/// An instruction with more than `STALL_FACTOR * expected + STALL_MARGIN` samples has stalled, and the excess is
/// ignored.
const STALL_FACTOR: f64 = 4.0;
const STALL_MARGIN: f64 = 2.0;

/// The trust in a sample without skid. It is finite because a core may sample micro-operations, or drop a sample
/// while it follows a slow one.
pub(super) const PRECISE_TRUST: f64 = 100.0;

/// What the samples are spread evenly over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Clock {
    Time,
    /// Time, sampled without skid, as by `cycles:pp`.
    PreciseTime,
    Instructions,
    /// Instructions, sampled without skid, as by Arm SPE or `instructions:pp`.
    Operations,
    /// Branch instructions, sampled without skid.
    Branches,
    /// Taken branches, sampled without skid.
    TakenBranches,
}

/// Samples whose number should be proportional to the flow of one edge.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    pub edge: u32,
    pub samples: f64,
    /// The samples expected for each unit of flow.
    pub exposure: f64,
    /// How well the exposure is known: the most samples that the observation can be worth.
    pub trust: f64,
}

impl Observation {
    /// The evidence that this gives if the edge has about this flow.
    ///
    /// An instruction's true cost is unknown, so even a million samples on it say little more than ten. And one that
    /// stalls can have any number, so those far above the expected ones are put down to that.
    #[inline]
    pub fn evidence(&self, flow: f64) -> Evidence {
        let expected = flow * self.exposure;
        let weight = self.trust / (self.trust + expected);
        Evidence {
            samples: weight * self.samples.min(STALL_FACTOR * expected + STALL_MARGIN),
            exposure: weight * self.exposure,
        }
    }
}

/// The observations of the blocks: one for each sampled instruction, and one for the rest of each block.
///
/// A sample lands on the instruction after the one that took the time. It still shows that the instruction it lands
/// on was about to run, so it stays where it is, and the cost of the instruction before says how many to expect.
/// Without skid, its own cost does.
pub(super) fn observe(code: &Code<'_>, graph: &Graph, sampled: &FunctionSamples, clock: Clock) -> Vec<Observation> {
    let mut arrivals = vec![Cost::Branch; graph.blocks.len()];
    for arc in graph.arcs.iter().filter(|arc| matches!(arc.kind, ArcKind::Table | ArcKind::Guessed)) {
        arrivals[arc.to as usize] = Cost::IndirectJump;
    }
    arrivals[0] = Cost::Call;

    let mut all = Vec::new();
    for ((edge, block), mut previous) in (0..).zip(&graph.blocks).zip(arrivals) {
        let mut hits = sampled.hits[sampled.hits.partition_point(|hit| hit.0 < block.first)..].iter().peekable();
        let mut rest = Observation { edge, samples: 0.0, exposure: 0.0, trust: 0.0 };
        for (address, cost) in code.costs(block.first..block.end) {
            let is_conditional = || code.instruction_at(address).is_some_and(|it| it.flow == Flow::Conditional);
            let (exposure, trust) = match clock {
                Clock::TakenBranches if address == block.last && is_conditional() => (0.0, 0.0),
                Clock::TakenBranches => expectation(previous, cost, Clock::Branches),
                _ => expectation(previous, cost, clock),
            };
            match hits.next_if(|hit| hit.0 <= address) {
                Some(&(_, samples)) if trust > 0.0 => all.push(Observation { edge, samples, exposure, trust }),
                _ => (rest.exposure, rest.trust) = (rest.exposure + exposure, rest.trust + trust),
            }
            previous = if cost == Cost::Call { Cost::Return } else { cost };
        }
        all.extend((rest.trust > 0.0).then_some(rest));
    }
    all
}

/// The exposure of an instruction, given its own class and that of the one before, and the trust in it.
fn expectation(previous: Cost, own: Cost, clock: Clock) -> (f64, f64) {
    let is_branch = matches!(own, Cost::Call | Cost::Return | Cost::Branch | Cost::IndirectJump);
    match if clock == Clock::PreciseTime { own } else { previous } {
        _ if clock == Clock::Branches && !is_branch => (0.0, 0.0),
        _ if matches!(clock, Clock::Operations | Clock::Branches) => (1.0, PRECISE_TRUST),
        _ if clock == Clock::Instructions => (1.0, 2.0),
        Cost::Simple | Cost::NoOp => (0.7, 0.4),
        Cost::Load => (2.0, 0.17),
        Cost::Store => (0.9, 0.3),
        Cost::Stack => (0.7, 0.25),
        Cost::Multiply | Cost::Float => (1.5, 0.25),
        Cost::Divide => (10.0, 0.2),
        Cost::Slow => (20.0, 0.1),
        Cost::Call => (1.4, 0.4),
        Cost::Return => (0.7, 0.3),
        Cost::Branch => (0.45, 0.1),
        Cost::IndirectJump => (2.0, 0.1),
    }
}
