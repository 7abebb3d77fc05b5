//! perf.data, as a file and in the form for pipes.

#![no_main]

use profgen::job::{Job, Source};
use profgen::report::inspect::inspect;
use profgen_fuzz::{Input, by_line_or_probe, run};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = Input::new(bytes);
    let source = Source::PerfData(input.path());
    run(&Job { recordings: vec![source.clone()], ..by_line_or_probe(bytes).job() });
    _ = inspect(&source);
});
