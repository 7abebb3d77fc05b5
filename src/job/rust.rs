//! What a profile for rustc needs that one for clang does not.

use crate::binary::{Binary, suffix};
use crate::collections::NodeId;
use crate::compiler::rustc;
use crate::profile::Profile;

/// Whether a top-level function has a name of Rust's older mangling.
pub(super) fn has_legacy_names(profile: &Profile) -> bool {
    let mut names = profile.callees(NodeId::ROOT).map(|(frame, _)| profile.names.text(frame.name));
    names.any(rustc::has_legacy_mangling)
}

/// A symbol list by which rustc takes the destructors that never ran to be cold. A list also changes what clang
/// inlines, so other profiles get none.
pub(super) fn unsampled_destructors(binary: &Binary<'_>, profile: &Profile) -> Vec<Vec<u8>> {
    let is_sampled = profile.labelled_names();
    let symbols = &binary.code.symbols;
    let glue = symbols
        .all()
        .iter()
        .map(|symbol| suffix::canonical(symbols.name(symbol)))
        .filter(|name| rustc::is_destructor(name));
    glue.filter(|name| profile.names.find(name).is_none_or(|name| !is_sampled[name.index()])).map(Vec::from).collect()
}
