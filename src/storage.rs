//! Owns the bytes of input files, for as long as anything borrows from them.

use std::fs::File;
use std::io;
use std::path::Path;

use elsa::sync::FrozenVec;
use memmap2::{Mmap, UncheckedAdvice};

/// Less is not worth a system call.
const MIN_RELEASED_BYTES: usize = 1 << 16;

/// Mapped files and decompressed sections. It only grows, so names can be borrowed from it until output.
#[derive(Default)]
pub struct Storage {
    maps: FrozenVec<Box<Mmap>>,
    buffers: FrozenVec<Vec<u8>>,
}

impl Storage {
    /// The contents of a file or pipe.
    pub fn read(&self, path: &Path) -> io::Result<&[u8]> {
        let mut file = File::open(path)?;
        if !file.metadata()?.is_file() {
            let mut bytes = Vec::new();
            io::Read::read_to_end(&mut file, &mut bytes)?;
            return Ok(self.keep(bytes));
        }
        // SAFETY: the mapping is read-only and every access is bounds-checked against its length. Like any
        // linker or debugger, we rely on the file not being rewritten in place while we run.
        let map = unsafe { Mmap::map(&file)? };
        Ok(self.maps.push_get(Box::new(map)))
    }

    /// Says that `bytes` will probably not be read again. If they are mapped, they then stop counting as our memory.
    pub fn release(&self, bytes: &[u8]) {
        let maps = (0..).map_while(|index| self.maps.get(index));
        let mut maps = maps.take_while(|_| bytes.len() >= MIN_RELEASED_BYTES);
        if let Some(map) = maps.find(|map| map.as_ptr_range().contains(&bytes.as_ptr())) {
            let offset = bytes.as_ptr().addr() - map.as_ptr().addr();
            // SAFETY: pages dropped from a shared, read-only file mapping come back with the same contents when
            // touched. A refusal only costs memory.
            _ = unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, bytes.len()) };
        }
    }

    pub(crate) fn keep(&self, bytes: Vec<u8>) -> &[u8] {
        self.buffers.push_get(bytes)
    }
}

/// Whether a file that begins with `start` was made by gzip, zstd, xz or bzip2.
pub(crate) fn is_compressed(start: &[u8]) -> bool {
    [&b"\x1f\x8b"[..], b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9"].iter().any(|magic| start.starts_with(magic))
}
