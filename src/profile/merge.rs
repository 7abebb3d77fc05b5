//! One profile for several binaries.

use anyhow::{Result, bail, ensure};

use super::regroup::{Plan, regroup, retain};
use super::{Entry, Frame, Hashed, Losses, NameId, Names, Profile, Traits};
use crate::collections::{Groups, NodeId, Rows};

/// Adds up `profiles`. Of a function with several checksums, the version with the most counts is kept.
pub fn merge(mut profiles: Vec<Profile>) -> Result<(Profile, Losses)> {
    let Some(first) = profiles.first() else { bail!("there is no profile to merge") };
    let layout = first.layout;
    let traits = Traits { preinlined: profiles.iter().any(|profile| profile.traits.preinlined), ..first.traits };
    for profile in &profiles {
        let remedy = "build and record all binaries alike, or write a profile for each";
        ensure!(profile.traits.probes == traits.probes, "pseudo-probe and line profiles cannot be merged; {remedy}");
        ensure!(profile.layout == layout, "un-nested contexts and other profiles cannot be merged; {remedy}");
        ensure!(
            profile.traits.flow_sensitive == traits.flow_sensitive,
            "profiles with and without flow-sensitive discriminators cannot be merged; {remedy}"
        );
    }

    let mut losses = Losses::default();
    for profile in profiles.iter_mut().filter(|profile| !profile.zero_sets.is_empty()) {
        *profile = retain(profile, |_| true).into_profile(profile.traits, profile.names.clone(), &mut losses);
    }
    let (names, ids) = unite_names(&profiles);
    for (part, profile) in profiles.iter_mut().enumerate() {
        let rename = |entry: &Entry| Entry { item: entry.item.renamed(ids.get(part)), ..*entry };
        let renamed = |(): &mut (), node, entries: &mut Vec<_>| {
            entries.extend(profile.bodies.items(node).iter().map(rename));
            *profile.bodies.header(node)
        };
        profile.bodies = Rows::build(profile.shape.node_count(), || (), renamed);
    }

    let children = |(part, node): (usize, NodeId)| {
        let ids = ids.get(part);
        let callees = profiles[part].callees(node);
        callees.map(move |(frame, child)| (Frame { name: ids[frame.name.index()], ..frame }, (part, child)))
    };
    let merged = regroup(Plan {
        layout,
        names: &names,
        zero_sets: &Groups::default(),
        top_level: (0..profiles.len()).flat_map(|part| children((part, NodeId::ROOT))).collect(),
        children: |member, found: &mut Vec<_>| found.extend(children(member)),
        bodies: |(part, node): (usize, NodeId), found: &mut Vec<_>| found.extend(profiles[part].body(node)),
    });
    Ok((merged.into_profile(traits, names, &mut losses), losses))
}

/// All names, as hashes if any profile has no more, and for each profile the new id of each of its names.
fn unite_names(profiles: &[Profile]) -> (Names, Groups<NameId>) {
    let sets = || profiles.iter().map(|profile| &profile.names);
    let (names, ids) = if sets().any(|names| names.hashed().is_some()) {
        let hashes: Vec<_> = sets().flat_map(Names::guids).copied().collect();
        let unique_suffixes = sets().any(|names| names.any_unique_suffix(names.ids()));
        Names::intern_hashes(&hashes, Hashed { unique_suffixes })
    } else {
        Names::intern(&sets().flat_map(|names| names.ids().map(|name| names.text(name))).collect::<Vec<_>>())
    };
    let (mut ids, mut by_profile) = (ids.into_iter(), Groups::default());
    for names in sets() {
        by_profile.push(ids.by_ref().take(names.count()));
    }
    (names, by_profile)
}
