//! What other encodings and size budgets would make of a profile. Each size is that of a real encoding.

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use crate::profile::{self, Budget, Format, ProfileFile, WriteOptions};

/// The budgets, as shares of the smallest size that loses no count.
const SHARES: [f64; 7] = [0.75, 0.5, 0.35, 0.2, 0.1, 0.04, 0.015];

/// One way to write the profile in the extensible binary format, or in GCC's.
#[derive(Clone, Debug, Serialize)]
pub struct Alternative {
    /// How it is written, in words. A caller may replace this with the options of its own interface.
    pub options: String,
    /// Whether compression was asked for. A size budget decides that by itself.
    #[serde(skip)]
    pub compress: bool,
    pub max_bytes: Option<u64>,
    pub bytes: u64,
    pub md5_names: bool,
    /// The share of all counts, from 0 to 1, that is still there.
    pub counts_kept: f64,
    /// The part of `counts_kept` that has lost its context.
    pub counts_merged: f64,
}

pub fn alternatives(bytes: &[u8]) -> Result<Vec<Alternative>> {
    let ProfileFile { profile, symbol_list, partial, format, .. } = ProfileFile::decode(bytes)?;
    // The hashes are made on first use, and each task below would make them for itself.
    profile.names.guids();
    let is_for_gcc = profile.traits.for_gcc;
    let format = if is_for_gcc { format } else { Format::ExtBinary };
    let plain =
        WriteOptions { vtables: profile.has_vtables(), symbol_list, partial, format, ..WriteOptions::default() };

    let is_hashed = profile.names.hashed().is_some();
    let encodings = [
        ("uncompressed", false, false),
        ("compressed", true, false),
        ("MD5 names", false, true),
        ("compressed, MD5 names", true, true),
    ];
    let encode = |(options, compress, md5_names): (&str, bool, bool)| {
        let bytes = profile::encode(&profile, &WriteOptions { compress, md5_names, ..plain.clone() })?.len() as u64;
        let options = options.to_owned();
        Ok(Alternative { options, compress, max_bytes: None, bytes, md5_names, counts_kept: 1.0, counts_merged: 0.0 })
    };
    let possible = encodings.into_par_iter().filter(|&(.., md5_names)| !is_for_gcc && (md5_names || !is_hashed));
    let mut alternatives = possible.map(encode).collect::<Result<Vec<_>>>()?;

    let smallest = alternatives.iter().map(|alternative| alternative.bytes).min().unwrap_or(bytes.len() as u64);
    let fit = |share: f64| {
        let max_bytes = round((smallest as f64 * share) as u64);
        // It fails only for a budget that no profile meets.
        let (_, fit) = profile::fit(&profile, Budget::of(max_bytes), &plain).ok()?;
        Some(Alternative {
            options: format!("at most {max_bytes} bytes"),
            compress: false,
            max_bytes: Some(max_bytes),
            bytes: fit.bytes,
            md5_names: fit.md5_names,
            counts_kept: fit.counts_kept,
            counts_merged: fit.counts_merged,
        })
    };
    // One of the encodings may be the file's own.
    alternatives.retain(|alternative| alternative.bytes != bytes.len() as u64);
    alternatives.par_extend(SHARES.into_par_iter().with_max_len(1).filter_map(fit));
    Ok(alternatives)
}

/// Rounds down to two digits, as someone would type them.
fn round(bytes: u64) -> u64 {
    bytes - bytes % 10u64.pow(bytes.max(10).ilog10() - 1)
}
