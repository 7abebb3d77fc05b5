//! Names that change from one build to the next although the function does not.

use std::borrow::Cow;

use rayon::prelude::*;

use crate::demangle::{demangle, is_rust, without_unique_suffix};
use crate::profile::{NameId, Names};

/// The part of a name that depends on how the program was built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Renaming {
    /// The hash in a Rust symbol, which follows the compiler, the crate's version and its options.
    RustHash,
    /// The `.__uniq.N` of a C or C++ function with internal linkage, which follows the path of its file.
    UniqueSuffix,
}

impl Renaming {
    /// The only way in which `symbol` can change while its [`stable_name`] stays.
    pub(super) fn of(symbol: &[u8]) -> Self {
        if is_rust(symbol) { Self::RustHash } else { Self::UniqueSuffix }
    }
}

/// What is left of `symbol` without the part that changes between builds.
pub(super) fn stable_name(symbol: &[u8]) -> Cow<'_, [u8]> {
    match Renaming::of(symbol) {
        Renaming::RustHash => demangle(symbol).into_owned().into_bytes().into(),
        Renaming::UniqueSuffix => without_unique_suffix(symbol).into(),
    }
}

/// Pairs each name of the first side with the name of the second that differs from it only by `renaming`.
///
/// `sides` are ids in `names`. A pair must be unique on both sides: the instances of a generic function can all have the
/// same stable name, and then none of them is paired.
pub fn renamed_pairs(names: &Names, sides: [&[NameId]; 2], renaming: Renaming) -> Vec<(NameId, NameId)> {
    let [first, second] = sides.map(|ids| ids.iter().copied().filter(|&id| Renaming::of(names.text(id)) == renaming));
    let listed: Vec<_> = first.map(|name| (0, name)).chain(second.map(|name| (1, name))).collect();
    let mut stable: Vec<_> =
        listed.par_iter().map(|&(side, name)| (stable_name(names.text(name)), side, name)).collect();
    stable.par_sort_unstable();
    let pair = |alike: &[(_, u8, NameId)]| match *alike {
        [(_, 0, before), (_, 1, after)] if before != after => Some((before, after)),
        _ => None,
    };
    stable.chunk_by(|a, b| a.0 == b.0).filter_map(pair).collect()
}
