//! Arm SPE packets, inside a sound recording.

#![no_main]

#[allow(dead_code)]
#[path = "../../tests/support/builder.rs"]
mod builder;
#[allow(dead_code)]
#[path = "../../tests/support/container.rs"]
mod container;
#[allow(dead_code)]
#[path = "../../tests/support/spe_builder.rs"]
mod spe_builder;

use profgen::job::{Job, Source};
use profgen_fuzz::{Fixture, Input, run};
use spe_builder::{BRANCH_FILTER, NOBODY, spe_recording};
use std::sync::LazyLock;

static STARTS: LazyLock<[builder::Recording; 2]> =
    LazyLock::new(|| [spe_recording(&[]), spe_recording(&[BRANCH_FILTER])]);

libfuzzer_sys::fuzz_target!(|packets: &[u8]| {
    let mut recording = STARTS[packets.len() % 2].clone();
    // Where `fuzz/seed` has the linker put the program.
    recording.map(1, 7, [0x40_0000, 0x2000, 0], "/opt/app");
    let (first, second) = packets.split_at(packets.len() / 128 * 64);
    recording.trace(NOBODY, 0, first).round().trace(7, NOBODY, second);
    let input = Input::new(&recording.file());
    run(&Job { recordings: vec![Source::PerfData(input.path())], ..Fixture::named("arm").job() });
});
