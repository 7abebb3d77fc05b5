//! Copies of code at addresses past the binary's, by which [twins](crate::binary::twins) are told apart.

use std::ops::Range;
use std::sync::OnceLock;

use super::{Code, CodeSection, Decoded};
use crate::binary::{CodeAddress, Instruction};

impl Code<'_> {
    /// In address order, the start of each copy and of its original.
    pub fn copies(&self) -> &[(CodeAddress, CodeAddress)] {
        &self.copies
    }

    /// Where the binary has the byte at `address`.
    pub fn original(&self, address: CodeAddress) -> CodeAddress {
        let started = &self.copies[..self.copies.partition_point(|&(copy, _)| copy <= address)];
        let copy = started.last().filter(|_| address != CodeAddress::OUTSIDE);
        copy.map_or(address, |&(copy, original)| CodeAddress(address.0 - copy.0 + original.0))
    }

    /// Copies part of a span, and returns where to; `None` if addresses have run out. [`Self::index_copies`] must follow.
    pub(in crate::binary) fn add_copy(&mut self, range: &Range<CodeAddress>) -> Option<CodeAddress> {
        let (segment, first) = self.address_map.executable_segments().last()?;
        let start = (first.0 + segment.size as u32).max(self.sections.last()?.range.end.0) + 1;
        let end = start.checked_add(range.end.0 - range.start.0).filter(|&end| end < u32::MAX - u32::from(u16::MAX))?;
        let copy = CodeAddress(start)..CodeAddress(end);
        let moved = |address: CodeAddress| CodeAddress(address.0 - range.start.0 + start);
        let instructions = self.instructions_in(range.clone()).map(|&instruction| {
            let is_local = range.contains(&instruction.target);
            let target = if is_local { moved(instruction.target) } else { instruction.target };
            Instruction { address: moved(instruction.address), target, ..instruction }
        });
        let decoded = Decoded::new(instructions.collect(), copy.clone());
        self.sections.push(CodeSection { name: b"", range: copy.clone(), bytes: self.bytes(range.clone()) });
        self.spans.starts.push(copy.start);
        self.spans.ends.push(copy.end);
        self.spans.decoded.push(OnceLock::from(Box::new(decoded)));
        self.copies.push((copy.start, range.start));
        Some(copy.start)
    }

    pub(in crate::binary) fn index_copies(&mut self) {
        self.spans.index();
    }
}
