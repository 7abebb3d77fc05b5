//! Sums by key, on all cores.

use std::hash::Hash;

use foldhash::HashMap;
use rayon::prelude::*;

/// Calls `visit(item, add)` for every item, and gives the saturating sum of what was added under each key.
pub fn sum_by_key<T, K: Eq + Hash + Send>(
    items: impl IndexedParallelIterator<Item = T>,
    visit: impl Fn(T, &mut dyn FnMut(K, u64)) + Sync,
) -> HashMap<K, u64> {
    fn add<K: Eq + Hash>(sums: &mut HashMap<K, u64>, key: K, amount: u64) {
        let sum = sums.entry(key).or_default();
        *sum = sum.saturating_add(amount);
    }
    // Every table must be merged again, so there are only enough to keep the cores busy.
    let items_per_table = items.len() / (4 * rayon::current_num_threads()) + 1;
    items
        .with_min_len(items_per_table)
        .fold(HashMap::default, |mut sums, item| {
            visit(item, &mut |key, amount| add(&mut sums, key, amount));
            sums
        })
        .reduce(HashMap::default, |a, b| {
            let (mut larger, smaller) = if a.len() > b.len() { (a, b) } else { (b, a) };
            smaller.into_iter().for_each(|(key, amount)| add(&mut larger, key, amount));
            larger
        })
}
