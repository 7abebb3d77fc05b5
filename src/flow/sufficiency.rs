//! Whether there are enough samples for the code that they fall on.

use super::function::Function;

/// The mean number of samples in a sampled block, below which counts are too noisy to help much.
const SAMPLES_PER_BLOCK: f64 = 6.0;
/// Even a program that is a single loop needs this many samples.
const MIN_SAMPLES: f64 = 1000.0;
/// The fastest that the number of sampled blocks is taken to grow, as a power of the number of samples.
const MAX_GROWTH: f64 = 0.5;

/// How many times as many samples are needed, if that is more than there are.
pub(super) fn shortfall(functions: &[Function<'_>], sample_count: u64) -> Option<f64> {
    let sampled = || functions.iter().flat_map(|function| &function.blocks).filter(|block| block.samples > 0.0);
    let (samples, blocks) = (sample_count.max(1) as f64, sampled().count().max(1) as f64);
    // More samples find more blocks, at the rate at which blocks have only one so far (Good and Turing).
    let growth = (sampled().filter(|block| block.samples < 1.5).count() as f64 / blocks).min(MAX_GROWTH);
    let factor = (SAMPLES_PER_BLOCK * blocks / samples).powf(1.0 / (1.0 - growth)).max(MIN_SAMPLES / samples);
    (factor > 1.0).then_some(factor)
}
