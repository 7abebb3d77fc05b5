//! LLVM's text format.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| profgen_fuzz::run_on_profile(bytes));
