//! The executable mappings that a sample can see.

use std::sync::Arc;

use rpds::RedBlackTreeMapSync;

use super::{Object, ObjectKind, RuntimeAddress};

/// A process's mappings together with the kernel's.
#[derive(Clone, Debug, Default)]
pub struct AddressSpace {
    pub(super) process: Mappings,
    pub(super) kernel: Mappings,
    /// Whether `process` combines the mappings of all processes, because the sample does not say which one it is from.
    pub(super) is_overlay: bool,
}

impl AddressSpace {
    /// Whether it holds so many mappings that going through them all would be slow. The limit is lower for an overlay,
    /// which holds the binary once for each process.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.process.by_start.size() > if self.is_overlay { 256 } else { 1024 }
    }

    /// Within one reading of a recording, equal revisions mean equal contents.
    #[inline]
    pub fn revision(&self) -> u64 {
        u64::from(self.kernel.revision) << 32 | u64::from(self.process.revision)
    }

    /// The process's mappings by address, then the kernel's and its modules'. Some may be newer than the sample
    /// at hand: see [`Mapping::since`].
    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.process.by_start.values().chain(self.kernel.by_start.values())
    }

    pub fn mapping_at(&self, address: RuntimeAddress, time: u64) -> Option<&Mapping> {
        let address = address.get();
        [&self.process, &self.kernel]
            .into_iter()
            .find_map(|layout| layout.overlapping(address, address.saturating_add(1)).find(|found| found.since <= time))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// The offset in the file of the byte at `start`. For the kernel itself it is the runtime address of the anchor
    /// symbol.
    pub file_offset: u64,
    /// The [`Sample::time`](super::Sample::time) from which the mapping holds.
    pub since: u64,
    pub object: Arc<Object>,
}

impl Mapping {
    pub(super) fn file_offset_of(&self, address: u64) -> u64 {
        match self.object.kind {
            ObjectKind::Kernel { .. } => self.file_offset,
            _ => self.file_offset.wrapping_add(address.wrapping_sub(self.start)),
        }
    }

    fn part(&self, start: u64, end: u64) -> Option<Self> {
        (start < end).then(|| Self { start, end, file_offset: self.file_offset_of(start), ..self.clone() })
    }

    fn is_anonymous(&self) -> bool {
        self.object.kind == ObjectKind::Anonymous
    }

    /// Whether `other` says nothing new, as when `mprotect` reports a part of this mapping again.
    fn includes(&self, other: &Self) -> bool {
        (self.start <= other.start && other.end <= self.end && self.object == other.object)
            && (self.is_anonymous() || self.file_offset_of(other.start) == other.file_offset)
    }
}

/// Disjoint mappings. The map is persistent, so that each of a process's many versions costs only its difference.
#[derive(Clone, Debug, Default)]
pub(super) struct Mappings {
    /// 0 for the empty layout.
    pub revision: u32,
    by_start: RedBlackTreeMapSync<u64, Mapping>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    Unchanged,
    /// Earlier samples can use the result too, as each mapping says since when it holds.
    Added,
    Displaced,
}

impl Mappings {
    pub fn is_empty(&self) -> bool {
        self.by_start.is_empty()
    }

    pub fn map(&mut self, mapping: Mapping) -> Effect {
        if !mapping.is_anonymous() {
            return self.overwrite(mapping);
        }
        // Code that a program moves onto huge pages is still the file's code, so an anonymous mapping replaces no
        // file's mapping.
        let mut gaps = Vec::new();
        let mut end = mapping.end;
        for file in self.overlapping(mapping.start, mapping.end).filter(|old| old.object.kind == ObjectKind::File) {
            gaps.extend(mapping.part(file.end, end));
            end = file.start;
        }
        gaps.extend(mapping.part(mapping.start, end));
        gaps.into_iter().map(|gap| self.overwrite(gap)).max().unwrap_or(Effect::Unchanged)
    }

    /// `None` if `old` is not mapped.
    pub fn with_object_replaced(&self, old: &Arc<Object>, new: &Arc<Object>) -> Option<Self> {
        let mut replaced: Option<Self> = None;
        for mapping in self.by_start.values().filter(|mapping| Arc::ptr_eq(&mapping.object, old)) {
            let by_start = &mut replaced.get_or_insert_with(|| self.clone()).by_start;
            by_start.insert_mut(mapping.start, Mapping { object: Arc::clone(new), ..mapping.clone() });
        }
        replaced
    }

    fn overwrite(&mut self, mut new: Mapping) -> Effect {
        let overlapped: Vec<Mapping> = self.overlapping(new.start, new.end).cloned().collect();
        if overlapped.iter().any(|old| old.includes(&new)) {
            return Effect::Unchanged;
        }
        let mut effect = Effect::Added;
        for old in overlapped {
            self.by_start.remove_mut(&old.start);
            if old.is_anonymous() && old.object == new.object {
                // A JIT's growing arena is reported whole each time.
                (new.start, new.end) = (new.start.min(old.start), new.end.max(old.end));
                new.since = new.since.min(old.since);
                continue;
            }
            effect = Effect::Displaced;
            for rest in [old.part(old.start, new.start), old.part(new.end, old.end)].into_iter().flatten() {
                self.by_start.insert_mut(rest.start, rest);
            }
        }
        self.by_start.insert_mut(new.start, new);
        effect
    }

    /// From the highest address down.
    fn overlapping(&self, start: u64, end: u64) -> impl Iterator<Item = &Mapping> {
        self.by_start.range(..end).rev().map(|(_, mapping)| mapping).take_while(move |mapping| mapping.end > start)
    }
}
