//! The conditions under which a profile would be empty or misleading, each with its remedy.

use anyhow::{Result, bail, ensure};

use super::Job;
use crate::binary::Binary;
use crate::context::{Coverage, Gap, Input, Reader};
use crate::counts::{Account, Reason};
use crate::hex::Hex;
use crate::profile::{Losses, Profile};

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
        job.context.reader == Reader::Llvm || (job.sample_profile.is_none() && job.data_access_trace.is_none()),
        "--llvm-sample-profile and --data-access-perftrace are for LLVM's formats; with --format=gcc, give recordings alone"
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

pub(super) fn require_samples(job: &Job, binary: &Binary<'_>, input: &Input<'_>, account: &Account) -> Result<()> {
    if !input.counts.edges.is_empty() {
        return Ok(());
    }
    let name = binary.path().display();
    let mut paths = job
        .recordings
        .iter()
        .map(|source| source.path())
        .chain(job.partial_counts.iter().chain(&job.unsymbolized_profile).map(AsRef::as_ref));
    let inputs = match (paths.next(), paths.count()) {
        (Some(first), 0) => first.display().to_string(),
        (_, others) => format!("the {} inputs", others + 1),
    };
    if !account.other_builds.is_empty() {
        let theirs = account.other_builds.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        bail!(
            "the samples in {inputs} are of another build of {name}: the recorded build id is {theirs}, and this \
             file's is {}; give the binary that was recorded, or record this one",
            Hex(binary.build_id.unwrap_or_default())
        );
    }
    if account.unused(Reason::CodeMismatch) > 0 {
        bail!(
            "the addresses in {inputs} do not fit the code of {name}, so they are of another build; \
             give the binary that was recorded, or record this one"
        );
    }
    let cause = match (account.busiest_other_object(), job.pid) {
        _ if job.unsymbolized_profile.is_some() => {
            "give the binary and the address options that it was made with".to_owned()
        }
        _ if account.read == 0 => "there are none at all, so record for longer or with a shorter period".to_owned(),
        (None, Some(pid)) => format!("process {pid} has no usable samples, so check --pid"),
        (Some((Account::UNMAPPED, _)), _) => {
            "no mapping covers their addresses, so keep perf's mmap records (for perf script, --show-mmap-events)"
                .to_owned()
        }
        (Some((object, _)), _) => format!("most are in {object}, so give that with --binary, or record this program"),
        (None, None) => "`profgen inspect` shows what was recorded".to_owned(),
    };
    bail!("no samples in {inputs} are in {name}; {cause}")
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
    ensure!(
        coverage.is_usable(),
        "almost none of the sampled code in {name} has debug info or pseudo probes; build it with \
         `-g -fdebug-info-for-profiling` or `-g -fpseudo-probe-for-profiling` (rustc: `-Cdebuginfo=1 \
         -Zdebug-info-for-profiling`; GCC: `-g`), or give its debug file with --debug-binary"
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
