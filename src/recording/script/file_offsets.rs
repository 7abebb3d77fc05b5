//! Some versions of `perf script`, among them 6.1, print a stack frame as its offset in the mapped file.

use bstr::ByteSlice;

use super::line::Frame;
use crate::recording::{AddressSpace, BranchEntry, Mapping, ObjectKind, RuntimeAddress};

/// How far past the newest branch's target the sampled instruction is expected.
const MAX_RUN: u64 = 4096;
const MAX_CALL_LENGTH: u64 = 8;

/// Only so many of a process's mappings are considered, which bounds the work per frame.
const MAX_MAPPINGS: usize = 1024;

const VDSO: &[u8] = b"[vdso]";

#[derive(Default)]
pub(super) struct OffsetRepair {
    revision: u64,
    /// That revision's mappings of files and of the vDSO, oldest first: the executable comes before its libraries.
    files: Vec<Mapping>,
}

impl OffsetRepair {
    /// If `frames` are file offsets, puts their addresses into `stack` and returns true.
    pub fn apply(
        &mut self,
        frames: &[Frame<'_>],
        stack: &mut [RuntimeAddress],
        branches: &[BranchEntry],
        space: &AddressSpace,
        time: u64,
    ) -> bool {
        let Some(leaf) = frames.first() else { return false };
        let newest_target = branches.first().map(|newest| newest.to.get());
        let follows_newest = |address: u64| newest_target.is_some_and(|target| address.wrapping_sub(target) < MAX_RUN);
        if follows_newest(leaf.address) {
            return false;
        }
        self.load(space);
        let confirmed = self.candidates(leaf, time).find(|&address| follows_newest(address));
        let is_unmapped = || space.mapping_at(RuntimeAddress::new(leaf.address), time).is_none();
        let Some(leaf_address) = confirmed.or_else(|| self.candidates(leaf, time).next().filter(|_| is_unmapped()))
        else {
            return false;
        };
        stack[0] = RuntimeAddress::new(leaf_address);

        // An offset may lie in several files. The one with a recorded call just before it is chosen, or else the
        // executable.
        let follows_call = |address: u64| {
            branches.iter().any(|branch| (1..=MAX_CALL_LENGTH).contains(&address.wrapping_sub(branch.from.get())))
        };
        for (frame, slot) in frames.iter().zip(stack).skip(1) {
            let candidates = || self.candidates(frame, time);
            if let Some(address) = candidates().find(|&address| follows_call(address)).or_else(|| candidates().next()) {
                *slot = RuntimeAddress::new(address);
            }
        }
        true
    }

    fn load(&mut self, space: &AddressSpace) {
        if self.revision != space.revision() {
            self.revision = space.revision();
            let has_offsets =
                |mapping: &&Mapping| mapping.object.kind == ObjectKind::File || mapping.object.path == VDSO;
            self.files = space.mappings().take(MAX_MAPPINGS).filter(has_offsets).cloned().collect();
            self.files.sort_by_key(|mapping| mapping.since);
        }
    }

    /// The addresses that `frame` could be the offset of.
    fn candidates(&self, frame: &Frame<'_>, time: u64) -> impl Iterator<Item = u64> {
        let names_object = |details: &&[u8]| details.contains_str("(/") || details.ends_with(VDSO);
        let object = frame.details.strip_suffix(b")").filter(names_object);
        let object = object.map(|object| object.strip_suffix(b" (deleted)").unwrap_or(object));
        // perf prints `(inlined)` in place of the object if the debug info has another name than the symbol, as it has
        // for glibc's `malloc` and its like.
        let is_in_libc = frame.details.starts_with(b"__GI_");
        let may_be_in = move |path: &[u8]| match object {
            Some(object) => object.ends_with(path),
            None => !is_in_libc || path.contains_str("/libc.so") || path.contains_str("/libc-"),
        };
        self.files.iter().filter_map(move |file| {
            let distance =
                frame.address.checked_sub(file.file_offset).filter(|&distance| distance < file.end - file.start)?;
            (file.since <= time && may_be_in(&file.object.path)).then_some(file.start + distance)
        })
    }
}
