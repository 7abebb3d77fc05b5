//! A budget for GCC's format, which has neither compression nor hashes.
//!
//! Only whole functions go, the coldest first. GCC inlines small calls whatever the profile says, and would take one
//! whose counts were cut for cold.

use std::cmp::Reverse;

use anyhow::{Result, ensure};

use super::Fit;
use crate::collections::{Groups, NodeId};
use crate::error::ProfileError;
use crate::profile::format::{as_in_gcc_file, encode_with_summary};
use crate::profile::regroup::{Plan, regroup};
use crate::profile::summary::Summary;
use crate::profile::{GcovVersion, Losses, Profile, WriteOptions};

pub(super) fn fit(
    profile: &Profile,
    version: GcovVersion,
    max_bytes: u64,
    options: &WriteOptions,
) -> Result<(Vec<u8>, Fit)> {
    let mut bytes = super::encode(profile, options)?;
    let full_bytes = bytes.len() as u64;
    let whole = Fit { max_bytes, bytes: full_bytes, full_bytes, counts_kept: 1.0, ..Fit::default() };
    if full_bytes <= max_bytes {
        return Ok((bytes, whole));
    }
    let profile = &*as_in_gcc_file(profile, version);
    let summary = options.uncut_summary.unwrap_or_else(|| Summary::of(profile, false));
    let mut functions: Vec<_> = profile.callees(NodeId::ROOT).collect();
    functions.sort_by_key(|&(_, node)| Reverse(profile.total(node)));
    let encode_hottest = |count: usize| {
        let cut = regroup(Plan {
            tree_kind: profile.tree_kind,
            names: &profile.names,
            zero_sets: &Groups::default(),
            top_level: functions[..count].to_vec(),
            children: |node, found: &mut Vec<_>| found.extend(profile.callees(node)),
            bodies: |node: NodeId, found: &mut Vec<_>| found.extend(profile.body(node)),
        });
        let cut = cut.into_profile(profile.traits, profile.names.clone(), &mut Losses::default());
        encode_with_summary(&cut, options, Some(&summary))
    };
    let (mut kept, mut too_many) = (functions.len().min(1), functions.len());
    bytes = encode_hottest(kept)?;
    ensure!(
        bytes.len() as u64 <= max_bytes,
        ProfileError::BudgetTooSmall { max_bytes, needed_bytes: bytes.len() as u64 }
    );
    while kept + 1 < too_many {
        let middle = kept.midpoint(too_many);
        match encode_hottest(middle)? {
            trial if trial.len() as u64 <= max_bytes => (kept, bytes) = (middle, trial),
            _ => too_many = middle,
        }
    }
    let counts = |count: usize| functions[..count].iter().map(|&(_, node)| profile.total(node) as f64).sum::<f64>();
    let counts_kept = counts(kept) / counts(functions.len()).max(1.0);
    let fit = Fit { bytes: bytes.len() as u64, is_cut: true, counts_kept, ..whole };
    Ok((bytes, fit))
}
