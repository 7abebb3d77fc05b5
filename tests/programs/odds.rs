//! A branch with known odds. An argument turns it around.
#![no_main]

use std::hint::black_box;

#[inline(never)]
fn roll(state: &mut u64) -> u64 {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    (*state >> 33) % 100
}

#[inline(never)]
fn biased(state: &mut u64, percent: u64) -> u64 {
    if roll(state) < percent {
        let first = black_box(3);
        first + black_box(percent)
    } else {
        let second = roll(state);
        second ^ black_box(5)
    }
}

#[unsafe(no_mangle)]
extern "C" fn main(count: i32) -> i32 {
    let mut state = 1;
    for _ in 0..black_box(30000) {
        black_box(biased(&mut state, if count > 1 { 30 } else { 90 }));
    }
    0
}
