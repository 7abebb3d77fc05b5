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
    /// A profile in LLVM's or GCC's format, or - for standard input. Recordings can be given instead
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
    /// Read this recording from `perf record`. Can be repeated
    #[arg(long, value_name = "FILE", requires = "binary")]
    perf: Vec<PathBuf>,
    /// Read the text that `perf script` prints. Can be repeated
    #[arg(long, value_name = "FILE", requires = "binary")]
    perfscript: Vec<PathBuf>,
    /// Use the samples of this event [default: the most suitable one that was recorded]
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    /// Use only the samples of this process
    #[arg(long, value_parser = unsigned)]
    pid: Option<u32>,
    /// Add the counts that --save-counts wrote to this file. Can be repeated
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
