//! The arguments by which `graph` and `outline` learn how often code ran.

use std::path::{Path, PathBuf};

use profgen::job::{Job, Source};

use crate::cli::arguments::DebugArguments;

#[derive(clap::Args)]
#[group(skip)]
pub struct HeatArguments {
    /// An LLVM sample profile, in any format, or -
    #[arg(required_unless_present_any = ["perf", "counts"], conflicts_with_all = ["perf", "counts"])]
    profile: Option<PathBuf>,
    /// A recording from `perf record`, in place of a profile; can be repeated
    #[arg(long, value_name = "FILE", requires = "binary")]
    perf: Vec<PathBuf>,
    /// Partial counts from --save-counts, in place of a profile; can be repeated
    #[arg(long, value_name = "FILE", requires = "binary")]
    counts: Vec<PathBuf>,
    #[command(flatten)]
    debug: DebugArguments,
}

impl HeatArguments {
    pub fn job(&self, binary: Option<&Path>) -> Job {
        Job {
            binaries: binary.into_iter().map(Path::to_owned).collect(),
            recordings: self.perf.iter().cloned().map(Source::PerfData).collect(),
            sample_profile: self.profile.clone(),
            partial_counts: self.counts.clone(),
            debug: self.debug.options(),
            ..Job::default()
        }
    }
}
