// Two functions with the same code, which rustc merges. Only the second runs.
use std::hint::black_box;

macro_rules! twin {
    ($name:ident) => {
        #[inline(never)]
        #[unsafe(no_mangle)]
        pub fn $name(number: u32) {
            if number % 16 == 0 {
                black_box(number);
                black_box(number);
            }
        }
    };
}
twin!(first);
twin!(second);

fn main() {
    for number in 0..100_000 {
        if black_box(false) { first(number) } else { second(number) }
    }
}
