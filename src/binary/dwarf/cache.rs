//! What one pass over the units leaves for the next.
//!
//! Most jobs read each unit once and keep nothing. The search for [twins](super::twins) reads many of them twice before
//! that.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use foldhash::HashMap;
use gimli::{Unit, UnitOffset};

use super::Reader;
use super::lines::LineTable;
use super::skim::{Role, Skimmer};
use crate::binary::Code;

/// The most line rows, and the most functions, that are kept. The rest is read again.
const MAX_ITEMS: usize = 1 << 20;

#[derive(Default)]
pub struct UnitCache {
    /// Whether another pass will follow. If not, whatever is asked for leaves the cache.
    pub keeps: bool,
    lines: Mutex<Kept<LineTable>>,
    subprograms: Mutex<Kept<Vec<UnitOffset>>>,
}

#[derive(Default)]
struct Kept<T> {
    /// By the address of the unit's bytes, which outlive the cache.
    by_unit: HashMap<usize, Arc<T>>,
    items: usize,
}

impl UnitCache {
    pub(super) fn lines(&self, unit: &Unit<Reader<'_>>, code: &Code<'_>) -> Result<Arc<LineTable>> {
        self.get(&self.lines, unit, LineTable::row_count, || LineTable::read(unit, code))
    }

    /// The entries of the unit's out-of-line functions.
    pub(super) fn subprograms(
        &self,
        unit: &Unit<Reader<'_>>,
        skimmer: &Skimmer<'_, '_>,
    ) -> Result<Arc<Vec<UnitOffset>>> {
        self.get(&self.subprograms, unit, Vec::len, || {
            let (mut offsets, mut cursor) = (Vec::new(), skimmer.subtree(unit.header.root_offset())?);
            while let Some(stop) = cursor.next(Role::Subprogram)? {
                offsets.push(stop.offset);
            }
            Ok(offsets)
        })
    }

    pub fn clear(&self) {
        *lock(&self.lines) = Kept::default();
        *lock(&self.subprograms) = Kept::default();
    }

    fn get<T>(
        &self,
        kept: &Mutex<Kept<T>>,
        unit: &Unit<Reader<'_>>,
        items: fn(&T) -> usize,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = unit.header.range_from(unit.header.root_offset()..)?.slice().as_ptr().addr();
        let known = if self.keeps { lock(kept).by_unit.get(&key).cloned() } else { lock(kept).by_unit.remove(&key) };
        if let Some(known) = known {
            return Ok(known);
        }
        let value = Arc::new(read()?);
        let mut kept = lock(kept);
        if self.keeps && kept.items + items(&value) <= MAX_ITEMS {
            kept.items += items(&value);
            kept.by_unit.insert(key, value.clone());
        }
        Ok(value)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
