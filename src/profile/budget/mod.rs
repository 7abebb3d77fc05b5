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
mod for_gcc;
mod ranking;
#[cfg(test)]
mod tests;
pub(super) mod uncut;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::format::{Sections, encode, encode_with_summary};
use super::summary::Summary;
use super::{Format, Profile, WriteOptions};
use crate::error::{self, ProfileError};
use ranking::{Ranking, Selection};

/// The search ends once this share of the budget is used.
const FULL_ENOUGH: f64 = 0.985;
/// A smaller share is enough once nearly all counts are kept, since more bytes would add next to nothing.
const FULL_ENOUGH_FOR_NEARLY_ALL: f64 = 0.92;
const NEARLY_ALL: f64 = 0.999;
/// Sizes move in steps, so some budgets cannot be filled.
const MAX_TRIALS: usize = 12;

/// A limit on the size of a profile file.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The file is never larger than this.
    pub max_bytes: u64,
    /// Whether names may be replaced by their MD5 hashes.
    pub may_hash_names: bool,
}

impl Budget {
    /// A budget that may be met by hashing names.
    pub fn of(max_bytes: u64) -> Self {
        Self { max_bytes, may_hash_names: true }
    }
}

/// How a profile was made to fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Fit {
    /// The budget.
    pub max_bytes: u64,
    /// The size of the file.
    pub bytes: u64,
    /// The size with no budget.
    pub full_bytes: u64,
    /// The file is compressed, because the options or the budget required it.
    pub compressed: bool,
    /// The names are hashes, because of the options, the input or the budget.
    pub md5_names: bool,
    /// The names were readable, and only the budget had them hashed.
    pub lost_names: bool,
    /// The symbol list was left out, so functions without samples no longer count as cold.
    pub dropped_symbol_list: bool,
    /// This budget cut a whole profile, as text, from which the compiler works out higher thresholds.
    pub lost_thresholds: bool,
    /// Bodies were merged or dropped. If not, the compiler sees every count as it was.
    pub is_cut: bool,
    /// The share of all counts, from 0 to 1, that is in the bodies still there.
    pub counts_kept: f64,
    /// The part of `counts_kept` that moved from inlinees or contexts to top-level profiles.
    pub counts_merged: f64,
}

/// The contents of a profile file of at most `budget.max_bytes`. What `options` ask for is always done.
pub fn fit(profile: &Profile, budget: Budget, options: &WriteOptions) -> error::Result<(Vec<u8>, Fit)> {
    if let Format::Gcc(version) = options.format {
        return Ok(for_gcc::fit(profile, version, budget.max_bytes, options)?);
    } else if profile.traits.for_gcc {
        return Err(ProfileError::MadeForGcc.into());
    }
    // The compiler takes its hot and cold thresholds from the summary. That of the whole profile keeps them in place.
    let summary = options.uncut_summary.unwrap_or_else(|| Summary::of(profile, options.summary_per_context));
    let fit = Fit { max_bytes: budget.max_bytes, counts_kept: 1.0, ..Fit::default() };
    let mut fitter = Fitter { profile, summary, options: options.clone(), fit };
    let whole = match options.format {
        Format::ExtBinary => fitter.squeeze(budget.may_hash_names)?,
        _ => {
            let bytes = encode(profile, options)?;
            fitter.fit.full_bytes = bytes.len() as u64;
            Some(bytes).filter(|_| fitter.fit.full_bytes <= budget.max_bytes)
        }
    };
    let bytes = whole.map_or_else(|| fitter.cut_to_fit(), Ok)?;

    let is_extensible = options.format == Format::ExtBinary;
    let fit = Fit {
        bytes: bytes.len() as u64,
        compressed: is_extensible && fitter.options.compress,
        md5_names: is_extensible && fitter.has_hashes(),
        lost_names: fitter.options.md5_names && !options.md5_names,
        dropped_symbol_list: fitter.options.symbol_list.len() < options.symbol_list.len(),
        lost_thresholds: fitter.fit.is_cut && options.uncut_summary.is_none() && options.format == Format::Text,
        ..fitter.fit
    };
    Ok((bytes, fit))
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
    fn squeeze(&mut self, may_hash: bool) -> Result<Option<Vec<u8>>> {
        let mut sections = Sections::of(self.profile, &self.options, Some(&self.summary))?;
        let max_bytes = self.fit.max_bytes;
        self.fit.full_bytes = sections.size();
        if sections.size() <= max_bytes {
            return Ok(Some(sections.into_file()));
        }
        let hashings = if may_hash && !self.has_hashes() { &[false, true][..] } else { &[self.options.md5_names] };
        // The list goes before any function does. A listed function without a profile would be optimized for size.
        let symbol_list = std::mem::take(&mut self.options.symbol_list);
        self.options.compress = true;
        if sections.compress_counts_within(max_bytes)? {
            for list in (!symbol_list.is_empty()).then_some(symbol_list).into_iter().chain([Vec::new()]) {
                for &md5_names in hashings {
                    sections.set_names(md5_names, &list);
                    if sections.compress_within(max_bytes)? {
                        (self.options.md5_names, self.options.symbol_list) = (md5_names, list);
                        return Ok(Some(sections.into_file()));
                    }
                }
            }
        }
        self.options.md5_names = hashings.contains(&true);
        Ok(None)
    }

    fn cut_to_fit(&mut self) -> Result<Vec<u8>> {
        let ranking = Ranking::of(self.profile, self.has_hashes());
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
            let enough = if trial.cut.kept < NEARLY_ALL { FULL_ENOUGH } else { FULL_ENOUGH_FOR_NEARLY_ALL };
            if size > max_bytes {
                bounds.end = allowance;
            } else {
                bounds.start = allowance;
                if trial.cut.kept > 0.0 && best.as_ref().is_none_or(|best| best.cut.kept <= trial.cut.kept) {
                    best = Some(trial);
                }
            }
            if bounds.end - bounds.start < 1.0 || (enough * max_bytes..=max_bytes).contains(&size) {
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
        let Some(selection) = ranking.cheapest() else { bail!(ProfileError::BudgetWithoutCounts { max_bytes }) };
        let trial = self.trial(ranking, &selection)?;
        ensure!(
            trial.bytes.len() as u64 <= max_bytes,
            ProfileError::BudgetTooSmall { max_bytes, needed_bytes: self.fit.full_bytes.min(trial.bytes.len() as u64) }
        );
        Ok(trial)
    }

    fn trial(&self, ranking: &Ranking, selection: &Selection) -> Result<Trial> {
        // Round numbers are no shorter than others until they are compressed.
        let cut = cut::cut(self.profile, ranking, selection, self.options.format == Format::ExtBinary);
        Ok(Trial { bytes: encode_with_summary(&cut.profile, &self.options, Some(&self.summary))?, cut })
    }

    fn has_hashes(&self) -> bool {
        self.options.md5_names || self.profile.names.hashed().is_some()
    }
}
