//! What the code shows of each call and callee, for the rules of [`crate::compiler::loader`].

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::{CodeMap, Extent};
use crate::binary::{Code, CodeAddress, Flow, suffix};
use crate::cfg::is_direct_tail_call;
use crate::compiler::loader;
use crate::counts::{Counts, Edge};
use crate::demangle::is_rust;
use crate::profile::{Location, NameId, Names};

/// A place in a function that makes a call.
pub type CallSite = (NameId, Location);

/// The calls through a pointer in code that ran. If an earlier profile promoted one, the indirect call remains beside
/// the direct ones, though it may never be made.
pub(super) fn indirect_calls(code: &Code<'_>, map: &CodeMap) -> HashSet<CallSite> {
    let sites = |extent: &Extent| {
        let instructions = code.instructions_in(extent.range.clone());
        let indirect = instructions.filter(|it| matches!(it.flow, Flow::IndirectCall | Flow::IndirectJump));
        indirect.filter_map(|instruction| Some(map.call_site(map.call_point(instruction.address)?)))
    };
    map.extents.par_iter().filter(|extent| extent.is_executed).flat_map_iter(sites).collect()
}

/// In a map by line, the calls whose block has no other line to tell how often it ran.
///
/// Such a line must lie in the same straight run of code and nowhere else. Code that the compiler copied into the
/// block, such as the end of a loop, was not there when it read the profile.
pub(super) fn calls_alone_in_block(code: &Code<'_>, map: &CodeMap, counts: &Counts) -> HashSet<CallSite> {
    let jump_target = |&edge: &Edge| match edge {
        Edge::Branch { from, to } => code.instruction_at(from).filter(|it| it.flow != Flow::Return).map(|_| to),
        Edge::Range { .. } => None,
    };
    let targets: HashSet<_> = counts.edges.par_iter().filter_map(jump_target).collect();
    let executed = map.extents.par_iter().filter(|extent| extent.is_executed);
    executed.flat_map_iter(|extent| alone_in(code, map, extent, &targets)).collect()
}

fn alone_in(code: &Code<'_>, map: &CodeMap, extent: &Extent, targets: &HashSet<CodeAddress>) -> Vec<CallSite> {
    /// Stands for a line that is in several blocks, or is that of a call.
    const NO_WITNESS: u32 = u32::MAX;
    let (mut block, mut calls, mut block_of_line) = (0, Vec::new(), HashMap::default());
    let mut instructions = code.instructions_in(extent.range.clone());
    for position in extent.points.clone() {
        let (point, address) = (map.points[position as usize], map.addresses[position as usize]);
        let Some(instruction) = instructions.find(|instruction| instruction.address >= address) else { break };
        block += u32::from(address != extent.range.start && targets.contains(&address));
        let jumps = instruction.flow.can_branch() && !instruction.flow.is_call();
        let is_tail_call = is_direct_tail_call(instruction, |target| extent.range.contains(&target));
        let is_call = instruction.flow.is_call() || is_tail_call;
        // A conditional tail call is a block of its own.
        block += u32::from(is_tail_call && instruction.flow == Flow::Conditional);
        if is_call {
            calls.push((block, position));
        }
        if is_call || !jumps {
            let known = block_of_line.entry((point.scope, point.location)).or_insert(block);
            *known = if is_call || *known != block || !point.location.is_in_body() { NO_WITNESS } else { block };
        }
        block += u32::from(jumps);
    }
    let mut has_witness = vec![false; block as usize + 1];
    // The head count tells how often the first block ran.
    has_witness[0] = extent.callee.is_some();
    block_of_line.values().filter(|&&block| block != NO_WITNESS).for_each(|&block| has_witness[block as usize] = true);
    calls
        .into_iter()
        .filter(|&(block, _)| !has_witness[block as usize])
        .map(|(_, point)| map.call_site(point))
        .collect()
}

/// Those of `names` that the source may call by another name. The linker has dropped the code of the `discarded`
/// functions, and with it the symbols that would tell.
pub(super) fn aliased(code: &Code<'_>, names: &Names, discarded: &[&[u8]]) -> HashSet<NameId> {
    let symbols = &code.symbols;
    // Most of the standard library's constructors are templates, which have no aliases.
    let may_have_had = |name: &&[u8]| loader::may_have_alias(name) && !name.starts_with(b"_ZNSt");
    let mut gone: HashSet<_> = discarded.iter().copied().filter(may_have_had).collect();
    if !gone.is_empty() {
        symbols.all().iter().for_each(|symbol| _ = gone.remove(suffix::canonical(symbols.name(symbol))));
    }
    let shared = symbols.all().par_chunk_by(|a, b| a.address == b.address).filter(|group| group.len() > 1);
    let with_aliases = shared.flat_map_iter(|group| {
        let functions = group.iter().filter(|symbol| symbol.function_size > 0);
        let mut functions: Vec<_> = functions.map(|it| (suffix::canonical(symbols.name(it)), it.is_global)).collect();
        // Sorted, a constructor's variants are neighbours, however many functions were folded here.
        functions.sort_unstable();
        let globals: Vec<_> = functions.iter().copied().filter(|function| function.1).take(2).collect();
        (0..functions.len()).filter_map(move |at| {
            let (name, mut others) = (functions[at].0, functions[at.saturating_sub(1)..at].iter().chain(&globals));
            others.any(|&(other, is_global)| loader::is_alias(name, other, is_global)).then_some(name)
        })
    });
    // rustc makes its aliases after it has read the profile.
    with_aliases
        .chain(gone.into_iter().collect::<Vec<_>>())
        .filter(|name| !is_rust(name))
        .filter_map(|name| names.find(name))
        .collect()
}
