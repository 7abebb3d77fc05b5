//! What a profile for rustc needs that one for clang does not.

use bstr::ByteSlice;

use crate::binary::{Binary, suffix};
use crate::collections::NodeId;
use crate::demangle::is_rust;
use crate::profile::Profile;

/// Whether a top-level function has a name of Rust's older mangling.
pub(super) fn has_legacy_names(profile: &Profile) -> bool {
    let mut names = profile.callees(NodeId::ROOT).map(|(frame, _)| profile.names.text(frame.name));
    names.any(|name| name.starts_with(b"_ZN") && is_rust(name))
}

/// A symbol list by which rustc takes the destructors that never ran to be cold. A list also changes what clang
/// inlines, so other profiles get none.
///
/// Given any sample profile, LLVM no longer sees that the unwinding paths of an unprofiled function are cold, and
/// inlines there. The destructors of a recursive type form a cycle of small functions, and with several codegen units
/// that cycle is inlined along every path.
pub(super) fn unsampled_destructors(binary: &Binary<'_>, profile: &Profile) -> Vec<Vec<u8>> {
    let is_sampled = profile.labelled_names();
    let symbols = &binary.code.symbols;
    let glue = symbols.all().iter().map(|symbol| suffix::canonical(symbols.name(symbol))).filter(|name| is_glue(name));
    glue.filter(|name| profile.names.find(name).is_none_or(|name| !is_sampled[name.index()])).map(Vec::from).collect()
}

/// In either mangling, `core::ptr::drop_in_place` is the first path, and its last part follows its length.
fn is_glue(name: &[u8]) -> bool {
    let rest = name.split_once_str("4core3ptr").map_or(&[][..], |(_, rest)| rest);
    let function = &rest[rest.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
    is_rust(name) && (function.starts_with(b"drop_in_place") || function.starts_with(b"drop_glue"))
}
