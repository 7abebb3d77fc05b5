//! Files and pipes as numbered blocks in reused buffers.
//!
//! Files are read rather than mapped: mapped pages count as resident memory, and fault if the file shrinks.

use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::ops::{Deref, DerefMut, Range};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, ThreadId};

use crate::error::RecordingError;
use crate::storage;

/// Small enough to stay in a core's cache between being read and being decoded.
pub(super) const BLOCK_SIZE: usize = 256 << 10;

/// Room before a block for the unfinished end of the one before. Any perf.data record fits.
const HEADROOM: usize = 64 << 10;

pub(super) fn open(path: &Path) -> io::Result<File> {
    if path == Path::new("-") { Ok(io::stdin().as_fd().try_clone_to_owned()?.into()) } else { File::open(path) }
}

/// An input as messages call it.
pub fn name_of(path: &Path) -> Cow<'_, str> {
    if path == Path::new("-") { "standard input".into() } else { path.to_string_lossy() }
}

pub(super) fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", name_of(path))
}

/// Names a kind of file that is sometimes passed by mistake.
pub(super) fn describe_foreign_file(start: &[u8]) -> Option<RecordingError> {
    if start.is_empty() {
        Some(RecordingError::Empty)
    } else if start.starts_with(b"\x7fELF") {
        Some(RecordingError::IsElf)
    } else if storage::is_compressed(start) {
        Some(RecordingError::Compressed)
    } else {
        None
    }
}

pub(super) struct Input {
    origin: Origin,
    pool: BufferPool,
}

enum Origin {
    Files { parts: Vec<Part>, block_count: u64 },
    Pipe(File),
}

struct Part {
    first_block: u64,
    file: File,
    range: Range<u64>,
    before: Metadata,
}

impl Input {
    pub fn files(ranges: impl IntoIterator<Item = (File, Range<u64>)>) -> io::Result<Self> {
        let mut parts = Vec::new();
        let mut block_count = 0;
        for (file, range) in ranges.into_iter().filter(|(_, range)| !range.is_empty()) {
            let blocks = (range.end - range.start).div_ceil(BLOCK_SIZE as u64);
            parts.push(Part { first_block: block_count, before: file.metadata()?, file, range });
            block_count += blocks;
        }
        Ok(Self { origin: Origin::Files { parts, block_count }, pool: BufferPool::default() })
    }

    /// The rest of a pipe, or a regular file from `offset` on.
    pub fn rest_of(file: File, offset: u64) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(if metadata.is_file() {
            Self::files([(file, offset..metadata.len())])?
        } else {
            Self { origin: Origin::Pipe(file), pool: BufferPool::default() }
        })
    }

    /// `None` for a pipe, whose blocks can be read only once, and only in order.
    pub fn block_count(&self) -> Option<u64> {
        match self.origin {
            Origin::Files { block_count, .. } => Some(block_count),
            Origin::Pipe(_) => None,
        }
    }

    pub fn has_changed(&self) -> bool {
        let Origin::Files { parts, .. } = &self.origin else { return false };
        parts.iter().any(|part| part.file.metadata().is_ok_and(|now| storage::was_rewritten(&part.before, &now)))
    }

    /// `None` past the end. Blocks are filled up, so that their bounds do not depend on a pipe's timing.
    pub fn read(&self, number: u64) -> io::Result<Option<Block>> {
        let mut block;
        match &self.origin {
            Origin::Files { block_count, .. } if number >= *block_count => return Ok(None),
            Origin::Files { parts, .. } => {
                let Part { first_block: first, file, range, .. } =
                    &parts[parts.partition_point(|part| part.first_block <= number) - 1];
                let offset = range.start + (number - first) * BLOCK_SIZE as u64;
                let length = (range.end - offset).min(BLOCK_SIZE as u64) as usize;
                let is_only_block = number == *first && length < BLOCK_SIZE;
                block = if is_only_block { Block::from(vec![0; length]) } else { self.pool.block() };
                block.range.end = block.range.start;
                file.read_exact_at(&mut block.spare()[..length], offset)?;
                block.grow(length);
                block.starts_file = number == *first;
            }
            Origin::Pipe(pipe) => {
                block = self.pool.block();
                let length = read_up_to(pipe, block.spare())?;
                block.grow(length);
                block.starts_file = number == 0;
            }
        }
        Ok((!block.is_empty()).then_some(block))
    }
}

/// Fills `buffer` unless the input ends first.
pub(super) fn read_up_to(mut file: &File, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(length) => filled += length,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// A thread gets its own buffers back: filling one that is in another core's cache can take three times as long.
#[derive(Clone, Default)]
pub(super) struct BufferPool(Arc<Mutex<Vec<FreeBuffer>>>);

struct FreeBuffer {
    last_user: ThreadId,
    bytes: Vec<u8>,
}

impl BufferPool {
    /// An empty block with room for [`BLOCK_SIZE`] bytes.
    pub fn block(&self) -> Block {
        let thread = thread::current().id();
        let buffer = self.take(thread).unwrap_or_else(|| vec![0; HEADROOM + BLOCK_SIZE]);
        Block {
            buffer,
            range: HEADROOM..HEADROOM,
            starts_file: false,
            filled_by: Some(thread),
            pool: Some(self.clone()),
        }
    }

    fn take(&self, thread: ThreadId) -> Option<Vec<u8>> {
        let mut free = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let position = free.iter().rposition(|buffer| buffer.last_user == thread).or(free.len().checked_sub(1))?;
        Some(free.remove(position).bytes)
    }
}

#[derive(Default)]
pub(super) struct Block {
    buffer: Vec<u8>,
    range: Range<usize>,
    pub starts_file: bool,
    pub filled_by: Option<ThreadId>,
    /// Where the buffer goes back to.
    pool: Option<BufferPool>,
}

impl Block {
    pub fn spare(&mut self) -> &mut [u8] {
        &mut self.buffer[self.range.end..]
    }

    /// Takes in bytes that were written to [`Self::spare`].
    pub fn grow(&mut self, length: usize) {
        self.range.end += length;
    }

    pub fn prepend(&mut self, bytes: &[u8]) {
        match self.range.start.checked_sub(bytes.len()) {
            Some(start) => {
                self.buffer[start..self.range.start].copy_from_slice(bytes);
                self.range.start = start;
            }
            None => *self = Self::from([bytes, self].concat()),
        }
    }

    pub fn keep(&mut self, part: Range<usize>) {
        self.range = self.range.start + part.start..self.range.start + part.end;
    }
}

impl From<Vec<u8>> for Block {
    fn from(buffer: Vec<u8>) -> Self {
        Self { range: 0..buffer.len(), buffer, starts_file: false, filled_by: None, pool: None }
    }
}

impl Deref for Block {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }
}

impl DerefMut for Block {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[self.range.clone()]
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(pool) = &self.pool {
            let free = FreeBuffer { last_user: thread::current().id(), bytes: std::mem::take(&mut self.buffer) };
            pool.0.lock().unwrap_or_else(PoisonError::into_inner).push(free);
        }
    }
}
