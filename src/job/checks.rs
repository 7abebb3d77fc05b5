//! Refuses a job whose profile would be empty or misleading.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::inputs::Addresses;
use super::{BinaryReport, Job, Report};
use crate::binary::{Binary, DebugOptions, Detail};
use crate::context::{Coverage, Gap};
use crate::counts::{self, RawCounts, SampleStats, SkipReason};
use crate::error::{CountsError, JobError, Whereabouts};
use crate::matching::{self, Resemblance};
use crate::profile::{Losses, Profile};
use crate::recording::{self, ObjectOrigin};
use crate::storage::Storage;

/// How many of the recorded programs an error names.
const MAX_LISTED: usize = 3;
/// How many functions [`Job::can_profile`] looks at.
const TRIED_FUNCTIONS: usize = 16;
/// A missing debug file that covers this share of the executed code is an error; a smaller gap is only reported.
const HOT_SHARE: f64 = 0.01;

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
pub(super) fn require_samples(addresses: Addresses<'_>, pid: Option<u32>, report: &Report) -> Result<()> {
    let binaries = &report.binaries;
    let is_wrong_build = |binary: &&BinaryReport| {
        // If a recorded file was identified as this binary, samples that do not match its code are only noise.
        let has_other_code = binary.samples.unused(SkipReason::CodeMismatch) > 0 && binary.samples.loads.is_empty();
        !report.missing_builds(binary).is_empty() || (has_other_code && !report.has_other_build(binary))
    };
    let binary = match binaries.iter().filter(|binary| binary.is_skipped).find(is_wrong_build) {
        Some(binary) => binary,
        None if binaries.iter().all(|binary| binary.is_skipped) => &binaries[0],
        None => return Ok(()),
    };
    let (path, stats) = (binary.path.clone(), &binary.samples);
    let inputs = addresses.name();
    let recorded_ids: Vec<_> = report.missing_builds(binary).into_iter().map(String::from).collect();
    bail!(if !recorded_ids.is_empty() {
        let build_id = binary.build_id.clone().unwrap_or_default();
        JobError::OtherBuildId { inputs, binary: path, build_id, recorded_ids }
    } else if stats.unused(SkipReason::CodeMismatch) > 0 {
        JobError::OtherCode { inputs, binary: path }
    } else {
        let instead = whereabouts(addresses, pid, stats);
        JobError::NoSamples { inputs, binary: path, has_other_binaries: binaries.len() > 1, instead }
    })
}

/// Tells where the samples went, for a binary that got none.
fn whereabouts(addresses: Addresses<'_>, pid: Option<u32>, stats: &SampleStats) -> Whereabouts {
    let mut objects: Vec<_> = stats.other_objects.iter().collect();
    objects.sort_by_key(|&(path, &samples)| Reverse(recording::prominence(path.as_bytes(), samples)));
    let objects = objects.into_iter().map(|(path, _)| path.as_str());
    let is_program =
        |path: &&str| matches!(ObjectOrigin::of(path), ObjectOrigin::File | ObjectOrigin::CompressedModule);
    match (objects.clone().next(), pid) {
        _ if matches!(addresses, Addresses::Unsymbolized(_)) => Whereabouts::OutsideUnsymbolizedProfile,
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

/// An unsymbolized profile does not name its binary, so its addresses are checked against the code.
pub(super) fn require_matching_code(binary: &Binary<'_>, path: &Path, part: &RawCounts) -> Result<()> {
    ensure!(
        counts::counts_match_code(binary, std::slice::from_ref(part)),
        CountsError::UnsymbolizedOfOtherCode { path: path.into(), binary: binary.path().into() }
    );
    Ok(())
}

/// Calls and frames are recognized by where functions start, so stacks counted without symbols would come out differently.
pub(super) fn require_symbols(binary: &Binary<'_>) -> Result<()> {
    ensure!(binary.has_symbol_table(), JobError::NoSymbolsForStacks { binary: binary.path().into() });
    Ok(())
}

/// Fails if `binary` gives the sizes of too few of the functions in the profile at `path`.
pub(super) fn require_sizes(binary: &Binary<'_>, path: &Path, profile: &Profile) -> Result<()> {
    ensure!(
        matching::resemblance(profile, binary)? >= Resemblance::OtherVersion,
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
