//! The map read backwards: what an existing profile says of how often instructions ran.
//!
//! A record is the largest count on its line or the sum over its probe's copies, so it bounds each from above.

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::selection::{Selection, Touch, copies_of};
use super::{Bound, PointKind, Portion, by_line, by_probe, gcc_bounds};
use crate::binary::{Binary, CodeAddress, Detail, ProbeSection};
use crate::collections::{NodeId, add_saturating};
use crate::context::discriminator::Keying;
use crate::guid::Guid;
use crate::profile::{Attributes, Body, Frame, Item, Location, Profile, TreeKind};

pub struct Bounds {
    /// The starts of the functions and their parts that the profile has counts for, in address order.
    pub functions: Vec<CodeAddress>,
    /// The sorted starts of all that a profile of this kind could have counts for. It is silent on the others.
    pub described: Vec<CodeAddress>,
    /// In address order.
    pub points: Vec<Bound>,
}

/// `is_cut` says that a size budget has merged or dropped some of the profile.
pub fn bounds_in_code(binary: &Binary<'_>, profile: &Profile, is_cut: bool) -> Result<Bounds> {
    if let Some(version) = profile.traits.gcov_version {
        let (functions, mut points) = gcc_bounds::bounds(binary, profile, version)?;
        points.par_sort_by_key(|point| point.address);
        // No version but the third shows that a budget has dropped a function.
        return Ok(Bounds { described: functions.clone(), functions, points });
    }
    // A profile need not say that it was pre-inlined. It is flat if the binary has its inlinees where it has them.
    let mut reading = Reading::of(binary, profile, &Records::of(profile, may_be_flat(profile), is_cut))?;
    if reading.matched < reading.all && may_be_flat(profile) {
        let as_contexts = Reading::of(binary, profile, &Records::of(profile, false, is_cut))?;
        if as_contexts.matched > reading.matched {
            reading = as_contexts;
        }
    }
    reading.points.par_sort_by_key(|point| point.address);
    Ok(Bounds { functions: reading.functions, described: described(binary, profile)?, points: reading.points })
}

fn may_be_flat(profile: &Profile) -> bool {
    let mut bodies = profile.shape.nodes().filter_map(|node| profile.body(node));
    profile.tree_kind == TreeKind::Nested
        && !profile.traits.preinlined
        && bodies.all(|body| body.header.attributes == Attributes::default())
}

fn probes_for<'a>(binary: &Binary<'a>, profile: &Profile) -> Result<Option<ProbeSection<'a>>> {
    let required = || binary.probe_section()?.context("the profile is by pseudo probe, and the binary has none");
    profile.traits.probes.then(required).transpose()
}

fn described(binary: &Binary<'_>, profile: &Profile) -> Result<Vec<CodeAddress>> {
    if let Some(section) = probes_for(binary, profile)? {
        let descriptors = section.descriptors()?;
        return Ok(copies_of(&binary.code, |stem| descriptors.contains_key(&Guid::of(stem))));
    }
    let all = binary.functions_at(&copies_of(&binary.code, |_| true), Detail::Ranges)?.functions;
    let mut starts: Vec<_> = all.iter().flat_map(|function| &function.ranges).map(|range| range.start).collect();
    starts.sort_unstable();
    Ok(starts)
}

/// One reading of a profile, laid over the code.
struct Reading {
    functions: Vec<CodeAddress>,
    points: Vec<Bound>,
    /// The sum of the records that the binary has code for, and of all.
    matched: u128,
    all: u128,
}

impl Reading {
    fn of(binary: &Binary<'_>, profile: &Profile, records: &Records<'_>) -> Result<Self> {
        let mut functions = copies_of(&binary.code, |stem| records.called.contains(&Guid::of(stem)));
        functions.dedup();
        let touched = functions.iter().map(|&start| (start, Touch::Executed)).collect();
        let portions = if let Some(section) = probes_for(binary, profile)? {
            let selection = Selection::new(binary, touched, Detail::Ranges, true)?;
            by_probe::portions(&binary.code, &selection, section, &section.records()?)?
        } else {
            by_line::portions(&Selection::new(binary, touched, Detail::Lines, false)?, Keying::of(binary, true))
        };
        let users = records.users(&portions);
        let points = portions.par_iter().flat_map_iter(|portion| records.bounds(portion, &users)).collect();
        let (matched, all) = records.matched(&portions, &users);
        Ok(Self { functions, points, matched, all })
    }
}

/// A profile, read as flat or as one of contexts.
struct Records<'p> {
    profile: &'p Profile,
    /// Its inlinees are those of the binary.
    is_flat: bool,
    is_cut: bool,
    /// By function and checksum, the nodes that may count its out-of-line code. The top-level one is first.
    nodes: HashMap<(Guid, u64), Vec<NodeId>>,
    /// The functions whose out-of-line code may have run.
    called: HashSet<Guid>,
}

/// A node whose records include the counts of some scope of the binary.
#[derive(Clone, Copy)]
struct Source {
    node: NodeId,
    /// It is, or lies in, a top-level profile that stands in for a missing context, which may never have run.
    is_guess: bool,
    /// It is, or lies in, a top-level profile that other contexts were merged into as well.
    is_merged: bool,
}

/// The nodes that count one scope.
#[derive(Default)]
struct Sources {
    nodes: Vec<Source>,
    /// Some of its counts may be in none of them.
    has_gap: bool,
}

impl<'p> Records<'p> {
    fn of(profile: &'p Profile, is_flat: bool, is_cut: bool) -> Self {
        let (guids, copies) = (profile.names.guids(), profile.copies());
        let mut records = Self { profile, is_flat, is_cut, nodes: HashMap::default(), called: HashSet::default() };
        for node in profile.shape.nodes() {
            let Some(body) = profile.body(node) else { continue };
            if profile.shape.parent(node) == NodeId::ROOT || !(is_flat || copies[node.index()]) {
                let function = records.function_of(node);
                records.nodes.entry((function, body.header.checksum)).or_default().push(node);
                records.called.extend((body.header.total > 0).then_some(function));
            }
            records.called.extend(body.entries.iter().filter_map(|entry| match entry.item {
                Item::Call(callee) if entry.count > 0 => Some(guids[callee.index()]),
                _ => None,
            }));
        }
        records
    }

    fn function_of(&self, node: NodeId) -> Guid {
        self.profile.names.guids()[self.profile.shape.label(node).name.index()]
    }

    fn count(&self, node: NodeId, location: Location, item: Item) -> Option<u64> {
        let entries = self.profile.bodies.items(node.index());
        let at = entries.binary_search_by_key(&(location, item), |entry| (entry.location, entry.item)).ok()?;
        Some(entries[at].count)
    }

    /// By scope. An inlined copy is counted below the very nodes that count its caller, and below no other.
    fn sources(&self, portion: &Portion<'_>) -> Vec<Sources> {
        let Profile { shape, names, tree_kind, .. } = self.profile;
        let mut all: Vec<Sources> = Vec::with_capacity(portion.scopes.len());
        for (index, scope) in portion.scopes.iter().enumerate() {
            let checksum = portion.checksums.get(index).copied().unwrap_or(0);
            let anywhere = self.nodes.get(&(Guid::of(scope.name), checksum)).map_or(&[][..], Vec::as_slice);
            let top_level = anywhere.first().copied().filter(|&node| shape.parent(node) == NodeId::ROOT);
            // A budget merges what it cuts into the top-level profile, and drops it if there is none.
            let may_be_dropped = self.is_cut && top_level.is_none();
            let Some(callers) = scope.parent.map(|parent| &all[parent as usize]) else {
                let nodes = anywhere.iter().map(|&node| Source { node, is_guess: false, is_merged: false });
                all.push(Sources { nodes: nodes.collect(), has_gap: may_be_dropped });
                continue;
            };
            let (mut own, name) = (Sources::default(), names.find(scope.name));
            let (mut is_missing, mut has_run) = (callers.has_gap, false);
            for &caller in &callers.nodes {
                let frame = name.map(|name| Frame { site: scope.site, name });
                let child =
                    frame.and_then(|frame| shape.find_child(caller.node, frame, tree_kind.sibling_order(names)));
                let header = child.and_then(|child| *self.profile.bodies.header(child.index()));
                own.nodes.extend(
                    child
                        .filter(|_| header.is_none_or(|it| it.checksum == checksum))
                        .map(|node| Source { node, ..caller }),
                );
                if header.is_none() {
                    let calls = name.and_then(|name| self.count(caller.node, scope.site, Item::Call(name)));
                    has_run |= !caller.is_guess && (self.is_cut || calls > Some(0));
                    is_missing |= calls > Some(0) || self.count(caller.node, scope.site, Item::Record) != Some(0);
                }
            }
            // A context that was not kept is merged into the top level.
            if (is_missing || callers.nodes.is_empty()) && (self.is_cut || !self.is_flat) {
                own.nodes.retain(|source| Some(source.node) != top_level);
                own.nodes.extend(top_level.map(|node| Source { node, is_guess: !has_run, is_merged: true }));
                own.has_gap = may_be_dropped;
            }
            all.push(own);
        }
        all
    }

    /// By node, how many scopes it is known to count, up to two.
    fn users(&self, portions: &[Portion<'_>]) -> Vec<u8> {
        let used = |portion| {
            let sources = self.sources(portion).into_iter().flat_map(|sources| sources.nodes);
            sources.filter(|source| !source.is_guess).map(|source| source.node)
        };
        let mut users = vec![0; self.profile.shape.node_count()];
        for node in portions.par_iter().flat_map_iter(used).collect::<Vec<_>>() {
            users[node.index()] = 2.min(users[node.index()] + 1);
        }
        users
    }

    /// The sum of the records that the binary has code for, and of all.
    fn matched(&self, portions: &[Portion<'_>], users: &[u8]) -> (u128, u128) {
        let checksum = |portion: &Portion<'_>, index| portion.checksums.get(index).copied().unwrap_or(0);
        let functions = portions.iter().filter(|_| !self.is_flat).flat_map(|portion| {
            portion
                .scopes
                .iter()
                .enumerate()
                .map(move |(index, scope)| (Guid::of(scope.name), checksum(portion, index)))
        });
        let functions: HashSet<_> = functions.collect();
        let (mut matched, mut all) = (0, 0);
        for node in self.profile.shape.nodes() {
            let Some(body) = self.profile.body(node) else { continue };
            let sum: u128 = body.records().map(|record| u128::from(record.count)).sum();
            let has_code =
                users[node.index()] > 0 || functions.contains(&(self.function_of(node), body.header.checksum));
            (matched, all) = (matched + if has_code { sum } else { 0 }, all + sum);
        }
        (matched, all)
    }

    /// The bounds in one function's code.
    fn bounds(&self, portion: &Portion<'_>, users: &[u8]) -> Vec<Bound> {
        // By scope and location: the sum of the records, and whether other code adds to it.
        let mut records = HashMap::<_, (u64, bool)>::default();
        for (scope, sources) in (0u32..).zip(self.sources(portion)).filter(|(_, sources)| !sources.has_gap) {
            for Source { node, is_merged, .. } in sources.nodes {
                for record in self.profile.body(node).into_iter().flat_map(Body::records) {
                    let (sum, is_shared) = records.entry((scope, record.location)).or_default();
                    add_saturating(sum, record.count);
                    *is_shared |= record.count > 0 && (is_merged || users[node.index()] > 1);
                }
            }
        }
        let mut probe_copies = HashMap::<_, u32>::default();
        for (_, point) in
            portion.points.iter().filter(|(_, point)| !matches!(point.kind, PointKind::Instruction { .. }))
        {
            *probe_copies.entry((point.scope, point.location)).or_default() += 1;
        }
        let bounds = portion.points.iter().filter_map(|&(address, point)| {
            let factor = match point.kind {
                PointKind::Instruction { duplication_factor, .. } => duplication_factor,
                PointKind::EntryProbe | PointKind::BlockProbe => 1,
                // It counts only the calls that were seen to arrive.
                PointKind::CallProbe => return None,
            };
            let record = (point.scope, point.location);
            let &(count, is_shared) = records.get(&record)?;
            let is_shared = is_shared || probe_copies.get(&record) > Some(&1);
            Some(Bound { address, count: count.div_ceil(factor.into()), is_shared, record })
        });
        bounds.collect()
    }
}
