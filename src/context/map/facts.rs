//! Gathers the [`BinaryFacts`] for the pre-inliner: from the map of a recording, or for an existing profile.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::inlinable::Inlinable;
use super::selection::Selection;
use super::{CodeMap, PointKind, calls, sizes};
use crate::binary::{Binary, Code, Detail, Flow};
use crate::collections::sum_by_key;
use crate::context::BinaryFacts;
use crate::context::discriminator::Keying;
use crate::counts::{Counts, Edge};
use crate::guid::Guid;
use crate::profile::{Location, NameId, Profile};

/// The facts that take time to gather, and that not every policy reads.
#[derive(Clone, Copy)]
pub struct WantedFacts {
    /// Those behind [`BinaryFacts::call`].
    pub of_compiler: bool,
    /// [`BinaryFacts::never_returning`] and [`BinaryFacts::byte_shares`].
    pub of_executed_code: bool,
}

/// Takes the sizes out of `map`.
pub fn facts_of_counts(code: &Code<'_>, map: &mut CodeMap, counts: &Counts, wanted: WantedFacts) -> BinaryFacts {
    let mut facts = facts_of_symbols(code);
    if wanted.of_compiler {
        let alone = || if map.by_probe { HashSet::default() } else { calls::calls_alone_in_block(code, map, counts) };
        (facts.indirect_calls, facts.calls_alone_in_block) = rayon::join(|| calls::indirect_calls(code, map), alone);
        (facts.is_inlinable, facts.aliased) = (is_inlinable(map), map.aliased.clone());
        (facts.by_line, facts.own_bytes) = (!map.by_probe, own_bytes(map));
    }
    facts.instances = std::mem::take(&mut map.sizes);
    facts.views = Some(map.inlinable.clone().into_views());
    if wanted.of_executed_code {
        (facts.never_returning, facts.byte_shares) =
            rayon::join(|| never_returning(code, map, counts), || byte_shares(map));
    }
    facts
}

/// What decides where the inlinees of a flat profile go.
pub fn facts_of_flat_profile(map: &CodeMap) -> BinaryFacts {
    BinaryFacts { aliased: map.aliased.clone(), ..BinaryFacts::default() }
}

/// The sizes and units of the functions that an existing profile names.
pub fn facts_of_profile(binary: &Binary<'_>, profile: &Profile) -> Result<BinaryFacts> {
    let (code, guids) = (&binary.code, profile.names.guids());
    let is_named = profile.labelled_names();
    let named = profile.names.ids().filter(|name| is_named[name.index()]);
    let named: HashSet<_> = named.map(|name| guids[name.index()]).collect();
    let section = binary.probe_section()?.filter(|_| profile.traits.probes);
    let select = || Selection::of_names(binary, |stem| named.contains(&Guid::of(stem)), Detail::Scopes);
    let (selection, records) = rayon::join(select, || section.map(|section| section.records()).transpose());
    let keying = Keying::of(binary, false);
    let selection = selection?;
    Ok(BinaryFacts {
        instances: sizes::instances(code, &selection, keying, section.zip(records?.as_deref())),
        views: Some(Inlinable::of(code, &selection.functions, &profile.names).into_views()),
        aliased: calls::aliased(code, &profile.names, &selection.discarded),
        ..facts_of_symbols(code)
    })
}

/// What every policy is told, and needs no debug info.
pub fn facts_of_symbols(code: &Code<'_>) -> BinaryFacts {
    let symbols = code.symbols.all().chunk_by(|a, b| a.address == b.address);
    let largest = symbols.filter_map(|aliases| aliases.iter().map(|symbol| symbol.function_size).max());
    let mut sizes: Vec<_> = largest.filter(|&size| size > 0).collect();
    sizes.sort_unstable();
    BinaryFacts { function_sizes: sizes, ..BinaryFacts::default() }
}

fn is_inlinable(map: &CodeMap) -> Vec<bool> {
    let mut is_inlined = vec![false; map.names.count()];
    map.scopes.iter().filter(|scope| scope.is_inlined).for_each(|scope| is_inlined[scope.name.index()] = true);
    is_inlined
}

fn own_bytes(map: &CodeMap) -> Vec<Option<u32>> {
    let mut bytes = vec![None; map.names.count()];
    for extent in &map.extents {
        let sum: &mut u32 = bytes[extent.function.index()].get_or_insert(0);
        *sum = sum.saturating_add(extent.range.end.0 - extent.range.start.0);
    }
    bytes
}

fn never_returning(code: &Code<'_>, map: &CodeMap, counts: &Counts) -> HashSet<NameId> {
    let function_left = |&edge: &Edge| {
        let Edge::Range { last, .. } = edge else { return None };
        let (function, branch) = (map.extent_at(last)?.function, code.instruction_at(last)?);
        let leaves = match branch.flow {
            Flow::Return | Flow::IndirectJump => true,
            Flow::Jump | Flow::Conditional => map.extent_at(branch.target).is_none_or(|to| to.function != function),
            _ => false,
        };
        leaves.then_some(function)
    };
    let left: HashSet<_> = counts.edges.par_iter().filter_map(function_left).collect();
    let executed = map.extents.iter().filter(|extent| extent.is_executed).map(|extent| extent.function);
    executed.filter(|function| !left.contains(function)).collect()
}

/// Over all copies of each function. A block probe has the bytes up to the next one.
fn byte_shares(map: &CodeMap) -> HashMap<(NameId, Location), f32> {
    let executed: Vec<_> = map.extents.iter().filter(|extent| extent.is_executed).collect();
    let bytes = sum_by_key(executed.into_par_iter(), |extent, add| {
        let mut end = extent.range.end;
        for position in (extent.points.start as usize..extent.points.end as usize).rev() {
            let (point, start) = (map.points[position], map.addresses[position]);
            if point.kind != PointKind::CallProbe && start < end {
                add((map.scopes[point.scope as usize].name, point.location), (end.0 - start.0).into());
                end = start;
            }
        }
    });
    let mut totals = vec![0; map.names.count()];
    bytes.iter().for_each(|((name, _), bytes)| totals[name.index()] += bytes);
    bytes.into_iter().map(|(place, bytes)| (place, bytes as f32 / totals[place.0.index()] as f32)).collect()
}
