//! The text inputs: `perf script`, unsymbolized profiles and `perf report -D`.

#![no_main]

use profgen::job::{Job, Source};
use profgen_fuzz::{Fixture, Input, by_line_or_probe, run};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (input, job) = (Input::new(bytes), by_line_or_probe(bytes).job());
    run(&Job { recordings: vec![Source::PerfScript(input.path())], ..job.clone() });
    run(&Job { unsymbolized_profile: Some(input.path()), ..job });
    if bstr::ByteSlice::contains_str(bytes, "PERF_RECORD_SAMPLE") {
        let fixture = Fixture::named("classes");
        let mut job = Job { recordings: fixture.recordings()[..1].to_vec(), ..fixture.job() };
        (job.data_access_trace, job.context.ignore_stacks) = (Some(input.path()), true);
        run(&job);
    }
});
