//! Why the compiler believed what it did, as far as the profile tells.
//!
//! The loader saw the code before it was optimized, and we see it after, so each answer is the likely one. A branch
//! is traced to the innermost function that holds it and both of its successors. There, two of the three blocks need a
//! line or probe that runs as often as they do. The records of those give the odds that the profile states.

use std::iter::successors;

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::cold::{ColdBlocks, UNDERRATED, typical_ratio};
use super::compare::{Branch, Function};
use crate::binary::Binary;
use crate::context::{self, CodeMark, FunctionPoints};
use crate::error::ReportError;
use crate::matching::{self, Context, Lookup, Resemblance};
use crate::profile::{Location, Profile};

/// An error within so many standard deviations of a count may be chance.
const DEVIATIONS: f64 = 2.0;
/// With fewer counts than this, a profile says little of a branch, however they fall.
const FEW_COUNTS: f64 = 16.0;

/// Why the compiler had a branch or a block wrong. The causes are tried in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    ProfileNotUsed,
    RecordingNoise,
    NoDebugInfo,
    NoProfile,
    OtherChecksum,
    CopiesDiffer,
    NoRecord,
    SharedLocation,
    NoLocation,
    WeightsLost,
    NotFollowed,
    TooFewSamples,
    RecordDisagrees,
}

impl Cause {
    pub fn description(self) -> &'static str {
        match self {
            Self::ProfileNotUsed => "the build did not use the profile",
            Self::RecordingNoise => "within the noise of this recording",
            Self::NoDebugInfo => "no lines or probes to look it up by",
            Self::NoProfile => "no profile for the function",
            Self::OtherChecksum => "the profile has another checksum, and is stale",
            Self::CopiesDiffer => "copies of the branch behave differently",
            Self::NoRecord => "no record at the line or probe",
            Self::SharedLocation => "blocks that behave differently share a line or probe",
            Self::NoLocation => "its blocks have no line or probe, as in a switch",
            Self::WeightsLost => "the profile was right, and the compiler guessed",
            Self::NotFollowed => "the profile was right, and the compiler did not follow it",
            Self::TooFewSamples => "too few samples in the profile",
            Self::RecordDisagrees => "the profile disagrees with the recording",
        }
    }
}

#[derive(Default)]
pub(super) struct Diagnosis {
    /// By the positions of the function and of the branch in it.
    pub branches: HashMap<(usize, usize), Finding>,
    /// The cause for each group of cold blocks, in the order in which they were given.
    pub cold: Vec<Cause>,
}

#[derive(Clone, Copy)]
pub(super) struct Finding {
    pub cause: Cause,
    /// The probability of the first successor by the profile's records.
    pub in_profile: Option<f64>,
}

/// Copies of a branch have one place in the profile, and the same odds to four digits.
type Original = (Context, Location, u32);

impl Diagnosis {
    pub fn of(
        binary: &Binary<'_>,
        profile: &Profile,
        functions: &[Function],
        cold: &[ColdBlocks],
        has_profile: &[bool],
        used_profile: bool,
    ) -> Result<Self> {
        ensure!(!profile.traits.for_gcc, ReportError::AuditOfGccProfile);
        let entries: Vec<_> = functions.iter().map(|function| function.entry).collect();
        let (points, lookup) = (context::points_of(binary, &entries, profile.traits.probes)?, Lookup::new(profile));
        let traced: Vec<_> =
            functions.iter().zip(&points).map(|(it, points)| Traced::new(it, points, &lookup)).collect();

        ensure!(
            !used_profile || matching::resemblance(profile, binary)? > Resemblance::OtherProgram,
            ReportError::AuditOfOtherProfile
        );

        // The runs of all copies, and those that went the way that was believed the likelier.
        let mut originals = HashMap::<Original, [f64; 2]>::default();
        for function in &traced {
            for branch in &function.function.branches {
                let (Some(original), Some(actual)) = (function.original(branch), branch.actual) else { continue };
                let [runs, likelier] = originals.entry(original).or_default();
                *runs += branch.runs;
                *likelier += branch.runs * if branch.believed > 0.5 { actual } else { 1.0 - actual };
            }
        }
        let mut diagnosis = Self::default();
        let unless_unused = |cause| if used_profile { cause } else { Cause::ProfileNotUsed };
        for (position, function) in traced.iter().enumerate() {
            for (number, branch) in function.function.branches.iter().enumerate() {
                let Some(actual) = branch.actual else { continue };
                let pooled = function.original(branch).map(|it| originals[&it]).map(|[runs, likelier]| likelier / runs);
                let finding = function.explain(branch, actual, pooled);
                diagnosis
                    .branches
                    .insert((position, number), Finding { cause: unless_unused(finding.cause), ..finding });
            }
        }

        let scale = typical_ratio(traced.iter().flat_map(|function| {
            let blocks = function.function.blocks.iter().enumerate();
            blocks.filter_map(|(at, block)| Some((function.block_count(at).ok()?, block)))
        }));
        // The counts of an inlinee are no help to a function that has none itself.
        let count_of = |function: usize, block| match traced[function].block_count(block) {
            Err(Cause::NoDebugInfo) => Err(Cause::NoDebugInfo),
            count if has_profile[function] => count,
            count => traced[function].context(0).and(count),
        };
        let cause_of = |&ColdBlocks { function, hottest, .. }| match count_of(function, hottest) {
            Err(cause) => cause,
            Ok(count) if count * UNDERRATED.sqrt() < functions[function].blocks[hottest].runs * scale => {
                Cause::RecordDisagrees
            }
            Ok(_) => Cause::NotFollowed,
        };
        diagnosis.cold = cold.iter().map(cause_of).map(unless_unused).collect();
        Ok(diagnosis)
    }
}

/// A function with the lines or probes of its blocks, and their place in the profile.
struct Traced<'t, 'a> {
    function: &'t Function,
    points: &'t FunctionPoints<'a>,
    lookup: &'t Lookup<'t>,
    /// By scope.
    contexts: Vec<Option<Context>>,
    depths: Vec<u32>,
    /// By scope and location: the runs of the hottest block that has it, or has code inlined there.
    hottest: HashMap<(u32, Location), f64>,
}

impl<'t, 'a> Traced<'t, 'a> {
    fn new(function: &'t Function, points: &'t FunctionPoints<'a>, lookup: &'t Lookup<'t>) -> Self {
        let mut depths = Vec::with_capacity(points.scopes.len());
        points.scopes.iter().for_each(|it| depths.push(it.parent.map_or(0, |parent| depths[parent as usize] + 1)));
        let contexts = lookup.contexts(&points.scopes);
        let mut traced = Self { function, points, lookup, contexts, depths, hottest: HashMap::default() };
        let (mut hottest, mut by_scope) = (HashMap::<_, f64>::default(), vec![0.0f64; points.scopes.len()]);
        for (at, block) in function.blocks.iter().enumerate() {
            for point in traced.marks_in(at) {
                let runs = hottest.entry((point.scope, point.location)).or_default();
                *runs = runs.max(block.runs);
                by_scope[point.scope as usize] = by_scope[point.scope as usize].max(block.runs);
            }
        }
        for (at, scope) in points.scopes.iter().enumerate().rev() {
            let Some(parent) = scope.parent else { continue };
            by_scope[parent as usize] = by_scope[parent as usize].max(by_scope[at]);
            let runs = hottest.entry((parent, scope.site)).or_default();
            *runs = runs.max(by_scope[at]);
        }
        traced.hottest = hottest;
        traced
    }

    fn marks_in(&self, block: usize) -> &'t [CodeMark] {
        let (range, points) = (&self.function.blocks[block].range, &self.points.points);
        let [first, end] = [range.start, range.end].map(|bound| points.partition_point(|point| point.address < bound));
        &points[first..end]
    }

    fn original(&self, branch: &Branch) -> Option<Original> {
        // At even odds there is no telling which ways of two copies correspond.
        let point = self.marks_in(branch.block).last().filter(|_| branch.believed != 0.5)?;
        let odds = (branch.believed.max(1.0 - branch.believed) * 1e4).round() as u32;
        Some((self.contexts[point.scope as usize]?, point.location, odds))
    }

    /// The counts that the compiler would use for `scope`.
    fn context(&self, scope: u32) -> Result<Context, Cause> {
        let context = self.contexts[scope as usize].ok_or(Cause::NoProfile)?;
        let is_same = self.lookup.checksum(context) == self.points.scopes[scope as usize].checksum;
        if is_same { Ok(context) } else { Err(Cause::OtherChecksum) }
    }

    /// The highest record among a block's lines or probes.
    fn block_count(&self, block: usize) -> Result<f64, Cause> {
        let points = self.marks_in(block);
        if self.points.points.is_empty() {
            return Err(Cause::NoDebugInfo);
        }
        let host = self.context(0);
        let count = |point: &CodeMark| self.lookup.count(self.context(point.scope).ok()?, point.location);
        points.iter().filter_map(count).reduce(f64::max).ok_or_else(|| match points.last() {
            Some(point) => self.context(point.scope).err().unwrap_or(Cause::NoRecord),
            None => host.err().unwrap_or(Cause::NoLocation),
        })
    }

    /// `pooled` is how often all copies of the branch went the way that was believed the likelier.
    fn explain(&self, branch: &Branch, actual: f64, pooled: Option<f64>) -> Finding {
        let error = (branch.believed - actual).abs();
        let is_chance = |runs: f64| {
            let middle = (branch.believed + actual) / 2.0;
            error <= DEVIATIONS * (middle * (1.0 - middle) / runs).sqrt()
        };
        let odds = self.odds_in_profile(branch, actual, error);
        let in_profile = odds.ok().filter(|&(_, all)| all > 0.0).map(|(first, all)| first / all);
        let likelier = branch.believed.max(1.0 - branch.believed);
        let cause = match odds {
            _ if is_chance(branch.runs) => Cause::RecordingNoise,
            Err(cause @ (Cause::NoDebugInfo | Cause::NoProfile | Cause::OtherChecksum)) => cause,
            _ if !branch.is_guess() && pooled.is_some_and(|it| (it - likelier).abs() < error / 2.0) => {
                Cause::CopiesDiffer
            }
            Err(cause) => cause,
            Ok((_, all)) if all >= FEW_COUNTS && in_profile.is_some_and(|it| (it - actual).abs() < error / 2.0) => {
                if branch.is_guess() {
                    Cause::WeightsLost
                } else {
                    Cause::NotFollowed
                }
            }
            Ok((_, all)) if all > 0.0 && (all < FEW_COUNTS || is_chance(all)) => Cause::TooFewSamples,
            // The profile has the branch as never run, which is chance only if the recording nearly agrees.
            Ok((_, all)) if all == 0.0 && branch.runs < FEW_COUNTS => Cause::TooFewSamples,
            Ok(_) => Cause::RecordDisagrees,
        };
        Finding { cause, in_profile }
    }

    /// The profile's counts for the first successor, and for both.
    fn odds_in_profile(&self, branch: &Branch, actual: f64, error: f64) -> Result<(f64, f64), Cause> {
        if self.points.points.is_empty() {
            return Err(Cause::NoDebugInfo);
        }
        let [own, first, second] =
            [branch.block, branch.successors[0], branch.successors[1]].map(|it| self.marks_in(it));
        let nearest = [own.last(), first.first(), second.first()].into_iter().flatten().map(|point| point.scope);
        let innermost = own.last().map(|point| point.scope);
        let common = nearest.reduce(|a, b| self.common_scope(a, b));

        let odds_in = |scope: u32| {
            let context = self.context(scope)?;
            let count = |points: &[CodeMark], rivals: &[CodeMark], share: f64| {
                // Both successors may have a copy of what follows them.
                let copied: HashSet<_> = rivals.iter().filter_map(|point| self.location_in(scope, point)).collect();
                // A location that also runs elsewhere may do so too seldom to explain the error.
                let limit = branch.runs * (share + error / 4.0);
                let located = points.iter().filter_map(|point| Some((self.location_in(scope, point)?, point)));
                let mut fitting =
                    located.filter(|&(at, _)| self.hottest[&(scope, at)] <= limit && !copied.contains(&at)).peekable();
                fitting.peek().ok_or(if points.is_empty() { Cause::NoLocation } else { Cause::SharedLocation })?;
                let count = |(at, point): (Location, &CodeMark)| {
                    Some(self.lookup.count(context, at)? / f64::from(point.duplication_factor.max(1)))
                };
                fitting.filter_map(count).reduce(f64::max).ok_or(Cause::NoRecord)
            };
            match (count(own, &[], 1.0), count(first, second, actual), count(second, first, 1.0 - actual)) {
                (_, Ok(first), Ok(second)) => Ok((first, first + second)),
                (Ok(all), Ok(first), _) => Ok((first.min(all), all)),
                (Ok(all), _, Ok(second)) => Ok(((all - second).max(0.0), all)),
                (own, first, second) => {
                    Err([own, first, second].into_iter().filter_map(Result::err).min().unwrap_or(Cause::NoRecord))
                }
            }
        };
        // A successor may lie past the end of the inlined function that has the branch.
        match innermost.map(odds_in) {
            Some(Err(Cause::SharedLocation | Cause::NoLocation)) | None => odds_in(common.unwrap_or(0)),
            Some(result) => result,
        }
    }

    fn parent(&self, scope: u32) -> Option<u32> {
        self.points.scopes[scope as usize].parent
    }

    fn common_scope(&self, mut a: u32, mut b: u32) -> u32 {
        while a != b {
            let deeper = if self.depths[a as usize] >= self.depths[b as usize] { &mut a } else { &mut b };
            let Some(parent) = self.parent(*deeper) else { break };
            *deeper = parent;
        }
        a
    }

    /// The location of `point` if it is in `scope`, or else that of the call in `scope` that it was inlined at.
    fn location_in(&self, scope: u32, point: &CodeMark) -> Option<Location> {
        let caller =
            |&(inner, _): &(u32, Location)| Some((self.parent(inner)?, self.points.scopes[inner as usize].site));
        let mut outwards = successors(Some((point.scope, point.location)), caller);
        let (_, location) = outwards.find(|&(outer, _)| outer == scope)?;
        // A call's probe is not that of its block.
        (point.scope == scope || self.points.scopes[scope as usize].checksum == 0).then_some(location)
    }
}
