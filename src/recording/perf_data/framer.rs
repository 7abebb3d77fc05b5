//! The serial part of reading perf.data: finds where each record starts, and decompresses compressed records.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use zstd::stream::raw::{Decoder, Operation};

use super::attribute::Events;
use super::dispatch::{Dispatcher, Next};
use super::metadata::Metadata;
use super::records::{NoRecord, Record, kind};
use super::schedule::{Pass, SampleEntry, Samples};
use super::spe;
use crate::recording::input::{Block, BufferPool};
use crate::recording::pipeline::Framer;
use crate::recording::timeline::Timeline;

pub(super) struct Chunk {
    pub samples: Samples,
    pub events: Arc<Events>,
    pub timeline: Timeline,
}

pub(super) struct RecordFramer {
    pub dispatcher: Dispatcher,
    /// The records of the file.
    outer: Stream,
    /// One zstd stream runs through all of a file's compressed records, and the records inside straddle them.
    inner: Stream,
    decoder: Option<Decoder<'static>>,
    /// What is left to expand of the current compressed record, in the outer block.
    compressed: Option<Range<usize>>,
    pool: BufferPool,
}

impl RecordFramer {
    pub fn new(metadata: Metadata, pass: Pass, pid: Option<u32>) -> Self {
        Self {
            dispatcher: Dispatcher::new(metadata, pass, pid),
            outer: Stream::default(),
            inner: Stream::default(),
            decoder: None,
            compressed: None,
            pool: BufferPool::default(),
        }
    }

    /// Expands at most one block's worth, so that memory does not follow the compression ratio.
    fn expand(&mut self, input: Range<usize>) -> Option<()> {
        if self.inner.block.spare().is_empty() {
            self.inner.pass_on(&mut self.dispatcher);
            self.inner.resume(self.pool.block());
        }
        if self.decoder.is_none() {
            self.decoder = Decoder::new().ok();
        }
        let status = self.decoder.as_mut()?.run_on_buffers(&self.outer.block[input.clone()], self.inner.block.spare());
        let status = status.ok()?;
        self.inner.block.grow(status.bytes_written);
        let rest = input.start + status.bytes_read..input.end;
        // A full block may mean that the decoder has more to give.
        self.compressed = (!rest.is_empty() || self.inner.block.spare().is_empty()).then_some(rest);
        // perf does not nest compressed records.
        matches!(self.inner.advance(&mut self.dispatcher), Stop::NeedsInput).then_some(())
    }

    fn end_file(&mut self) {
        let [outer_is_cut, inner_is_cut] = [&mut self.outer, &mut self.inner].map(|stream| {
            stream.pass_on(&mut self.dispatcher);
            stream.end_trace(&mut self.dispatcher);
            let ended = mem::take(stream);
            !ended.unfinished.is_empty() || ended.skip > 0
        });
        self.dispatcher.findings.cut_short |= outer_is_cut;
        // Even a perf that ends in good order can leave the last bytes in its compressor.
        self.dispatcher.findings.unflushed_records += u64::from(inner_is_cut && !outer_is_cut);
        self.decoder = None;
    }

    /// Gives up on the rest of the current file.
    fn abandon_file(&mut self) {
        self.compressed = None;
        self.end_file();
        self.outer.skip = u64::MAX;
        self.dispatcher.findings.is_damaged = true;
    }
}

impl Framer for RecordFramer {
    type Chunk = Chunk;

    fn feed(&mut self, block: Option<Block>) -> Result<()> {
        if block.as_ref().is_none_or(|block| block.starts_file) {
            self.end_file();
        }
        match block {
            Some(block) => self.outer.resume(block),
            None => self.dispatcher.finish(),
        }
        self.dispatcher.error.take().map_or(Ok(()), Err)
    }

    fn next_chunk(&mut self) -> Option<Chunk> {
        loop {
            if let Some((samples, timeline)) = self.dispatcher.schedule.release() {
                return Some(Chunk { samples, events: self.dispatcher.metadata.events.clone(), timeline });
            }
            if let Some(input) = self.compressed.take() {
                if self.expand(input).is_none() {
                    self.abandon_file();
                }
                continue;
            }
            if self.outer.block.is_empty() {
                return None;
            }
            match self.outer.advance(&mut self.dispatcher) {
                Stop::NeedsInput => self.outer.pass_on(&mut self.dispatcher),
                Stop::Compressed(input) => self.compressed = Some(input),
                Stop::Damaged => self.abandon_file(),
            }
        }
    }

    fn block_of(chunk: &Chunk) -> Option<&Block> {
        match &chunk.samples {
            Samples::Records(block, _) => Some(block),
            Samples::Trace(_) => None,
        }
    }
}

/// A sequence of records that arrives block by block.
#[derive(Default)]
struct Stream {
    block: Block,
    /// The next record in `block`.
    cursor: usize,
    entries: Vec<SampleEntry>,
    /// Between blocks: the start of the record that the last one ended in.
    unfinished: Vec<u8>,
    /// Bytes to pass over before the next record.
    skip: u64,
    /// Where those bytes go, if they are wanted.
    trace: Option<spe::Buffer>,
}

enum Stop {
    NeedsInput,
    Compressed(Range<usize>),
    Damaged,
}

impl Stream {
    fn resume(&mut self, mut block: Block) {
        block.prepend(&self.unfinished);
        self.unfinished.clear();
        self.block = block;
    }

    fn advance(&mut self, dispatcher: &mut Dispatcher) -> Stop {
        loop {
            if self.skip > 0 {
                self.pass_payload(dispatcher);
            }
            let record = match Record::at_start_of(&self.block[self.cursor..]) {
                Ok(record) => record,
                Err(NoRecord::Incomplete) => return Stop::NeedsInput,
                Err(NoRecord::Damaged { kind }) => {
                    dispatcher.findings.size_overflowed |= kind == kind::COMPRESSED2;
                    return Stop::Damaged;
                }
            };
            let offset = self.cursor;
            self.cursor += record.size();
            match dispatcher.dispatch(&record) {
                Next::Record => {}
                Next::Sample { event, time } => self.entries.push(SampleEntry { offset: offset as u32, event, time }),
                Next::Skip(length) => self.skip = length,
                Next::Trace(origin, length) => {
                    (self.trace, self.skip) = (Some(spe::Buffer::new(origin, length)), length)
                }
                Next::Expand(part) => return Stop::Compressed(offset + part.start..offset + part.end),
                Next::Damaged => return Stop::Damaged,
            }
        }
    }

    fn pass_payload(&mut self, dispatcher: &mut Dispatcher) {
        let length = self.skip.min((self.block.len() - self.cursor) as u64) as usize;
        if let Some(full) = self.trace.as_mut().and_then(|trace| trace.extend(&self.block[self.cursor..][..length])) {
            dispatcher.hold(Samples::Trace(full));
        }
        self.skip -= length as u64;
        self.cursor += length;
        if self.skip == 0 {
            self.end_trace(dispatcher);
        }
    }

    fn end_trace(&mut self, dispatcher: &mut Dispatcher) {
        if let Some(trace) = self.trace.take() {
            dispatcher.hold(Samples::Trace(trace));
        }
    }

    /// Hands the block's samples over, keeping only its unfinished end.
    fn pass_on(&mut self, dispatcher: &mut Dispatcher) {
        let block = mem::take(&mut self.block);
        self.unfinished.extend_from_slice(&block[mem::take(&mut self.cursor)..]);
        let capacity = self.entries.len();
        let entries = mem::replace(&mut self.entries, Vec::with_capacity(capacity + capacity / 4));
        dispatcher.hold(Samples::Records(block, entries));
    }
}
