//! What changed between two profiles.
//!
//! Recordings differ in length, so most measures compare shares of each profile's counts.

mod overlap;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

pub use self::overlap::Overlap;
use self::overlap::Side;
use super::Listing;
use crate::collections::{NodeId, add_saturating};
use crate::demangle::demangle;
use crate::error::{self, ProfileError, ReportError};
use crate::matching::{Renaming, renamed_pairs};
use crate::profile::{self, Attributes, Figures, NameId, Names, NodeCounts, ProfileFile, Section, TreeKind};
use crate::report::common::kind::kind;

/// A function is hotter or colder if its share changed by this factor.
const NOTABLE_FACTOR: f64 = 1.05;

/// How the second of two profiles differs from the first.
#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    pub before: Overview,
    pub after: Overview,
    #[serde(flatten)]
    pub overlap: Overlap,
    /// Like `overlap`, for whole functions wherever they are inlined.
    pub function_overlap: f64,
    pub hotter: Listing<FunctionChange>,
    pub colder: Listing<FunctionChange>,
    pub appeared: Listing<FunctionChange>,
    pub vanished: Listing<FunctionChange>,
    /// Functions with another checksum, so with other control flow.
    pub rewritten: Listing<FunctionChange>,
    /// Rust functions with another hash. All else treats the two names as one, under the later symbol.
    pub rehashed: Listing<FunctionChange>,
    pub newly_inlined: Listing<InliningChange>,
    pub no_longer_inlined: Listing<InliningChange>,
}

/// One of the two profiles, in sum.
#[derive(Clone, Debug, Serialize)]
pub struct Overview {
    pub path: String,
    pub kind: String,
    pub bytes: u64,
    pub sections: Vec<Section>,
    #[serde(flatten)]
    pub figures: Figures,
}

/// A function in both profiles, or in one.
#[derive(Clone, Debug, Serialize)]
pub struct FunctionChange {
    pub name: String,
    pub symbol: String,
    /// Of all counts, from 0 to 1, in the function's own records wherever it is inlined.
    pub share_before: f64,
    pub share_after: f64,
}

/// A pair of functions that have counts in both profiles.
#[derive(Clone, Debug, Serialize)]
pub struct InliningChange {
    pub caller: String,
    pub callee: String,
    /// Of the counts of the profile that has the callee inlined.
    pub share: f64,
}

/// Compares two profiles, and lists the `top` largest changes of each sort.
pub fn diff(mut files: [ProfileFile; 2], top: usize) -> error::Result<Diff> {
    let kinds = files.each_ref().map(|file| kind(file.profile.tree_kind, file.profile.traits));
    for file in &files {
        if !file.profile.has_counts() {
            return Err(ProfileError::NoCounts { path: file.path.clone() }.into());
        }
    }
    if files[0].profile.traits.probes != files[1].profile.traits.probes {
        return Err(ReportError::Incomparable {
            paths: files.each_ref().map(|file| file.path.clone()),
            kinds: kinds.each_ref().map(ToString::to_string),
        }
        .into());
    }
    let figures = files.each_ref().map(|file| file.profile.figures());
    if files[0].profile.tree_kind != files[1].profile.tree_kind {
        files = files.map(|file| ProfileFile { profile: profile::nested(file.profile), ..file });
    }
    let (names, ids) = Names::unite(files.iter().map(|file| &file.profile.names));
    let renamed: HashMap<_, _> =
        renamed_pairs(&names, [ids.get(0), ids.get(1)], Renaming::RustHash).into_iter().collect();
    let ids =
        [0, 1].map(|part| ids.get(part).iter().map(|name| *renamed.get(name).unwrap_or(name)).collect::<Vec<_>>());
    let is_rehashed: HashSet<_> = renamed.into_values().collect();
    let side = |part: usize| {
        let profile = &files[part].profile;
        let side = Side { profile, ids: &ids[part], counts: NodeCounts::of(profile) };
        (Functions::of(&side, names.count()), side)
    };
    let ((before, first), (after, second)) = rayon::join(|| side(0), || side(1));

    // Of a hash and a name for one function, the name is shown.
    let mut symbols: Vec<_> = names.ids().map(|name| names.text(name)).collect();
    for Side { profile, ids, .. } in [&first, &second].into_iter().filter(|side| side.profile.names.hashed().is_none())
    {
        profile.names.ids().for_each(|name| symbols[ids[name.index()].index()] = profile.names.text(name));
    }
    let shares = |name: NameId| (before.share(name), after.share(name));
    let functions = |is_listed: &dyn Fn(NameId, f64, f64) -> bool, weight: fn(f64, f64) -> f64| {
        let listed = names.ids().map(|name| (name, shares(name))).filter(|&(name, (a, b))| is_listed(name, a, b));
        Listing::of(listed.map(|(name, (a, b))| (weight(a, b), name)).collect(), top, |_, name| {
            let ((share_before, share_after), symbol) = (shares(name), symbols[name.index()]);
            let (name, symbol) = (demangle(symbol).into_owned(), String::from_utf8_lossy(symbol).into_owned());
            FunctionChange { name, symbol, share_before, share_after }
        })
    };
    let inlined_only_in = |here: &Functions, there: &Functions| {
        let pairs = here.inlined.iter().filter(|&(pair @ (caller, callee), _)| {
            !there.inlined.contains_key(pair) && there.ran[caller.index()] && there.ran[callee.index()]
        });
        let readable = |name: NameId| demangle(symbols[name.index()]).into_owned();
        let change =
            |share, (caller, callee)| InliningChange { caller: readable(caller), callee: readable(callee), share };
        Listing::of(pairs.map(|(&pair, &counts)| (counts as f64 / here.all.max(1) as f64, pair)).collect(), top, change)
    };
    let overview = |part: usize| Overview {
        path: files[part].path.to_string_lossy().into_owned(),
        kind: kinds[part].clone(),
        bytes: files[part].bytes,
        sections: files[part].sections.clone(),
        figures: figures[part],
    };
    let distance = |a: f64, b: f64| (a - b).abs();
    let is_rewritten = |name: NameId, a: f64, b: f64| {
        let checksum = before.checksums[name.index()];
        a > 0.0 && b > 0.0 && !after.versions.contains(&(name, checksum))
    };
    Ok(Diff {
        before: overview(0),
        after: overview(1),
        overlap: Overlap::of([&first, &second], &names),
        function_overlap: overlap::tidy(names.ids().map(shares).map(|(a, b)| a.min(b)).sum()),
        hotter: functions(&|_, a, b| a > 0.0 && b > a * NOTABLE_FACTOR, distance),
        colder: functions(&|_, a, b| b > 0.0 && a > b * NOTABLE_FACTOR, distance),
        appeared: functions(&|_, a, b| a == 0.0 && b > 0.0, distance),
        vanished: functions(&|_, a, b| a > 0.0 && b == 0.0, distance),
        rewritten: functions(&is_rewritten, f64::max),
        rehashed: functions(&|name, a, b| a + b > 0.0 && is_rehashed.contains(&name), f64::max),
        newly_inlined: inlined_only_in(&after, &before),
        no_longer_inlined: inlined_only_in(&before, &after),
    })
}

/// One profile summed by function, under the united names.
struct Functions {
    all: u64,
    own: Vec<u64>,
    /// It or one of its inlinees has counts.
    ran: Vec<bool>,
    /// That of its outermost body.
    checksums: Vec<u64>,
    versions: HashSet<(NameId, u64)>,
    /// By caller and callee, whatever the site, since lines move.
    inlined: HashMap<(NameId, NameId), u64>,
}

impl Functions {
    fn of(side @ Side { profile, counts, .. }: &Side<'_>, names: usize) -> Self {
        let (mut own, mut ran, mut checksums) = (vec![0; names], vec![false; names], vec![0; names]);
        let (mut versions, mut inlined) = (HashSet::default(), HashMap::default());
        for node in profile.shape.nodes().rev().filter(|node| counts.with_copies[node.index()] > 0) {
            let Some(header) = profile.bodies.header(node.index()) else { continue };
            let (name, parent) = (side.name(node), profile.shape.parent(node));
            add_saturating(&mut own[name.index()], counts.own[node.index()]);
            let previous = ran[name.index()].then_some(checksums[name.index()]);
            (ran[name.index()], checksums[name.index()]) = (true, header.checksum);
            if previous != Some(header.checksum) {
                versions.insert((name, header.checksum));
            }
            let decision = if profile.traits.preinlined { Attributes::SHOULD_INLINE } else { Attributes::WAS_INLINED };
            if parent != NodeId::ROOT && (profile.tree_kind == TreeKind::Nested || header.attributes.contains(decision))
            {
                add_saturating(inlined.entry((side.name(parent), name)).or_default(), counts.with_copies[node.index()]);
            }
        }
        Self { all: counts.all, own, ran, checksums, versions, inlined }
    }

    fn share(&self, name: NameId) -> f64 {
        self.own[name.index()] as f64 / self.all.max(1) as f64
    }
}
