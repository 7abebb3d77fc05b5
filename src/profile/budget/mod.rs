//! The most useful profile that fits in a number of bytes.
//!
//! Each step is taken only if those before it are not enough:
//!
//! 1. compress;
//! 2. write hashes in place of names;
//! 3. leave out the symbol list;
//! 4. keep only the bodies with the most counts per byte ([`ranking`]), and merge or drop the rest ([`cut`]).
//!
//! Sizes are estimated to rank bodies, but only a real encoding decides what fits.

mod cut;
mod ranking;
#[cfg(test)]
mod tests;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::format::{Constraints, encode_within};
use super::regroup::spelled_out;
use super::summary::Summary;
use super::{Format, Profile, WriteOptions};
use ranking::{Ranking, Selection};

/// The search ends once this share of the budget is used.
const FULL_ENOUGH: f64 = 0.985;
/// Sizes move in steps, so some budgets cannot be filled.
const MAX_TRIALS: usize = 12;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub max_bytes: u64,
    /// Whether names may be replaced by their MD5 hashes.
    pub may_hash_names: bool,
}

impl Budget {
    pub fn of(max_bytes: u64) -> Self {
        Self { max_bytes, may_hash_names: true }
    }
}

/// How a profile was made to fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Fit {
    pub max_bytes: u64,
    pub bytes: u64,
    /// The size with no budget.
    pub full_bytes: u64,
    pub compressed: bool,
    pub md5_names: bool,
    /// The names were readable, and only the budget had them hashed.
    pub lost_names: bool,
    pub dropped_symbol_list: bool,
    /// Bodies were merged or dropped. If not, the compiler sees every count as it was.
    pub is_cut: bool,
    /// The share of all counts, from 0 to 1, that is in the bodies still there.
    pub counts_kept: f64,
    /// The part of `counts_kept` that moved from inlinees or contexts to top-level profiles.
    pub counts_merged: f64,
}

/// The contents of a profile file of at most `budget.max_bytes`. What `options` ask for is always done.
pub fn fit(profile: &Profile, budget: Budget, options: &WriteOptions) -> Result<(Vec<u8>, Fit)> {
    ensure!(
        !matches!(options.format, Format::Gcc(_)),
        "a size budget works only for LLVM's formats; for a smaller GCC profile use --trim-cold-profile"
    );
    let profile = &*spelled_out(profile);
    // The compiler takes its hot and cold thresholds from the summary. That of the whole profile keeps them in place.
    let summary = Summary::of(profile, options.summary_per_context);
    let mut fitter = Fitter { profile, summary, options: options.clone(), fit: Fit::default() };
    fitter.fit = Fit { max_bytes: budget.max_bytes, counts_kept: 1.0, ..Fit::default() };

    let full = fitter.encode(profile)?;
    fitter.fit.full_bytes = full.len() as u64;
    if fitter.fit.full_bytes <= budget.max_bytes {
        return Ok(fitter.finish(full));
    }
    drop(full);
    let had_names = !options.md5_names && profile.names.hashed().is_none();
    let is_extensible = options.format == Format::ExtBinary;
    if is_extensible && let Some(bytes) = fitter.shrink_encoding(had_names && budget.may_hash_names)? {
        return Ok(fitter.finish(bytes));
    }
    let bytes = fitter.cut_to_fit()?;
    Ok(fitter.finish(bytes))
}

struct Fitter<'a> {
    profile: &'a Profile,
    summary: Summary,
    options: WriteOptions,
    fit: Fit,
}

/// A cut profile and its encoding.
struct Trial {
    cut: cut::Cut,
    bytes: Vec<u8>,
}

impl Fitter<'_> {
    /// The steps that leave all counts as they are. If none is enough, all of them stay in force.
    fn shrink_encoding(&mut self, may_hash: bool) -> Result<Option<Vec<u8>>> {
        if !std::mem::replace(&mut self.options.compress, true)
            && let Some(bytes) = self.encode_if_it_fits(self.profile)?
        {
            return Ok(Some(bytes));
        }
        if may_hash {
            (self.options.md5_names, self.fit.lost_names) = (true, true);
            if let Some(bytes) = self.encode_if_it_fits(self.profile)? {
                return Ok(Some(bytes));
            }
        }
        // With a list, a function that lost its profile would count as cold, and be optimized for size.
        self.fit.dropped_symbol_list = !std::mem::take(&mut self.options.symbol_list).is_empty();
        if self.fit.dropped_symbol_list
            && let Some(bytes) = self.encode_if_it_fits(self.profile)?
        {
            return if may_hash { self.with_names_if_they_fit(self.profile, bytes).map(Some) } else { Ok(Some(bytes)) };
        }
        Ok(None)
    }

    fn with_names_if_they_fit(&mut self, profile: &Profile, hashed: Vec<u8>) -> Result<Vec<u8>> {
        self.options.md5_names = false;
        let named = self.encode_if_it_fits(profile)?;
        (self.options.md5_names, self.fit.lost_names) = (named.is_none(), named.is_none());
        Ok(named.unwrap_or(hashed))
    }

    fn cut_to_fit(&mut self) -> Result<Vec<u8>> {
        let ranking = Ranking::of(self.profile, self.options.md5_names || self.profile.names.hashed().is_some());
        let Trial { cut, bytes } = match self.search(&ranking)? {
            Some(trial) => trial,
            None => self.smallest(&ranking)?,
        };
        self.fit = Fit { is_cut: true, counts_kept: cut.kept, counts_merged: cut.merged, ..self.fit };
        Ok(bytes)
    }

    /// Looks for the allowance, in estimated bytes, at which the real size meets the budget.
    fn search(&self, ranking: &Ranking) -> Result<Option<Trial>> {
        let max_bytes = self.fit.max_bytes as f64;
        let goal = max_bytes * (1.0 + FULL_ENOUGH) / 2.0;
        let (mut bounds, mut last, mut best) = (0.0..ranking.total_cost(), (0.0, 0.0), None::<Trial>);
        let mut allowance = goal.min(0.9 * bounds.end);
        for _ in 0..MAX_TRIALS {
            let trial = self.trial(ranking, &ranking.select(allowance))?;
            let size = trial.bytes.len() as f64;
            if size > max_bytes {
                bounds.end = allowance;
            } else {
                bounds.start = allowance;
                if trial.cut.kept > 0.0 && best.as_ref().is_none_or(|best| best.cut.kept <= trial.cut.kept) {
                    best = Some(trial);
                }
            }
            if bounds.end - bounds.start < 1.0 || (FULL_ENOUGH * max_bytes..=max_bytes).contains(&size) {
                break;
            }
            let secant = allowance + (goal - size) * (allowance - last.0) / (size - last.1);
            last = (allowance, size);
            let is_inside = bounds.start < secant && secant < bounds.end;
            allowance = if is_inside { secant } else { bounds.start.midpoint(bounds.end) };
        }
        Ok(best)
    }

    fn smallest(&self, ranking: &Ranking) -> Result<Trial> {
        let max_bytes = self.fit.max_bytes;
        let Some(selection) = ranking.cheapest() else {
            bail!("the profile has no counts, and does not fit in {max_bytes} bytes; make it again from a recording")
        };
        let trial = self.trial(ranking, &selection)?;
        ensure!(
            trial.bytes.len() as u64 <= max_bytes,
            "no profile fits in {max_bytes} bytes: one with a single function takes {}; raise --max-size",
            self.fit.full_bytes.min(trial.bytes.len() as u64)
        );
        Ok(trial)
    }

    fn trial(&self, ranking: &Ranking, selection: &Selection) -> Result<Trial> {
        // Round numbers are no shorter than others until they are compressed.
        let cut = cut::cut(self.profile, ranking, selection, self.options.format == Format::ExtBinary);
        Ok(Trial { bytes: self.encode(&cut.profile)?, cut })
    }

    fn encode(&self, profile: &Profile) -> Result<Vec<u8>> {
        let constraints = Constraints { summary: Some(&self.summary), max_bytes: u64::MAX };
        Ok(encode_within(profile, &self.options, constraints)?.unwrap_or_default())
    }

    fn encode_if_it_fits(&self, profile: &Profile) -> Result<Option<Vec<u8>>> {
        let constraints = Constraints { summary: Some(&self.summary), max_bytes: self.fit.max_bytes };
        encode_within(profile, &self.options, constraints)
    }

    fn finish(self, bytes: Vec<u8>) -> (Vec<u8>, Fit) {
        let is_extensible = self.options.format == Format::ExtBinary;
        let fit = Fit {
            bytes: bytes.len() as u64,
            compressed: is_extensible && self.options.compress,
            md5_names: is_extensible && (self.options.md5_names || self.profile.names.hashed().is_some()),
            ..self.fit
        };
        (bytes, fit)
    }
}
