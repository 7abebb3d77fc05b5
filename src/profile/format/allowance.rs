//! Bounds the memory that a compressed file can claim.
//!
//! A limit on the unpacked size would not do: one byte of a name table becomes a hundred in memory, whereas a real
//! table of deep contexts unpacks to hundreds of times its size and costs next to nothing.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, ensure};

use crate::error::ProfileError;

/// The memory allowed for each byte of the file. Real profiles take about 100 bytes, and no uncompressed file can reach
/// the limit.
const MAX_BYTES_PER_FILE_BYTE: u64 = 500;
/// The memory that even the smallest file may take.
const MIN_BYTES: u64 = 512 << 20;
/// A task draws on the allowance only after so many bytes, so that the cores seldom meet there.
const BATCH: u64 = 1 << 20;

/// About how many bytes each thing takes, until the profile is assembled.
pub mod cost {
    pub const UNPACKED_BYTE: u64 = 2;
    /// A name in the name table or the symbol list.
    pub const NAME: u64 = 96;
    /// A function, an inlinee or a frame of a context.
    pub const NODE: u64 = 256;
    /// A record, a target, or a row of another table.
    pub const ENTRY: u64 = 48;
}

/// The memory that reading one file may take.
pub struct Allowance {
    limit: u64,
    spent: AtomicU64,
}

impl Allowance {
    pub fn for_file(bytes: usize) -> Self {
        Self { limit: (bytes as u64).saturating_mul(MAX_BYTES_PER_FILE_BYTE).max(MIN_BYTES), spent: AtomicU64::new(0) }
    }

    /// Runs a task that reports its costs to a meter.
    pub fn metered<T>(&self, task: impl FnOnce(&Meter) -> Result<T>) -> Result<T> {
        let meter = Meter { allowance: self, unpaid: Cell::new(0) };
        let result = task(&meter)?;
        self.spend(meter.unpaid.get())?;
        Ok(result)
    }

    pub fn spend(&self, bytes: u64) -> Result<()> {
        ensure!(
            self.spent.fetch_add(bytes, Relaxed) + bytes <= self.limit,
            ProfileError::UnpacksTooLarge { limit: self.limit }
        );
        Ok(())
    }
}

/// One task's access to an [`Allowance`].
pub struct Meter<'a> {
    allowance: &'a Allowance,
    unpaid: Cell<u64>,
}

impl Meter<'_> {
    #[inline]
    pub fn spend(&self, bytes: u64) -> Result<()> {
        self.unpaid.set(self.unpaid.get() + bytes);
        if self.unpaid.get() < BATCH { Ok(()) } else { self.allowance.spend(self.unpaid.take()) }
    }
}
