//! Marks from DWARF: every instruction, at its line.

use rayon::prelude::*;

use super::selection::Selection;
use super::{Mark, MarkKind, Portion, Scope};
use crate::binary::{self, Code, Flow, Function, suffix};
use crate::collections::Groups;
use crate::context::discriminator::{GccKeying, Keying};
use crate::profile::{GcovVersion, Location, is_gcc_part};

pub(super) fn portions<'a>(selection: &Selection<'a>, keying: Keying) -> Vec<Portion<'a>> {
    selection.functions.par_iter().map(|function| portion(function, keying)).collect()
}

pub(super) fn add_zero_sets(portions: &mut [Portion<'_>]) {
    portions.par_iter_mut().for_each(|portion| portion.zero_sets = lines_by_scope(portion));
}

/// Those of a scope's instructions and of its inlined calls, sorted.
fn lines_by_scope(portion: &Portion<'_>) -> Groups<Location> {
    let own = portion.marks.iter().map(|(_, mark)| (mark.scope as usize, mark.location));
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
    let marks = function.instructions.iter().map(|instruction| {
        let declaration_line = function.scopes[instruction.scope as usize].declaration_line;
        let location = keying.location(instruction.line, declaration_line, instruction.discriminator);
        let duplication_factor = keying.duplication_factor(instruction.discriminator);
        let kind = MarkKind::Instruction { bytes: instruction.length, duplication_factor, leads: false };
        (instruction.address, Mark { scope: instruction.scope, location, kind })
    });
    // Resuming a coroutine is no call to it, and must not raise its entry count.
    let callee = (!function.is_coroutine_part).then(|| suffix::canonical(function.name()));
    Portion { scopes: scopes.collect(), marks: marks.collect(), callee, ..Portion::default() }
}

/// The portions for a profile that GCC will read. Each clone goes by its symbol, so that its counts stay apart
/// until they are added up.
pub(super) fn portions_for_gcc<'a>(
    code: &Code<'a>,
    selection: &Selection<'a>,
    chosen: Option<GcovVersion>,
) -> Vec<Portion<'a>> {
    let portion = |function: &Function<'a>| portion_for_gcc(code, function, GccKeying::new(function.gcc(), chosen));
    selection.functions.par_iter().map(portion).collect()
}

fn portion_for_gcc<'a>(code: &Code<'a>, function: &Function<'a>, keying: GccKeying) -> Portion<'a> {
    let symbol = symbol_of(code, function);
    // By scope of the function: the one that takes its code.
    let mut owners: Vec<u32> = Vec::with_capacity(function.scopes.len());
    let mut scopes = Vec::with_capacity(function.scopes.len());
    for (index, scope) in (0..).zip(&function.scopes) {
        let caller = scope.parent.map(|parent| &function.scopes[parent as usize]);
        let parent = scope.parent.map(|parent| owners[parent as usize]);
        // A part that was split off and inlined again appears as a call to the function from its own first line.
        let is_part =
            caller.is_some_and(|caller| caller.name == scope.name && scope.call_line == caller.declaration_line);
        owners.push(parent.filter(|_| is_part).unwrap_or(index));
        let site = |caller: &binary::Scope<'_>| {
            keying.location(scope.call_line, caller.declaration_line, scope.call_discriminator, false)
        };
        scopes.push(Scope {
            name: if parent.is_some() { scope.name } else { symbol },
            parent,
            site: caller.map(site).unwrap_or_default(),
            is_inlined: parent.is_some(),
            is_detached: false,
            host: function.name(),
        });
    }
    // The call to a part has no line of its own, and may seem to be on the part's first, which would count twice.
    let mut line_of_part_call = None;
    let marks = function.instructions.iter().rev().map(|instruction| {
        let decoded = code.instruction_at(instruction.address);
        line_of_part_call = match decoded.filter(|decoded| decoded.flow.can_branch()) {
            Some(branch) => code.symbols.names_at(branch.target).any(is_gcc_part).then_some(instruction.line),
            None => line_of_part_call.filter(|&line| line == instruction.line),
        };
        let declaration_line = function.scopes[instruction.scope as usize].declaration_line;
        let line = if line_of_part_call.is_some() { declaration_line } else { instruction.line };
        let is_indirect =
            decoded.is_some_and(|decoded| matches!(decoded.flow, Flow::IndirectCall | Flow::IndirectJump));
        let location = keying.location(line, declaration_line, instruction.discriminator, is_indirect);
        let duplication_factor = keying.duplication_factor(instruction.discriminator);
        let kind = MarkKind::Instruction { bytes: instruction.length, duplication_factor, leads: false };
        (instruction.address, Mark { scope: owners[instruction.scope as usize], location, kind })
    });
    let mut marks: Vec<_> = marks.collect();
    marks.reverse();
    Portion { scopes, marks, callee: Some(symbol), ..Portion::default() }
}

/// The symbol at a function's entry; of several, the one that DWARF names. DWARF alone tells no clones apart, and
/// has no mangled name for a C++ function with internal linkage.
fn symbol_of<'a>(code: &Code<'a>, function: &Function<'a>) -> &'a [u8] {
    let symbols = code.symbols.at(function.ranges[0].start).iter().filter(|symbol| symbol.function_size > 0);
    let names = symbols.map(|symbol| code.symbols.name(symbol));
    let is_named = |name: &[u8]| name.strip_prefix(function.name()).is_some_and(|rest| matches!(rest, [] | [b'.', ..]));
    names.min_by_key(|name| !is_named(name)).unwrap_or(function.name())
}
