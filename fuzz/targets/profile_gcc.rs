//! GCC's format. What can be read can be written, and then has all its functions.

#![no_main]

use libfuzzer_sys::Corpus;
use profgen::profile::{self, Format, GcovVersion, WriteOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| -> Corpus {
    let version = match bytes.strip_prefix(b"adcg") {
        Some([1, 0, 0, 0, ..]) => GcovVersion::V1,
        Some([2, 0, 0, 0, ..]) => GcovVersion::V2,
        Some([3, 0, 0, 0, ..]) => GcovVersion::V3,
        _ => return Corpus::Reject,
    };
    profgen_fuzz::use_one_thread();
    if let Ok((read, _)) = profile::decode(bytes) {
        let options = WriteOptions { format: Format::Gcc(version), ..WriteOptions::default() };
        let written = profile::encode(&read, &options).unwrap();
        assert_eq!(profile::decode(&written).unwrap().0.function_count(), read.function_count());
    }
    Corpus::Keep
});
