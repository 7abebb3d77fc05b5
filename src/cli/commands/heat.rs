//! The arguments by which `graph` and `outline` learn how often code ran.

use std::path::{Path, PathBuf};

use profgen::job::{Job, Source};

use crate::cli::arguments::DebugArguments;
use crate::cli::numbers::unsigned;

const SAMPLES: [&str; 3] = ["perf", "perfscript", "counts"];

#[derive(clap::Args)]
#[group(skip)]
pub struct HeatArguments {
    /// An LLVM sample profile, in any format, or -
    #[arg(required_unless_present_any = SAMPLES, conflicts_with_all = SAMPLES)]
    profile: Option<PathBuf>,
    /// A recording from `perf record`, in place of a profile; can be repeated
    #[arg(long, value_name = "FILE", requires = "binary")]
    perf: Vec<PathBuf>,
    /// Text from `perf script`, in place of a profile; can be repeated
    #[arg(long, value_name = "FILE", requires = "binary")]
    perfscript: Vec<PathBuf>,
    /// Use this event instead of the most suitable one
    #[arg(long, value_name = "NAME", conflicts_with = "profile")]
    event: Option<String>,
    /// Use only this process
    #[arg(long, value_parser = unsigned, conflicts_with = "profile")]
    pid: Option<u32>,
    /// Partial counts from --save-counts, in place of a profile; can be repeated
    #[arg(long, value_name = "FILE", requires = "binary")]
    counts: Vec<PathBuf>,
    #[command(flatten)]
    debug: DebugArguments,
}

impl HeatArguments {
    pub fn job(&self, binary: Option<&Path>) -> Job {
        let scripts = self.perfscript.iter().cloned().map(Source::PerfScript);
        Job {
            binaries: binary.into_iter().map(Path::to_owned).collect(),
            recordings: self.perf.iter().cloned().map(Source::PerfData).chain(scripts).collect(),
            event: self.event.clone(),
            pid: self.pid,
            sample_profile: self.profile.clone(),
            partial_counts: self.counts.clone(),
            debug: self.debug.options(),
            ..Job::default()
        }
    }
}
