//! What rustc needs of a profile that clang does not.

use bstr::ByteSlice;

use crate::demangle::is_rust;

/// How a unit is signed whose lines were made up for the sake of [pseudo probes](super::Compiler::probe_flags).
pub const PRODUCER_OF_MADE_UP_LINES: &[u8] = b"debugify";

/// Whether `name` is in Rust's older mangling.
pub fn has_legacy_mangling(name: &[u8]) -> bool {
    name.starts_with(b"_ZN") && is_rust(name)
}

/// Whether `name` is that of a destructor, which must be listed as cold if it never ran.
///
/// Given any sample profile, LLVM no longer sees that the unwinding paths of an unprofiled function are cold, and
/// inlines there. The destructors of a recursive type form a cycle of small functions, and with several codegen units
/// that cycle is inlined along every path.
pub fn is_destructor(name: &[u8]) -> bool {
    // In either mangling, `core::ptr::drop_in_place` is the first path, and its last part follows its length.
    let rest = name.split_once_str("4core3ptr").map_or(&[][..], |(_, rest)| rest);
    let function = &rest[rest.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
    is_rust(name) && (function.starts_with(b"drop_in_place") || function.starts_with(b"drop_glue"))
}

/// Whether a unit compiled in `folder` is of the standard library, which comes compiled and never sees a profile.
pub fn is_standard_library(folder: &[u8]) -> bool {
    folder.starts_with(b"/rustc/")
}
