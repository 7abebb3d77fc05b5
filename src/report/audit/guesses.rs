//! Tells the odds that LLVM guesses from those that it takes from a profile.
//!
//! Its heuristics give a few fixed odds, and lowering a switch or a chain of conditions divides them evenly. Counts
//! seldom have so simple a ratio to nine digits.

/// The odds against `__builtin_expect` being wrong, and against a float being NaN.
const STATED_ODDS: [f64; 2] = [1.0 / 2001.0, 1.0 / (1 << 20) as f64];
/// A loop is guessed to end at one in 32, and conditions are combined by halves and eighths.
const MAX_DENOMINATOR: u32 = 33;
const FINEST_HALVING: f64 = 1.0 / 1024.0;
/// A few roundings to 31 bits.
const TOLERANCE: f64 = 4e-9;

/// Where a probability seems to come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Guess,
    Counts,
    /// Builds with and without a profile have these: the source states them, or one way is taken never to run.
    Either,
}

pub(super) fn origin_of(probability: f64) -> Origin {
    let rarer = probability.min(1.0 - probability);
    let is_multiple_of = |unit: f64| (rarer - (rarer / unit).round() * unit).abs() < TOLERANCE;
    if rarer < TOLERANCE || STATED_ODDS.iter().any(|odds| (rarer - odds).abs() < TOLERANCE) {
        Origin::Either
    } else if is_multiple_of(FINEST_HALVING) || (2..=MAX_DENOMINATOR).any(|it| is_multiple_of(1.0 / f64::from(it))) {
        Origin::Guess
    } else {
        Origin::Counts
    }
}
