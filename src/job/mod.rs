//! Recordings and binaries in, profiles and a report out.
//!
//! Describe the work as a [`Job`], and give it to [`generate`].

// The stages are `reading`, `counting`, `symbolizing`, `refining` and `merging`, in that order. Each takes the value that
// the one before it returned. What a stage has to tell goes into the report, which no later stage reads.

mod checks;
mod compiler_families;
mod counting;
mod inputs;
mod machine;
mod merging;
mod options;
mod phases;
mod reading;
mod refining;
mod report;
mod rust;
mod stages;
mod symbolizing;

use std::path::PathBuf;

use anyhow::Result;

use self::counting::Counted;
use self::inputs::{Addresses, Inputs};
pub(crate) use self::machine::with_machine_profile;
pub use self::options::{Job, SymbolList};
use self::phases::Phases;
pub use self::phases::{Observer, Phase};
pub use self::report::{BinaryReport, Mode, RecordingReport, Report};
pub use self::stages::Stage;
use self::symbolizing::Raw;
use crate::binary::Binary;
pub use crate::binary::DebugOptions;
pub use crate::compiler::{Compiler, Compilers, Rebuild};
use crate::context::unsymbolized;
pub use crate::context::unsymbolized::Base as AddressBase;
pub use crate::context::{CompilerFamily, Coverage, Gap, Options as ContextOptions};
use crate::counts::partial;
pub use crate::counts::{Method, SampleStats, SkipReason};
use crate::error::{self, JobError};
use crate::profile::{self, Profile, WriteOptions};
pub use crate::recording::{ObjectOrigin, Source};
use crate::storage::Storage;

/// Makes a profile for each binary that has samples, or one for all. Work is done on the current rayon pool.
pub fn generate(job: &Job, observer: Observer<'_>) -> error::Result<(Vec<Generated>, Report)> {
    let (inputs, storage) = (Inputs::of(job)?, Storage::default());
    let mut run = Run::start(job, &job.debug, &storage, observer)?;
    let mut parts = Vec::new();
    let mut report;
    match inputs {
        Inputs::Addresses(addresses) => {
            let tallies;
            (tallies, report) = run.read(addresses)?;
            for counted in run.count(tallies, job.context.compiler_family)? {
                let binary = &mut report.binaries[counted.index];
                binary.shortfall = counted.shortfall;
                let raw = run.symbolize(counted)?;
                parts.push(run.complete(raw, binary)?);
            }
        }
        Inputs::SampleProfile(path) => {
            report = Report { binaries: vec![BinaryReport::new(&run.binaries[0])], ..Report::default() };
            let raw = run.read_profile(path)?;
            parts.push(run.complete(raw, &mut report.binaries[0])?);
        }
    }
    let profiles = if job.merge && parts.len() > 1 {
        let (merged, losses) = run.merge(parts)?;
        report.binaries[merged.binaries[0]].losses += losses;
        vec![merged]
    } else {
        parts.into_iter().map(|(generated, _)| generated).collect()
    };
    Ok((profiles, run.finish(report)?))
}

/// A profile that a job made.
pub struct Generated {
    /// The profile, to be written with [`encode`](crate::profile::encode) or [`fit`](crate::profile::fit).
    pub profile: Profile,
    /// The options to write it with. They choose a format that its compiler reads, and hold the symbol list.
    pub write_options: WriteOptions,
    /// The positions in [`Job::binaries`] of the binaries that it covers.
    pub binaries: Vec<usize>,
}

/// Counts the recordings, and returns the contents of a file for [`Job::partial_counts`].
pub fn save_counts(job: &Job, observer: Observer<'_>) -> error::Result<(Vec<u8>, Report)> {
    let addresses = match Inputs::of(job)? {
        Inputs::Addresses(samples @ Addresses::Samples { .. }) if job.data_access_trace.is_none() => samples,
        _ => return Err(JobError::CannotSaveCounts.into()),
    };
    let storage = Storage::default();
    let mut run = Run::start(job, &DebugOptions { symbols_suffice: true, ..job.debug.clone() }, &storage, observer)?;
    let (tallies, report) = run.read(addresses)?;
    run.require_symbols(&tallies)?;
    let bytes = run.phases.time("encode", || partial::encode(&run.binaries, tallies.totals))?;
    Ok((bytes, run.finish(report)?))
}

/// Counts the recordings, and returns the text of an unsymbolized profile.
pub fn save_unsymbolized(job: &Job, observer: Observer<'_>) -> error::Result<(Vec<u8>, Report)> {
    if job.binaries.len() != 1 {
        return Err(JobError::NeedsOneBinary { result: "an unsymbolized profile" }.into());
    }
    let (addresses, storage) = (Inputs::of(job)?.addresses()?, Storage::default());
    let mut run = Run::start(job, &job.debug, &storage, observer)?;
    let (tallies, mut report) = run.read(addresses)?;
    run.require_symbols(&tallies)?;
    let Counted { input, options, shortfall, .. } =
        run.count(tallies, job.context.compiler_family.or_llvm())?.remove(0);
    report.binaries[0].shortfall = shortfall;
    let text =
        run.phases.time("encode", || unsymbolized::encode(&run.binaries[0], &input, &options, job.address_base))?;
    Ok((text, run.finish(report)?))
}

/// What all stages of a job share.
struct Run<'a> {
    job: &'a Job,
    storage: &'a Storage,
    binaries: Vec<Binary<'a>>,
    phases: Phases<'a>,
}

impl<'a> Run<'a> {
    fn start(job: &'a Job, debug: &DebugOptions, storage: &'a Storage, observer: Observer<'a>) -> Result<Self> {
        let mut phases = Phases::new(observer);
        let open = |path: &PathBuf| Binary::open(storage, path, debug, job.is_kernel);
        let binaries: Vec<_> = phases.time("open binary", || job.binaries.iter().map(open).collect::<Result<_>>())?;
        checks::require_distinct(&binaries)?;
        Ok(Self { job, storage, binaries, phases })
    }

    /// Refines a raw profile, and writes the diagnostics of both stages to `report`. Also returns whether the
    /// pre-inliner ran.
    fn complete(
        &mut self,
        (raw, symbolized): (Raw, symbolizing::Diagnostics),
        report: &mut BinaryReport,
    ) -> Result<(Generated, bool)> {
        let compilers = raw.compilers.clone();
        let (generated, mut refined) = self.refine(raw)?;
        let (profile, was_preinlined) = (&generated.profile, refined.preinliner.is_some());
        refined.losses += symbolized.losses;
        *report = self.phases.time("trim and nest", || {
            let figures = profile.figures();
            BinaryReport {
                compilers,
                coverage: symbolized.coverage,
                lacks_call_probes: symbolized.lacks_call_probes,
                cut_calls: symbolized.cut_calls,
                mode: Some(refined.mode),
                gcov_version: refined.gcov_version,
                contexts_before: refined.contexts_before,
                preinliner: refined.preinliner,
                decisions: refined.decisions,
                losses: refined.losses,
                stages: refined.stages,
                contexts_after: refined.contexts_before.map(|_| figures.contexts),
                functions: figures.top_level_profiles,
                figures,
                has_legacy_rust_names: rust::has_legacy_names(profile),
                density: profile::density(profile, self.job.density_cutoff),
                ..std::mem::take(report)
            }
        });
        Ok((generated, was_preinlined))
    }

    fn finish(self, report: Report) -> Result<Report> {
        self.storage.require_unchanged()?;
        Ok(Report { phases: self.phases.into_list(), ..report })
    }
}
