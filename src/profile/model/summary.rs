//! How a profile's counts are distributed: what is hot, what is cold, and whether there are enough samples.

use rayon::prelude::*;

use crate::collections::{NodeId, add_saturating, sum_by_key};
use crate::profile::{NodeCounts, Profile, TreeKind};

/// Shares of all counts are given in millionths.
const WHOLE: u32 = 1_000_000;
const CUTOFFS: [u32; 16] = [
    10_000, 100_000, 200_000, 300_000, 400_000, 500_000, 600_000, 700_000, 800_000, 900_000, 950_000, 990_000, 999_000,
    999_900, 999_990, 999_999,
];
const TOP_CUTOFF: u32 = 100_000;

/// By default, the share of all counts, in millionths, that must be in dense functions.
pub const DENSITY_CUTOFF: u32 = 990_000;
/// By default, the least mean count of a record in a dense function.
pub const MIN_DENSITY: f64 = 50.0;

/// How [`Thresholds`] are found.
#[derive(Clone, Copy, Debug)]
pub struct ThresholdOptions {
    /// The share of all counts, in millionths, that hot records hold.
    pub hot_cutoff: u32,
    /// The share that all but cold records hold.
    pub cold_cutoff: u32,
    /// Overrides `hot_cutoff`.
    pub hot_count: Option<u64>,
    /// Overrides `cold_cutoff`.
    pub cold_count: Option<u64>,
}

impl Default for ThresholdOptions {
    fn default() -> Self {
        Self { hot_cutoff: 990_000, cold_cutoff: 999_999, hot_count: None, cold_count: None }
    }
}

/// What is hot and what is cold in one profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Thresholds {
    /// The least count that is hot.
    pub hot: u64,
    /// The greatest count that is cold.
    pub cold: u64,
    /// The least count among the hottest records that hold a tenth of all counts.
    pub top: u64,
    /// The sum of all records.
    pub sum: u64,
}

impl Thresholds {
    /// The contexts of one function count as one profile.
    pub fn of(profile: &Profile, options: &ThresholdOptions) -> Self {
        Self::from_summary(&Summary::of(profile, false), options)
    }

    /// For a profile whose records have these counts.
    pub(in crate::profile) fn of_counts(counts: Vec<u64>) -> Self {
        Self::from_summary(&Summary::of_counts(counts, &[]), &ThresholdOptions::default())
    }

    pub(crate) fn from_summary(summary: &Summary, options: &ThresholdOptions) -> Self {
        Self {
            hot: options.hot_count.unwrap_or_else(|| summary.count_at(options.hot_cutoff)),
            cold: options.cold_count.unwrap_or_else(|| summary.count_at(options.cold_cutoff)),
            top: summary.count_at(TOP_CUTOFF),
            sum: summary.sum,
        }
    }
}

/// The statistics at the start of a binary profile. Zeros that are not spelled out are missing from `records`.
#[derive(Clone, Copy, Debug)]
#[expect(unnameable_types, reason = "callers only hand it from a file to the options for writing")]
pub struct Summary {
    pub(in crate::profile) sum: u64,
    pub(in crate::profile) max_count: u64,
    pub(in crate::profile) max_head: u64,
    pub(in crate::profile) records: u64,
    pub(in crate::profile) functions: u64,
    pub(in crate::profile) percentiles: [Percentile; CUTOFFS.len()],
}

/// The hottest records that together hold `cutoff` millionths of all counts.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::profile) struct Percentile {
    pub cutoff: u32,
    pub min_count: u64,
    pub records: u64,
}

impl Summary {
    pub(in crate::profile) fn of(profile: &Profile, per_context: bool) -> Self {
        let (counts, heads) = match profile.tree_kind {
            TreeKind::Contexts if !per_context => counts_by_function(profile),
            _ => counts_by_node(profile),
        };
        Self::of_counts(counts, &heads)
    }

    fn of_counts(mut counts: Vec<u64>, heads: &[u64]) -> Self {
        let records = counts.len() as u64;
        counts.retain(|&count| count > 0);
        counts.par_sort_unstable_by(|a, b| b.cmp(a));
        let sum: u128 = counts.iter().map(|&count| u128::from(count)).sum();

        let mut runs = counts.chunk_by(|a, b| a == b);
        let (mut taken_sum, mut taken, mut min_count) = (0, 0, 0);
        let percentiles = CUTOFFS.map(|cutoff| {
            let wanted = sum * u128::from(cutoff) / u128::from(WHOLE);
            while taken_sum < wanted
                && let Some(run) = runs.next()
            {
                min_count = run[0];
                taken += run.len() as u64;
                taken_sum += u128::from(min_count) * run.len() as u128;
            }
            Percentile { cutoff, min_count, records: taken }
        });
        Self {
            sum: u64::try_from(sum).unwrap_or(u64::MAX),
            max_count: counts.first().copied().unwrap_or(0),
            max_head: heads.iter().copied().max().unwrap_or(0),
            records,
            functions: heads.len() as u64,
            percentiles,
        }
    }

    /// As the binary formats list them.
    pub(in crate::profile) fn numbers(self) -> impl Iterator<Item = u64> {
        let start = [self.sum, self.max_count, self.max_head, self.records, self.functions, CUTOFFS.len() as u64];
        let rest = self.percentiles.into_iter().flat_map(|entry| [entry.cutoff.into(), entry.min_count, entry.records]);
        start.into_iter().chain(rest)
    }

    /// What the compiler uses by default, for a file with few bytes to spare.
    pub(in crate::profile) fn brief(&self) -> [u64; 6] {
        let ThresholdOptions { hot_cutoff, cold_cutoff, .. } = ThresholdOptions::default();
        let hot = self.percentiles[CUTOFFS.partition_point(|&cutoff| cutoff < hot_cutoff)];
        [self.sum, self.max_count, self.records, hot.min_count, hot.records, self.count_at(cold_cutoff)]
    }

    pub(in crate::profile) fn from_brief([sum, max_count, records, hot, hot_records, cold]: [u64; 6]) -> Self {
        let percentiles = CUTOFFS.map(|cutoff| match cutoff <= ThresholdOptions::default().hot_cutoff {
            true => Percentile { cutoff, min_count: hot, records: hot_records },
            false => Percentile { cutoff, min_count: cold, records },
        });
        // Writers lower the number of functions to the profile's own.
        Self { sum, max_count, max_head: 0, records, functions: u64::MAX, percentiles }
    }

    /// The reverse of [`Self::numbers`]. Another writer may have chosen other cutoffs.
    pub(in crate::profile) fn read<E>(mut number: impl FnMut() -> Result<u64, E>) -> Result<Self, E> {
        let (sum, max_count, max_head, records, functions) = (number()?, number()?, number()?, number()?, number()?);
        let mut percentiles = CUTOFFS.map(|cutoff| Percentile { cutoff, ..Percentile::default() });
        let mut reached = 0;
        for _ in 0..number()? {
            let (cutoff, min_count, records) = (number()?, number()?, number()?);
            percentiles[reached..].iter_mut().for_each(|entry| *entry = Percentile { min_count, records, ..*entry });
            reached = reached.max(CUTOFFS.partition_point(|&ours| u64::from(ours) <= cutoff));
        }
        Ok(Self { sum, max_count, max_head, records, functions, percentiles })
    }

    fn count_at(&self, cutoff: u32) -> u64 {
        if cutoff == 0 {
            return u64::MAX;
        }
        let position = CUTOFFS.partition_point(|&known| known < cutoff);
        self.percentiles[position.min(CUTOFFS.len() - 1)].min_count
    }
}

/// The count of each record and the head of each function, summed over contexts.
fn counts_by_function(profile: &Profile) -> (Vec<u64>, Vec<u64>) {
    let sums = sum_by_key(profile.shape.par_nodes(), |node, add| {
        let Some(body) = profile.body(node) else { return };
        let name = profile.shape.label(node).name;
        add((name, None), body.header.head);
        body.records().for_each(|record| add((name, Some(record.location)), record.count));
    });
    let (mut counts, mut heads) = (Vec::with_capacity(sums.len()), Vec::new());
    for ((_, location), sum) in sums {
        if location.is_some() { &mut counts } else { &mut heads }.push(sum);
    }
    (counts, heads)
}

/// The count of each record and the head of each top-level profile.
fn counts_by_node(profile: &Profile) -> (Vec<u64>, Vec<u64>) {
    let (mut counts, mut heads) = (Vec::new(), Vec::new());
    let copies = profile.copies();
    for node in profile.shape.nodes().filter(|node| !copies[node.index()]) {
        let Some(body) = profile.body(node) else { continue };
        if profile.tree_kind == TreeKind::Contexts || profile.shape.parent(node) == NodeId::ROOT {
            heads.push(body.header.head);
        }
        counts.extend(body.records().map(|record| record.count));
    }
    (counts, heads)
}

/// The least mean count per record among the densest functions that hold `cutoff` millionths of all counts.
///
/// `profile` must be [finished](crate::profile::finish). The result is 0 if it has no counts.
pub fn density(profile: &Profile, cutoff: u32) -> f64 {
    densities(profile, cutoff).last().map_or(0.0, |&(_, density)| density)
}

/// The functions that [`density`] covers, each with its own, densest first.
///
/// A function's mean is over all the records that the compiler will see in it, those of copies too. Otherwise a caller
/// would seem thin just because its hot calls were copied and not moved. Its share is of the counts, which omit copies.
pub fn densities(profile: &Profile, cutoff: u32) -> Vec<(NodeId, f64)> {
    let counts = NodeCounts::of(profile);
    let (mut functions, mut records) = (Vec::new(), vec![0; profile.shape.node_count()]);
    for node in profile.shape.nodes().rev() {
        let Some(body) = profile.body(node) else { continue };
        let (at, parent) = (node.index(), profile.shape.parent(node));
        records[at] += body.records().count();
        if profile.tree_kind == TreeKind::Nested && parent != NodeId::ROOT {
            records[parent.index()] += records[at];
        } else if counts.inclusive[at] > 0 {
            functions.push((counts.with_copies[at] as f64 / records[at] as f64, counts.inclusive[at], node));
        }
    }
    functions.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));

    // Single precision, as in llvm-profgen, so that both stop at the same function.
    let all = functions.iter().fold(0u64, |all, function| all.saturating_add(function.1));
    let wanted = all as f32 * cutoff as f32 / WHOLE as f32;
    let (mut taken, mut covered) = (0u64, Vec::new());
    for (density, sum, node) in functions {
        if taken as f32 >= wanted {
            break;
        }
        add_saturating(&mut taken, sum);
        covered.push((node, density));
    }
    covered
}
