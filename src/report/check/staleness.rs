//! The counts that a build can no longer use: those of functions that are gone, renamed or rewritten.

use std::borrow::Cow;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::Serialize;

use crate::collections::{NodeId, add_saturating};
use crate::demangle::{demangle, is_rust, without_unique_suffix};
use crate::profile::{NameId, NodeCounts, Profile, TreeKind};
use crate::report::Listing;
use crate::report::common::build::Build;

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
        let (shape, guids) = (&profile.shape, profile.names.guids());
        let compared_checksums = profile.traits.probes && !build.checksums.is_empty();
        let is_changed = |node: NodeId, guid| {
            let checksum = profile.body(node).map_or(0, |body| body.header.checksum);
            checksum != 0 && build.checksums.get(&guid).is_some_and(|known| !known.contains(&checksum))
        };

        // The outermost stale function takes the blame for all that is inlined into it.
        let (mut blamed, mut stale) = (vec![None; shape.node_count()], HashMap::<(NameId, Cause), u64>::default());
        // By node, whether the build may have inlined functions there that it does not name.
        let (mut is_opaque, mut has_unchecked) = (vec![false; shape.node_count()], false);
        for node in shape.nodes() {
            let (name, parent) = (shape.label(node).name, shape.parent(node));
            let is_unknown = !build.names.contains_key(&guids[name.index()]);
            let is_gone = is_unknown && !is_opaque[parent.index()];
            is_opaque[node.index()] = match is_unknown {
                true => !is_gone || !build.has_inlinees,
                false => build.undescribed.contains(&guids[name.index()]),
            };
            let own = match is_gone {
                true => Some((name, Cause::Gone)),
                false => is_changed(node, guids[name.index()]).then_some((name, Cause::ChecksumChanged)),
            };
            blamed[node.index()] = blamed[parent.index()].filter(|_| profile.tree_kind == TreeKind::Nested).or(own);
            has_unchecked |= is_unknown && blamed[node.index()].is_none() && counts.own[node.index()] > 0;
            if let Some(blame) = blamed[node.index()].filter(|_| counts.own[node.index()] > 0) {
                add_saturating(stale.entry(blame).or_default(), counts.own[node.index()]);
            }
        }

        let stem_of = |name| stem(profile.names.text(name));
        let may_be_renamed = stale.keys().any(|&(_, cause)| cause == Cause::Gone);
        let names: Vec<_> = build.names.values().filter(|_| may_be_renamed).collect();
        let stems: HashSet<_> = names.par_iter().map(|name| stem(name).0).collect();
        let refined = |((name, cause), counts): ((NameId, Cause), u64)| {
            let (stem, renaming) = stem_of(name);
            (name, if cause == Cause::Gone && stems.contains(&stem) { renaming } else { cause }, counts)
        };
        let stale: Vec<_> = stale.into_iter().map(refined).collect();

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
            compared_inlinees: !has_unchecked,
            missing_files: build.missing.iter().map(|[_, file]| file.to_string_lossy().into_owned()).collect(),
        }
    }
}

/// A name without the part that changes from build to build, and what it means if only that part has changed.
fn stem(name: &[u8]) -> (Cow<'_, [u8]>, Cause) {
    if is_rust(name) {
        (demangle(name).into_owned().into_bytes().into(), Cause::RustHashChanged)
    } else {
        (without_unique_suffix(name).into(), Cause::UniqueSuffixChanged)
    }
}
