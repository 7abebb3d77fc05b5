//! Compact containers that the stages share. They know nothing of profiles.

mod forest;
mod groups;
mod rows;
mod sums;
mod sweep;
mod table;

pub use forest::{Forest, ForestBuilder, Member, NodeId};
pub use groups::Groups;
pub use rows::Rows;
pub use sums::sum_by_key;
pub use sweep::{Boundary, sweep};
pub use table::{Table, TableKey};

/// How many items to [`prefetch`] at a time.
pub const PREFETCH_BATCH: usize = 64;

/// Reads `values` only to bring them into the cache. In so tight a loop their misses overlap.
#[inline]
pub fn prefetch<T>(values: impl Iterator<Item = T>) {
    for value in values {
        std::hint::black_box(value);
    }
}

/// Sorts `items[from..]` by `key` and folds each run of equal keys into its first item.
pub fn coalesce<T: Copy, K: Ord>(items: &mut Vec<T>, from: usize, key: impl Fn(&T) -> K, fold: impl Fn(&mut T, &T)) {
    if items.len() - from < 2 {
        return;
    }
    items[from..].sort_unstable_by_key(&key);
    let mut last = from;
    for next in from + 1..items.len() {
        let item = items[next];
        if key(&item) == key(&items[last]) {
            fold(&mut items[last], &item);
        } else {
            last += 1;
            items[last] = item;
        }
    }
    items.truncate(last + 1);
}

/// Adds to a count, which saturates.
#[inline]
pub fn add_saturating(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}
