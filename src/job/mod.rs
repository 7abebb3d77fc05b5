//! Recordings and binaries in, profiles and a report out.
//!
//! Describe the work as a [`Job`], and give it to [`generate`].

mod checks;
mod compiler_families;
mod counting;
mod options;
mod phases;
mod profiling;
mod report;
mod rust;
mod stages;

use std::path::PathBuf;

use anyhow::{Result, ensure};

pub use self::options::{Job, SymbolList};
use self::phases::Phases;
pub use self::phases::{Observer, Phase};
pub use self::report::{BinaryReport, Mode, RecordingReport, Report};
pub use self::stages::Stage;
use crate::binary::Binary;
pub use crate::binary::DebugOptions;
pub use crate::compiler::{Compiler, Compilers, Rebuild};
pub use crate::context::unsymbolized::Base as AddressBase;
pub use crate::context::{CompilerFamily, Coverage, Gap, Options as ContextOptions};
use crate::context::{Input, unsymbolized};
use crate::counts::partial;
pub use crate::counts::{Method, SampleStats, SkipReason};
use crate::error::JobError;
use crate::profile::{Profile, WriteOptions};
pub use crate::recording::{ObjectOrigin, Source};
use crate::storage::Storage;

/// Makes a profile for each binary that has samples, or one for all. Work is done on the current rayon pool.
pub fn generate(job: &Job, observer: Observer<'_>) -> Result<(Vec<Generated>, Report)> {
    let storage = Storage::default();
    let mut run = Run::start(job, &job.debug, &storage, observer)?;
    let mut profiles = Vec::new();
    if let Some(path) = &job.sample_profile {
        profiles.push(run.refine_existing(path)?);
    } else {
        for (index, input) in run.count()?.into_iter().enumerate() {
            if run.report.binaries[index].is_skipped {
                continue;
            }
            profiles.push(run.profile(index, input)?);
        }
    }
    if job.merge && profiles.len() > 1 {
        profiles = vec![run.merge(profiles)?];
    }
    Ok((profiles, run.finish()?))
}

/// A profile that a job made.
pub struct Generated {
    /// For [`encode`](crate::profile::encode) or [`fit`](crate::profile::fit).
    pub profile: Profile,
    /// Start from these. They have a format that its compiler reads, and keep the symbol list and all else.
    pub write_options: WriteOptions,
    /// The positions in [`Job::binaries`] of those that it covers.
    pub binaries: Vec<usize>,
}

/// Counts the recordings, and returns the contents of a file for [`Job::partial_counts`].
pub fn save_counts(job: &Job, observer: Observer<'_>) -> Result<(Vec<u8>, Report)> {
    ensure!(
        job.unsymbolized_profile.is_none() && job.sample_profile.is_none() && job.data_access_trace.is_none(),
        JobError::CannotSaveCounts
    );
    let storage = Storage::default();
    let mut run = Run::start(job, &DebugOptions { symbols_suffice: true, ..job.debug.clone() }, &storage, observer)?;
    let (totals, _) = run.read()?;
    run.require_symbols()?;
    let bytes = run.phases.time("encode", || partial::encode(&run.binaries, totals))?;
    Ok((bytes, run.finish()?))
}

/// Counts the recordings, and returns the text of an unsymbolized profile.
pub fn save_unsymbolized(job: &Job, observer: Observer<'_>) -> Result<(Vec<u8>, Report)> {
    ensure!(job.binaries.len() == 1, JobError::NeedsOneBinary { result: "an unsymbolized profile" });
    let storage = Storage::default();
    let mut run = Run::start(job, &job.debug, &storage, observer)?;
    let input = run.count()?.remove(0);
    run.require_symbols()?;
    let text =
        run.phases.time("encode", || unsymbolized::encode(&run.binaries[0], &input, &job.context, job.address_base))?;
    Ok((text, run.finish()?))
}

/// Opens the job's first binary, and counts how often its code ran.
pub(crate) fn execution_counts<'a>(job: &'a Job, storage: &'a Storage) -> Result<(Binary<'a>, Input<'a>)> {
    let mut run = Run::start(job, &job.debug, storage, Observer::default())?;
    let input = run.count()?.remove(0);
    Ok((run.binaries.remove(0), input))
}

/// A job under way.
struct Run<'a> {
    job: &'a Job,
    storage: &'a Storage,
    binaries: Vec<Binary<'a>>,
    /// By binary.
    compiler_families: Vec<CompilerFamily>,
    phases: Phases<'a>,
    report: Report,
}

impl<'a> Run<'a> {
    fn start(job: &'a Job, debug: &DebugOptions, storage: &'a Storage, observer: Observer<'a>) -> Result<Self> {
        checks::require_consistent_inputs(job)?;
        let mut phases = Phases::new(observer);
        let open = |path: &PathBuf| Binary::open(storage, path, debug, job.is_kernel);
        let binaries: Vec<_> = phases.time("open binary", || job.binaries.iter().map(open).collect::<Result<_>>())?;
        checks::require_distinct(&binaries)?;
        let report = Report { binaries: binaries.iter().map(BinaryReport::new).collect(), ..Report::default() };
        let compiler_families = vec![job.context.compiler_family; binaries.len()];
        Ok(Self { job, storage, binaries, compiler_families, phases, report })
    }

    fn finish(self) -> Result<Report> {
        self.storage.require_unchanged()?;
        Ok(Report { phases: self.phases.into_list(), ..self.report })
    }
}
