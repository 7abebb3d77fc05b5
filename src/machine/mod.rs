//! How often each block, arc and call of the machine code ran, from either kind of recording.
//!
//! Branch records show these counts directly, and [`crate::flow`] estimates them from timer samples. A
//! [`MachineProfile`] hides that difference from its users, except that a count from timer samples may be unknown.
//! It knows nothing of source lines or calling contexts, and sample profiles are made without it.

mod function;
mod measured;
mod totals;

pub use function::{Call, Count, FunctionProfile};

use crate::binary::{Binary, CodeAddress};
use crate::cfg::Graphs;
use crate::counts::Counts;
use crate::flow::{FunctionFlow, Inferred};
use totals::Totals;

pub struct MachineProfile<'b, 'a> {
    pub binary: &'b Binary<'a>,
    pub graphs: Graphs<'b, 'a>,
    totals: Totals,
    source: Source,
}

enum Source {
    /// The start of each range that ran, after the entry of its function. The pairs are sorted.
    BranchRecords(Vec<(CodeAddress, CodeAddress)>),
    /// The estimates for the sampled functions, in the order of their entries.
    TimerSamples(Vec<FunctionFlow>),
}

impl<'b, 'a> MachineProfile<'b, 'a> {
    pub fn from_branch_records(binary: &'b Binary<'a>, counts: &Counts) -> Self {
        let graphs = Graphs::new(binary);
        let ran = counts.ranges().filter(|&(.., count)| count > 0);
        let mut starts: Vec<_> = ran.filter_map(|(first, ..)| Some((graphs.function_at(first)?, first))).collect();
        starts.sort_unstable();
        starts.dedup();
        Self { binary, graphs, totals: Totals::new(counts), source: Source::BranchRecords(starts) }
    }

    /// The inference must have been run with [`keep_flows`](crate::flow::Options::keep_flows).
    pub fn from_inference(binary: &'b Binary<'a>, inferred: Inferred) -> Self {
        let totals = Totals::new(&inferred.counts);
        Self { binary, graphs: Graphs::new(binary), totals, source: Source::TimerSamples(inferred.flows) }
    }

    /// Whether the counts were measured by branch records, rather than estimated from timer samples.
    pub fn has_branch_records(&self) -> bool {
        matches!(self.source, Source::BranchRecords(_))
    }

    /// The counts of the function at `entry`, which [`Graphs::function_at`] gave. They are all 0 if it has no samples.
    pub fn function(&self, entry: CodeAddress) -> FunctionProfile {
        let code = &self.binary.code;
        match &self.source {
            Source::BranchRecords(starts) => {
                let own = starts[starts.partition_point(|start| start.0 < entry)..].iter();
                let ran: Vec<_> = own.take_while(|start| start.0 == entry).map(|start| start.1).collect();
                measured::function(code, self.graphs.build(entry, &ran), &self.totals)
            }
            Source::TimerSamples(flows) => match flows.binary_search_by_key(&entry, |flow| flow.entry) {
                Ok(found) => self.estimated(&flows[found]),
                Err(_) => FunctionProfile::uniform(code, self.graphs.build(entry, &[]), Count::Known(0)),
            },
        }
    }

    fn estimated(&self, flow: &FunctionFlow) -> FunctionProfile {
        let mut calls = Vec::new();
        for (site, &count) in flow.graph.calls(&self.binary.code).iter().zip(&flow.calls) {
            calls.extend(Call::split(site, count.into(), self.totals.targets(site.address)));
        }
        let [blocks, arcs] = [&flow.blocks, &flow.arcs].map(|counts| counts.iter().map(|&it| it.into()).collect());
        FunctionProfile { graph: flow.graph.clone(), blocks, arcs, calls }
    }

    /// How often the instruction at `address` ran, or 0 if that is unknown. This and [`Self::taken`] need no graph, so
    /// they suit users that bring their own blocks.
    pub fn runs(&self, address: CodeAddress) -> u64 {
        self.totals.runs(address)
    }

    /// How often the branch at `address` was taken. Only branch records tell that.
    pub fn taken(&self, address: CodeAddress) -> Option<u64> {
        self.has_branch_records().then(|| self.totals.taken(address))
    }

    /// The size of each instruction times its count, summed over the binary.
    pub fn executed_bytes(&self) -> f64 {
        self.totals.executed_bytes(&self.binary.code)
    }
}
