//! Checks once that a job's fields agree with each other, and tells which kind of input it has.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::{Job, Source};
use crate::error::JobError;
use crate::recording;

/// What a job starts from. The kinds exclude each other.
#[derive(Clone, Copy)]
pub(super) enum Inputs<'a> {
    /// Counts by address, which need the binary to become a profile.
    Addresses(Addresses<'a>),
    /// A sample profile, which is only pre-inlined and trimmed.
    SampleProfile(&'a Path),
}

/// The inputs that give counts by address.
#[derive(Clone, Copy)]
pub(super) enum Addresses<'a> {
    /// Recordings and saved counts, which add up. There is at least one file.
    Samples { recordings: &'a [Source], saved_counts: &'a [PathBuf] },
    /// An unsymbolized profile of the job's only binary.
    Unsymbolized(&'a Path),
}

impl<'a> Inputs<'a> {
    pub fn of(job: &'a Job) -> Result<Self> {
        ensure!(!job.binaries.is_empty(), JobError::NoBinary);
        let (recordings, saved_counts) = (&job.recordings[..], &job.partial_counts[..]);
        let has_samples = !recordings.is_empty() || !saved_counts.is_empty();
        let inputs = match (has_samples, &job.unsymbolized_profile, &job.sample_profile) {
            (true, None, None) => Self::Addresses(Addresses::Samples { recordings, saved_counts }),
            (false, Some(path), None) => Self::Addresses(Addresses::Unsymbolized(path)),
            (false, None, Some(path)) => Self::SampleProfile(path),
            (false, None, None) => bail!(JobError::NoInput),
            _ => bail!(JobError::ProfileAmongInputs),
        };
        let (has_trace, has_one_binary) = (job.data_access_trace.is_some(), job.binaries.len() == 1);
        let is_for_gcc = job.context.compiler_family.is_gcc();
        ensure!(!is_for_gcc || (job.sample_profile.is_none() && !has_trace), JobError::InputNotForGcc);
        if recordings.is_empty() {
            ensure!(job.event.is_none(), JobError::EventWithoutRecordings);
            ensure!(job.pid.is_none() || saved_counts.is_empty() || has_trace, JobError::ProcessOfSavedCounts);
        }
        ensure!(job.script_build_id.is_none() || has_one_binary, JobError::BuildIdForSeveralBinaries);
        ensure!(job.input_paths().filter(|&path| path == "-").count() <= 1, JobError::StandardInputTwice);
        let suits_several = has_samples && job.debug.debug_binary.is_none() && job.debug.dwp.is_none();
        ensure!(has_one_binary || suits_several, JobError::FileForSeveralBinaries);
        Ok(inputs)
    }

    /// For the results that only counts by address can give.
    pub fn addresses(self) -> Result<Addresses<'a>> {
        match self {
            Self::Addresses(addresses) => Ok(addresses),
            Self::SampleProfile(_) => bail!(JobError::ProfileHasNoAddresses),
        }
    }
}

impl Addresses<'_> {
    /// How messages refer to the inputs.
    pub fn name(self) -> String {
        match self {
            Self::Unsymbolized(path) => recording::name_of(path).into(),
            Self::Samples { recordings: [only], saved_counts: [] } => recording::name_of(only.path()).into(),
            Self::Samples { recordings: [], saved_counts: [only] } => recording::name_of(only).into(),
            Self::Samples { recordings, saved_counts } => {
                format!("the {} inputs", recordings.len() + saved_counts.len())
            }
        }
    }
}
