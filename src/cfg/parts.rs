//! Which code belongs to which function: its symbol's extent, and the `.cold` parts that were placed elsewhere.

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::{HashMap, HashMapExt};

use crate::binary::{Code, CodeAddress, suffix};

/// How many labels inside a hand-written function are looked past to find its symbol.
const MAX_LABELS: usize = 64;

pub(super) struct Parts<'b, 'a> {
    code: &'b Code<'a>,
    split: OnceLock<Split>,
}

/// The separately placed parts.
struct Split {
    owners: HashMap<CodeAddress, CodeAddress>,
    parts: HashMap<CodeAddress, Vec<CodeAddress>>,
}

impl<'b, 'a> Parts<'b, 'a> {
    pub fn new(code: &'b Code<'a>) -> Self {
        Self { code, split: OnceLock::new() }
    }

    pub fn function_at(&self, address: CodeAddress) -> Option<CodeAddress> {
        let span = self.code.span_range(self.code.span_at(address)?);
        let symbols = self.code.symbols.all();
        let before = &symbols[..symbols.partition_point(|symbol| symbol.address <= address)];
        let function = before.iter().rev().take(MAX_LABELS).find(|symbol| symbol.function_size > 0);
        let around = function.filter(|symbol| span.start.0 - span.start.0.min(symbol.address.0) < symbol.function_size);
        let start = around.map_or(span.start, |symbol| symbol.address);
        let start = if self.extent(start).contains(&span.start) { start } else { span.start };
        self.code.instruction_at(start)?;
        Some(self.owner(start).unwrap_or(start))
    }

    /// The code of the function at `entry`, in address order, with the padding after each part.
    pub fn of(&self, entry: CodeAddress) -> Vec<Range<CodeAddress>> {
        let others = self.split().parts.get(&entry).into_iter().flatten();
        let mut ranges: Vec<_> = others.chain([&entry]).map(|&start| self.extent(start)).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, previous| next.start < previous.end);
        ranges
    }

    fn owner(&self, part: CodeAddress) -> Option<CodeAddress> {
        self.split().owners.get(&part).copied()
    }

    /// The spans that the symbol at `start` covers, up to the next function.
    fn extent(&self, start: CodeAddress) -> Range<CodeAddress> {
        let symbols = &self.code.symbols;
        let size = symbols.at(start).iter().map(|symbol| symbol.function_size).max().unwrap_or(0);
        let mut end = start;
        for span in self.code.spans_in(start..CodeAddress(start.0.saturating_add(size.max(1)))) {
            let range = self.code.span_range(span);
            let is_function = || symbols.at(range.start).iter().any(|symbol| symbol.function_size > 0);
            if end != start && (range.start != end || is_function()) {
                break;
            }
            end = range.end;
        }
        start..end
    }

    fn split(&self) -> &Split {
        self.split.get_or_init(|| {
            let symbols = &self.code.symbols;
            let named = || symbols.all().iter().map(|symbol| (symbols.name(symbol), symbol.address));
            let found: Vec<_> = named().filter(|(name, _)| suffix::is_split_part(name)).collect();
            let mut candidates: HashMap<_, _> =
                found.iter().map(|(name, _)| (suffix::without_split_part(name), Vec::new())).collect();
            if !found.is_empty() {
                for (name, address) in named() {
                    candidates.entry(name).and_modify(|addresses| addresses.push(address));
                }
            }
            let mut split = Split { owners: HashMap::new(), parts: HashMap::new() };
            for (name, part) in found {
                if let Some(owner) = self
                    .choose_owner(part, &candidates[suffix::without_split_part(name)])
                    .filter(|&owner| owner != part)
                {
                    split.owners.insert(part, owner);
                    split.parts.entry(owner).or_default().push(part);
                }
            }
            split
        })
    }

    /// Static functions can share a name; the owner is then the one that jumps to the part, or is jumped to.
    fn choose_owner(&self, part: CodeAddress, candidates: &[CodeAddress]) -> Option<CodeAddress> {
        if let [only] = candidates {
            return Some(*only);
        }
        let jumps = |from, to| {
            let to = self.extent(to);
            let mut instructions = self.code.instructions_in(self.extent(from));
            instructions.any(|instruction| !instruction.flow.is_call() && to.contains(&instruction.target))
        };
        candidates.iter().copied().find(|&candidate| jumps(candidate, part) || jumps(part, candidate))
    }
}
