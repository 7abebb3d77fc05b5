//! The counts that a build can no longer use: those of functions that are gone, renamed or rewritten.

use bstr::ByteSlice;
use serde::Serialize;

use crate::demangle::demangle;
use crate::matching::{Build, Comparison, Mismatch, Renaming};
use crate::profile::{NodeCounts, Profile};
use crate::report::Listing;

/// Shares are of all counts, from 0 to 1. An inlinee is stale if a function around it is.
#[derive(Clone, Debug, Serialize)]
pub struct Staleness {
    /// The sum of the next four.
    pub share: f64,
    pub gone: f64,
    pub checksum_changed: f64,
    pub rust_hash_changed: f64,
    pub unique_suffix_changed: f64,
    pub worst: Listing<StaleFunction>,
    /// The profile is by probe, and no binary has probes.
    pub lacks_probes: bool,
    /// Only probes have checksums. By line, an edited function looks fresh.
    pub compared_checksums: bool,
    /// False if some counts are taken as fresh because they are inlined into functions without debug info or probes.
    pub compared_inlinees: bool,
    /// The split debug info that was not found.
    pub missing_files: Vec<String>,
}

/// A function whose counts the build cannot use.
#[derive(Clone, Debug, Serialize)]
pub struct StaleFunction {
    pub name: String,
    pub symbol: String,
    pub cause: Cause,
    pub share: f64,
}

/// Why counts are stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Gone,
    ChecksumChanged,
    /// The build has a Rust function that differs only in its hash.
    RustHashChanged,
    /// The build has a function that differs only in its `.__uniq.N`.
    UniqueSuffixChanged,
}

impl Staleness {
    pub(super) fn of(profile: &Profile, counts: &NodeCounts, build: &Build<'_>, top: usize) -> Self {
        let comparison = Comparison::of(profile, counts, build);
        let stale = comparison.stale_counts().into_iter();
        let stale: Vec<_> = stale.map(|((name, mismatch), counts)| (name, Cause::of(mismatch), counts)).collect();
        let compared_checksums = build.has_checksums();

        let share = |stale: u64| stale as f64 / counts.all.max(1) as f64;
        let share_of = |wanted: Option<Cause>| {
            let matching = stale.iter().filter(|&&(_, cause, _)| wanted.is_none_or(|wanted| wanted == cause));
            share(matching.fold(0, |sum, &(_, _, counts)| counts.saturating_add(sum)))
        };
        let weighted = stale.iter().map(|&(name, cause, counts)| (share(counts), (name, cause))).collect();
        Self {
            share: share_of(None),
            gone: share_of(Some(Cause::Gone)),
            checksum_changed: share_of(Some(Cause::ChecksumChanged)),
            rust_hash_changed: share_of(Some(Cause::RustHashChanged)),
            unique_suffix_changed: share_of(Some(Cause::UniqueSuffixChanged)),
            worst: Listing::of(weighted, top, |share, (name, cause)| {
                let symbol = build.symbol(&profile.names, name);
                StaleFunction {
                    name: demangle(symbol).into_owned(),
                    symbol: symbol.to_str_lossy().into_owned(),
                    cause,
                    share,
                }
            }),
            lacks_probes: profile.traits.probes && !compared_checksums,
            compared_checksums,
            compared_inlinees: !comparison.has_unchecked_counts(),
            missing_files: build.missing.iter().map(|[_, file]| file.to_string_lossy().into_owned()).collect(),
        }
    }
}

impl Cause {
    fn of(mismatch: Mismatch) -> Self {
        match mismatch {
            Mismatch::Gone => Self::Gone,
            Mismatch::ChecksumChanged => Self::ChecksumChanged,
            Mismatch::Renamed(Renaming::RustHash) => Self::RustHashChanged,
            Mismatch::Renamed(Renaming::UniqueSuffix) => Self::UniqueSuffixChanged,
        }
    }
}
