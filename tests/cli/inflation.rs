//! Small compressed profiles and debug sections that unpack to more than memory holds, or claim to.

use std::io::Write;

use flate2::{Compression, write::ZlibEncoder};
use object::{Object, ObjectSection};

use crate::support::{BY_LINE, Case, FLAT};

const SUMMARY: u64 = 1;
const NAMES: u64 = 2;
const SYMBOL_LIST: u64 = 3;
const OFFSETS: u64 = 4;
const METADATA: u64 = 5;
const CONTEXTS: u64 = 6;
const FUNCTIONS: u64 = 32;
const COMPRESSED: u64 = 1;
const HAS_CONTEXTS: u64 = 2 << 32;

// Each has a section of some start, a count, and that many elements.
cases! { refused:
    names(NAMES, &[], 8 << 20, &[0]);
    symbols(SYMBOL_LIST, &[], 8 << 20, b"s\0");
    offsets(OFFSETS, &[], 12 << 20, &[0, 0]);
    records(FUNCTIONS, &[0, 0, 0], 12 << 20, &[1, 0, 1, 0]);
    targets(FUNCTIONS, &[0, 0, 0, 1, 1, 0, 1], 12 << 20, &[0, 1]);
    inlinees(FUNCTIONS, &[0, 0, 0, 0], 3 << 20, &[1, 0, 0, 0, 0, 0]);
    inlinees_in_metadata(METADATA, &[0], 3 << 20, &[1, 0, 0, 0]);
    frames_of_a_context(CONTEXTS, &[1], 3 << 20, &[0, 1, 0]);
}

fn refused(kind: u64, start: &[u8], count: usize, element: &[u8]) {
    let plain = [start, &number(count), &element.repeat(count)].concat();
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&plain).unwrap();
    assert_refused(kind, plain.len(), &encoder.finish().unwrap());
}

#[test]
fn a_claim_of_gigabytes_is_refused_before_it_is_unpacked() {
    assert_refused(FUNCTIONS, 3 << 30, b"unread");
}

fn assert_refused(kind: u64, plain_size: usize, packed: &[u8]) {
    let sections = [
        (kind, COMPRESSED, [&number(plain_size), &number(packed.len()), packed].concat()),
        (SUMMARY, if kind == CONTEXTS { HAS_CONTEXTS } else { 0 }, vec![0; 6]),
        (NAMES, 0, b"\x01f\0".to_vec()),
    ];
    let mut file = b"\x84\xe4\xd0\xb1\xf4\xc9\x94\xa8\x53\x67\x03\0\0\0\0\0\0\0".to_vec();
    let mut offset = (file.len() + size_of::<[[u64; 4]; 3]>()) as u64;
    for (kind, flags, bytes) in &sections {
        file.extend([*kind, *flags, offset, bytes.len() as u64].into_iter().flat_map(u64::to_le_bytes));
        offset += bytes.len() as u64;
    }
    file.extend(sections.into_iter().flat_map(|(.., bytes)| bytes));

    let case = Case::new(BY_LINE);
    case.write("small.prof", file);
    case.assert_error("ulimit -v $((4 << 20)); profgen merge small.prof -o out", &["small.prof", "512 MiB"]);
}

cases! { debug_section:
    a_zlib_section_gets_only_the_memory_that_it_fills("zlib");
    a_zstd_section_gets_only_the_memory_that_it_fills("zstd");
}

fn debug_section(format: &str) {
    let case = Case::new(BY_LINE);
    let clean = case.clean(FLAT);
    // The noise makes the packed section large, and the zeros make it pack unusually well.
    let mut padding = vec![0; 64 << 20];
    fastrand::Rng::with_seed(1).fill(&mut padding[..3 << 20]);
    case.write("padding", padding);
    case.run(&format!(
        "objcopy --dump-section .debug_str=strings app; cat padding >> strings
         objcopy --update-section .debug_str=strings app; objcopy --compress-debug-sections={format} app"
    ));
    case.clean(FLAT).assert_same(&clean);

    let mut app = case.read("app");
    let section = object::File::parse(&*app).unwrap().section_by_name(".debug_str").unwrap().file_range();
    let (header, packed_size) = section.unwrap();
    app[header as usize + 8..][..8].copy_from_slice(&(1900 * packed_size).to_le_bytes());
    case.write("app", app);
    case.assert_error(
        "ulimit -v $((4 << 20)); profgen --binary app --perf perf.data",
        &[".debug_str of app", "claims"],
    );
}

fn number(mut number: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}
