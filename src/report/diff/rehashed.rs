//! Rust functions whose names differ between two profiles only in their hash.

use rayon::prelude::*;

use crate::demangle::{demangle, is_rust};
use crate::profile::{NameId, Names};

/// Pairs of a name that only the first side has and one that only the second has. `sides` are their ids in `names`.
///
/// The instances of a generic function can all read the same, and then none of them is paired.
pub fn rehashed(names: &Names, sides: [&[NameId]; 2]) -> Vec<(NameId, NameId)> {
    let [first, second] = sides.map(|ids| ids.iter().copied().filter(|&name| is_rust(names.text(name))));
    let listed: Vec<_> = first.map(|name| (0, name)).chain(second.map(|name| (1, name))).collect();
    let mut readable: Vec<_> =
        listed.par_iter().map(|&(side, name)| (demangle(names.text(name)), side, name)).collect();
    readable.par_sort_unstable();
    let pair = |alike: &[(_, u8, NameId)]| match *alike {
        [(_, 0, before), (_, 1, after)] if before != after => Some((before, after)),
        _ => None,
    };
    readable.chunk_by(|a, b| a.0 == b.0).filter_map(pair).collect()
}
