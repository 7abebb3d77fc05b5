//! The sum of several profiles.

use std::cmp::Reverse;

use anyhow::{Result, bail};
use serde::Serialize;

use super::regroup::{Plan, regroup};
use crate::collections::{Groups, NodeId, add_saturating, coalesce};
use crate::error::ProfileError;
use crate::profile::{Entry, Frame, Header, Losses, NameId, Names, Profile, Traits};

/// A function that comes in several versions.
#[derive(Clone, Debug, Serialize)]
pub struct Conflict {
    /// Its symbol.
    pub name: String,
    /// Its versions, the hottest first.
    pub versions: Vec<Version>,
}

/// One control-flow graph of a function.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Version {
    /// The checksum that its pseudo probes give.
    pub checksum: u64,
    /// The sum of its totals, weighted.
    pub counts: u64,
}

/// Adds up `profiles`. Of a function with several checksums, the version with the most counts is kept.
pub fn merge(profiles: Vec<Profile>) -> Result<(Profile, Losses)> {
    let mut losses = Losses::default();
    let (merged, _) = merge_weighted(profiles.into_iter().map(|profile| (profile, 1)).collect(), &mut losses)?;
    Ok((merged, losses))
}

/// Like [`merge`], with each profile's counts multiplied by its weight. It names the conflicts if they cost anything.
pub fn merge_weighted(parts: Vec<(Profile, u64)>, losses: &mut Losses) -> Result<(Profile, Vec<Conflict>)> {
    let (mut profiles, weights): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
    let Some(first) = profiles.first() else { bail!(ProfileError::NothingToMerge) };
    if let Some(conflict) = profiles.iter().find_map(|profile| kind_conflict(first, profile)) {
        bail!(ProfileError::MixedKinds { conflict: conflict.to_string() });
    }
    let tree_kind = first.tree_kind;
    let traits = Traits { preinlined: profiles.iter().any(|profile| profile.traits.preinlined), ..first.traits };
    if weights == [1] {
        return Ok((profiles.remove(0), Vec::new()));
    }
    let (names, ids) = Names::unite(profiles.iter().map(|profile| &profile.names));
    for (part, profile) in profiles.iter_mut().enumerate() {
        rename_and_scale(profile, ids.get(part), weights[part]);
    }

    let children = |(part, node): (u32, NodeId)| {
        let ids = ids.get(part as usize);
        let callees = profiles[part as usize].callees(node);
        callees.map(move |(frame, child)| (Frame { name: ids[frame.name.index()], ..frame }, (part, child)))
    };
    let merged = regroup(Plan {
        tree_kind,
        names: &names,
        zero_sets: &Groups::default(),
        top_level: (0..profiles.len() as u32).flat_map(|part| children((part, NodeId::ROOT))).collect(),
        children: |member, found: &mut Vec<_>| found.extend(children(member)),
        bodies: |(part, node): (u32, NodeId), found: &mut Vec<_>| found.extend(profiles[part as usize].body(node)),
    });
    let before = losses.checksum_conflicts;
    let merged = merged.into_profile(traits, names, losses);
    let conflicts =
        if losses.checksum_conflicts > before { conflicts(&profiles, &ids, &merged.names) } else { Vec::new() };
    Ok((merged, conflicts))
}

/// Why the counts of two profiles do not add up.
pub fn kind_conflict(a: &Profile, b: &Profile) -> Option<&'static str> {
    if a.traits.for_gcc != b.traits.for_gcc {
        Some("profiles for GCC and for LLVM cannot be merged")
    } else if a.traits.gcov_version != b.traits.gcov_version {
        Some("profiles for GCCs that read different versions cannot be merged")
    } else if a.traits.probes != b.traits.probes {
        Some("pseudo-probe and line profiles cannot be merged")
    } else if a.tree_kind != b.tree_kind {
        Some("un-nested contexts and other profiles cannot be merged")
    } else if a.traits.flow_sensitive != b.traits.flow_sensitive {
        Some("profiles with and without flow-sensitive discriminators cannot be merged")
    } else {
        None
    }
}

/// Changes the bodies only. The shape keeps its old names.
fn rename_and_scale(profile: &mut Profile, ids: &[NameId], weight: u64) {
    let scaled = |count: u64| count.saturating_mul(weight);
    profile.bodies.update(
        |header| {
            *header = header.map(|header| Header { total: scaled(header.total), head: scaled(header.head), ..header })
        },
        |entry| *entry = Entry { item: entry.item.renamed(ids), count: scaled(entry.count), ..*entry },
    );
}

fn conflicts(profiles: &[Profile], ids: &Groups<NameId>, names: &Names) -> Vec<Conflict> {
    let mut versions = Vec::new();
    for (part, profile) in profiles.iter().enumerate() {
        versions.extend(profile.shape.nodes().filter_map(|node| {
            let header = profile.body(node).map(|body| body.header).filter(|header| header.checksum != 0)?;
            let name = ids.get(part)[profile.shape.label(node).name.index()];
            Some((name, Version { checksum: header.checksum, counts: header.total }))
        }));
    }
    let key = |&(name, version): &(NameId, Version)| (name, version.checksum);
    coalesce(&mut versions, 0, key, |sum, (_, version)| add_saturating(&mut sum.1.counts, version.counts));
    versions.sort_by_key(|&(name, version)| (name, Reverse(version.counts)));
    let conflict = |versions: &[(NameId, Version)]| Conflict {
        name: String::from_utf8_lossy(names.text(versions[0].0)).into_owned(),
        versions: versions.iter().map(|&(_, version)| version).collect(),
    };
    let mut conflicts: Vec<_> =
        versions.chunk_by(|a, b| a.0 == b.0).filter(|run| run.len() > 1).map(conflict).collect();
    conflicts.sort_by_key(|conflict| Reverse(conflict.versions[1].counts));
    conflicts
}
