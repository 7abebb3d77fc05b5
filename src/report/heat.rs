//! How often each block of a binary ran, by a recording or by a profile.

use anyhow::{Result, anyhow, bail, ensure};
use foldhash::HashMap;

use crate::binary::{Binary, Code, CodeAddress};
use crate::cfg::{Block, Graph, Graphs};
use crate::collections::Groups;
use crate::context::{self, Bound, Bounds};
use crate::error::{JobError, ReportError};
use crate::job::{self, Job};
use crate::machine::{Count, FunctionProfile, MachineProfile};
use crate::matching::{self, Resemblance};
use crate::profile::ProfileFile;
use crate::storage::Storage;

/// Sampling gives blocks that ran equally often counts that differ by this much.
const MIN_SHARE_OF_RECORD: f64 = 0.75;

/// The counts that `graph` and `outline` show. Both take either recordings or a sample profile.
pub struct Heat<'b, 'a> {
    pub(super) binary: &'b Binary<'a>,
    pub(super) graphs: &'b Graphs<'b, 'a>,
    source: Source<'b, 'a>,
}

enum Source<'b, 'a> {
    Recordings(&'b MachineProfile<'b, 'a>),
    Profile(ProfileBounds),
}

/// What the records of a sample profile say about the machine code.
struct ProfileBounds {
    /// The start of each piece of code that has samples, after the entry of its function. The pairs are sorted.
    sampled: Vec<(CodeAddress, CodeAddress)>,
    points: Vec<Bound>,
    /// The sorted starts of the functions that would be in the profile if they had run.
    described: Vec<CodeAddress>,
}

impl Heat<'_, '_> {
    /// Makes a `report` on the one binary of `job`, by its sample profile or else by its recordings.
    pub fn with<T>(job: &Job, report: impl FnOnce(&Heat<'_, '_>) -> Result<T>) -> Result<T> {
        let [binary] = &job.binaries[..] else {
            bail!(JobError::NeedsOneBinary { result: "a report on execution counts" })
        };
        let Some(path) = &job.sample_profile else {
            return job::with_machine_profile(job, |machine| {
                report(&Heat { binary: machine.binary, graphs: &machine.graphs, source: Source::Recordings(machine) })
            });
        };
        let (storage, file) = (Storage::default(), ProfileFile::read(path)?);
        let opened = Binary::open(&storage, binary, &job.debug, job.is_kernel)?;
        let graphs = Graphs::new(&opened);
        let bounds = ProfileBounds::new(&opened, &graphs, &file).map_err(|error| {
            anyhow!(ReportError::ProfileOfOtherBinary {
                profile: path.into(),
                binary: binary.into(),
                detail: format!("{error:#}")
            })
        })?;
        let result = report(&Heat { binary: &opened, graphs: &graphs, source: Source::Profile(bounds) });
        storage.require_unchanged().and(result)
    }

    /// The graph and counts of the function at `entry`. They are all 0 if it has no samples.
    pub(super) fn function(&self, entry: CodeAddress) -> FunctionProfile {
        match &self.source {
            Source::Recordings(machine) => machine.function(entry),
            Source::Profile(bounds) => bounds.function(&self.binary.code, self.graphs, entry),
        }
    }
}

impl ProfileBounds {
    /// Fails if the profile is not of this binary.
    fn new(binary: &Binary<'_>, graphs: &Graphs<'_, '_>, file: &ProfileFile) -> Result<Self> {
        let is_cut = file.uncut_summary().is_some();
        let Bounds { functions, mut described, points } = context::bounds_in_code(binary, &file.profile, is_cut)?;
        ensure!(file.profile.has_counts(), "the profile has no counts");
        ensure!(
            matching::resemblance(&file.profile, binary)? == Resemblance::SameVersion,
            "the binary's debug info and probes describe less than half of the profile's counts"
        );
        if is_cut || file.partial {
            described.retain(|start| functions.binary_search(start).is_ok());
        }
        let mut sampled: Vec<_> = functions.into_iter().filter_map(|it| Some((graphs.function_at(it)?, it))).collect();
        sampled.sort_unstable();
        Ok(Self { sampled, points, described })
    }

    fn function(&self, code: &Code<'_>, graphs: &Graphs<'_, '_>, entry: CodeAddress) -> FunctionProfile {
        let rest = self.sampled[self.sampled.partition_point(|it| it.0 < entry)..].iter();
        let sampled: Vec<_> = rest.take_while(|it| it.0 == entry).map(|it| it.1).collect();
        let graph = graphs.build(entry, &sampled);
        if self.described.binary_search(&entry).is_err() {
            FunctionProfile::uniform(code, graph, Count::Unknown)
        } else if sampled.is_empty() {
            FunctionProfile::uniform(code, graph, Count::Known(0))
        } else {
            let blocks = lowest_bounds(&self.points, &graph);
            FunctionProfile::from_blocks(code, graph, blocks)
        }
    }
}

/// A block ran no more often than its lowest record says, nor than the blocks that lead to it.
fn lowest_bounds(bounds: &[Bound], graph: &Graph) -> Vec<Count> {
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
        u64::MAX => Count::Unknown,
        _ if is_known || limit == 0 => Count::Known(limit),
        _ => Count::AtMost(limit),
    };
    known(&limits).into_iter().zip(&limits).map(count).collect()
}
