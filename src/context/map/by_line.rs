//! Count points from DWARF: every instruction, at its line.

use rayon::prelude::*;

use super::selection::Selection;
use super::{CountPoint, PointKind, Portion, Scope};
use crate::binary::{Function, suffix};
use crate::collections::Groups;
use crate::context::discriminator::Keying;
use crate::profile::Location;

pub(super) fn portions<'a>(selection: &Selection<'a>, keying: Keying) -> Vec<Portion<'a>> {
    selection.functions.par_iter().map(|function| portion(function, keying)).collect()
}

pub(super) fn add_zero_sets(portions: &mut [Portion<'_>]) {
    portions.par_iter_mut().for_each(|portion| portion.zero_sets = lines_by_scope(portion));
}

/// Those of a scope's instructions and of its inlined calls, sorted.
fn lines_by_scope(portion: &Portion<'_>) -> Groups<Location> {
    let own = portion.points.iter().map(|(_, point)| (point.scope as usize, point.location));
    let calls = portion.scopes.iter().filter_map(|scope| Some((scope.parent? as usize, scope.site)));
    let mut lines: Vec<_> = own.chain(calls).collect();
    lines.dedup();
    lines.sort_unstable();
    lines.dedup();
    Groups::collect(portion.scopes.len(), lines.iter().copied())
}

fn portion<'a>(function: &Function<'a>, keying: Keying) -> Portion<'a> {
    let scopes = function.scopes.iter().map(|scope| Scope {
        name: scope.name,
        parent: scope.parent,
        site: keying.site_of_scope(false, function, scope),
        is_inlined: scope.parent.is_some(),
        is_detached: false,
        host: function.name(),
    });
    let points = function.instructions.iter().map(|instruction| {
        let declaration_line = function.scopes[instruction.scope as usize].declaration_line;
        let location = keying.location(instruction.line, declaration_line, instruction.discriminator);
        let duplication_factor = keying.duplication_factor(instruction.discriminator);
        let kind = PointKind::Instruction { bytes: instruction.length, duplication_factor, is_representative: false };
        (instruction.address, CountPoint { scope: instruction.scope, location, kind })
    });
    // Resuming a coroutine is no call to it, and must not raise its entry count.
    let callee = (!function.is_coroutine_part).then(|| suffix::canonical(function.name()));
    Portion { scopes: scopes.collect(), points: points.collect(), callee, ..Portion::default() }
}
