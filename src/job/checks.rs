//! The conditions under which a profile would be empty or misleading.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use foldhash::HashSet;

use super::{BinaryReport, Job, Report};
use crate::binary::{Binary, DebugOptions, Detail};
use crate::context::{CompilerFamily, Coverage, Gap, Instance};
use crate::counts::{self, RawCounts, SampleStats, SkipReason};
use crate::error::{CountsError, JobError, Whereabouts};
use crate::guid::Guid;
use crate::profile::{Losses, Profile};
use crate::recording::{self, ObjectOrigin};
use crate::storage::Storage;

/// A binary that has the functions behind less of a profile's counts is another program.
const MIN_SIZED_SHARE: f64 = 0.05;
/// Of the recorded programs, in a message.
const MAX_LISTED: usize = 3;
/// Of a binary that is only looked at.
const TRIED_FUNCTIONS: usize = 16;
/// A missing debug file that covers this share of the executed code is an error; a smaller gap is only reported.
const HOT_SHARE: f64 = 0.01;

pub(super) fn require_consistent_inputs(job: &Job) -> Result<()> {
    ensure!(!job.binaries.is_empty(), JobError::NoBinary);
    let has_samples = !job.recordings.is_empty() || !job.partial_counts.is_empty();
    let profiles = usize::from(job.unsymbolized_profile.is_some()) + usize::from(job.sample_profile.is_some());
    ensure!(has_samples || profiles > 0, JobError::NoInput);
    ensure!(usize::from(has_samples) + profiles == 1, JobError::ProfileAmongInputs);
    ensure!(
        job.context.compiler_family == CompilerFamily::Llvm
            || (job.sample_profile.is_none() && job.data_access_trace.is_none()),
        JobError::InputNotForGcc
    );
    ensure!(!job.recordings.is_empty() || job.event.is_none(), JobError::EventWithoutRecordings);
    ensure!(
        !job.recordings.is_empty()
            || job.partial_counts.is_empty()
            || job.data_access_trace.is_some()
            || job.pid.is_none(),
        JobError::ProcessOfSavedCounts
    );
    ensure!(job.script_build_id.is_none() || job.binaries.len() == 1, JobError::BuildIdForSeveralBinaries);
    ensure!(job.input_paths().filter(|&path| path == "-").count() <= 1, JobError::StandardInputTwice);
    let is_for_one = profiles > 0 || job.debug.debug_binary.is_some() || job.debug.dwp.is_some();
    ensure!(job.binaries.len() == 1 || !is_for_one, JobError::FileForSeveralBinaries);
    Ok(())
}

pub(super) fn require_distinct(binaries: &[Binary<'_>]) -> Result<()> {
    for (index, binary) in binaries.iter().enumerate() {
        let is_same = |other: &&Binary<'_>| match (binary.build_id, other.build_id) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => binary.path().canonicalize().ok() == other.path().canonicalize().ok(),
        };
        if let Some(other) = binaries[..index].iter().find(is_same) {
            bail!(JobError::RepeatedBinary { first: other.path().into(), second: binary.path().into() });
        }
    }
    Ok(())
}

/// Fails if no binary has samples, or if one was given in place of the build that was recorded.
pub(super) fn require_samples(job: &Job, report: &Report) -> Result<()> {
    let binaries = &report.binaries;
    let is_wrong_build = |binary: &&BinaryReport| {
        // In a file that was found to be the binary, a misfit is noise.
        let has_other_code = binary.samples.unused(SkipReason::CodeMismatch) > 0 && binary.samples.loads.is_empty();
        !report.missing_builds(binary).is_empty() || (has_other_code && !report.has_other_build(binary))
    };
    let binary = match binaries.iter().filter(|binary| binary.is_skipped).find(is_wrong_build) {
        Some(binary) => binary,
        None if binaries.iter().all(|binary| binary.is_skipped) => &binaries[0],
        None => return Ok(()),
    };
    let (path, stats) = (binary.path.clone(), &binary.samples);
    let mut paths = job
        .recordings
        .iter()
        .map(|source| source.path())
        .chain(job.partial_counts.iter().chain(&job.unsymbolized_profile).map(AsRef::as_ref));
    let inputs = match (paths.next(), paths.count()) {
        (Some(first), 0) => recording::name_of(first).into_owned(),
        (_, others) => format!("the {} inputs", others + 1),
    };
    let recorded_ids: Vec<_> = report.missing_builds(binary).into_iter().map(String::from).collect();
    bail!(if !recorded_ids.is_empty() {
        let build_id = binary.build_id.clone().unwrap_or_default();
        JobError::OtherBuildId { inputs, binary: path, build_id, recorded_ids }
    } else if stats.unused(SkipReason::CodeMismatch) > 0 {
        JobError::OtherCode { inputs, binary: path }
    } else {
        let instead = whereabouts(job, stats);
        JobError::NoSamples { inputs, binary: path, has_other_binaries: binaries.len() > 1, instead }
    })
}

/// Tells where the samples went, for a binary that got none.
fn whereabouts(job: &Job, stats: &SampleStats) -> Whereabouts {
    let mut objects: Vec<_> = stats.other_objects.iter().collect();
    objects.sort_by_key(|&(path, &samples)| Reverse(recording::prominence(path.as_bytes(), samples)));
    let objects = objects.into_iter().map(|(path, _)| path.as_str());
    let is_program =
        |path: &&str| matches!(ObjectOrigin::of(path), ObjectOrigin::File | ObjectOrigin::CompressedModule);
    match (objects.clone().next(), job.pid) {
        _ if job.unsymbolized_profile.is_some() => Whereabouts::OutsideUnsymbolizedProfile,
        _ if stats.read == 0 => Whereabouts::NoneRecorded,
        (None, Some(pid)) => Whereabouts::OtherProcesses { pid },
        (None, None) => Whereabouts::Unknown,
        (Some(SampleStats::UNMAPPED), Some(pid)) => Whereabouts::UnmappedInProcess { pid },
        (Some(SampleStats::UNMAPPED), None) => Whereabouts::Unmapped,
        (Some(object), _) if stats.matched_by_name && is_program(&object) => Whereabouts::OtherNames {
            programs: objects.filter(is_program).take(MAX_LISTED).map(String::from).collect(),
        },
        (Some(object), _) if ObjectOrigin::of(object) == ObjectOrigin::Memory => {
            Whereabouts::OutsideFiles { object: object.into() }
        }
        (Some(object), _) => Whereabouts::OtherFile { object: object.into() },
    }
}

/// For the counts of the unsymbolized profile at `path`, which does not say what binary it is of.
pub(super) fn require_fit(binary: &Binary<'_>, path: &Path, part: &RawCounts) -> Result<()> {
    ensure!(
        counts::counts_match_code(binary, std::slice::from_ref(part)),
        CountsError::UnsymbolizedOfOtherCode { path: path.into(), binary: binary.path().into() }
    );
    Ok(())
}

/// Calls and frames are told by where functions start, so stacks counted without symbols would come out differently.
pub(super) fn require_symbols(binary: &Binary<'_>) -> Result<()> {
    ensure!(binary.has_symbol_table(), JobError::NoSymbolsForStacks { binary: binary.path().into() });
    Ok(())
}

/// For the profile at `path`, whose functions are to be measured in `binary`.
pub(super) fn require_sizes(binary: &Binary<'_>, path: &Path, profile: &Profile, sizes: &[Instance]) -> Result<()> {
    let sized: HashSet<_> = sizes.iter().map(|instance| instance.function).collect();
    let (guids, main) = (profile.names.guids(), Guid::of(b"main"));
    let (mut all, mut known) = (0.0, 0.0);
    for node in profile.shape.nodes() {
        let function = guids[profile.shape.label(node).name.index()];
        // Unrelated programs have a `main` too.
        if let Some(body) = profile.body(node).filter(|_| function != main) {
            all += body.header.total as f64;
            known += if sized.contains(&function) { body.header.total as f64 } else { 0.0 };
        }
    }
    ensure!(
        known >= MIN_SIZED_SHARE * all,
        JobError::SizesUnknown { binary: binary.path().into(), profile: path.into() }
    );
    Ok(())
}

impl Job {
    /// Whether the file at `path` is a binary with probes or debug info, going by a few of its functions.
    pub fn can_profile(&self, path: &Path) -> bool {
        let storage = Storage::default();
        let debug = DebugOptions { directories: self.debug.directories.clone(), ..DebugOptions::default() };
        let Ok(binary) = Binary::open(&storage, path, &debug, false) else { return false };
        let starts = binary.code.span_starts();
        let some: Vec<_> = starts.iter().copied().step_by(starts.len() / TRIED_FUNCTIONS + 1).collect();
        binary.probe_section().is_ok_and(|section| section.is_some())
            || binary.functions_at(&some, Detail::Ranges).is_ok_and(|found| !found.functions.is_empty())
    }
}

pub(super) fn require_debug_info(binary: &Binary<'_>, coverage: &Coverage) -> Result<()> {
    let missing = coverage.gaps.iter().filter_map(|(gap, share)| match gap {
        Gap::MissingFile(path) => Some((path, share)),
        Gap::Symbol(_) => None,
    });
    let share: f64 = missing.clone().map(|(_, share)| share).sum();
    if share >= HOT_SHARE {
        let files = missing.map(|(path, _)| path.into()).collect();
        bail!(JobError::SplitDebugInfoMissing { binary: binary.path().into(), share, files });
    }
    if !coverage.is_usable() {
        binary.require_debug_info_after_bolt()?;
    }
    ensure!(
        coverage.is_usable(),
        JobError::NoDebugInfo { binary: binary.path().into(), compilers: binary.signed_compilers() }
    );
    Ok(())
}

pub(super) fn require_counts(binary: &Binary<'_>, profile: &Profile, losses: &Losses) -> Result<()> {
    ensure!(
        profile.has_counts(),
        JobError::EmptyProfile { binary: binary.path().into(), was_trimmed: losses.trimmed_functions > 0 }
    );
    Ok(())
}
