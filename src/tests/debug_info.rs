//! What reading debug info costs.

use crate::binary::{Binary, DebugOptions, Detail};
use crate::storage::Storage;

use super::support::{BY_LINE, Case};

cases! { unpacked_once:
    a_section_is_unpacked_once("objcopy --compress-debug-sections app");
    a_section_of_a_split_file_is_unpacked_once("$CC -gsplit-dwarf -gz -c calls.c; $CC calls.o -o app");
}

fn unpacked_once(pack: &str) {
    let (case, storage) = (Case::new(BY_LINE), Storage::default());
    case.run(pack);
    let binary = Binary::open(&storage, &case.path("app"), &DebugOptions::default(), false).unwrap();
    let name = || binary.functions_at(binary.code.span_starts(), Detail::Ranges).unwrap().functions[0].name();
    assert_eq!(name().as_ptr(), name().as_ptr());
}
