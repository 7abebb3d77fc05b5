//! llvm-profgen's unsymbolized profile: ranges and branches as text, flat or by context.
//!
//! ```text
//! [main:3 @ foo]        only with contexts; with probes they are call addresses, [0xa5c @ 0x962]
//!   1                   the number of ranges
//!   a15-a45:63
//!   1                   the number of branches
//!   a45->a10:63
//! ```

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use super::collect::{Contribution, ContributionsByNode};
use super::map::CodeMap;
use super::routes::Routes;
use super::{Input, NamedContext, Options, Purpose, Stacks, walk};
use crate::binary::{AddressMap as CodeLayout, Binary, CodeAddress};
use crate::collections::{Forest, Groups, NodeId, add_saturating, coalesce};
use crate::counts::{Counts, Edge, EdgeCount, RawCounts};
use crate::error::CountsError;
use crate::profile::{Location, TreeKind};

/// How LLVM writes an address outside the binary, before the base is subtracted.
const OUTSIDE: u64 = 1;
const FRAME_SEPARATOR: &str = " @ ";
/// Of the names in all contexts. Each context spells out its callers, and the text is made in memory.
const MAX_CONTEXT_BYTES: u64 = 4 << 30;

/// What is subtracted from addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Base {
    /// Nothing: they are link-time addresses.
    Zero,
    /// The page of the first executable segment.
    #[default]
    Text,
    /// The first page of a loaded segment that is not page 0.
    FirstLoaded,
}

impl Base {
    fn address(self, address_map: &CodeLayout) -> u64 {
        match self {
            Self::Zero => 0,
            Self::Text => address_map.preferred_base(),
            Self::FirstLoaded => address_map.first_loaded_page(),
        }
    }
}

pub fn encode<'a>(binary: &Binary<'a>, input: &Input<'a>, options: &Options, base: Base) -> Result<Vec<u8>> {
    let (counts, address_map, mut text) = (&input.counts, &binary.code.address_map, Vec::new());
    if input.tree_kind(options) == TreeKind::Nested {
        let is_kept = |(edge, _): &(Edge, u64)| edge.ends()[1] != CodeAddress::OUTSIDE;
        let edges = counts.edges.iter().copied().zip(counts.flat().iter().copied()).filter(is_kept).collect();
        write_block(&mut text, "", edges, address_map, base)?;
        return Ok(text);
    }
    let blocks = match &input.stacks {
        Stacks::Named(contexts) => blocks_by_name(counts, contexts),
        Stacks::Calls { .. } => match super::symbolize(binary, input, options, Purpose::AsSampled)? {
            map if map.by_probe => blocks_by_address(counts, address_map, options, base),
            map => blocks_by_line(binary, &map, input, options)?,
        },
    };
    for (context, edges) in blocks.into_iter().filter(|(_, edges)| !edges.is_empty()) {
        text.extend([b"[", &context[..], b"]\n"].concat());
        write_block(&mut text, "  ", edges, address_map, base)?;
    }
    Ok(text)
}

type Blocks = BTreeMap<Vec<u8>, Vec<(Edge, u64)>>;

fn blocks_by_name(counts: &Counts, contexts: &[NamedContext<'_>]) -> Blocks {
    blocks_by_stack(counts, |stack| {
        let frames = if stack == NodeId::ROOT { &[][..] } else { &contexts[counts.stacks.label(stack).0 as usize] };
        let mut text = Vec::new();
        for (depth, (site, name)) in frames.iter().enumerate() {
            if depth > 0 {
                text.extend(format!(":{site}{FRAME_SEPARATOR}").bytes());
            }
            text.extend_from_slice(name);
        }
        text
    })
}

fn blocks_by_address(counts: &Counts, address_map: &CodeLayout, options: &Options, base: Base) -> Blocks {
    blocks_by_stack(counts, |stack| {
        let ancestry = counts.stacks.ancestry(stack).filter(|&stack| !counts.is_stackless(stack));
        let mut calls: Vec<_> = ancestry.map(|stack| counts.stacks.label(stack)).collect();
        calls.reverse();
        let calls = walk::shorten_for_probes(&mut calls, options)
            .iter()
            .map(|&call| format!("{:#x}", address_map.link_address(call).wrapping_sub(base.address(address_map))));
        bstr::join(FRAME_SEPARATOR, calls)
    })
}

fn blocks_by_stack(counts: &Counts, context_of: impl Fn(NodeId) -> Vec<u8>) -> Blocks {
    let mut blocks = Blocks::new();
    for stack in (0..counts.stacks.node_count()).map(NodeId::new) {
        let edges = counts.under(stack).map(|tally| (counts.edges[tally.edge as usize], tally.count));
        blocks.entry(context_of(stack)).or_default().extend(edges);
    }
    blocks
}

fn blocks_by_line(binary: &Binary<'_>, map: &CodeMap, input: &Input<'_>, options: &Options) -> Result<Blocks> {
    let routes = Routes::new(&binary.code, map, input, TreeKind::Contexts);
    let (forests, by_part): (Vec<_>, Vec<_>) =
        walk::collect(binary, map, &routes, input, options, true).into_iter().unzip();
    let (shape, members) = Forest::unite(&forests, |frame| frame);
    let contributions = ContributionsByNode { members, by_part };
    let edge_of = |contribution| match contribution {
        Contribution::Run { first, length, count } => {
            let addresses = &map.addresses[first as usize..][..length.into()];
            Some((Edge::Range { first: *addresses.first()?, last: *addresses.last()? }, count))
        }
        Contribution::Branch { edge, count } => Some((input.counts.edges[edge as usize], count)),
        _ => None,
    };

    let mut sizes = vec![0];
    for node in shape.nodes() {
        sizes.push(sizes[shape.parent(node).index()] + map.names.text(shape.label(node).name).len() as u64);
    }
    let size: u64 =
        shape.nodes().filter(|&node| contributions.of(node).next().is_some()).map(|node| sizes[node.index()]).sum();
    ensure!(size <= MAX_CONTEXT_BYTES, CountsError::UnsymbolizedTooLarge { bytes: size, limit: MAX_CONTEXT_BYTES });

    let (mut blocks, mut context, mut lengths) = (Blocks::new(), Vec::new(), Vec::new());
    for (node, depth) in shape.depth_first(NodeId::ROOT) {
        lengths.truncate(depth);
        context.truncate(lengths.last().copied().unwrap_or(0));
        let frame = shape.label(node);
        if depth > 1 {
            write!(context, ":{}{FRAME_SEPARATOR}", frame.site)?;
        }
        if depth > 0 {
            let name = map.names.text(frame.name);
            // The reader would take it for an address, for several frames or for several lines.
            let is_misread = name.get(..2).is_some_and(|start| start.eq_ignore_ascii_case(b"0x"))
                || name.starts_with(b"@ ")
                || name.contains_str(FRAME_SEPARATOR)
                || name.contains(&b'\n');
            ensure!(!is_misread, CountsError::NameMisreadInText { name: name.as_bstr().to_string() });
            context.extend(name);
        }
        lengths.push(context.len());
        let edges: Vec<_> = contributions.of(node).filter_map(edge_of).collect();
        if !edges.is_empty() {
            blocks.insert(context.clone(), edges);
        }
    }
    blocks.entry(Vec::new()).or_default().extend(ranges_without_marks(binary, map, input));
    Ok(blocks)
}

/// The counts of code that has no debug info, and so no context.
fn ranges_without_marks(binary: &Binary<'_>, map: &CodeMap, input: &Input<'_>) -> Vec<(Edge, u64)> {
    let mut found = Vec::new();
    for (&edge, &count) in input.counts.edges.iter().zip(input.counts.flat()) {
        let Edge::Range { first, last } = edge else { break };
        let instructions = binary.code.instructions_in(first..CodeAddress(last.0 + 1));
        let all: Vec<_> =
            instructions.map(|it| (it.address, map.points_in(it.address, it.address).is_empty())).collect();
        let bare = all.chunk_by(|a, b| a.1 == b.1).filter(|run| run[0].1);
        found.extend(bare.map(|run| (Edge::Range { first: run[0].0, last: run[run.len() - 1].0 }, count)));
    }
    found
}

fn write_block(
    text: &mut Vec<u8>,
    indent: &str,
    mut edges: Vec<(Edge, u64)>,
    address_map: &CodeLayout,
    base: Base,
) -> Result<()> {
    let address = |code| if code == CodeAddress::OUTSIDE { OUTSIDE } else { address_map.link_address(code) };
    let key =
        |&(edge, _): &(Edge, u64)| (matches!(edge, Edge::Branch { .. }), edge.ends().map(|end| end.0.wrapping_add(1)));
    coalesce(&mut edges, 0, key, |sum, (_, count)| add_saturating(&mut sum.1, *count));
    let (ranges, branches) = edges.split_at(edges.partition_point(|(edge, _)| matches!(edge, Edge::Range { .. })));
    for (edges, separator) in [(ranges, "-"), (branches, "->")] {
        writeln!(text, "{indent}{}", edges.len())?;
        for (edge, count) in edges {
            let [start, end] = edge.ends().map(|end| address(end).wrapping_sub(base.address(address_map)));
            writeln!(text, "{indent}{start:x}{separator}{end:x}:{count}")?;
        }
    }
    Ok(())
}

/// The counts in `text`, and what their stacks mean.
pub fn decode<'a>(binary: &Binary<'_>, text: &'a [u8], base: Base) -> Result<(RawCounts, Stacks<'a>)> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let address_map = &binary.code.address_map;
    let mut reader = Reader {
        address_map,
        base: base.address(address_map),
        part: RawCounts::default(),
        named: Vec::new(),
        tallies: Vec::new(),
    };
    let mut lines = (1..).zip(text.lines().map(<[u8]>::trim_ascii)).filter(|(_, line)| !line.is_empty()).peekable();
    ensure!(lines.peek().is_some(), "it is empty");
    let mut has_unnamed_stacks = false;
    while lines.peek().is_some() {
        let named_before = reader.named.len();
        let stack = match lines.next_if(|(_, line)| line.starts_with(b"[")) {
            Some((number, line)) => reader.context(line).with_context(|| format!("line {number} is not a context"))?,
            None => reader.part.stacks.child(NodeId::ROOT, RawCounts::NO_STACK),
        };
        has_unnamed_stacks |= stack != NodeId::ROOT && reader.named.len() == named_before;
        for is_branch in [false, true] {
            let what = if is_branch { "branches" } else { "ranges" };
            let mut next = || lines.next().with_context(|| format!("it ends before the last {what}"));
            let (number, line) = next()?;
            for _ in 0..integer(line, 10).with_context(|| format!("line {number} is not a number of {what}"))? {
                let (number, line) = next()?;
                reader
                    .edge(stack, line, is_branch)
                    .with_context(|| format!("line {number} is not one of the {what}"))?;
            }
        }
    }
    let Reader { mut part, named, tallies, .. } = reader;
    ensure!(named.is_empty() || !has_unnamed_stacks, "it mixes contexts by name with other blocks");
    part.by_stack = Groups::collect(part.stacks.node_count(), tallies.iter().copied());
    Ok((part, if named.is_empty() { Stacks::default() } else { Stacks::Named(named) }))
}

struct Reader<'r, 'a> {
    address_map: &'r CodeLayout,
    base: u64,
    part: RawCounts,
    named: Vec<NamedContext<'a>>,
    tallies: Vec<(usize, EdgeCount)>,
}

impl<'a> Reader<'_, 'a> {
    fn context(&mut self, line: &'a [u8]) -> Option<NodeId> {
        let context = line.strip_prefix(b"[")?.strip_suffix(b"]")?;
        let mut frames = context.split_str(FRAME_SEPARATOR).filter(|_| !context.is_empty()).peekable();
        if frames.peek().is_none_or(|frame| frame.len() > 2 && frame[..2].eq_ignore_ascii_case(b"0x")) {
            return frames.try_fold(NodeId::ROOT, |stack, frame| {
                match self.address_map.code_address(integer(frame.get(2..)?, 16)?.wrapping_add(self.base)) {
                    CodeAddress::OUTSIDE => Some(NodeId::ROOT),
                    call => Some(self.part.stacks.child(stack, call)),
                }
            });
        }
        let (mut named, mut site) = (Vec::new(), Location::default());
        while let Some(frame) = frames.next() {
            let (name, location) =
                if frames.peek().is_some() { frame.rsplit_once_str(":")? } else { (frame, &b"0"[..]) };
            named.push((site, name));
            let (offset, discriminator) = location.split_once_str(".").unwrap_or((location, b"0"));
            site = Location {
                offset: integer(offset, 10)?.try_into().ok()?,
                discriminator: integer(discriminator, 10)?.try_into().ok()?,
            };
        }
        self.named.push(named);
        Some(self.part.stacks.child(NodeId::ROOT, CodeAddress(self.named.len() as u32 - 1)))
    }

    fn edge(&mut self, stack: NodeId, line: &[u8], is_branch: bool) -> Option<()> {
        let (ends, count) = line.split_once_str(":")?;
        let (start, end) = ends.split_once_str(if is_branch { "->" } else { "-" })?;
        let address = |digits| match integer(digits, 16)?.wrapping_add(self.base) {
            OUTSIDE => Some(CodeAddress::OUTSIDE),
            address => Some(self.address_map.code_address(address)),
        };
        let (start, end, count) = (address(start)?, address(end)?, integer(count, 10)?);
        if is_branch || (start <= end && end != CodeAddress::OUTSIDE) {
            self.tallies.push((stack.index(), EdgeCount { edge: self.part.edges.len() as u32, count }));
            self.part.edges.push(if is_branch {
                Edge::Branch { from: start, to: end }
            } else {
                Edge::Range { first: start, last: end }
            });
        }
        Some(())
    }
}

fn integer(digits: &[u8], radix: u32) -> Option<u64> {
    u64::from_str_radix(digits.trim_ascii().to_str().ok()?, radix).ok()
}
