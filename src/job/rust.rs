//! What a profile for rustc needs that one for clang does not.

use foldhash::HashSet;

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
    let (code, symbols) = (&binary.code, &binary.code.symbols);
    let has_run = |name: &[u8]| profile.names.find(suffix::stem(name)).is_some_and(|name| is_sampled[name.index()]);
    // Twins are separated only where their code ran, which any of them may have done.
    let shared: HashSet<_> = code.copies().iter().flat_map(|&(copy, original)| [copy, original]).collect();
    let glue = symbols.all().iter().filter(|symbol| rustc::is_destructor(suffix::canonical(symbols.name(symbol))));
    let (run, unsampled): (Vec<_>, Vec<_>) =
        glue.partition(|symbol| shared.contains(&symbol.address) || symbols.names_at(symbol.address).any(has_run));
    // One name may have several copies.
    let run: HashSet<_> = run.into_iter().map(|symbol| suffix::canonical(symbols.name(symbol))).collect();
    let names = unsampled.into_iter().map(|symbol| suffix::canonical(symbols.name(symbol)));
    names.filter(|name| !run.contains(name)).map(Vec::from).collect()
}
