//! How often each block of a binary ran, by a recording or by a profile.

use anyhow::{Result, anyhow, bail};

use crate::binary::{Binary, CodeAddress};
use crate::collections::Groups;
use crate::context::{self, Bound, Bounds, Input};
use crate::counts::Edge;
use crate::flow::graph::{Block, Graph, Graphs};
use crate::job::{self, Job};
use crate::profile::{Profile, ProfileFile};
use crate::storage::Storage;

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
        marks: Vec<Bound>,
        described: Vec<CodeAddress>,
    },
}

impl<'b, 'a> Heat<'b, 'a> {
    /// Makes a `report` on the one binary of `job`, by its sample profile or else by its recordings.
    pub fn with<T>(job: &Job, report: impl FnOnce(&Heat<'_, '_>) -> Result<T>) -> Result<T> {
        let [binary] = &job.binaries[..] else { bail!("execution counts are of one binary; give --binary once") };
        let storage = Storage::default();
        let result = if let Some(path) = &job.sample_profile {
            let profile = ProfileFile::read(path)?.profile;
            let opened = Binary::open(&storage, binary, &job.debug, job.is_kernel)?;
            report(&Heat::of_profile(&opened, &profile).map_err(|error| {
                let (path, binary) = (path.display(), binary.display());
                anyhow!(
                    "cannot lay {path} over {binary}: {error:#}; give the binary that was profiled, with its debug info"
                )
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
    fn of_profile(binary: &'b Binary<'a>, profile: &Profile) -> Result<Self> {
        let Bounds { functions, described, marks } = context::bounds_in_code(binary, profile)?;
        Ok(Self::new(binary, functions, Source::Profile { marks, described }))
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
            Source::Profile { marks, .. } => lowest_bounds(marks, &graph),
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

/// A block without a record of its own ran no more often than the blocks that lead to it.
fn lowest_bounds(bounds: &[Bound], graph: &Graph) -> Vec<BlockCount> {
    let bounds_in = |block: &Block| {
        let (rest, end) = (&bounds[bounds.partition_point(|bound| bound.address < block.first)..], block.end);
        rest.iter().take_while(move |bound| bound.address < end)
    };
    let lowest = |block| bounds_in(block).map(|bound| bound.count).min().unwrap_or(u64::MAX);
    let mut limits: Vec<_> = graph.blocks.iter().map(lowest).collect();
    let predecessors = Groups::collect(limits.len(), graph.arcs.iter().map(|arc| (arc.to as usize, arc.from)));
    let count_of = |(number, block): (usize, &Block)| {
        if bounds_in(block).any(|bound| !bound.is_shared) {
            return BlockCount::Known(limits[number]);
        }
        if number > 0 {
            let inflow =
                predecessors.get(number).iter().map(|&from| limits[from as usize]).fold(0, u64::saturating_add);
            limits[number] = limits[number].min(inflow);
        }
        match limits[number] {
            0 => BlockCount::Known(0),
            u64::MAX => BlockCount::Unknown,
            limit => BlockCount::AtMost(limit),
        }
    };
    graph.blocks.iter().enumerate().map(count_of).collect()
}
