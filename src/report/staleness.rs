//! The counts that a build can no longer use: those of functions that are gone, renamed or rewritten.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::Serialize;

use super::Listing;
use super::counts::NodeCounts;
use crate::binary::{Binary, Detail, suffix};
use crate::collections::{NodeId, raise};
use crate::demangle::{demangle, is_rust, without_unique_suffix};
use crate::guid::Guid;
use crate::profile::{Layout, NameId, Profile};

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
    /// Inlined functions are known only from probes or debug info.
    pub compared_inlinees: bool,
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
    pub(super) fn of(profile: &Profile, counts: &NodeCounts, binaries: &[Binary<'_>], top: usize) -> Result<Self> {
        let (shape, guids, build) = (&profile.shape, profile.names.guids(), Build::of(binaries, profile)?);
        let compared_checksums = profile.traits.probes && !build.checksums.is_empty();
        let is_changed = |node: NodeId, guid| {
            let checksum = profile.body(node).map_or(0, |body| body.header.checksum);
            checksum != 0 && build.checksums.get(&guid).is_some_and(|known| !known.contains(&checksum))
        };

        // The outermost stale function takes the blame for all that is inlined into it.
        let (mut blamed, mut stale) = (vec![None; shape.node_count()], HashMap::<(NameId, Cause), u64>::default());
        for node in shape.nodes() {
            let (name, parent) = (shape.label(node).name, shape.parent(node));
            let is_gone =
                !build.names.contains_key(&guids[name.index()]) && (build.has_inlinees || parent == NodeId::ROOT);
            let own = match is_gone {
                true => Some((name, Cause::Gone)),
                false => is_changed(node, guids[name.index()]).then_some((name, Cause::ChecksumChanged)),
            };
            blamed[node.index()] = blamed[parent.index()].filter(|_| profile.layout == Layout::Nested).or(own);
            if let Some(blame) = blamed[node.index()].filter(|_| counts.own[node.index()] > 0) {
                raise(stale.entry(blame).or_default(), counts.own[node.index()]);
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
        Ok(Self {
            share: share_of(None),
            gone: share_of(Some(Cause::Gone)),
            checksum_changed: share_of(Some(Cause::ChecksumChanged)),
            rust_hash_changed: share_of(Some(Cause::RustHashChanged)),
            unique_suffix_changed: share_of(Some(Cause::UniqueSuffixChanged)),
            worst: Listing::of(weighted, top, |share, (name, cause)| {
                let text = profile.names.text(name);
                let symbol = build.names.get(&guids[name.index()]).copied().unwrap_or(text);
                StaleFunction {
                    name: demangle(symbol).into_owned(),
                    symbol: symbol.to_str_lossy().into_owned(),
                    cause,
                    share,
                }
            }),
            lacks_probes: profile.traits.probes && !compared_checksums,
            compared_checksums,
            compared_inlinees: build.has_inlinees,
        })
    }
}

/// The functions of some binaries.
#[derive(Default)]
struct Build<'a> {
    names: HashMap<Guid, &'a [u8]>,
    /// One from each binary that has the function.
    checksums: HashMap<Guid, Vec<u64>>,
    has_inlinees: bool,
}

impl<'a> Build<'a> {
    fn of(binaries: &[Binary<'a>], profile: &Profile) -> Result<Self> {
        let mut build = Self::default();
        for binary in binaries {
            let mut names = HashSet::default();
            let symbols = binary.code.symbols.all().iter().map(|symbol| binary.code.symbols.name(symbol));
            names.extend(symbols.flat_map(|name| [suffix::canonical(name), suffix::stem(name)]));
            let has_names_of_its_own = if let Some(probes) = binary.probe_section()?.filter(|_| profile.traits.probes) {
                for (guid, descriptor) in probes.descriptors()? {
                    names.insert(descriptor.name);
                    build.checksums.entry(guid).or_default().push(descriptor.checksum);
                }
                true
            } else {
                let functions = binary.functions_at(binary.code.span_starts(), Detail::Scopes)?.functions;
                names.extend(functions.iter().flat_map(|function| &function.scopes).map(|scope| scope.name));
                !functions.is_empty()
            };
            ensure!(
                has_names_of_its_own || binary.has_symbol_table(),
                "{} is stripped, so its functions are unknown; give the binary before stripping, or --debug-binary",
                binary.path().display()
            );
            build.has_inlinees |= has_names_of_its_own;
            let names: Vec<_> = names.into_iter().collect();
            build.names.extend(names.par_iter().map(|&name| (Guid::of(name), name)).collect::<Vec<_>>());
        }
        Ok(build)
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
