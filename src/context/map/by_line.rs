//! Marks from DWARF: every instruction, at its line.

use rayon::prelude::*;

use super::selection::Selection;
use super::{Mark, MarkKind, Portion, Scope};
use crate::binary::{self, Function, suffix};
use crate::context::discriminator::Keying;
use crate::profile::Location;

pub(super) fn portions<'a>(selection: &Selection<'a>, keying: Keying) -> Vec<Portion<'a>> {
    selection.functions.par_iter().map(|function| portion(function, keying)).collect()
}

fn portion<'a>(function: &Function<'a>, keying: Keying) -> Portion<'a> {
    let scopes = function.scopes.iter().map(|scope| Scope {
        name: scope.name,
        parent: scope.parent,
        site: call_site(function, scope, keying),
        is_inlined: scope.parent.is_some(),
        is_detached: false,
        host: function.name(),
    });
    let marks = function.instructions.iter().map(|instruction| {
        let declaration_line = function.scopes[instruction.scope as usize].declaration_line;
        let location = keying.location(instruction.line, declaration_line, instruction.discriminator);
        let duplication_factor = keying.duplication_factor(instruction.discriminator);
        let kind = MarkKind::Instruction { bytes: instruction.length, duplication_factor };
        (instruction.address, Mark { scope: instruction.scope, location, kind })
    });
    // Resuming a coroutine is no call to it, and must not raise its entry count.
    let callee = (!function.is_coroutine_part).then(|| suffix::canonical(function.name()));
    Portion { scopes: scopes.collect(), marks: marks.collect(), callee, ..Portion::default() }
}

/// Where in its parent a scope was inlined.
pub(super) fn call_site(function: &Function<'_>, scope: &binary::Scope<'_>, keying: Keying) -> Location {
    scope.parent.map_or_else(Location::default, |parent| {
        keying.location(scope.call_line, function.scopes[parent as usize].declaration_line, scope.call_discriminator)
    })
}
