//! Gathers what the pre-inliner's policies ask of the binary, besides the [sizes](super::sizes).

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::{CodeMap, MarkKind};
use crate::binary::{Code, Flow};
use crate::counts::{Counts, Edge};
use crate::preinline::{Facts, Policy};
use crate::profile::{Location, NameId};

/// Takes the sizes out of `map`.
pub fn facts(code: &Code<'_>, map: &mut CodeMap, counts: &Counts, policy: &dyn Policy) -> Facts {
    let mut facts = Facts { instances: std::mem::take(&mut map.sizes), ..Facts::default() };
    facts.views = Some(map.inlinable.clone().into_views());
    if policy.follows_compiler() {
        (facts.function_sizes, facts.indirect_calls) =
            rayon::join(|| function_sizes(code), || indirect_calls(code, map, counts));
    }
    if policy.weighs_executed_code() {
        (facts.never_returning, facts.byte_shares) =
            rayon::join(|| never_returning(code, map, counts), || byte_shares(map));
    }
    facts
}

pub(super) fn function_sizes(code: &Code<'_>) -> Vec<u32> {
    let symbols = code.symbols.all().chunk_by(|a, b| a.address == b.address);
    let largest = symbols.filter_map(|aliases| aliases.iter().map(|symbol| symbol.function_size).max());
    let mut sizes: Vec<_> = largest.filter(|&size| size > 0).collect();
    sizes.sort_unstable();
    sizes
}

fn indirect_calls(code: &Code<'_>, map: &CodeMap, counts: &Counts) -> HashSet<(NameId, Location)> {
    let site = |&edge: &Edge| {
        let Edge::Branch { from, .. } = edge else { return None };
        code.instruction_at(from).filter(|branch| matches!(branch.flow, Flow::IndirectCall | Flow::IndirectJump))?;
        let mark = map.marks[map.call_mark(from)? as usize];
        let site = if map.by_probe { Location { discriminator: 0, ..mark.location } } else { mark.location };
        Some((map.scopes[mark.scope as usize].name, site))
    };
    counts.edges.par_iter().filter_map(site).collect()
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
    let (mut shares, mut totals) = (HashMap::default(), vec![0.0; map.names.count()]);
    for extent in map.extents.iter().filter(|extent| extent.is_executed) {
        let mut end = extent.range.end;
        for position in (extent.marks.start as usize..extent.marks.end as usize).rev() {
            let (mark, start) = (map.marks[position], map.addresses[position]);
            if mark.kind != MarkKind::CallProbe {
                let (name, bytes) = (map.scopes[mark.scope as usize].name, (end.0 - start.0) as f32);
                *shares.entry((name, mark.location)).or_default() += bytes;
                totals[name.index()] += bytes;
                end = start;
            }
        }
    }
    shares.iter_mut().for_each(|((name, _), bytes): (_, &mut f32)| *bytes /= totals[name.index()].max(1.0));
    shares
}
