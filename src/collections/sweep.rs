//! Adds up the counts of overlapping ranges in one pass over their boundaries.

use std::ops::Range;

/// The start or the exclusive end of a range that has a count.
#[derive(Clone, Copy)]
pub struct Boundary<P> {
    pub position: P,
    pub is_start: bool,
    pub count: u64,
}

impl<P> Boundary<P> {
    /// The two boundaries of `range`.
    pub fn both(range: Range<P>, count: u64) -> [Self; 2] {
        [Self { position: range.start, is_start: true, count }, Self { position: range.end, is_start: false, count }]
    }
}

/// Yields each stretch between two boundaries that some range covers, with the saturating sum of the counts of all
/// ranges that cover it. The `boundaries` must be sorted by position; their order at one position does not matter.
#[inline]
pub fn sweep<P: Copy + Ord>(
    boundaries: impl IntoIterator<Item = Boundary<P>>,
) -> impl Iterator<Item = (Range<P>, u64)> {
    let (mut open_ranges, mut sum, mut previous) = (0i64, 0i128, None);
    boundaries.into_iter().filter_map(move |Boundary { position, is_start, count }| {
        let start = previous.replace(position).filter(|&start| start < position && open_ranges > 0);
        let stretch = start.map(|start| (start..position, u64::try_from(sum).unwrap_or(u64::MAX)));
        (open_ranges, sum) = match is_start {
            true => (open_ranges + 1, sum + i128::from(count)),
            false => (open_ranges - 1, sum - i128::from(count)),
        };
        stretch
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_position_gets_the_sum_of_the_ranges_around_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let range = |_| {
                let start = random.usize(0..12);
                (start..random.usize(start..=12), [0, 1, 7, u64::MAX][random.usize(0..4)])
            };
            let ranges: Vec<_> = (0..5).map(range).collect();
            let mut expected = [None::<u64>; 12];
            for (range, count) in &ranges {
                range.clone().for_each(|at| expected[at] = Some(expected[at].unwrap_or(0).saturating_add(*count)));
            }

            let mut boundaries: Vec<_> = ranges.into_iter().flat_map(|it| Boundary::both(it.0, it.1)).collect();
            random.shuffle(&mut boundaries);
            boundaries.sort_by_key(|boundary| boundary.position);
            let mut found = [None; 12];
            sweep(boundaries).for_each(|(range, sum)| found[range].fill(Some(sum)));
            assert_eq!(found, expected);
        }
    }
}
