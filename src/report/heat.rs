//! How often each block of a binary ran, by a recording or by a profile.

use anyhow::{Result, anyhow, bail};
use foldhash::HashMap;

use crate::binary::{Binary, CodeAddress};
use crate::cfg::{Block, Graph, Graphs};
use crate::collections::Groups;
use crate::context::{self, Bound, Bounds, Input};
use crate::counts::Edge;
use crate::error::{JobError, ReportError};
use crate::job::{self, Job};
use crate::profile::ProfileFile;
use crate::storage::Storage;

/// Sampling gives blocks that ran equally often counts that differ by this much.
const MIN_SHARE_OF_RECORD: f64 = 0.75;

pub struct Heat<'b, 'a> {
    pub(super) binary: &'b Binary<'a>,
    pub(super) graphs: Graphs<'b, 'a>,
    /// Sorted: each function with counts, and the addresses in it that are known to have run.
    seen: Vec<(CodeAddress, CodeAddress)>,
    source: Source,
}

#[derive(Clone, Copy)]
pub(super) enum BlockCount {
    Known(u64),
    AtMost(u64),
    Unknown,
}

impl BlockCount {
    pub fn known(self) -> Option<u64> {
        if let Self::Known(count) = self { Some(count) } else { None }
    }

    pub fn at_most(self) -> Option<u64> {
        if let Self::Known(count) | Self::AtMost(count) = self { Some(count) } else { None }
    }
}

enum Source {
    /// From each address up to the next, the count; `None` where it is unknown.
    Counts(Vec<(CodeAddress, Option<u64>)>),
    Profile {
        points: Vec<Bound>,
        /// The sorted starts of the functions that would be in the profile if they had run.
        described: Vec<CodeAddress>,
    },
}

impl<'b, 'a> Heat<'b, 'a> {
    /// Makes a `report` on the one binary of `job`, by its sample profile or else by its recordings.
    pub fn with<T>(job: &Job, report: impl FnOnce(&Heat<'_, '_>) -> Result<T>) -> Result<T> {
        let [binary] = &job.binaries[..] else {
            bail!(JobError::NeedsOneBinary { result: "a report on execution counts" })
        };
        let storage = Storage::default();
        let result = if let Some(path) = &job.sample_profile {
            let file = ProfileFile::read(path)?;
            let opened = Binary::open(&storage, binary, &job.debug, job.is_kernel)?;
            report(&Heat::of_profile(&opened, &file).map_err(|error| {
                anyhow!(ReportError::ProfileOfOtherBinary {
                    profile: path.into(),
                    binary: binary.into(),
                    detail: format!("{error:#}")
                })
            })?)
        } else {
            let (binary, counts) = job::execution_counts(job, &storage)?;
            report(&Heat::of_counts(&binary, &counts))
        };
        storage.require_unchanged().and(result)
    }

    fn of_counts(binary: &'b Binary<'a>, input: &Input<'_>) -> Self {
        let (mut changes, mut ran) = (Vec::new(), Vec::new());
        for (edge, &count) in input.counts.edges.iter().zip(input.counts.flat()) {
            let &Edge::Range { first, last } = edge else { continue };
            changes.extend([(first, 1, i128::from(count)), (CodeAddress(last.0 + 1), -1, -i128::from(count))]);
            ran.extend((count > 0).then_some(first));
        }
        changes.sort_unstable();
        let (mut open, mut sum) = (0, 0);
        let steps = changes.chunk_by(|a, b| a.0 == b.0).map(|changes| {
            changes.iter().for_each(|&(_, ranges, count)| (open, sum) = (open + ranges, sum + count));
            (changes[0].0, (open > 0 || !input.has_unknown_code).then(|| u64::try_from(sum).unwrap_or(u64::MAX)))
        });
        Self::new(binary, ran, Source::Counts(steps.collect()))
    }

    /// Fails if the profile is not of this binary.
    fn of_profile(binary: &'b Binary<'a>, file: &ProfileFile) -> Result<Self> {
        let is_cut = file.uncut_summary().is_some();
        let Bounds { functions, mut described, points } = context::bounds_in_code(binary, &file.profile, is_cut)?;
        if is_cut || file.partial {
            described.retain(|start| functions.binary_search(start).is_ok());
        }
        Ok(Self::new(binary, functions, Source::Profile { points, described }))
    }

    fn new(binary: &'b Binary<'a>, ran: Vec<CodeAddress>, source: Source) -> Self {
        let graphs = Graphs::new(binary);
        let in_function = |address| Some((graphs.function_at(address)?, address));
        let mut seen: Vec<_> = ran.into_iter().filter_map(in_function).collect();
        seen.sort_unstable();
        Self { binary, graphs, seen, source }
    }

    /// The graph of the function at `entry`, and each block's count. A function without samples has 0.
    pub(super) fn blocks(&self, entry: CodeAddress) -> (Graph, Vec<BlockCount>) {
        let rest = self.seen[self.seen.partition_point(|seen| seen.0 < entry)..].iter();
        let seen: Vec<_> = rest.take_while(|seen| seen.0 == entry).map(|seen| seen.1).collect();
        let graph = self.graphs.build(entry, &seen);
        let counts = match &self.source {
            Source::Profile { described, .. } if described.binary_search(&entry).is_err() => {
                vec![BlockCount::Unknown; graph.blocks.len()]
            }
            _ if seen.is_empty() => vec![BlockCount::Known(0); graph.blocks.len()],
            Source::Counts(steps) => graph.blocks.iter().map(|block| highest_step(steps, block)).collect(),
            Source::Profile { points, .. } => lowest_bounds(points, &graph),
        };
        (graph, counts)
    }
}

fn highest_step(steps: &[(CodeAddress, Option<u64>)], block: &Block) -> BlockCount {
    let after = steps.partition_point(|step| step.0 <= block.first);
    // The last step has what holds outside all ranges, and so before the first too.
    let at_start = after.checked_sub(1).map_or(steps.last(), |step| steps.get(step));
    let later = steps[after..].iter().take_while(|step| step.0 < block.end);
    at_start.into_iter().chain(later).filter_map(|step| step.1).max().map_or(BlockCount::Unknown, BlockCount::Known)
}

/// A block ran no more often than its lowest record says, nor than the blocks that lead to it.
fn lowest_bounds(bounds: &[Bound], graph: &Graph) -> Vec<BlockCount> {
    let bounds_in = |number: usize| {
        let Block { first, end, .. } = graph.blocks[number];
        let rest = &bounds[bounds.partition_point(|bound| bound.address < first)..];
        rest.iter().take_while(move |bound| bound.address < end)
    };
    let numbers = 0..graph.blocks.len();
    let lowest = |number| bounds_in(number).map(|bound| bound.count).min().unwrap_or(u64::MAX);
    let mut limits: Vec<_> = numbers.clone().map(lowest).collect();
    // A line's record is the count of its hottest block. That is known only if no other block could be the one.
    let known = |limits: &[u64]| -> Vec<bool> {
        let could_give = |number: usize| {
            let floor = move |bound: &&Bound| limits[number] as f64 >= MIN_SHARE_OF_RECORD * bound.count as f64;
            bounds_in(number).filter(|bound| !bound.is_shared).filter(floor).map(|bound| bound.record)
        };
        let mut givers = HashMap::default();
        for (number, record) in numbers.clone().flat_map(|number| could_give(number).map(move |it| (number, it))) {
            let giver = givers.entry(record).or_insert(Some(number));
            *giver = giver.filter(|&giver| giver == number);
        }
        numbers.clone().map(|number| could_give(number).any(|record| givers[&record].is_some())).collect()
    };
    let predecessors = Groups::collect(limits.len(), graph.arcs.iter().map(|arc| (arc.to as usize, arc.from)));
    let is_known = known(&limits);
    for number in numbers.clone().skip(1).filter(|&number| !is_known[number]) {
        let inflow = predecessors.get(number).iter().map(|&from| limits[from as usize]).fold(0, u64::saturating_add);
        limits[number] = limits[number].min(inflow);
    }
    let count = |(is_known, &limit)| match limit {
        u64::MAX => BlockCount::Unknown,
        _ if is_known || limit == 0 => BlockCount::Known(limit),
        _ => BlockCount::AtMost(limit),
    };
    known(&limits).into_iter().zip(&limits).map(count).collect()
}
