//! The map read backwards: what an existing profile says of how often instructions ran.
//!
//! A record is the largest count on its line or the sum over its probe's copies, so it bounds each from above.

use anyhow::{Context, Result, ensure};
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::selection::{Selection, Touch, copies_of};
use super::{MarkKind, Portion, by_line, by_probe};
use crate::binary::{Binary, CodeAddress, Detail};
use crate::collections::{NodeId, raise};
use crate::context::discriminator::Keying;
use crate::guid::Guid;
use crate::profile::{Attributes, Body, Item, Layout, Location, Profile};

/// A binary that has the code behind less of a profile's counts is another program, or another build.
const MIN_MATCHED_SHARE: f64 = 0.5;

pub struct Bounds {
    /// The starts of the functions and their parts that the profile has counts for, in address order.
    pub functions: Vec<CodeAddress>,
    /// The sorted starts of all that a profile of this kind could have counts for. It is silent on the others.
    pub described: Vec<CodeAddress>,
    /// In address order.
    pub marks: Vec<Bound>,
}

#[derive(Clone, Copy)]
pub struct Bound {
    pub address: CodeAddress,
    pub count: u64,
    /// Other copies of the code add to the count, so this one's may be far lower.
    pub is_shared: bool,
}

pub fn bounds_in_code(binary: &Binary<'_>, profile: &Profile) -> Result<Bounds> {
    let (code, records) = (&binary.code, Records::of(profile));
    let mut functions = copies_of(code, |stem| records.called.contains(&Guid::of(stem)));
    functions.dedup();
    let touched = functions.iter().map(|&start| (start, Touch::Executed)).collect();
    let (portions, described) = if profile.traits.probes {
        let section = binary.probe_section()?.context("the profile is by pseudo probe, and the binary has none")?;
        let selection = Selection::new(binary, touched, Detail::Ranges, true)?;
        let descriptors = section.descriptors()?;
        let described = copies_of(code, |stem| descriptors.contains_key(&Guid::of(stem)));
        (by_probe::portions(code, &selection, section, &section.records()?)?, described)
    } else {
        let keying = Keying { flow_sensitive: binary.has_flow_sensitive_discriminators(), duplication_factors: true };
        let all = binary.functions_at(&copies_of(code, |_| true), Detail::Ranges)?.functions;
        let mut described: Vec<_> = all.iter().flat_map(|function| &function.ranges).map(|range| range.start).collect();
        described.sort_unstable();
        (by_line::portions(&Selection::new(binary, touched, Detail::Lines, false)?, keying), described)
    };
    let (marks, owners): (Vec<_>, Vec<_>) = portions.par_iter().map(|portion| records.bounds(portion)).unzip();

    let matched: HashSet<_> = owners.into_iter().flatten().collect();
    let (mut all, mut known) = (0u128, 0u128);
    for (owner, &count) in &records.totals {
        all += u128::from(count);
        known += if matched.contains(owner) { u128::from(count) } else { 0 };
    }
    ensure!(all > 0, "the profile has no counts");
    ensure!(
        known as f64 >= MIN_MATCHED_SHARE * all as f64,
        "the binary's debug info and probes describe only {:.0}% of the profile's counts",
        100.0 * known as f64 / all as f64
    );
    let mut marks = marks.concat();
    marks.par_sort_by_key(|mark| mark.address);
    Ok(Bounds { functions, described, marks })
}

/// A function with one checksum, in the contexts that a [`Caller`] picks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Owner(usize);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Caller {
    TopLevel,
    /// In a flat profile, whose inlinees are those of the binary: this very copy of the caller.
    Copy(Owner, Location),
    /// In a profile of contexts: any context of the caller.
    Function(Guid, Location),
    /// In a profile of contexts: all of the above together.
    Any,
}

#[derive(Default)]
struct Records {
    is_flat: bool,
    owners: HashMap<(Caller, Guid, u64), Owner>,
    counts: HashMap<(Owner, Location), u64>,
    /// By owner, so that each record is in one.
    totals: HashMap<Owner, u64>,
    /// The functions whose out-of-line code may have run.
    called: HashSet<Guid>,
}

impl Records {
    fn of(profile: &Profile) -> Self {
        let (shape, guids) = (&profile.shape, profile.names.guids());
        let function_of = |node| guids[shape.label(node).name.index()];
        let mut bodies = shape.nodes().filter_map(|node| profile.body(node));
        let is_flat = profile.layout == Layout::Nested
            && !profile.traits.preinlined
            && bodies.all(|body| body.header.attributes == Attributes::default());
        let mut records = Self { is_flat, ..Self::default() };
        let mut copies = vec![Owner(0); shape.node_count()];
        for node in shape.nodes() {
            let Some(body) = profile.body(node) else { continue };
            let (function, site, parent) = (function_of(node), shape.label(node).site, shape.parent(node));
            let caller = match parent {
                NodeId::ROOT => Caller::TopLevel,
                _ if is_flat => Caller::Copy(copies[parent.index()], site),
                _ => Caller::Function(function_of(parent), site),
            };
            copies[node.index()] = records.add(caller, function, body);
            let whole = if is_flat { copies[node.index()] } else { records.add(Caller::Any, function, body) };
            body.records().for_each(|record| raise(records.totals.entry(whole).or_default(), record.count));

            records.called.extend((body.header.total > 0 && (!is_flat || parent == NodeId::ROOT)).then_some(function));
            records.called.extend(body.entries.iter().filter_map(|entry| match entry.item {
                Item::Call(callee) if entry.count > 0 => Some(guids[callee.index()]),
                _ => None,
            }));
        }
        records
    }

    fn add(&mut self, caller: Caller, function: Guid, body: Body<'_>) -> Owner {
        let next = Owner(self.owners.len());
        let owner = *self.owners.entry((caller, function, body.header.checksum)).or_insert(next);
        body.records().for_each(|record| raise(self.counts.entry((owner, record.location)).or_default(), record.count));
        owner
    }

    /// The bounds in one function's code, and the keys of [`Self::totals`] that it has code for.
    fn bounds(&self, portion: &Portion<'_>) -> (Vec<Bound>, Vec<Owner>) {
        let functions: Vec<_> = portion.scopes.iter().map(|scope| Guid::of(scope.name)).collect();
        // By scope, the owners among whose records its counts are.
        let mut owners: Vec<[Option<Owner>; 2]> = Vec::with_capacity(functions.len());
        let mut matched = Vec::new();
        for (index, scope) in portion.scopes.iter().enumerate() {
            let checksum = portion.checksums.get(index).copied().unwrap_or(0);
            let find = |caller| self.owners.get(&(caller, functions[index], checksum)).copied();
            let found = match (scope.parent.map(|parent| parent as usize), self.is_flat) {
                (None, true) => [find(Caller::TopLevel), None],
                (None, false) => [find(Caller::Any), None],
                (Some(parent), true) => [owners[parent][0].and_then(|it| find(Caller::Copy(it, scope.site))), None],
                // A context that was not kept is merged into the top level.
                (Some(parent), false) => {
                    [find(Caller::Function(functions[parent], scope.site)), find(Caller::TopLevel)]
                }
            };
            matched.extend(if self.is_flat { found[0] } else { find(Caller::Any) });
            owners.push(found);
        }
        let mut probe_copies = HashMap::<_, u32>::default();
        for (_, mark) in portion.marks.iter().filter(|(_, mark)| !matches!(mark.kind, MarkKind::Instruction { .. })) {
            *probe_copies.entry((mark.scope, mark.location)).or_default() += 1;
        }
        let bounds = portion.marks.iter().filter_map(|&(address, mark)| {
            let factor = match mark.kind {
                MarkKind::Instruction { duplication_factor, .. } => duplication_factor,
                MarkKind::EntryProbe | MarkKind::BlockProbe => 1,
                // It counts only the calls that were seen to arrive.
                MarkKind::CallProbe => return None,
            };
            let [own, merged] =
                owners[mark.scope as usize].map(|owner| self.counts.get(&(owner?, mark.location)).copied());
            let count = own.into_iter().chain(merged).reduce(u64::saturating_add)?.div_ceil(factor.into());
            let is_shared = merged > Some(0) || probe_copies.get(&(mark.scope, mark.location)) > Some(&1);
            Some(Bound { address, count, is_shared })
        });
        (bounds.collect(), matched)
    }
}
