//! What became of each function of a profile in a build, and so whether the profile is of that build.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::Build;
use super::renames::{Renaming, stable_name};
use crate::binary::Binary;
use crate::collections::{NodeId, add_saturating};
use crate::guid::Guid;
use crate::profile::{NameId, NodeCounts, Profile, TreeKind};

/// A build that has the functions behind a smaller share of a profile's counts is another program.
const MIN_SHARE_OF_PROGRAM: f64 = 0.05;
/// A build that has unchanged code for a smaller share is another version of the program.
const MIN_SHARE_OF_BUILD: f64 = 0.5;

/// How closely a build resembles the one that a profile was made from. The closest is last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resemblance {
    /// It has almost none of the profile's functions.
    OtherProgram,
    /// It has the functions, but almost all of them under other names, or without debug info and probes.
    Unusable,
    /// Most counts are in functions that have changed or are gone.
    OtherVersion,
    /// Most counts are in functions that have the same name and checksum.
    SameVersion,
}

/// Whether `profile` is of `binary`. It reads the debug info of only the functions that the profile names.
pub fn resemblance(profile: &Profile, binary: &Binary<'_>) -> Result<Resemblance> {
    let build = Build::around(binary, profile)?;
    Ok(Comparison::of(profile, &NodeCounts::of(profile), &build).resemblance())
}

/// Why a build cannot use the counts of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mismatch {
    Gone,
    ChecksumChanged,
    Renamed(Renaming),
}

/// What a build has for one node of a profile.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    /// Debug info or probes describe the function, and no checksum differs.
    Matched,
    /// The function has only a symbol.
    Undescribed,
    /// The build does not name the function, but may have inlined it into one that has only a symbol.
    Unchecked,
    Stale(Mismatch),
}

/// A profile, judged node by node against a build.
pub struct Comparison<'p> {
    profile: &'p Profile,
    counts: &'p NodeCounts,
    /// By node. The root's means nothing.
    statuses: Vec<Status>,
}

impl<'p> Comparison<'p> {
    pub fn of(profile: &'p Profile, counts: &'p NodeCounts, build: &Build<'_>) -> Self {
        let (shape, guids) = (&profile.shape, profile.names.guids());
        let mut statuses = vec![Status::Matched; shape.node_count()];
        // By node: whether the build may have inlined functions there that it does not name.
        let mut hides_inlinees = vec![false; shape.node_count()];
        for node in shape.nodes() {
            let function = build.function(guids[shape.label(node).name.index()]);
            let checksum = profile.body(node).map_or(0, |body| body.header.checksum);
            let status = match function {
                None if hides_inlinees[shape.parent(node).index()] => Status::Unchecked,
                None => Status::Stale(Mismatch::Gone),
                Some(function) if !function.accepts(checksum) => Status::Stale(Mismatch::ChecksumChanged),
                Some(function) if function.is_described => Status::Matched,
                Some(_) => Status::Undescribed,
            };
            statuses[node.index()] = status;
            hides_inlinees[node.index()] = match function {
                Some(function) => function.hides_inlinees,
                None => status == Status::Unchecked || !build.describes_any(),
            };
        }
        let mut comparison = Self { profile, counts, statuses };
        comparison.find_renamed(build);
        comparison
    }

    /// A function that seems gone was only renamed if the build has one with the same stable name.
    fn find_renamed(&mut self, build: &Build<'_>) {
        let (Profile { shape, names, .. }, gone) = (self.profile, Status::Stale(Mismatch::Gone));
        // Demangling a whole build takes long.
        if !self.statuses.contains(&gone) {
            return;
        }
        let stable_names: HashSet<_> = build.symbols().map(stable_name).collect();
        let mut mismatches = HashMap::default();
        for node in shape.nodes() {
            if self.statuses[node.index()] == gone {
                let mismatch = mismatches.entry(shape.label(node).name).or_insert_with_key(|&name| {
                    let symbol = names.text(name);
                    let is_renamed = stable_names.contains(&stable_name(symbol));
                    if is_renamed { Mismatch::Renamed(Renaming::of(symbol)) } else { Mismatch::Gone }
                });
                self.statuses[node.index()] = Status::Stale(*mismatch);
            }
        }
    }

    pub fn resemblance(&self) -> Resemblance {
        // Unrelated programs have a `main` too.
        let (guids, main) = (self.profile.names.guids(), Guid::of(b"main"));
        let is_not_main = |node| guids[self.profile.shape.label(node).name.index()] != main;
        let exists = |status| !matches!(status, Status::Unchecked | Status::Stale(Mismatch::Gone));
        let is_described = |status| matches!(status, Status::Matched | Status::Stale(Mismatch::ChecksumChanged));
        if self.share(is_not_main, exists) < MIN_SHARE_OF_PROGRAM {
            Resemblance::OtherProgram
        } else if self.share(is_not_main, is_described) < MIN_SHARE_OF_PROGRAM {
            Resemblance::Unusable
        } else if self.share(|_| true, |status| status == Status::Matched) < MIN_SHARE_OF_BUILD {
            Resemblance::OtherVersion
        } else {
            Resemblance::SameVersion
        }
    }

    /// Of the counts of the nodes that are `counted`, the share with a `wanted` status. It is 1 if there are none.
    fn share(&self, counted: impl Fn(NodeId) -> bool, wanted: impl Fn(Status) -> bool) -> f64 {
        let (mut part, mut all) = (0.0, 0.0);
        for node in self.profile.shape.nodes().filter(|&node| counted(node)) {
            let counts = self.counts.own[node.index()] as f64;
            all += counts;
            part += if wanted(self.statuses[node.index()]) { counts } else { 0.0 };
        }
        if all == 0.0 { 1.0 } else { part / all }
    }

    /// The counts that the build cannot use, by the function that is to blame.
    pub fn stale_counts(&self) -> HashMap<(NameId, Mismatch), u64> {
        let mut stale = HashMap::default();
        for (blame, &counts) in self.blames().into_iter().zip(&self.counts.own) {
            if let Some(blame) = blame.filter(|_| counts > 0) {
                add_saturating(stale.entry(blame).or_default(), counts);
            }
        }
        stale
    }

    /// Whether some counts pass as fresh only because the build does not say what it inlined.
    pub fn has_unchecked_counts(&self) -> bool {
        let mut nodes = self.blames().into_iter().zip(&self.statuses).zip(&self.counts.own);
        nodes.any(|((blame, &status), &counts)| blame.is_none() && status == Status::Unchecked && counts > 0)
    }

    /// By node, the outermost stale function around it. The compiler loses that one's inlinees together with it.
    fn blames(&self) -> Vec<Option<(NameId, Mismatch)>> {
        let Profile { shape, tree_kind, .. } = self.profile;
        let mut blames = vec![None; shape.node_count()];
        for node in shape.nodes() {
            let own = match self.statuses[node.index()] {
                Status::Stale(mismatch) => Some((shape.label(node).name, mismatch)),
                Status::Matched | Status::Undescribed | Status::Unchecked => None,
            };
            blames[node.index()] =
                blames[shape.parent(node).index()].filter(|_| *tree_kind == TreeKind::Nested).or(own);
        }
        blames
    }
}
