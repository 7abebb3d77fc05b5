//! The conditions under which a profile would be empty or misleading, each with its remedy.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use foldhash::HashSet;

use super::{BinaryReport, Job, Report};
use crate::binary::{Binary, DebugOptions, Detail};
use crate::compiler::Compiler;
use crate::context::{CompilerFamily, Coverage, Gap, Instance};
use crate::counts::{self, RawCounts, SampleStats, SkipReason};
use crate::guid::Guid;
use crate::profile::{Losses, Profile};
use crate::recording;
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
    ensure!(!job.binaries.is_empty(), "no binary is given; name the recorded program with --binary");
    let has_samples = !job.recordings.is_empty() || !job.partial_counts.is_empty();
    let profiles = usize::from(job.unsymbolized_profile.is_some()) + usize::from(job.sample_profile.is_some());
    ensure!(has_samples || profiles > 0, "no input is given; name a recording with --perf");
    ensure!(
        usize::from(has_samples) + profiles == 1,
        "--unsymbolized-profile and --llvm-sample-profile do not add up with other inputs; give one alone"
    );
    ensure!(
        job.context.compiler_family == CompilerFamily::Llvm
            || (job.sample_profile.is_none() && job.data_access_trace.is_none()),
        "--llvm-sample-profile and --data-access-perftrace are for LLVM's formats; with --format=gcc, give recordings alone"
    );
    ensure!(
        !job.recordings.is_empty() || job.event.is_none(),
        "--event chooses among the samples of recordings, and none is given; use it where they are counted"
    );
    ensure!(
        !job.recordings.is_empty()
            || job.partial_counts.is_empty()
            || job.data_access_trace.is_some()
            || job.pid.is_none(),
        "--pid cannot choose among saved counts; use it with --save-counts, where the recordings are read"
    );
    ensure!(
        job.script_build_id.is_none() || job.binaries.len() == 1,
        "--filter-build-id chooses the addresses of one binary; give --binary once"
    );
    ensure!(
        job.input_paths().filter(|&path| path == "-").count() <= 1,
        "standard input can be read only once; give the other inputs as files"
    );
    let is_for_one = profiles > 0 || job.debug.debug_binary.is_some() || job.debug.dwp.is_some();
    ensure!(
        job.binaries.len() == 1 || !is_for_one,
        "--debug-binary, --dwp and profiles as input belong to one binary; give --binary once, or use --debug-dir"
    );
    Ok(())
}

pub(super) fn require_distinct(binaries: &[Binary<'_>]) -> Result<()> {
    for (index, binary) in binaries.iter().enumerate() {
        let is_same = |other: &&Binary<'_>| match (binary.build_id, other.build_id) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => binary.path().canonicalize().ok() == other.path().canonicalize().ok(),
        };
        if let Some(other) = binaries[..index].iter().find(is_same) {
            bail!("{} and {} are the same binary; give it once", other.path().display(), binary.path().display());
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
    let (name, stats) = (binary.path.display(), &binary.samples);
    let mut paths = job
        .recordings
        .iter()
        .map(|source| source.path())
        .chain(job.partial_counts.iter().chain(&job.unsymbolized_profile).map(AsRef::as_ref));
    let inputs = match (paths.next(), paths.count()) {
        (Some(first), 0) => recording::name_of(first).into_owned(),
        (_, others) => format!("the {} inputs", others + 1),
    };
    let theirs = report.missing_builds(binary).join(", ");
    if !theirs.is_empty() {
        bail!(
            "the samples in {inputs} are of another build of {name}: the recorded build id is {theirs}, and this \
             file's is {}; give the binary that was recorded, or record this one",
            binary.build_id.as_deref().unwrap_or_default()
        );
    }
    if stats.unused(SkipReason::CodeMismatch) > 0 {
        bail!(
            "the addresses in {inputs} do not fit the code of {name}, so they are of another build; \
             give the binary that was recorded, or record this one"
        );
    }
    let mut objects: Vec<_> = stats.other_objects.iter().collect();
    objects.sort_by_key(|&(path, &samples)| Reverse(recording::prominence(path.as_bytes(), samples)));
    let programs: Vec<_> = objects
        .iter()
        .map(|(path, _)| path.as_str())
        .filter(|path| path.starts_with('/') && recording::file_to_give(path).is_some())
        .collect();
    let cause = match (objects.first().map(|&(path, &samples)| (path.as_str(), samples)), job.pid) {
        _ if job.unsymbolized_profile.is_some() => {
            "give the binary and the address options that it was made with".to_owned()
        }
        _ if stats.read == 0 => "there are none at all, so record for longer or with a shorter period".to_owned(),
        (None, Some(pid)) => format!("process {pid} has no usable samples, so check --pid"),
        (Some((SampleStats::UNMAPPED, _)), Some(pid)) => {
            format!("no mapping of process {pid} covers their addresses, so check --pid")
        }
        (Some((SampleStats::UNMAPPED, _)), None) => {
            "no mapping covers their addresses, so keep perf's mmap records (for perf script, --show-mmap-events)"
                .to_owned()
        }
        (Some((object, _)), _) if stats.matched_by_name && programs.first() == Some(&object) => format!(
            "without build ids it is matched by file name, and the recorded programs are {}; \
             give one of those, or this binary under its recorded name",
            programs[..programs.len().min(MAX_LISTED)].join(", ")
        ),
        (Some((object, _)), _) => match recording::file_to_give(object) {
            Some(file) => format!("they are in {object}, so give {file} with --binary, or record this program"),
            None => format!("most are in {object}, so record this program"),
        },
        (None, None) => "`profgen inspect` shows what was recorded".to_owned(),
    };
    let others = if binaries.len() > 1 { " or the other binaries" } else { "" };
    bail!("no samples in {inputs} are in {name}{others}; {cause}")
}

/// For the counts of the unsymbolized profile at `path`, which does not say what binary it is of.
pub(super) fn require_fit(binary: &Binary<'_>, path: &Path, part: &RawCounts) -> Result<()> {
    ensure!(
        counts::counts_match_code(binary, std::slice::from_ref(part)),
        "the addresses in {} do not fit the code of {}; give the binary that it was made from, \
         and the same --use-offset and --use-first-loadable-segment-as-base",
        path.display(),
        binary.path().display()
    );
    Ok(())
}

/// Calls and frames are told by where functions start, so stacks counted without symbols would come out differently.
pub(super) fn require_symbols(binary: &Binary<'_>) -> Result<()> {
    ensure!(
        binary.has_symbol_table(),
        "{} has no symbols, which are needed to count call stacks; give the unstripped binary or --debug-binary, \
         or add --ignore-stack-samples",
        binary.path().display()
    );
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
        "{} has debug info for almost none of the functions in {}, so their sizes are unknown; give the binary that \
         was profiled, or measure functions in records with --use-context-cost-for-preinliner=0",
        binary.path().display(),
        path.display()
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
    let name = binary.path().display();
    let missing = coverage.gaps.iter().filter_map(|(gap, share)| match gap {
        Gap::MissingFile(path) => Some((path, share)),
        Gap::Symbol(_) => None,
    });
    let share: f64 = missing.clone().map(|(_, share)| share).sum();
    if let Some((path, _)) = missing.clone().next().filter(|_| share >= HOT_SHARE) {
        let others = match missing.count() - 1 {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        bail!(
            "the split debug info for {:.0}% of the sampled code in {name} is missing or from another build: {}{others}; \
             restore the .dwo files, put {name}.dwp beside the binary, or give the package with --dwp",
            100.0 * share,
            path.display()
        );
    }
    if !coverage.is_usable() {
        binary.require_debug_info_after_bolt()?;
    }
    ensure!(
        coverage.is_usable(),
        "almost none of the sampled code in {name} has debug info or pseudo probes; build it with {}, or give its \
         debug file with --debug-binary, which takes one binary at a time",
        binary.signed_compilers().advise(Compiler::debug_info_flags)
    );
    Ok(())
}

pub(super) fn require_counts(binary: &Binary<'_>, profile: &Profile, losses: &Losses) -> Result<()> {
    let remedy = match losses.trimmed_functions {
        0 => "too few samples fell in code with debug info, so record for longer",
        _ => "trimming removed all, so lower the thresholds or leave out --trim-cold-profile",
    };
    ensure!(profile.has_counts(), "the profile of {} would be empty; {remedy}", binary.path().display());
    Ok(())
}
