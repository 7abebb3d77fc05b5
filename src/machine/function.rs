//! The counts of one function.

use crate::binary::{Code, CodeAddress};
use crate::cfg::{CallInstruction, Graph};

/// How often something ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    Known(u64),
    /// Only an upper bound is known.
    AtMost(u64),
    Unknown,
}

impl Count {
    pub fn known(self) -> Option<u64> {
        if let Self::Known(count) = self { Some(count) } else { None }
    }

    pub fn at_most(self) -> Option<u64> {
        if let Self::Known(count) | Self::AtMost(count) = self { Some(count) } else { None }
    }

    /// The count of something that ran no more often than any of `limits`.
    pub(super) fn bounded_by(limits: impl IntoIterator<Item = Self>) -> Self {
        match limits.into_iter().filter_map(Self::at_most).min() {
            Some(0) => Self::Known(0),
            Some(limit) => Self::AtMost(limit),
            None => Self::Unknown,
        }
    }
}

impl From<Option<u64>> for Count {
    fn from(count: Option<u64>) -> Self {
        count.map_or(Self::Unknown, Self::Known)
    }
}

pub struct FunctionProfile {
    pub graph: Graph,
    /// The count of each block of the graph.
    pub blocks: Vec<Count>,
    /// The count of each arc of the graph.
    pub arcs: Vec<Count>,
    /// The calls and tail calls in address order. An indirect one appears once for each callee.
    pub calls: Vec<Call>,
}

/// The calls from one instruction to one callee.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub address: CodeAddress,
    /// `None` if the callee is unknown or in another object.
    pub callee: Option<CodeAddress>,
    pub count: Count,
}

impl FunctionProfile {
    /// Gives every block, arc and call the same count.
    pub fn uniform(code: &Code<'_>, graph: Graph, count: Count) -> Self {
        let blocks = vec![count; graph.blocks.len()];
        Self::from_blocks(code, graph, blocks)
    }

    /// For when only the blocks have counts. These still bound the arcs and calls.
    pub fn from_blocks(code: &Code<'_>, graph: Graph, blocks: Vec<Count>) -> Self {
        let of = |block: u32| blocks[block as usize];
        let arcs = graph.arcs.iter().map(|arc| Count::bounded_by([of(arc.from), of(arc.to)])).collect();
        let calls_at = |site: &CallInstruction| {
            let count = if site.is_tail_call { Count::bounded_by([of(site.block)]) } else { of(site.block) };
            Call::split(site, count, std::iter::empty())
        };
        let calls = graph.calls(code).iter().flat_map(calls_at).collect();
        Self { graph, blocks, arcs, calls }
    }
}

impl Call {
    /// Splits the `total` of a call instruction by callee. A direct call has only one. An indirect call has those in
    /// `targets`, and whatever they leave of the total goes to an unknown callee.
    pub(super) fn split(
        site: &CallInstruction,
        total: Count,
        targets: impl Iterator<Item = (CodeAddress, u64)>,
    ) -> Vec<Self> {
        let call = |callee, count| Self { address: site.address, callee, count };
        let is_inside = |&address: &CodeAddress| address != CodeAddress::OUTSIDE;
        let Some(mut rest) = total.known().filter(|_| site.target.is_none()) else {
            return vec![call(site.target.filter(is_inside), total)];
        };
        let mut calls = Vec::new();
        for (target, count) in targets.filter(|(target, _)| is_inside(target)) {
            let count = count.min(rest);
            rest -= count;
            calls.extend((count > 0).then(|| call(Some(target), Count::Known(count))));
        }
        if rest > 0 || calls.is_empty() {
            calls.push(call(None, Count::Known(rest)));
        }
        calls
    }
}
