//! The two pseudo-probe sections, divided by `SEPARATOR`, inside a sound binary.

#![no_main]

use std::sync::LazyLock;

use bstr::ByteSlice;
use object::elf::{FileHeader64, SectionHeader64};
use object::read::elf::{ElfFile64, FileHeader};
use object::{LittleEndian, Object, ObjectSection};
use profgen::job::Job;
use profgen_fuzz::{Fixture, Input, run};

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

fn replace_section(binary: &mut Vec<u8>, name: &str, contents: &[u8]) {
    type Header = SectionHeader64<LittleEndian>;
    let index = ElfFile64::<LittleEndian>::parse(&binary[..]).unwrap().section_by_name(name).unwrap().index().0;
    let table = FileHeader64::<LittleEndian>::parse(&binary[..]).unwrap().e_shoff(LittleEndian) as usize;
    let place = table + index * size_of::<Header>() + std::mem::offset_of!(Header, sh_offset);
    let offset_and_size = [binary.len() as u64, contents.len() as u64].map(u64::to_le_bytes);
    binary[place..][..16].copy_from_slice(offset_and_size.as_flattened());
    binary.extend(contents);
}
