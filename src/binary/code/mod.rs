//! The binary's instructions, decoded one symbol at a time on first use.

mod copies;
mod stubs;

use std::ops::Range;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use foldhash::HashMap;
use object::ObjectSection;

use super::elf::{CodeRelocation, Elf};
use super::{AddressMap, Architecture, CodeAddress, Flow, Instruction, Symbols, image};
use crate::error::BinaryError;

/// About the size of a function, so that finding the span of an address takes a step or two.
const BUCKET_BYTES: usize = 512;

/// Functions are seldom aligned to more than a cache line.
const MAX_ALIGNMENT: u32 = 64;

/// The code from one symbol, or function without one, to the next. It is the unit of decoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpanId(u32);

impl SpanId {
    /// Its position in [`Code::span_starts`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub struct CodeSection<'a> {
    pub name: &'a [u8],
    pub range: Range<CodeAddress>,
    bytes: &'a [u8],
}

pub struct Code<'a> {
    pub architecture: Architecture,
    pub address_map: AddressMap,
    pub symbols: Symbols<'a>,
    /// In address order. The PLT is left out: it belongs to no function and counts as outside.
    pub sections: Vec<CodeSection<'a>>,
    plt: Vec<CodeSection<'a>>,
    /// By link-time address, the pointers through which the PLT leads back to the binary's own functions.
    own_slots: HashMap<u64, CodeAddress>,
    /// In a module, the sorted fields of instructions that the loader fills in.
    relocations: Vec<CodeRelocation>,
    imported_stubs: Vec<(u64, stubs::Stub)>,
    /// The kernel and its modules have stubs with names that other programs are free to use.
    is_kernel: bool,
    spans: Spans,
    /// In address order, the start of each [copy](copies) and of its original.
    copies: Vec<(CodeAddress, CodeAddress)>,
}

struct Spans {
    starts: Vec<CodeAddress>,
    ends: Vec<CodeAddress>,
    /// By bucket of addresses, the number of spans that start before it.
    before: Vec<u32>,
    decoded: Vec<OnceLock<Box<Decoded>>>,
    /// Whether its symbols are all those of [stubs].
    has_stub_name: Vec<OnceLock<bool>>,
}

impl Spans {
    /// Starts a span at each section, and at each of the sorted `addresses` that lies in one.
    fn cut(sections: &[CodeSection<'_>], addresses: impl Iterator<Item = CodeAddress>) -> Self {
        let (mut starts, mut ends) = (Vec::new(), Vec::new());
        let mut addresses = addresses.peekable();
        for section in sections {
            let mut start = section.range.start;
            while start < section.range.end {
                while addresses.next_if(|&address| address <= start).is_some() {}
                let end = addresses.peek().map_or(section.range.end, |&next| next.min(section.range.end));
                starts.push(start);
                ends.push(end);
                start = end;
            }
        }
        let decoded = starts.iter().map(|_| OnceLock::new()).collect();
        let mut spans = Self { starts, ends, before: Vec::new(), decoded, has_stub_name: Vec::new() };
        spans.index();
        spans
    }

    fn index(&mut self) {
        let mut before = vec![0; self.ends.last().map_or(0, |end| end.0 as usize / BUCKET_BYTES) + 2];
        self.starts.iter().for_each(|start| before[start.0 as usize / BUCKET_BYTES + 1] += 1);
        (1..before.len()).for_each(|bucket| before[bucket] += before[bucket - 1]);
        self.before = before;
        self.has_stub_name = vec![OnceLock::new(); self.starts.len()];
    }
}

/// A span's instructions, indexed so that finding one takes two reads of memory and not a binary search.
struct Decoded {
    instructions: Box<[Instruction]>,
    start: CodeAddress,
    /// By line of bytes, the number of instructions that end before it.
    ended_before: Box<[u32]>,
}

impl Decoded {
    const LINE_BYTES: usize = 16;

    fn new(instructions: Vec<Instruction>, range: Range<CodeAddress>) -> Self {
        let mut ended = 0;
        let ended_before = (range.start.0..range.end.0).step_by(Self::LINE_BYTES).map(|line| {
            ended += instructions[ended..].iter().take_while(|instruction| instruction.end().0 <= line).count();
            ended as u32
        });
        Self { ended_before: ended_before.collect(), instructions: instructions.into(), start: range.start }
    }

    fn ending_after(&self, address: CodeAddress) -> &[Instruction] {
        let line = self.ended_before.get(address.0.saturating_sub(self.start.0) as usize / Self::LINE_BYTES);
        let rest = line.map_or(&[][..], |&ended| &self.instructions[ended as usize..]);
        &rest[rest.iter().take_while(|instruction| instruction.end() <= address).count()..]
    }
}

impl<'a> Code<'a> {
    /// `headers` is the file that has the section headers of `elf`.
    pub(super) fn new(
        elf: &Elf<'a>,
        headers: &Elf<'a>,
        architecture: Architecture,
        address_map: AddressMap,
        symbols: Symbols<'a>,
        is_kernel: bool,
    ) -> Result<Self> {
        let (mut sections, mut plt) = (Vec::new(), Vec::new());
        for (address, section) in headers.code_sections() {
            let name = section.name_bytes().unwrap_or_default();
            let bytes =
                elf.loaded_bytes(&section).with_context(|| BinaryError::Truncated { path: elf.path.to_path_buf() })?;
            let start = address_map.code_address(address);
            let last = address_map.code_address(address.wrapping_add(bytes.len() as u64).wrapping_sub(1));
            let is_loaded =
                last != CodeAddress::OUTSIDE && u64::from(last.0) + 1 == u64::from(start.0) + bytes.len() as u64;
            if is_loaded && !bytes.is_empty() {
                let list = if name.starts_with(b".plt") || name == b".iplt" { &mut plt } else { &mut sections };
                list.push(CodeSection { name, range: start..CodeAddress(last.0 + 1), bytes });
            }
        }
        sections.sort_by_key(|section| section.range.start);
        sections.dedup_by(|next, previous| next.range.start < previous.range.end);

        let spans = Spans::cut(&sections, symbols.all().iter().map(|symbol| symbol.address));
        let own_slots =
            image::own_slots(elf, architecture).map(|(slot, own)| (slot, address_map.code_address(own))).collect();
        Ok(Self {
            architecture,
            address_map,
            symbols,
            sections,
            plt,
            own_slots,
            relocations: elf.code_relocations(),
            imported_stubs: stubs::imported(elf),
            is_kernel,
            spans,
            copies: Vec::new(),
        })
    }

    /// Whether some code follows a function's end with no symbol of its own, as after `ld -x`.
    pub(super) fn lacks_symbols(&self) -> bool {
        self.gaps().any(|gap| {
            // Padding is shorter than the alignment that it gives, so the usual gaps are not even read.
            let end = self.address_map.link_address(gap.start).wrapping_add(u64::from(gap.end.0 - gap.start.0));
            let alignment = 1 << (end | u64::from(MAX_ALIGNMENT)).trailing_zeros();
            gap.end.0 - gap.start.0 >= alignment && self.symbols.at(gap.start).is_empty() && {
                let head = gap.start..gap.end.min(CodeAddress(gap.start.0 + 2 * MAX_ALIGNMENT));
                let instructions = self.architecture.decode(self.bytes(head), gap.start, &self.address_map);
                instructions.iter().any(|instruction| instruction.flow != Flow::Padding)
            }
        })
    }

    /// Starts a span at each of the link-time `entries` that lies in no function with a symbol.
    pub(super) fn add_functions(&mut self, entries: &[u64]) {
        let gaps: Vec<_> = self.gaps().collect();
        let is_in_gap = |address: &CodeAddress| {
            gaps.get(gaps.partition_point(|gap| gap.end <= *address)).is_some_and(|gap| gap.contains(address))
        };
        let mut starts = self.spans.starts.clone();
        starts.extend(entries.iter().map(|&entry| self.address_map.code_address(entry)).filter(is_in_gap));
        starts.sort();
        self.spans = Spans::cut(&self.sections, starts.into_iter());
    }

    /// The ends of spans that no function's size covers, in address order.
    fn gaps(&self) -> impl Iterator<Item = Range<CodeAddress>> {
        let (mut symbols, mut covered) = (self.symbols.all().iter().peekable(), CodeAddress(0));
        self.spans.starts.iter().zip(&self.spans.ends).filter_map(move |(&start, &end)| {
            while let Some(symbol) = symbols.next_if(|symbol| symbol.address <= start) {
                covered = covered.max(CodeAddress(symbol.address.0.saturating_add(symbol.function_size)));
            }
            (covered < end).then(|| start.max(covered)..end)
        })
    }

    pub fn span_at(&self, address: CodeAddress) -> Option<SpanId> {
        let &[first, end] = self.spans.before.get(address.0 as usize / BUCKET_BYTES..)?.first_chunk()?;
        let in_bucket = self.spans.starts[first as usize..end as usize].partition_point(|&start| start <= address);
        let index = (first as usize + in_bucket).checked_sub(1)?;
        (address < self.spans.ends[index]).then_some(SpanId(index as u32))
    }

    pub fn span_range(&self, span: SpanId) -> Range<CodeAddress> {
        self.spans.starts[span.0 as usize]..self.spans.ends[span.0 as usize]
    }

    /// Of all spans, in address order.
    pub fn span_starts(&self) -> &[CodeAddress] {
        &self.spans.starts
    }

    /// The spans that overlap `range`.
    pub fn spans_in(&self, range: Range<CodeAddress>) -> impl Iterator<Item = SpanId> {
        let first = self.spans.ends.partition_point(|&end| end <= range.start);
        (first..self.spans.starts.len())
            .take_while(move |&span| self.spans.starts[span] < range.end)
            .map(|span| SpanId(span as u32))
    }

    /// The instructions of a span, padding included, in address order.
    pub fn instructions(&self, span: SpanId) -> &[Instruction] {
        &self.decoded(span).instructions
    }

    fn decoded(&self, span: SpanId) -> &Decoded {
        self.spans.decoded[span.0 as usize].get_or_init(|| {
            let range = self.span_range(span);
            let mut instructions = self.architecture.decode(self.bytes(range.clone()), range.start, &self.address_map);
            for branch in instructions.iter_mut().filter(|it| it.flow.is_direct()) {
                self.relocate(branch);
                if branch.target != CodeAddress::OUTSIDE {
                    self.see_through_stub(branch, range.contains(&branch.target));
                }
            }
            Box::new(Decoded::new(instructions, range))
        })
    }

    /// Until it is relocated, a branch to another section or object seems to lead to itself or to the next instruction.
    fn relocate(&self, branch: &mut Instruction) {
        if self.relocations.is_empty() {
            return;
        }
        let start = self.address_map.link_address(branch.address);
        let end = start + u64::from(branch.length);
        let next = self.relocations.get(self.relocations.partition_point(|relocation| relocation.place < start));
        let Some(&CodeRelocation { place, value }) = next.filter(|relocation| relocation.place < end) else { return };
        // The loader stores the distance from the field to `value`, and the processor adds that to `origin`.
        let origin = if self.architecture.conventions().linking.branches_from_end { end } else { start };
        let target = value.map(|value| origin.wrapping_add(value.wrapping_sub(place)));
        branch.target = target.map_or(CodeAddress::OUTSIDE, |target| self.address_map.code_address(target));
        if let Ok(import) = self.imported_stubs.binary_search_by_key(&place, |&(place, _)| place) {
            self.imported_stubs[import].1.apply_to(branch);
        }
    }

    /// The instructions that start in `range`.
    pub fn instructions_in(&self, range: Range<CodeAddress>) -> impl Iterator<Item = &Instruction> {
        self.spans_in(range.clone()).flat_map(move |span| {
            let rest = self.decoded(span).ending_after(range.start).iter();
            rest.skip_while(move |instruction| instruction.address < range.start)
                .take_while(move |instruction| instruction.address < range.end)
        })
    }

    /// The instruction that `address` lies in, then the rest of its span.
    pub fn instructions_from(&self, address: CodeAddress) -> Option<&[Instruction]> {
        let rest = self.decoded(self.span_at(address)?).ending_after(address);
        (rest.first()?.address <= address).then_some(rest)
    }

    /// The instruction that `address` lies in.
    pub fn instruction_around(&self, address: CodeAddress) -> Option<Instruction> {
        self.instructions_from(address).map(|rest| rest[0])
    }

    /// The instruction that starts at `address`.
    pub fn instruction_at(&self, address: CodeAddress) -> Option<Instruction> {
        self.instruction_around(address).filter(|instruction| instruction.address == address)
    }

    /// The bytes of a range within one section.
    pub fn bytes(&self, range: Range<CodeAddress>) -> &'a [u8] {
        let section = &self.sections[self.sections.partition_point(|section| section.range.end <= range.start)];
        &section.bytes[(range.start.0 - section.range.start.0) as usize..(range.end.0 - section.range.start.0) as usize]
    }
}
