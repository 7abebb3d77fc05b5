//! What a profile for rustc needs that one for clang does not.

use bstr::ByteSlice;
use foldhash::HashSet;

use crate::binary::{Binary, suffix};
use crate::collections::NodeId;
use crate::demangle::is_rust;
use crate::profile::{Layout, Profile};

/// Whether rustc is the profile's main reader.
pub(super) fn is_mostly_rust(profile: &Profile) -> bool {
    // A nested total includes the inlinees'.
    let counted =
        if profile.layout == Layout::Nested { profile.shape.children(NodeId::ROOT).len() } else { usize::MAX };
    let is_rusts: Vec<_> = profile.names.ids().map(|name| is_rust(profile.names.text(name))).collect();
    let (mut all, mut in_rust) = (0.0, 0.0);
    for node in profile.shape.nodes().take(counted) {
        let total = profile.total(node) as f64;
        all += total;
        in_rust += if is_rusts[profile.shape.label(node).name.index()] { total } else { 0.0 };
    }
    2.0 * in_rust > all
}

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
    let sampled: HashSet<_> = profile.shape.nodes().map(|node| profile.shape.label(node).name).collect();
    let symbols = &binary.code.symbols;
    let glue = symbols.all().iter().map(|symbol| suffix::canonical(symbols.name(symbol))).filter(|name| is_glue(name));
    glue.filter(|name| profile.names.find(name).is_none_or(|name| !sampled.contains(&name))).map(Vec::from).collect()
}

/// In either mangling, `core::ptr::drop_in_place` is the first path, and its last part follows its length.
fn is_glue(name: &[u8]) -> bool {
    let rest = name.split_once_str("4core3ptr").map_or(&[][..], |(_, rest)| rest);
    let function = &rest[rest.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
    is_rust(name) && (function.starts_with(b"drop_in_place") || function.starts_with(b"drop_glue"))
}
