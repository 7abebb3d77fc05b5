//! The block address map, inside a sound binary.

#![no_main]

use std::sync::LazyLock;

use profgen::job::Job;
use profgen::report::audit::{Options, audit};
use profgen_fuzz::{Fixture, Input, replace_section, use_one_thread};

static BINARY: LazyLock<Vec<u8>> = LazyLock::new(|| std::fs::read(Fixture::named("mapped").binary()).unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    use_one_thread();
    let mut binary = BINARY.clone();
    replace_section(&mut binary, ".llvm_bb_addr_map", bytes);
    let (input, fixture) = (Input::new(&binary), Fixture::named("mapped"));
    let sample_profile = Some(fixture.binary().with_file_name("profile"));
    let job = Job { binaries: vec![input.path()], sample_profile, ..Job::default() };
    for recording in fixture.recordings() {
        _ = audit(&Job { recordings: vec![recording], ..job.clone() }, Options::default());
    }
});
