//! Estimates execution counts from timer samples.
//!
//! A sample says where time went, and the compiler wants how often code ran.
//!
//! 1. The [`samples`] are sorted into functions, and each function gets its control-flow [graph](crate::cfg).
//! 2. Each instruction's samples are an [`observation`] of its block's count, given the time that it should take.
//! 3. Each [`function`] takes the likeliest counts that conserve flow: a [`circulation`] in its [`network`].
//! 4. Callers and callees [`exchange`] their counts along the [`call_graph`], and step 3 goes on.
//! 5. The [`output`] has the counts that the samples vouch for, flat or shared out among [`contexts`].
//!
//! Until step 5, a count is in samples on an instruction of average cost.

mod call_graph;
mod circulation;
mod contexts;
mod exchange;
mod function;
mod laplacian;
mod live;
mod network;
mod observation;
mod output;
mod samples;
mod sufficiency;
mod taken_branches;

use rayon::prelude::*;

pub use output::FunctionFlow;

use crate::binary::Binary;
use crate::cfg::Graphs;
use crate::counts::{Counts, SampleStats, Time};
use crate::recording::EventKind;
use call_graph::CallGraph;
use contexts::Contexts;
use function::Function;
use observation::Clock;
use samples::Samples;

/// How often callers and callees exchange their counts. Information travels one call further each time.
const EXCHANGES: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether to give the counts call stacks. `None` does so where that makes faster programs.
    pub keep_contexts: Option<bool>,
    /// Give a count to the unknown blocks of sampled functions, for a compiler that takes a missing count for 0.
    pub estimate_unknown: bool,
    /// Whether to fill in [`Inferred::flows`], which a sample profile does not need.
    pub keep_flows: bool,
}

pub struct Inferred {
    /// Code that lies in no range is unknown. Code that is shown to be cold has a range, perhaps with the count 0.
    pub counts: Counts,
    /// The graph of each sampled function with its counts, in the order of the entries.
    pub flows: Vec<FunctionFlow>,
    /// How many times as many samples a good profile needs, if there are too few.
    pub shortfall: Option<f64>,
}

/// Infers how often code ran from the `time` that timer samples show at each instruction.
pub fn infer(binary: &Binary<'_>, time: &Counts<Time>, stats: &SampleStats, options: Options) -> Inferred {
    let graphs = Graphs::new(binary);
    let samples = Samples::new(&graphs, time, stats.used);
    let is_precise = stats.precise > stats.used / 2;
    let clock = match stats.event {
        Some(EventKind::Cycles) if is_precise => Clock::PreciseTime,
        Some(EventKind::Instructions) if is_precise => Clock::Operations,
        Some(EventKind::Instructions) => Clock::Instructions,
        Some(EventKind::Operations) => Clock::Operations,
        Some(EventKind::BranchOperations) => taken_branches::clock_of(&binary.code, &samples),
        _ => Clock::Time,
    };
    let build = |sampled| Function::new(&binary.code, &graphs, sampled, clock);
    let mut functions: Vec<_> = samples.functions.par_iter().with_max_len(8).filter_map(build).collect();

    let call_graph = CallGraph::new(&functions);
    for _ in 0..EXCHANGES {
        let hints = exchange::exchange(&call_graph, &functions);
        functions.par_iter_mut().zip(hints).with_max_len(8).for_each(|(function, hints)| function.reconsider(&hints));
    }

    let keep_contexts = options.keep_contexts.unwrap_or_else(|| contexts::are_worthwhile(&binary.code, &samples));
    let contexts = keep_contexts.then(|| Contexts::new(time, &samples));
    let counts = output::counts(&functions, &call_graph, contexts, options.estimate_unknown);
    let shortfall = sufficiency::shortfall(&functions, stats.used);
    let flows = match options.keep_flows {
        true => functions.into_par_iter().map(|function| output::flow_of(function, options.estimate_unknown)).collect(),
        false => Vec::new(),
    };
    Inferred { counts, flows, shortfall }
}
