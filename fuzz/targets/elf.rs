//! The whole job on a damaged binary, with the recordings of the program whose build id it still has.

#![no_main]

use std::sync::LazyLock;

use bstr::ByteSlice;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object};
use profgen::job::{Job, Source};
use profgen_fuzz::{Fixture, Input, run};

static RECORDINGS: LazyLock<Vec<(Vec<u8>, Vec<Source>)>> = LazyLock::new(|| {
    let build_id = |fixture: &Fixture| {
        let binary = std::fs::read(fixture.binary()).unwrap();
        ElfFile64::<LittleEndian>::parse(&binary[..]).unwrap().build_id().unwrap().unwrap().to_vec()
    };
    Fixture::all().map(|fixture| (build_id(&fixture), fixture.recordings())).collect()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((_, recordings)) = RECORDINGS.iter().find(|(build_id, _)| bytes.contains_str(build_id)) else { return };
    let input = Input::new(bytes);
    for recording in recordings {
        run(&Job { binaries: vec![input.path()], recordings: vec![recording.clone()], ..Job::default() });
    }
});
