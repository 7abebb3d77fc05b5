//! Advice on the samples that fell in none of the given binaries.

use std::path::Path;

use profgen::job::{Job, ObjectOrigin, Report, SkipReason, Source};

use super::{MAX_LISTED, is_notable};
use crate::cli::remedies::file_to_give;
use crate::cli::units::{counted, percent, quoted};

pub fn note(job: &Job, report: &Report, is_detailed: bool) -> Option<String> {
    let all_stats = || report.binaries.iter().map(|binary| &binary.samples);
    let first = all_stats().next()?;
    // To each binary the others are other objects too, so only what all of them left out is lost.
    let lost_in = |object: &str| all_stats().map(|it| it.other_objects.get(object).copied().unwrap_or(0)).min();
    let objects = first.other_objects.keys().filter_map(|object| Some((object.as_str(), lost_in(object)?)));
    let (samples, given) = match report.binaries.len() {
        1 => (first.unused(SkipReason::OtherObject), "binary"),
        _ => (objects.clone().map(|(_, samples)| samples).fold(0, u64::saturating_add), "binaries"),
    };
    is_notable(samples, first.read, is_detailed).then(|| {
        let busiest = objects.max_by_key(|&(_, samples)| samples);
        let place = busiest.map(|(object, _)| format!(", most in {object}{}", remedy(job, object))).unwrap_or_default();
        let (samples, share) = (counted(samples, "sample"), percent(samples, first.read));
        format!("note: left out {samples} ({share}) outside the {given}{place}")
    })
}

/// Advises a separate run, because the object might need another kind of profile than this job's binaries do.
fn remedy(job: &Job, object: &str) -> String {
    let path = Path::new(object);
    let origin = ObjectOrigin::of(object);
    let Some(mut file) = file_to_give(origin) else { return String::new() };
    if origin == ObjectOrigin::File {
        if !path.is_file() {
            file = "a copy of that";
        } else if !job.can_profile(path) {
            return ", which has no debug info here; to profile it too, build it with debug info and record again"
                .to_owned();
        } else if let Some(command) = command(job, path) {
            return format!("; to profile it too, run `{command}`");
        }
    }
    format!("; to profile it too, give the recordings to another run, and {file} with --binary")
}

/// Returns the command for that run, if the samples are in a few recordings that can be read again.
fn command(job: &Job, binary: &Path) -> Option<String> {
    let can_reread = |source: &Source| source.path() != "-" && (source.path().is_file() || source.path().is_dir());
    if !job.partial_counts.is_empty() || job.recordings.len() > MAX_LISTED || !job.recordings.iter().all(can_reread) {
        return None;
    }
    let mut words = vec![format!("profgen --binary {}", quoted(binary))];
    words.extend(job.recordings.iter().map(|source| match source {
        Source::PerfData(path) => format!("--perf {}", quoted(path)),
        Source::PerfScript(path) => format!("--perfscript {}", quoted(path)),
    }));
    words.extend(job.debug.directories.iter().map(|path| format!("--debug-dir {}", quoted(path))));
    words.extend(job.event.as_ref().map(|event| format!("--event {}", quoted(Path::new(event)))));
    words.extend(job.pid.map(|pid| format!("--pid {pid}")));
    Some(words.join(" "))
}
