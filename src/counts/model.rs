//! Counts: how often each range ran and each branch was taken, under each call stack.

use std::marker::PhantomData;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::scale::Scale;
use crate::binary::CodeAddress;
use crate::collections::{Forest, ForestBuilder, Groups, NodeId, Rows, add_saturating, coalesce};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Edge {
    /// The instructions from `first` to `last`, inclusive, ran one after another.
    Range { first: CodeAddress, last: CodeAddress },
    /// One end may be [`CodeAddress::OUTSIDE`].
    Branch { from: CodeAddress, to: CodeAddress },
}

impl Edge {
    pub fn ends(self) -> [CodeAddress; 2] {
        match self {
            Self::Range { first, last } => [first, last],
            Self::Branch { from, to } => [from, to],
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct EdgeCount {
    /// An index into the edges.
    pub edge: u32,
    pub count: u64,
}

/// Counts in no particular order, as one thread or one file gives them.
#[derive(Default)]
pub struct RawCounts {
    /// Labelled with call instructions, outermost first.
    pub stacks: ForestBuilder<CodeAddress>,
    pub edges: Vec<Edge>,
    /// By stack.
    pub by_stack: Groups<EdgeCount>,
    /// `None` if the sampling period is unknown.
    pub scale: Option<Scale>,
}

impl RawCounts {
    /// The label of an unknown call. Below the root, it holds what was recorded without call stacks. Below another
    /// stack, it holds timer samples whose walk skipped the innermost caller.
    pub const NO_STACK: CodeAddress = CodeAddress::OUTSIDE;

    pub(super) fn empty() -> Self {
        Self { by_stack: Groups::collect(1, std::iter::empty()), ..Self::default() }
    }
}

/// Marks [`Counts`] that say how often code ran.
pub enum Executions {}

/// Marks [`Counts`] that say where timer samples fell. Each range is one instruction, and its count is the time or
/// the events that passed there. Only [`crate::flow`] can turn them into executions.
pub enum Time {}

/// What the recordings of one binary measure.
pub enum Measured {
    Executions(Counts<Executions>),
    Time(Counts<Time>),
}

impl Measured {
    /// The first and last instruction of each range, and its count. Either kind of count tells which code is hot.
    pub fn ranges(&self) -> Vec<(CodeAddress, CodeAddress, u64)> {
        match self {
            Self::Executions(counts) => counts.ranges().collect(),
            Self::Time(counts) => counts.ranges().collect(),
        }
    }
}

/// Counts in a canonical order, so that the same sum looks the same however it was added up.
pub struct Counts<Quantity = Executions> {
    pub stacks: Forest<CodeAddress>,
    /// The ranges and then the branches, sorted. Each was counted under some stack, though rounding may have made the
    /// count 0.
    pub edges: Vec<Edge>,
    /// The counts under each stack, in the order of the edges.
    by_stack: Rows<(), EdgeCount>,
    pub(super) scale: Option<Scale>,
    flat: OnceLock<Vec<u64>>,
    quantity: PhantomData<Quantity>,
}

impl<Quantity> Counts<Quantity> {
    pub fn unite(summands: Vec<RawCounts>) -> Self {
        let scale = summands.iter().filter_map(|raw| raw.scale).reduce(Scale::common);
        // A sample of unknown period weighs as much as one of the shortest.
        let factor = |raw: &RawCounts| {
            scale.map_or(1, |all| raw.scale.map_or(all.units_per_sample(), |own| own.unit.get() / all.unit))
        };
        let factors: Vec<_> = summands.iter().map(factor).collect();
        let (builders, rest): (Vec<_>, Vec<_>) =
            summands.into_iter().map(|raw| (raw.stacks, (raw.edges, raw.by_stack))).unzip();

        let number_edges = || {
            let mut all = Vec::new();
            for (summand, (edges, _)) in rest.iter().enumerate() {
                all.extend(edges.iter().zip(0u32..).map(|(&edge, index)| (edge, summand as u32, index)));
            }
            all.par_sort_unstable_by_key(|&(edge, ..)| edge.sort_key());
            let mut numbers: Vec<_> = rest.iter().map(|(edges, _)| vec![0; edges.len()]).collect();
            let mut edges = Vec::new();
            for copies in all.chunk_by(|a, b| a.0 == b.0) {
                copies
                    .iter()
                    .for_each(|&(_, summand, index)| numbers[summand as usize][index as usize] = edges.len() as u32);
                edges.push(copies[0].0);
            }
            (edges, numbers)
        };
        let ((stacks, members), (edges, numbers)) = rayon::join(|| Forest::unite(&builders, |call| call), number_edges);
        drop(builders);

        Self::sum(stacks, edges, scale, |stack, row| {
            for member in members.get(stack) {
                let summand = member.part as usize;
                row.extend(rest[summand].1.get(member.node.index()).iter().map(|counted| EdgeCount {
                    edge: numbers[summand][counted.edge as usize],
                    count: counted.count.saturating_mul(factors[summand]),
                }));
            }
        })
    }

    /// Adds up what `fill` lists for each stack. The `edges` are sorted and distinct.
    pub(super) fn sum(
        stacks: Forest<CodeAddress>,
        edges: Vec<Edge>,
        scale: Option<Scale>,
        fill: impl Fn(usize, &mut Vec<EdgeCount>) + Sync + Send,
    ) -> Self {
        let sum = |(): &mut (), stack, row: &mut Vec<_>| {
            fill(stack, row);
            coalesce(row, 0, |counted| counted.edge, |sum, counted| add_saturating(&mut sum.count, counted.count));
        };
        let by_stack = Rows::build(stacks.node_count(), || (), sum);
        Self { stacks, edges, by_stack, scale, flat: OnceLock::new(), quantity: PhantomData }
    }

    /// What was counted under exactly this stack.
    pub fn under(&self, stack: NodeId) -> impl ExactSizeIterator<Item = EdgeCount> + Clone {
        self.by_stack.items(stack.index()).iter().copied()
    }

    pub fn has_branch_from(&self, source: CodeAddress) -> bool {
        let next = self.edges.partition_point(|&edge| edge < Edge::Branch { from: source, to: CodeAddress(0) });
        self.edges.get(next).is_some_and(|edge| edge.ends()[0] == source)
    }

    /// The count of each edge, over all stacks.
    pub fn flat(&self) -> &[u64] {
        self.flat.get_or_init(|| {
            let mut counts = vec![0; self.edges.len()];
            for stack in (0..self.stacks.node_count()).map(NodeId::new) {
                self.under(stack).for_each(|counted| add_saturating(&mut counts[counted.edge as usize], counted.count));
            }
            counts
        })
    }

    /// The first and last instruction of each range, and its count over all stacks, in address order.
    pub fn ranges(&self) -> impl Iterator<Item = (CodeAddress, CodeAddress, u64)> {
        self.edges.iter().zip(self.flat()).map_while(|(&edge, &count)| match edge {
            Edge::Range { first, last } => Some((first, last, count)),
            Edge::Branch { .. } => None,
        })
    }

    /// The source and target of each branch, and its count over all stacks, in address order.
    pub fn branches(&self) -> impl Iterator<Item = (CodeAddress, CodeAddress, u64)> {
        self.edges.iter().zip(self.flat()).filter_map(|(&edge, &count)| match edge {
            Edge::Branch { from, to } => Some((from, to, count)),
            Edge::Range { .. } => None,
        })
    }

    /// Whether `stack` holds what was recorded without call stacks.
    pub fn is_stackless(&self, stack: NodeId) -> bool {
        stack != NodeId::ROOT && self.stacks.label(stack) == RawCounts::NO_STACK
    }

    pub fn has_call_stacks(&self) -> bool {
        self.under(NodeId::ROOT).len() > 0 || self.stacks.nodes().any(|stack| !self.is_stackless(stack))
    }

    fn into_raw(self) -> RawCounts {
        self.into_raw_with(|counted| Some(counted.count))
    }

    fn into_raw_with(self, mut count_of: impl FnMut(EdgeCount) -> Option<u64>) -> RawCounts {
        let mut raw = RawCounts { scale: self.scale, ..RawCounts::default() };
        self.stacks.nodes().for_each(|stack| _ = raw.stacks.child(self.stacks.parent(stack), self.stacks.label(stack)));
        for stack in (0..self.stacks.node_count()).map(NodeId::new) {
            raw.by_stack
                .push(self.under(stack).filter_map(|counted| Some(EdgeCount { count: count_of(counted)?, ..counted })));
        }
        RawCounts { edges: self.edges, ..raw }
    }
}

impl Counts<Executions> {
    /// Converts to samples of the shortest period.
    ///
    /// Most counts are small, and rounding each alone would bias their sums. So an edge's remainder is carried from one
    /// stack to the next, and its contexts add up to its rounded total. That total is at least 1, because 0 would say
    /// that the code did not run.
    pub fn in_samples(self) -> Self {
        let Some(divisor) = self.scale.map(Scale::units_per_sample).filter(|&divisor| divisor > 1) else { return self };
        let first_remainder = |&total: &u64| (divisor / 2).max(divisor.saturating_sub(total.max(1)));
        let mut remainders: Vec<_> = self.flat().iter().map(first_remainder).collect();
        let raw = self.into_raw_with(|EdgeCount { edge, count }| {
            let units = count.saturating_add(remainders[edge as usize]);
            remainders[edge as usize] = units % divisor;
            (units >= divisor || count == 0).then_some(units / divisor)
        });
        Self::unite(vec![RawCounts { scale: None, ..raw }])
    }
}

impl Edge {
    /// Orders as the derived comparison does, but without branches.
    fn sort_key(self) -> u128 {
        let [start, end] = self.ends();
        u128::from(matches!(self, Self::Branch { .. })) << 64 | u128::from(u64::from(start.0) << 32 | u64::from(end.0))
    }
}

/// Adds up raw counts. Its memory grows with the number of distinct stacks and edges, not with the number of inputs.
#[derive(Default)]
pub struct Accumulator {
    /// The counts whose sampling period is unknown, and then the others. The weight of the first group depends on the
    /// shortest period, which is known only at the end.
    groups: [Vec<RawCounts>; 2],
}

impl Accumulator {
    pub fn add(&mut self, summands: Vec<RawCounts>) {
        // The first summand is the sum so far. Merging only when the others outweigh it keeps the total work linear.
        let size = |raw: &RawCounts| raw.by_stack.item_count() + raw.stacks.node_count();
        for group in &mut self.groups {
            if let [first, newer @ ..] = &group[..]
                && newer.iter().map(size).sum::<usize>() > (2 * size(first)).max(1 << 20)
            {
                *group = vec![Counts::<()>::unite(std::mem::take(group)).into_raw()];
            }
        }
        summands.into_iter().for_each(|raw| self.groups[usize::from(raw.scale.is_some())].push(raw));
    }

    /// The exact sum, in the unit of its scale.
    pub fn finish<Quantity>(self) -> Counts<Quantity> {
        Counts::unite(self.groups.into_iter().flatten().collect())
    }

    /// The sums of unknown and of known periods, exactly, for adding more to later.
    pub(super) fn into_groups(self) -> [Counts<()>; 2] {
        self.groups.map(Counts::unite)
    }
}
