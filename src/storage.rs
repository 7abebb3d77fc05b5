//! Owns the bytes of input files, for as long as anything borrows from them.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use elsa::sync::{FrozenMap, FrozenVec};
use memmap2::{Mmap, UncheckedAdvice};

use crate::error::FileError;

/// Less is not worth a system call.
const MIN_RELEASED_BYTES: usize = 1 << 16;

/// Mapped files and decompressed sections. It only grows, so names can be borrowed from it until output.
#[derive(Default)]
pub struct Storage {
    maps: FrozenVec<Box<Mapped>>,
    buffers: FrozenVec<Vec<u8>>,
    sections: FrozenMap<(FileId, usize), Vec<u8>>,
}

/// A device and an inode, which no other file gets while this one is mapped.
pub(crate) type FileId = (u64, u64);

struct Mapped {
    map: Mmap,
    path: PathBuf,
    before: Metadata,
}

impl Storage {
    /// The contents of a file or pipe.
    pub fn read(&self, path: &Path) -> io::Result<&[u8]> {
        Ok(self.read_with_id(path)?.0)
    }

    pub(crate) fn read_with_id(&self, path: &Path) -> io::Result<(&[u8], FileId)> {
        let file = File::open(path)?;
        let before = file.metadata()?;
        let id = (before.dev(), before.ino());
        if !before.is_file() {
            return Ok((self.read_stream(file)?, id));
        }
        // SAFETY: the mapping is read-only and every access is bounds-checked against its length. Another
        // process can still rewrite the file in place: `require_unchanged` then rejects whatever was made from it.
        let map = unsafe { Mmap::map(&file)? };
        Ok((&self.maps.push_get(Box::new(Mapped { map, path: path.to_owned(), before })).map, id))
    }

    /// Like [`Self::read`], where `-` is standard input.
    pub fn read_argument(&self, path: &Path) -> io::Result<&[u8]> {
        if path == "-" { self.read_stream(io::stdin()) } else { self.read(path) }
    }

    fn read_stream(&self, mut stream: impl io::Read) -> io::Result<&[u8]> {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes)?;
        Ok(self.keep(bytes))
    }

    pub(crate) fn keep(&self, bytes: Vec<u8>) -> &[u8] {
        self.buffers.push_get(bytes)
    }

    /// Fails if a file was written to after it was mapped. One that shrinks can also raise `SIGBUS`.
    pub fn require_unchanged(&self) -> Result<()> {
        for Mapped { path, before, .. } in self.mapped() {
            let is_changed = path.metadata().is_ok_and(|now| was_rewritten(before, &now));
            if is_changed {
                return Err(FileError::Changed).with_context(|| format!("cannot read {}", path.display()));
            }
        }
        Ok(())
    }

    /// Says that `bytes` will probably not be read again. If they are mapped, they then stop counting as our memory.
    pub fn release(&self, bytes: &[u8]) {
        let mut maps = self.mapped().map(|file| &file.map).take_while(|_| bytes.len() >= MIN_RELEASED_BYTES);
        if let Some(map) = maps.find(|map| map.as_ptr_range().contains(&bytes.as_ptr())) {
            let offset = bytes.as_ptr().addr() - map.as_ptr().addr();
            // SAFETY: pages dropped from a shared, read-only file mapping come back with the same contents when
            // touched. A refusal only costs memory.
            _ = unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, bytes.len()) };
        }
    }

    /// A section of a file, unpacked on first use however often the file is opened. No lock is held meanwhile.
    pub(crate) fn section(
        &self,
        file: FileId,
        index: usize,
        unpack: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<&[u8]> {
        match self.sections.get(&(file, index)) {
            Some(bytes) => Ok(bytes),
            None => Ok(self.sections.insert((file, index), unpack()?)),
        }
    }

    fn mapped(&self) -> impl Iterator<Item = &Mapped> {
        (0..).map_while(|index| self.maps.get(index))
    }
}

/// A file that was renamed, deleted or replaced by another still has its contents for whoever had it open.
pub(crate) fn was_rewritten(before: &Metadata, now: &Metadata) -> bool {
    let is_same_file = before.is_file() && (before.dev(), before.ino()) == (now.dev(), now.ino());
    is_same_file && (before.len(), before.modified().ok()) != (now.len(), now.modified().ok())
}

/// Whether a file that begins with `start` was made by gzip, zstd, xz or bzip2.
pub(crate) fn is_compressed(start: &[u8]) -> bool {
    [&b"\x1f\x8b"[..], b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9"].iter().any(|magic| start.starts_with(magic))
}
