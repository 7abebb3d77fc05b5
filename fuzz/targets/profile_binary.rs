//! LLVM's raw and extensible binary formats.

#![no_main]

use libfuzzer_sys::Corpus;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| -> Corpus {
    // Both magic numbers have the top bit set in their first byte. The rest would be read as text.
    if bytes.first().is_none_or(u8::is_ascii) {
        return Corpus::Reject;
    }
    profgen_fuzz::run_on_profile(bytes);
    Corpus::Keep
});
