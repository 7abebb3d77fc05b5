//! The binary's instructions as profgen sees them, in the layout of llvm-profgen's listing.

use std::io::Write;

use anyhow::Result;
use bstr::ByteSlice;
use foldhash::HashMap;

pub use crate::binary::Syntax;
use crate::binary::{
    Anchor, Binary, CodeAddress, Detail, Function, ProbeKind, ProbeSection, SourceInstruction, SpanId, suffix,
};
use crate::context::discriminator::{line_offset, probe_index};
use crate::error;
use crate::guid::Guid;
use crate::job::Job;
use crate::storage::Storage;

/// What to list, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The symbols to list; all if there are none.
    pub functions: Vec<String>,
    pub source_locations: bool,
    pub probes: bool,
    /// Show and match symbols without `.llvm.N` and `.part.N`.
    pub canonical_names: bool,
    pub syntax: Syntax,
}

/// Lists each binary of `job`.
pub fn write(job: &Job, options: &Options, out: &mut impl Write) -> error::Result<()> {
    let storage = Storage::default();
    for path in &job.binaries {
        list(&Binary::open(&storage, path, &job.debug, job.is_kernel)?, options, out)?;
    }
    Ok(storage.require_unchanged()?)
}

fn list(binary: &Binary<'_>, options: &Options, out: &mut impl Write) -> Result<()> {
    let code = &binary.code;
    let names_of = |span| {
        let names = code.symbols.names_at(code.span_range(span).start);
        // A function without a symbol has the empty name.
        names.map(|name| if options.canonical_names { suffix::canonical(name) } else { name }).chain([&b""[..]])
    };
    let is_asked_for = |name: &&[u8]| {
        options.functions.is_empty() || options.functions.iter().any(|wanted| wanted.as_bytes() == *name)
    };
    let spans = code.spans_in(CodeAddress(0)..CodeAddress::OUTSIDE);
    let spans: Vec<_> = spans.filter_map(|span| Some((span, names_of(span).find(is_asked_for)?))).collect();

    let starts: Vec<_> =
        spans.iter().filter(|_| options.source_locations).map(|&(span, _)| code.span_range(span).start).collect();
    let functions = binary.functions_at(&starts, Detail::Lines)?.functions;
    let sources = functions
        .iter()
        .flat_map(|function| function.instructions.iter().map(move |source| (source.address, (function, source))));
    let sources: HashMap<_, _> = sources.collect();
    let section = binary.probe_section()?.filter(|_| options.probes);
    let probes = section.map(|section| list_probes(binary, section, &spans, out)).transpose()?.unwrap_or_default();

    writeln!(out, "\nDisassembly of {}:", binary.path().display())?;
    for section in &code.sections {
        let start = code.address_map.link_address(section.range.start);
        let end = start + u64::from(section.range.end.0 - section.range.start.0);
        writeln!(out, "\nDisassembly of section {} [{start:#x}, {end:#x}]:\n", section.name.as_bstr())?;
        for &(span, name) in spans.iter().filter(|&&(span, _)| section.range.contains(&code.span_range(span).start)) {
            match name {
                [] => writeln!(out, "<{}>:", super::common::code::address(code, code.span_range(span).start))?,
                _ => writeln!(out, "<{}>:", name.as_bstr())?,
            }
            for instruction in code.instructions(span) {
                out.write_all(probes.get(&instruction.address).map_or(&[], Vec::as_slice))?;
                let address = code.address_map.link_address(instruction.address);
                let text = code.architecture.disassemble(
                    code.bytes(instruction.address..instruction.end()),
                    address,
                    options.syntax,
                );
                write!(out, "{address:8x}:\t{}", text.replacen(' ', "\t", 1))?;
                if let Some(&(function, source)) = sources.get(&instruction.address) {
                    write!(out, "{:1$}", "", 39usize.saturating_sub(text.len()).max(1))?;
                    write_frames(function, source, options.probes, out)?;
                }
                writeln!(out)?;
            }
            writeln!(out)?;
        }
    }
    Ok(())
}

/// Innermost first, with raw discriminators or else with probe indices.
fn write_frames(
    function: &Function<'_>,
    source: &SourceInstruction,
    by_probe: bool,
    out: &mut impl Write,
) -> Result<()> {
    let (mut scope, mut line, mut discriminator) =
        (&function.scopes[source.scope as usize], source.line, source.discriminator);
    loop {
        let (name, offset) = (scope.name.as_bstr(), line_offset(line, scope.declaration_line));
        match discriminator {
            _ if by_probe => write!(out, "{name}:{}", probe_index(discriminator))?,
            0 => write!(out, "{name}:{offset}")?,
            _ => write!(out, "{name}:{offset}.{discriminator}")?,
        }
        let Some(parent) = scope.parent else { return Ok(()) };
        (line, discriminator) = (scope.call_line, scope.call_discriminator);
        scope = &function.scopes[parent as usize];
        write!(out, " @ ")?;
    }
}

/// Writes the descriptors, and returns the lines that go before each instruction.
fn list_probes(
    binary: &Binary<'_>,
    section: ProbeSection<'_>,
    spans: &[(SpanId, &[u8])],
    out: &mut impl Write,
) -> Result<HashMap<CodeAddress, Vec<u8>>> {
    let (code, descriptors) = (&binary.code, section.descriptors()?);
    let mut sorted: Vec<_> = descriptors.iter().collect();
    sorted.sort_unstable_by_key(|&(guid, _)| guid);
    writeln!(out, "Pseudo Probe Desc:")?;
    for (guid, descriptor) in sorted {
        writeln!(out, "GUID: {} Name: {}\nHash: {}", guid.0, descriptor.name.as_bstr(), descriptor.checksum)?;
    }

    let starts = spans.iter().map(|&(span, _)| code.span_range(span).start);
    let symbols: HashMap<_, _> =
        starts.flat_map(|start| code.symbols.names_at(start).map(move |name| (Guid::of(name), start))).collect();
    let name = |function| descriptors.get(&function).map_or(&[][..], |descriptor| descriptor.name).as_bstr();
    let mut lines = HashMap::<_, Vec<u8>>::default();
    for record in section.records()? {
        let address = match record.anchor {
            Anchor::Symbol(symbol) if let Some(&start) = symbols.get(&symbol) => code.address_map.link_address(start),
            Anchor::Symbol(_) => continue,
            Anchor::Absolute { first, .. } => first,
        };
        let record = section.decode(record, address, &code.address_map);
        for probe in &record.probes {
            let (line, instance) = (lines.entry(probe.address).or_default(), record.instances[probe.instance as usize]);
            write!(line, " [Probe]:\tFUNC: {} Index: {}  ", name(instance.function), probe.index)?;
            if probe.discriminator != 0 {
                write!(line, "Discriminator: {}  ", probe.discriminator)?;
            }
            let kind = match probe.kind {
                ProbeKind::Block => "Block",
                ProbeKind::IndirectCall => "IndirectCall",
                ProbeKind::DirectCall => "DirectCall",
            };
            write!(line, "Type: {kind}  ")?;
            let chain: Vec<_> =
                std::iter::successors(Some(instance), |inner| Some(record.instances[inner.parent? as usize])).collect();
            for (position, pair) in chain.windows(2).rev().enumerate() {
                write!(
                    line,
                    "{} @ {}:{}",
                    if position == 0 { "Inlined:" } else { "" },
                    name(pair[1].function),
                    pair[0].site
                )?;
            }
            writeln!(line)?;
        }
    }
    Ok(lines)
}
