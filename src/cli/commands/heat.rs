//! The arguments by which `graph`, `outline` and `audit` learn how often code ran.

use std::path::{Path, PathBuf};

use profgen::job::{Job, Source};

use crate::cli::arguments::DebugArguments;
use crate::cli::numbers::unsigned;

pub const SAMPLES: [&str; 3] = ["perf", "perfscript", "counts"];

// A profile, or recordings in its place. A doc comment here would replace the description of the subcommand.
#[derive(clap::Args)]
#[group(skip)]
pub struct HeatArguments {
    /// A profile in any of LLVM's formats, or - for standard input; not needed with recordings
    #[arg(required_unless_present_any = SAMPLES, conflicts_with_all = SAMPLES, conflicts_with_all = ["event", "pid"])]
    profile: Option<PathBuf>,
    #[command(flatten)]
    recordings: RecordingArguments,
}

impl HeatArguments {
    pub fn job(&self, binary: Option<&Path>) -> Job {
        Job { sample_profile: self.profile.clone(), ..self.recordings.job(binary) }
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct RecordingArguments {
    /// A recording from `perf record`; can be repeated
    #[arg(long, value_name = "FILE", requires = "binary")]
    perf: Vec<PathBuf>,
    /// Text from `perf script`; can be repeated
    #[arg(long, value_name = "FILE", requires = "binary")]
    perfscript: Vec<PathBuf>,
    /// Use this event instead of the most suitable one
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    /// Use only this process
    #[arg(long, value_parser = unsigned)]
    pid: Option<u32>,
    /// Partial counts from --save-counts; can be repeated
    #[arg(long, value_name = "FILE", requires = "binary")]
    counts: Vec<PathBuf>,
    #[command(flatten)]
    debug: DebugArguments,
}

impl RecordingArguments {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.perf.iter().chain(&self.perfscript).chain(&self.counts)
    }

    pub fn job(&self, binary: Option<&Path>) -> Job {
        let scripts = self.perfscript.iter().cloned().map(Source::PerfScript);
        Job {
            binaries: binary.into_iter().map(Path::to_owned).collect(),
            recordings: self.perf.iter().cloned().map(Source::PerfData).chain(scripts).collect(),
            event: self.event.clone(),
            pid: self.pid,
            partial_counts: self.counts.clone(),
            debug: self.debug.options(),
            ..Job::default()
        }
    }
}
