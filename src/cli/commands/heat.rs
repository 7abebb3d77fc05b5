//! The arguments by which `graph` and `outline` learn how often code ran.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use profgen::binary::{Binary, DebugOptions};
use profgen::job::{self, Job};
use profgen::profile;
use profgen::recording::Source;
use profgen::report::heat::Heat;
use profgen::storage::Storage;

#[derive(clap::Args)]
#[group(skip)]
pub struct HeatArguments {
    /// An LLVM sample profile, in any format
    #[arg(required_unless_present_any = ["perf", "counts"], conflicts_with_all = ["perf", "counts"])]
    pub profile: Option<PathBuf>,
    /// A recording from `perf record`, in place of a profile; can be repeated
    #[arg(long, value_name = "FILE", requires = "binary")]
    perf: Vec<PathBuf>,
    /// Partial counts from --save-counts, in place of a profile; can be repeated
    #[arg(long, value_name = "FILE", requires = "binary")]
    counts: Vec<PathBuf>,
    /// The file with the debug info of a stripped binary
    #[arg(long, value_name = "FILE", requires = "binary")]
    debug_binary: Option<PathBuf>,
}

impl HeatArguments {
    pub fn job(&self, binary: Option<&Path>) -> Job {
        Job {
            binaries: binary.into_iter().map(Path::to_owned).collect(),
            recordings: self.perf.iter().cloned().map(Source::PerfData).collect(),
            partial_counts: self.counts.clone(),
            debug: DebugOptions { debug_binary: self.debug_binary.clone(), ..DebugOptions::default() },
            ..Job::default()
        }
    }

    pub fn with_heat<T>(&self, binary: &Path, report: impl FnOnce(&Heat<'_, '_>) -> Result<T>) -> Result<T> {
        let (job, storage) = (self.job(Some(binary)), Storage::default());
        let report = |heat: &Heat<'_, '_>| report(heat).and_then(|result| storage.require_unchanged().map(|()| result));
        let Some(path) = &self.profile else {
            let (binary, counts) = job::execution_counts(&job, &storage)?;
            return report(&Heat::of_counts(&binary, &counts));
        };
        let (profile, _) = profile::read(path)?;
        let opened = Binary::open(&storage, binary, &job.debug, false)?;
        let heat = Heat::of_profile(&opened, &profile).map_err(|error| {
            let (path, binary) = (path.display(), binary.display());
            anyhow!(
                "cannot lay {path} over {binary}: {error:#}; give the binary that was profiled, with its debug info"
            )
        })?;
        report(&heat)
    }
}

/// On the command line, 0 stands for no limit.
pub fn or_all(limit: usize) -> usize {
    if limit == 0 { usize::MAX } else { limit }
}
