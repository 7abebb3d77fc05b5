//! Count points from DWARF, for a profile that GCC will read. Its names are [`FunctionName`]s.

use foldhash::HashMap;
use rayon::prelude::*;

use super::gcc_lines::{Line, Witness, witnesses};
use super::selection::Selection;
use super::{CountPoint, PointKind, Portion, Scope};
use crate::binary::{self, Binary, Code, Declaration, Flow, Function, Language};
use crate::compiler::gcc::{self, FunctionName, GccDiscriminator, GcovVersion, Role};
use crate::context::discriminator::GccKeying;
use crate::counts::Counts;
use crate::profile::Location;

/// Each clone goes by its symbol, so that its counts stay apart until they are added up.
pub(super) fn portions<'a>(
    binary: &Binary<'a>,
    counts: &Counts,
    selection: &Selection<'a>,
    chosen: Option<GcovVersion>,
) -> Vec<Portion<'a>> {
    let functions = &selection.functions;
    let portion = |(function, names): (&Function<'a>, Vec<_>)| {
        portion(&binary.code, counts, function, &names, GccKeying::new(function.gcc(), chosen))
    };
    functions.par_iter().zip(scope_names(binary, functions)).map(portion).collect()
}

/// The packed name of each scope of each function.
pub(super) fn scope_names<'a>(binary: &Binary<'a>, functions: &[Function<'a>]) -> Vec<Vec<&'a [u8]>> {
    let symbols: Vec<_> = functions.par_iter().map(|function| symbol_of(binary, function)).collect();
    // GCC writes no mangled name for a local C++ function. An inlined copy gets that of one that is out of line.
    let mangled: HashMap<_, _> = (functions.iter().zip(&symbols))
        .filter_map(|(function, &symbol)| Some((function.declarations.first()?, symbol)))
        .filter(|(declaration, symbol)| !declaration.has_linkage_name && is_mangled(symbol) && !gcc::is_variant(symbol))
        .map(|(declaration, symbol)| (declaration.id, gcc::without_late_suffixes(symbol)))
        .collect();

    let with_names = |known: &mut HashMap<_, &'a [u8]>, (function, &symbol): (&Function<'a>, &&'a [u8])| {
        let name = |(index, scope): (usize, &binary::Scope<'a>)| {
            let declaration = declaration(function, index);
            let symbol = if index == 0 { symbol } else { mangled.get(&declaration.id).map_or(scope.name, |name| name) };
            let name = name_of(symbol, scope, declaration);
            *known.entry(name).or_insert_with(|| name.pack().map_or(symbol, |packed| binary.keep(packed)))
        };
        function.scopes.iter().enumerate().map(name).collect()
    };
    functions.par_iter().zip(&symbols).map_init(HashMap::default, with_names).collect()
}

/// Code from other compilers has none.
fn declaration<'a>(function: &Function<'a>, scope: usize) -> Declaration<'a> {
    function.declarations.get(scope).copied().unwrap_or_default()
}

fn name_of<'a>(symbol: &'a [u8], scope: &binary::Scope<'a>, declaration: Declaration<'a>) -> FunctionName<'a> {
    let Declaration { language, is_renamed, file, has_linkage_name, is_local, .. } = declaration;
    let is_plain = language == Some(Language::Cxx) && !has_linkage_name && is_local && !is_mangled(symbol);
    FunctionName {
        symbol,
        is_asm_label: is_renamed && language != Some(Language::Unknown) && !is_mangled(symbol),
        file: if is_local { file } else { b"" },
        plain_name_line: is_plain.then_some(scope.declaration_line),
    }
}

fn is_mangled(symbol: &[u8]) -> bool {
    symbol.starts_with(b"_Z")
}

fn portion<'a>(
    code: &Code<'a>,
    counts: &Counts,
    function: &Function<'a>,
    names: &[&'a [u8]],
    keying: GccKeying,
) -> Portion<'a> {
    // By scope of the function: the one that takes its code.
    let mut owners: Vec<u32> = Vec::with_capacity(function.scopes.len());
    let mut scopes = Vec::with_capacity(function.scopes.len());
    for (index, scope) in (0..).zip(&function.scopes) {
        let caller = scope.parent.map(|parent| &function.scopes[parent as usize]);
        let parent = scope.parent.map(|parent| owners[parent as usize]);
        // A part that was split off and inlined again appears as a call to the function from its own first line.
        let is_part = caller
            .is_some_and(|caller| caller.name == scope.name && scope.call_line == caller.declaration_line)
            && scope.parent.is_some_and(|parent| {
                declaration(function, parent as usize).id == declaration(function, index as usize).id
            });
        owners.push(parent.filter(|_| is_part).unwrap_or(index));
        let site = |caller: &binary::Scope<'_>| {
            let location = keying.location(scope.call_line, caller.declaration_line, scope.call_discriminator);
            role_at(location, Role::InlinedCall, keying.copy(scope.call_discriminator))
        };
        scopes.push(Scope {
            name: names[index as usize],
            parent,
            site: caller.map(site).unwrap_or_default(),
            is_inlined: parent.is_some(),
            is_detached: false,
            host: function.name(),
        });
    }
    // The call to a part has no line of its own, and may seem to be on the part's first, which would count twice.
    let mut line_of_part_call = None;
    let line_of = |scope: u32, line, discriminator| {
        let declaration_line = function.scopes[scope as usize].declaration_line;
        (owners[scope as usize], keying.location(line, declaration_line, discriminator))
    };
    let lines = function.instructions.iter().rev().map(|instruction| {
        line_of_part_call = match code.instruction_at(instruction.address).filter(|it| it.flow.can_branch()) {
            Some(branch) => code.symbols.names_at(branch.target).any(gcc::is_part).then_some(instruction.line),
            None => line_of_part_call.filter(|&line| line == instruction.line),
        };
        let declaration_line = function.scopes[instruction.scope as usize].declaration_line;
        let line = if line_of_part_call.is_some() { declaration_line } else { instruction.line };
        line_of(instruction.scope, line, instruction.discriminator)
    });
    let mut lines: Vec<_> = lines.collect();
    lines.reverse();

    let point = |address, (scope, location): Line, role, copy, bytes, duplication_factor| {
        let kind = PointKind::Instruction { bytes, duplication_factor, is_representative: false };
        (address, CountPoint { scope, location: role_at(location, role, copy), kind })
    };
    let instructions = function.instructions.iter().zip(&lines).map(|(instruction, &line)| {
        let flow = code.instruction_at(instruction.address).map(|decoded| decoded.flow);
        let is_indirect = matches!(flow, Some(Flow::IndirectCall | Flow::IndirectJump));
        let role = if is_indirect { Role::IndirectBranch } else { Role::Uncounted };
        point(instruction.address, line, role, 0, instruction.length, 1)
    });
    let mut points: Vec<_> = instructions.collect();
    let mut copies: HashMap<_, u16> = HashMap::default();
    for Witness { instruction, line, role, discriminator } in witnesses(code, counts, function, &lines, line_of) {
        let copy = copies.entry((line, role)).and_modify(|copy| *copy = copy.saturating_add(1)).or_default();
        let address = function.instructions[instruction].address;
        points.push(point(address, line, role, *copy, 0, keying.duplication_factor(discriminator)));
    }
    // An instruction's own point stays the first at its address, since that takes its calls.
    points.sort_by_key(|&(address, _)| address);
    Portion { scopes, points, callee: Some(names[0]), ..Portion::default() }
}

fn role_at(location: Location, role: Role, copy: u16) -> Location {
    Location { discriminator: GccDiscriminator { base: location.discriminator as u16, copy, role }.pack(), ..location }
}

/// The symbol that the compiler gave a function. DWARF alone tells no clones apart, and has no mangled name for a
/// C++ function with internal linkage.
fn symbol_of<'a>(binary: &Binary<'a>, function: &Function<'a>) -> &'a [u8] {
    let (symbols, name) = (&binary.code.symbols, function.name());
    let here = symbols.at(function.ranges[0].start).iter().filter(|symbol| symbol.function_size > 0);
    let is_named = |symbol: &[u8]| symbol.strip_prefix(name).is_some_and(|rest| matches!(rest, [] | [b'.', ..]));
    // Of a constructor's aliases, the last in this order has the body.
    let rank = |&symbol: &&'a [u8]| (is_named(symbol), memchr::memmem::find(symbol, name).is_some(), symbol);
    let Some(symbol) = here.map(|symbol| symbols.name(symbol)).max_by_key(rank) else { return name };
    if is_named(symbol) || is_mangled(symbol) || declaration(function, 0).language == Some(Language::Unknown) {
        return symbol;
    }
    // An alias, a version, or a name that a later tool gave it.
    binary.keep([name, &symbol[gcc::without_late_suffixes(symbol).len()..]].concat())
}
