//! Gathers the payload of an `AUXTRACE` record from the blocks that it spans.
//!
//! Packets have no marker to find a record's start by, but a payload starts with one. So a worker takes a whole
//! payload, and the serial part of reading need not look inside.

use std::mem;

use super::clock::Clock;
use super::packets::{MAX_ALIGNMENT, Records};

/// Twice perf's default buffer. Larger payloads are cut, so that memory does not follow `perf record -m`.
const MAX_SIZE: usize = 8 << 20;

/// Where and when a payload was recorded.
#[derive(Clone, Copy)]
pub(in super::super) struct Origin {
    pub event: usize,
    /// `None` if the buffer follows a thread from one CPU to the next.
    pub cpu: Option<u32>,
    /// The thread that the buffer follows, or else the recorded program's first thread. `None` if all programs are
    /// recorded.
    pub thread: Option<u32>,
    /// `None` if timestamps cannot be compared with the times of mappings.
    pub clock: Option<Clock>,
    /// The time of the newest record before the payload, which stands in for missing timestamps.
    pub written: u64,
}

impl Origin {
    #[inline]
    pub(super) fn time(&self, timestamp: Option<u64>) -> Option<u64> {
        Some(self.clock?.time(timestamp?))
    }
}

pub(in super::super) struct Buffer {
    pub origin: Origin,
    pub bytes: Vec<u8>,
}

impl Buffer {
    pub fn new(origin: Origin, length: u64) -> Self {
        Self { origin, bytes: Vec::with_capacity(length.min(MAX_SIZE as u64) as usize) }
    }

    /// Returns the whole records so far, if there would be too many bytes with `more`.
    pub fn extend(&mut self, more: &[u8]) -> Option<Self> {
        let full = (self.bytes.len() + more.len() > MAX_SIZE).then(|| self.take_whole_records());
        self.bytes.extend_from_slice(more);
        full
    }

    fn take_whole_records(&mut self) -> Self {
        let mut records = Records::new(&self.bytes);
        let mut end = 0;
        while let Some(record) = records.next() {
            end = if record.is_some() { records.position } else { end };
        }
        // No record is that long, so the rest is padding or damage.
        let end = if end < self.bytes.len() / 2 { self.bytes.len() } else { end };
        let rest = [&[0; MAX_ALIGNMENT][..end % MAX_ALIGNMENT], &self.bytes[end..]].concat();
        self.bytes.truncate(end);
        Self { origin: self.origin, bytes: mem::replace(&mut self.bytes, rest) }
    }

    /// The time of the newest sample.
    pub fn latest(&self) -> u64 {
        let timestamp = Records::new(&self.bytes).flatten().filter_map(|operation| operation.timestamp).max();
        self.origin.time(timestamp).unwrap_or(self.origin.written)
    }
}
