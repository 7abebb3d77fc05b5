// Hot loops that are entered once, by the standard library.
use std::hint::black_box;

#[inline(always)]
fn work(seed: u64) -> u64 {
    (0..black_box(40_000u64)).fold(seed, |sum, step| if black_box(step) % 3 == 0 { sum ^ step } else { black_box(sum + 1) })
}

fn main() {
    let first = work(1);
    black_box(std::thread::spawn(move || work(first)).join().unwrap());
}
