//! Chooses among the repeated substrings of a text those whose replacement by calls saves the most.
//!
//! The suffixes that start with one substring are neighbours in the suffix array, and the LCP table tells where each
//! such run ends. The best substring is taken, then the best of what is left, and so on. Savings only fall as text is
//! taken, so a candidate waits in a heap under its last known saving, and is looked at again only on reaching the top.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::{Result, anyhow};
use libsais::SuffixArrayConstruction;

/// A longer repeat is found in pieces. Without a limit, a run of equal symbols would take quadratic time.
const MAX_LENGTH: u32 = 128;

/// In bytes.
#[derive(Clone, Copy)]
pub(super) struct Costs {
    pub call: u32,
    pub ret: u32,
}

impl Costs {
    fn saving(self, bytes: u32, occurrences: usize) -> i64 {
        occurrences as i64 * (i64::from(bytes) - i64::from(self.call)) - (i64::from(bytes) + i64::from(self.ret))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Repeat {
    /// In order. They overlap neither each other nor those of another repeat.
    pub starts: Vec<u32>,
    pub length: u32,
    pub bytes: u32,
    pub saving: u64,
}

/// The first `length` symbols of the suffixes from `first` to before `end`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// The most bytes that it can save.
    saving: i64,
    length: u32,
    first: Reverse<u32>,
    end: u32,
    /// Down to this length, its prefixes have the same occurrences. They are queued one at a time.
    shortest: u32,
}

/// By falling saving, then length. The symbols of `text` are numbered densely, and `sizes` has the bytes of each.
pub(super) fn choose(text: &mut [i32], sizes: &[u8], costs: Costs) -> Result<Vec<Repeat>> {
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let (suffixes, common) = suffix_array(text).map_err(|error| anyhow!("cannot sort the instructions: {error}"))?;
    let mut offsets = vec![0u32];
    sizes.iter().for_each(|&size| offsets.push(offsets[offsets.len() - 1] + u32::from(size)));
    let bytes_of = |first: u32, length: u32| {
        let start = suffixes[first as usize] as usize;
        offsets[start + length as usize] - offsets[start]
    };
    let candidate = |first: u32, end: u32, shortest, length| {
        let saving = costs.saving(bytes_of(first, length), (end - first) as usize);
        (saving > 0).then_some(Candidate { saving, length, first: Reverse(first), end, shortest })
    };
    let mut candidates = Vec::new();
    visit_runs(&common, |first, end, shortest, length| candidates.extend(candidate(first, end, shortest, length)));

    let (mut candidates, mut repeats) = (BinaryHeap::from(candidates), Vec::new());
    let (mut is_taken, mut starts) = (vec![false; text.len()], Vec::new());
    while let Some(best) = candidates.pop() {
        let Candidate { length, first: Reverse(first), end, shortest, .. } = best;
        let is_free = |start: u32, length: u32| !is_taken[start as usize..][..length as usize].contains(&true);
        starts.clear();
        starts.extend(suffixes[first as usize..end as usize].iter().map(|&start| start as u32));
        starts.retain(|&start| is_free(start, shortest));
        if shortest < length && starts.len() > 1 {
            candidates.extend(candidate(first, end, shortest, length - 1));
        }
        starts.retain(|&start| is_free(start, length));
        starts.sort_unstable();
        starts.dedup_by(|next, previous| *next < *previous + length);

        let bytes = bytes_of(first, length);
        let saving = costs.saving(bytes, starts.len());
        if saving == best.saving {
            starts.iter().for_each(|&start| is_taken[start as usize..][..length as usize].fill(true));
            repeats.push(Repeat { starts: starts.clone(), length, bytes, saving: saving as u64 });
        } else if saving > 0 {
            candidates.push(Candidate { saving, shortest: length, ..best });
        }
    }
    Ok(repeats)
}

/// The suffixes in order, and how many symbols each has in common with the one before.
fn suffix_array(text: &mut [i32]) -> Result<(Vec<i32>, Vec<i32>), libsais::LibsaisError> {
    let sorted = SuffixArrayConstruction::for_text_mut(text).in_owned_buffer32().single_threaded().run()?;
    let permuted = sorted.plcp_construction().single_threaded().run()?;
    let (suffixes, common, ..) = permuted.lcp_construction().single_threaded().run()?.into_parts();
    Ok((suffixes, common))
}

/// Gives the bounds of each run of suffixes, and the least and greatest length of the prefixes that only they share.
fn visit_runs(common: &[i32], mut visit: impl FnMut(u32, u32, u32, u32)) {
    // The runs that have not ended: the length shared, and the first suffix.
    let mut open: Vec<(u32, u32)> = Vec::new();
    for (position, shared) in (1..).zip(common[1..].iter().map(|&shared| MAX_LENGTH.min(shared as u32)).chain([0])) {
        let mut first = position - 1;
        while let Some((length, start)) = open.pop_if(|run| run.0 > shared) {
            visit(start, position, open.last().map_or(0, |outer| outer.0).max(shared) + 1, length);
            first = start;
        }
        if shared > open.last().map_or(0, |run| run.0) {
            open.push((shared, first));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COSTS: Costs = Costs { call: 5, ret: 1 };

    /// Tries every substring at every place, in every round.
    fn brute_force(text: &[i32], sizes: &[u8]) -> Vec<Repeat> {
        let (mut repeats, mut is_taken) = (Vec::new(), vec![false; text.len()]);
        loop {
            let substrings = (0..text.len()).flat_map(|start| (start + 1..=text.len()).map(move |end| start..end));
            let rated = substrings.map(|range| {
                let (wanted, length, mut starts) = (&text[range.clone()], range.len(), Vec::<u32>::new());
                for start in 0..=text.len() - length {
                    let is_apart = starts.last().is_none_or(|&last| last as usize + length <= start);
                    if is_apart && text[start..].starts_with(wanted) && !is_taken[start..][..length].contains(&true) {
                        starts.push(start as u32);
                    }
                }
                let bytes: i64 = sizes[range].iter().map(|&size| i64::from(size)).sum();
                (starts.len() as i64 * (bytes - 5) - (bytes + 1), length, Reverse(wanted), starts, bytes)
            });
            let Some((saving @ 1.., length, _, starts, bytes)) = rated.max() else { return repeats };
            starts.iter().for_each(|&start| is_taken[start as usize..][..length].fill(true));
            repeats.push(Repeat { starts, length: length as u32, bytes: bytes as u32, saving: saving as u64 });
        }
    }

    #[test]
    fn agrees_with_brute_force() {
        let (mut random, mut found) = (fastrand::Rng::with_seed(7), 0);
        for _ in 0..300 {
            let symbol_sizes: Vec<_> = (0..random.usize(1..5)).map(|_| random.u8(1..12)).collect();
            let text: Vec<_> = (0..random.usize(0..40)).map(|_| random.i32(0..symbol_sizes.len() as i32)).collect();
            let sizes: Vec<_> = text.iter().map(|&symbol| symbol_sizes[symbol as usize]).collect();
            let repeats = choose(&mut text.clone(), &sizes, COSTS).unwrap();
            assert_eq!(repeats, brute_force(&text, &sizes), "{text:?} with the sizes {symbol_sizes:?}");
            found += repeats.len();
        }
        assert!(found > 300);
    }

    #[test]
    fn a_long_run_is_found_in_pieces() {
        let length = 200 * MAX_LENGTH as usize;
        let repeats = choose(&mut vec![0; length], &vec![4; length], COSTS).unwrap();
        assert_eq!((repeats.len(), repeats[0].length, repeats[0].starts.len()), (1, MAX_LENGTH, 200));
    }
}
