//! What a report knows only if it comes with the job that made the profile.

use std::cmp::Reverse;

use serde::Serialize;

use super::SizeReport;
use crate::counts::{SampleStats, SkipReason};
use crate::job::{BinaryReport, Report, Stage};

/// Of the other objects that samples hit.
const MAX_OBJECTS: usize = 4;

/// How one binary's part of the profile came about.
#[derive(Clone, Debug, Serialize)]
pub struct Origin {
    pub binary: String,
    pub stages: Vec<Stage>,
    pub samples: SampleStats,
    /// Where the samples went, in words. They add up to those that were read.
    pub outcomes: Vec<Outcome>,
}

/// What became of some samples.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub name: String,
    pub samples: u64,
}

impl Origin {
    /// One for each binary that has a part in the profile of `job`, which `written` describes.
    pub(super) fn all(job: &Report, written: &SizeReport) -> Vec<Self> {
        let mut origins: Vec<_> = job.binaries.iter().filter(|binary| !binary.is_skipped).map(Self::of).collect();
        let (contexts, bytes) = (written.context_count as usize, written.file_bytes as usize);
        // A budget or a symbol list changes the size once more.
        if let [only] = &mut origins[..]
            && only.stages.last().is_some_and(|last| last.bytes != bytes)
        {
            only.stages.push(Stage { name: "as written", contexts, bytes });
        }
        origins
    }

    fn of(report: &BinaryReport) -> Self {
        Self {
            binary: report.path.to_string_lossy().into_owned(),
            stages: report.stages.clone(),
            samples: report.samples.clone(),
            outcomes: outcomes(&report.samples),
        }
    }
}

fn outcomes(account: &SampleStats) -> Vec<Outcome> {
    let mut outcomes = vec![
        ("used".to_owned(), account.used.saturating_sub(account.broken_stacks)),
        ("used, with a broken call stack".to_owned(), account.broken_stacks),
    ];
    let mut objects: Vec<_> = account.other_objects.iter().collect();
    objects.sort_by_key(|&(_, &samples)| Reverse(samples));
    objects.truncate(MAX_OBJECTS);
    outcomes.extend(objects.iter().map(|&(path, &samples)| (format!("in {path}"), samples)));
    let elsewhere =
        objects.iter().fold(account.unused(SkipReason::OtherObject), |rest, (_, listed)| rest.saturating_sub(**listed));
    outcomes.extend(account.unused.iter().map(|(reason, &samples)| {
        let (name, samples) = match reason {
            SkipReason::OtherObject => ("in other objects", elsewhere),
            SkipReason::OtherEvent => ("of another event", samples),
            SkipReason::OtherProcess => ("of another process", samples),
            SkipReason::Malformed => ("in damaged records", samples),
            SkipReason::NoBranches => ("without branch records", samples),
            SkipReason::OtherBuild => ("of another build", samples),
            SkipReason::CodeMismatch => ("not fitting the code", samples),
        };
        (name.to_owned(), samples)
    }));
    outcomes.into_iter().filter(|&(_, samples)| samples > 0).map(|(name, samples)| Outcome { name, samples }).collect()
}
