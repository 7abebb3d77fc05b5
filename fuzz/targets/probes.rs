//! The two pseudo-probe sections, divided by `SEPARATOR`, inside a sound binary.

#![no_main]

use std::sync::LazyLock;

use bstr::ByteSlice;
use profgen::job::Job;
use profgen_fuzz::{Fixture, Input, replace_section, run};

const SEPARATOR: &str = "DESCRIPTORS";

static BINARY: LazyLock<Vec<u8>> = LazyLock::new(|| std::fs::read(Fixture::named("probe").binary()).unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((records, descriptors)) = bytes.split_once_str(SEPARATOR) else { return };
    let mut binary = BINARY.clone();
    replace_section(&mut binary, ".pseudo_probe", records);
    replace_section(&mut binary, ".pseudo_probe_desc", descriptors);
    let input = Input::new(&binary);
    for recording in Fixture::named("probe").recordings() {
        run(&Job { binaries: vec![input.path()], recordings: vec![recording], ..Job::default() });
    }
});
