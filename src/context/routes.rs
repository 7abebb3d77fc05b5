//! What each distinct range and branch adds to the profile, whatever its context.

use std::ops::Range;

use super::map::{CodeMap, PointKind};
use super::{Input, Stacks};
use crate::binary::Code;
use crate::collections::Rows;
use crate::counts::Edge;
use crate::profile::{NameId, TreeKind};

/// Consecutive points of one scope.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub scope: u32,
    pub first: u32,
    pub length: u16,
    pub entry_probes: u16,
}

#[derive(Clone, Copy, Default)]
pub(super) struct BranchRoute {
    /// The point at the source, and its scope.
    pub source: Option<(u32, u32)>,
    /// The function that the branch enters.
    pub callee: Option<NameId>,
    /// The callee starts a context of its own.
    pub is_cut: bool,
}

/// By edge: a branch's route, or a range's runs.
pub(super) struct Routes(Rows<Option<BranchRoute>, Run>);

impl Routes {
    pub fn new(code: &Code<'_>, map: &CodeMap, input: &Input<'_>, tree_kind: TreeKind) -> Self {
        let edges = &input.counts.edges;
        let cut_calls = match &input.stacks {
            Stacks::Calls { cut } => &cut[..],
            Stacks::Named(_) => &[],
        };
        Self(Rows::build(
            edges.len(),
            || (),
            |(), edge, runs| match edges[edge] {
                Edge::Range { first, last } => {
                    split_by_scope(map, map.points_in(first, last), runs);
                    if tree_kind == TreeKind::Contexts {
                        // In a context, a call probe is counted by its branch.
                        runs.retain(|run| run.points().any(|point| map.points[point].kind != PointKind::CallProbe));
                    }
                    None
                }
                Edge::Branch { from, to } => {
                    let entered = map.extent_at(to).filter(|extent| extent.range.start == to).filter(|extent| {
                        // A loop may go back to the function's first instruction.
                        let is_local = map.extent_at(from).is_some_and(|source| source.function == extent.function);
                        !is_local || code.instruction_at(from).is_none_or(|source| source.flow.is_call())
                    });
                    let source = map.call_point(from).map(|point| (point, map.points[point as usize].scope));
                    let is_inlinable = || {
                        map.extent_at(from)
                            .zip(entered)
                            .is_none_or(|(source, entered)| map.inlinable.allows(source.function, entered.function))
                    };
                    let is_cut = entered.is_some() && (cut_calls.binary_search(&from).is_ok() || !is_inlinable());
                    Some(BranchRoute { source, callee: entered.and_then(|extent| extent.callee), is_cut })
                }
            },
        ))
    }

    #[inline]
    pub fn branch(&self, edge: u32) -> Option<BranchRoute> {
        *self.0.header(edge as usize)
    }

    #[inline]
    pub fn runs(&self, edge: u32) -> &[Run] {
        self.0.items(edge as usize)
    }
}

impl Run {
    pub fn points(self) -> Range<usize> {
        self.first as usize..self.first as usize + usize::from(self.length)
    }
}

pub(super) fn split_by_scope(map: &CodeMap, points: Range<u32>, runs: &mut Vec<Run>) {
    let mut first = points.start;
    let scopes = map.points[points.start as usize..points.end as usize].chunk_by(|a, b| a.scope == b.scope);
    for run in scopes.flat_map(|run| run.chunks(u16::MAX.into())) {
        let entry_probes = run.iter().filter(|point| point.kind == PointKind::EntryProbe).count() as u16;
        runs.push(Run { scope: run[0].scope, first, length: run.len() as u16, entry_probes });
        first += run.len() as u32;
    }
}
