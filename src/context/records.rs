//! Rules that keep the records of one body in line with each other and with its calls.

use super::Options;
use crate::collections::Rows;
use crate::profile::{Entry, Header, Item, Location};

pub(super) type Bodies = Rows<Option<Header>, Entry>;

/// A target, and the record that every target needs.
pub(super) fn call(location: Location, target: Item, executions: u64, count: u64) -> [Entry; 2] {
    [Entry { location, item: Item::Record, count: executions }, Entry { location, item: target, count }]
}

/// A location ran at least as often as it made calls.
pub(super) fn cover_targets(entries: &mut [Entry]) {
    for at_location in entries.chunk_by_mut(|a, b| a.location == b.location) {
        let calls = sum_of(at_location, |item| matches!(item, Item::Call(_)));
        at_location[0].count = at_location[0].count.max(calls);
    }
}

/// Lowers a line's count to that of its calls, where the two differ only by the noise of sampling.
///
/// Nesting subtracts the calls from the line. The compiler would take the little that is left for the line's count,
/// and on a function's first line for its entry count.
pub(super) fn attribute_to_calls(entries: &mut [Entry]) {
    for at_location in entries.chunk_by_mut(|a, b| a.location == b.location) {
        let (count, calls) = (at_location[0].count, sum_of(at_location, |item| matches!(item, Item::Call(_))));
        if calls > 0 && is_noise(count, calls) {
            at_location[0].count = calls;
        }
    }
}

/// Lowers each line's count to that of its leading instruction, unless this context clearly ran another copy of it.
pub(super) fn follow_representatives(records: &mut [Entry], representative: &mut [(Location, u64)]) {
    representative.sort_unstable();
    for record in records {
        let up_to_line =
            &representative[..representative.partition_point(|&(location, _)| location <= record.location)];
        let count = up_to_line.last().filter(|line| line.0 == record.location).map_or(0, |line| line.1);
        if is_noise(record.count, count) {
            record.count = count;
        }
    }
}

/// Whether `count` exceeds `other` by no more than sampling explains.
fn is_noise(count: u64, other: u64) -> bool {
    count.saturating_sub(other) <= 3 * count.isqrt()
}

pub(super) fn total_from_records(header: &mut Header, entries: &[Entry], options: &Options) {
    if options.totals_from_records {
        header.total = sum_of(entries, |item| item == Item::Record);
    }
}

fn sum_of(entries: &[Entry], is_wanted: impl Fn(Item) -> bool) -> u64 {
    entries.iter().filter(|entry| is_wanted(entry.item)).fold(0, |sum, entry| sum.saturating_add(entry.count))
}
