//! The map read backwards: what an existing profile says of how often instructions ran.
//!
//! A record is the largest count on its line or the sum over its probe's copies, so it bounds each from above.

use anyhow::{Context, Result, ensure};
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::selection::{Selection, Touch, copies_of};
use super::{MarkKind, Portion, by_line, by_probe};
use crate::binary::{Binary, CodeAddress, Detail, ProbeSection};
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
    // A profile need not say that it was pre-inlined. It is flat if the binary has its inlinees where it has them.
    let mut fit = Fit::of(binary, profile, &Records::of(profile, may_be_flat(profile)))?;
    if fit.matched < fit.all && may_be_flat(profile) {
        let as_contexts = Fit::of(binary, profile, &Records::of(profile, false))?;
        if as_contexts.matched > fit.matched {
            fit = as_contexts;
        }
    }
    ensure!(fit.all > 0, "the profile has no counts");
    let share = fit.matched as f64 / fit.all as f64;
    ensure!(
        share >= MIN_MATCHED_SHARE,
        "the binary's debug info and probes describe only {:.0}% of the profile's counts",
        100.0 * share
    );
    fit.marks.par_sort_by_key(|mark| mark.address);
    Ok(Bounds { functions: fit.functions, described: described(binary, profile)?, marks: fit.marks })
}

fn may_be_flat(profile: &Profile) -> bool {
    let mut bodies = profile.shape.nodes().filter_map(|node| profile.body(node));
    profile.layout == Layout::Nested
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
struct Fit {
    functions: Vec<CodeAddress>,
    marks: Vec<Bound>,
    /// The sum of the records that the binary has code for, and of all.
    matched: u128,
    all: u128,
}

impl Fit {
    fn of(binary: &Binary<'_>, profile: &Profile, records: &Records) -> Result<Self> {
        let mut functions = copies_of(&binary.code, |stem| records.called.contains(&Guid::of(stem)));
        functions.dedup();
        let touched = functions.iter().map(|&start| (start, Touch::Executed)).collect();
        let portions = if let Some(section) = probes_for(binary, profile)? {
            let selection = Selection::new(binary, touched, Detail::Ranges, true)?;
            by_probe::portions(&binary.code, &selection, section, &section.records()?)?
        } else {
            by_line::portions(&Selection::new(binary, touched, Detail::Lines, false)?, Keying::of(binary, true))
        };
        let (marks, owners): (Vec<_>, Vec<_>) = portions.par_iter().map(|portion| records.bounds(portion)).unzip();
        let owners: HashSet<_> = owners.into_iter().flatten().collect();
        let sum = |is_wanted: &dyn Fn(&Owner) -> bool| {
            records.totals.iter().filter(|(owner, _)| is_wanted(owner)).map(|(_, &count)| u128::from(count)).sum()
        };
        Ok(Self {
            functions,
            marks: marks.concat(),
            matched: sum(&|owner| owners.contains(owner)),
            all: sum(&|_| true),
        })
    }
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
    fn of(profile: &Profile, is_flat: bool) -> Self {
        let (shape, guids) = (&profile.shape, profile.names.guids());
        let function_of = |node| guids[shape.label(node).name.index()];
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
