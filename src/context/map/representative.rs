//! Chooses for each line the instruction that stands for it in every context.
//!
//! A line's count is the largest of its instructions'. In a context with few samples that is whichever was sampled, so
//! a line with code on both sides of a call would count twice once the contexts are added up.

use rayon::prelude::*;

use super::{CodeMap, Extent, PointKind};
use crate::binary::Code;
use crate::collections::{Boundary, sweep};
use crate::counts::{Counts, Edge};

/// A call leads if it ran this nearly as often as the hottest instruction. Its line then agrees with its targets.
const CALL_SHARE: f64 = 0.8;

pub(super) fn choose_representatives(code: &Code<'_>, map: &mut CodeMap, counts: &Counts) {
    let flat = counts.flat();
    let representatives: Vec<_> =
        map.extents.par_iter().map(|extent| representatives_in(code, map, extent, &counts.edges, flat)).collect();
    for point in representatives.into_iter().flatten() {
        if let PointKind::Instruction { is_representative, .. } = &mut map.points[point].kind {
            *is_representative = true;
        }
    }
}

fn representatives_in(code: &Code<'_>, map: &CodeMap, extent: &Extent, edges: &[Edge], flat: &[u64]) -> Vec<usize> {
    let start = extent.points.start as usize;
    let addresses = &map.addresses[start..extent.points.end as usize];
    let starts_before =
        |bound| edges.partition_point(|edge| matches!(*edge, Edge::Range { first, .. } if first < bound));
    let mut boundaries = Vec::new();
    for edge in starts_before(extent.range.start)..starts_before(extent.range.end) {
        let [first, last] = edges[edge].ends();
        let positions = addresses.partition_point(|&it| it < first)..addresses.partition_point(|&it| it <= last);
        boundaries.extend(Boundary::both(positions, flat[edge]));
    }
    boundaries.sort_unstable_by_key(|boundary| boundary.position);

    let mut executed = Vec::new();
    for (position, count) in sweep(boundaries).flat_map(|(positions, count)| positions.map(move |it| (it, count))) {
        let (address, count) = (addresses[position], count as f64);
        let point = map.points[start + position];
        if let (PointKind::Instruction { duplication_factor, .. }, true) = (point.kind, count > 0.0) {
            let is_call = code.instruction_at(address).is_some_and(|instruction| instruction.flow.is_call());
            let weight = count * f64::from(duplication_factor) / if is_call { CALL_SHARE } else { 1.0 };
            executed.push((point.scope, point.location, weight.to_bits(), start + position));
        }
    }
    executed.sort_unstable();
    executed.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).map(|line| line[line.len() - 1].3).collect()
}
