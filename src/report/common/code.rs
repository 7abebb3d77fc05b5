//! Names, instructions and source places, as the reports on machine code show them.

use std::ops::Range;

use anyhow::Result;
use foldhash::HashMap;

use crate::binary::{Binary, Code, CodeAddress, Instruction, Syntax};
use crate::demangle::demangle;

/// The readable name of the symbol at `start`, or else its address.
pub fn function_name(code: &Code<'_>, start: CodeAddress) -> String {
    let symbol = code.symbols.at(start).iter().min_by_key(|symbol| symbol.function_size == 0);
    symbol.map_or_else(|| address(code, start), |symbol| demangle(code.symbols.name(symbol)).into_owned())
}

/// The link-time address in hexadecimal. JSON's numbers would round a kernel's.
pub fn address(code: &Code<'_>, address: CodeAddress) -> String {
    format!("{:#x}", code.address_map.link_address(address))
}

/// The assembly text of each instruction in `range`. A branch to a symbol has its name.
pub fn disassemble(code: &Code<'_>, range: Range<CodeAddress>) -> Vec<String> {
    let text = |instruction: &Instruction| {
        let bytes = code.bytes(instruction.address..instruction.end());
        let text =
            code.architecture.disassemble(bytes, code.address_map.link_address(instruction.address), Syntax::Att);
        match text.rsplit_once(' ').filter(|_| !code.symbols.at(instruction.target).is_empty()) {
            Some((start, _)) => format!("{start} {}", function_name(code, instruction.target)),
            None => text,
        }
    };
    code.instructions_in(range).map(text).collect()
}

/// By the start of each range, `FILE:LINE` of its first instruction that has a line.
pub fn source_places(
    binary: &Binary<'_>,
    ranges: impl Iterator<Item = Range<CodeAddress>> + Clone,
) -> Result<HashMap<CodeAddress, String>> {
    let starts = |range| binary.code.instructions_in(range).map(|instruction| instruction.address);
    let mut addresses: Vec<_> = ranges.clone().flat_map(starts).collect();
    addresses.sort_unstable();
    let places = binary.source_places(&addresses)?;
    let first = |range: Range<_>| Some((range.start, starts(range).find_map(|start| places.get(&start))?.clone()));
    Ok(ranges.filter_map(first).collect())
}
