//! Owns the bytes that a [`Binary`](super::Binary) borrows.

use std::fs::File;
use std::io;
use std::path::Path;

use elsa::sync::FrozenVec;
use memmap2::Mmap;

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

    pub(super) fn keep(&self, bytes: Vec<u8>) -> &[u8] {
        self.buffers.push_get(bytes)
    }
}
