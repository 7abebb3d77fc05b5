//! Generic code and closures. With a `main` of its own, every caller has debug info.
#![no_main]

use std::hint::black_box;

#[inline(never)]
fn steps(start: u64) -> usize {
    let next = |&n: &u64| (n != 1).then(|| if black_box(n) % 2 == 0 { n / 2 } else { 3 * n + 1 });
    std::iter::successors(Some(start), next).count()
}

#[inline(never)]
fn longest(limit: u64) -> Option<usize> {
    (1..limit).map(steps).max()
}

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    black_box(longest(black_box(3000)));
    0
}
