//! The head of a long list of findings.

use rayon::prelude::*;
use serde::Serialize;

/// How many findings there are, and the largest of them.
#[derive(Clone, Debug, Serialize)]
pub struct Listing<T> {
    pub total: usize,
    pub top: Vec<T>,
}

impl<T: Send> Listing<T> {
    /// Describes the `top` heaviest of `weighted`.
    pub(crate) fn of<K: Ord + Copy + Sync>(
        mut weighted: Vec<(f64, K)>,
        top: usize,
        describe: impl Fn(f64, K) -> T + Sync,
    ) -> Self {
        weighted.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let top = weighted.par_iter().take(top).map(|&(weight, key)| describe(weight, key)).collect();
        Self { total: weighted.len(), top }
    }
}
