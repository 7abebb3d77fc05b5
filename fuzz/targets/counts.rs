//! Partial counts. The input is what lies under the compression, whose checksum would stop every mutation.

#![no_main]

use profgen::job::Job;
use profgen_fuzz::{Input, by_line_or_probe, run};

libfuzzer_sys::fuzz_target!(|plain: &[u8]| {
    let input = Input::new(&[b"profgen counts 1\n".to_vec(), zstd::bulk::compress(plain, 1).unwrap()].concat());
    for copies in [1, 2] {
        run(&Job { partial_counts: vec![input.path(); copies], ..by_line_or_probe(plain).job() });
    }
});
