//! Makes a profile through the library: `cargo run --example generate -- BINARY PERF_DATA OUTPUT`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use profgen::job::{self, Job, Observer};
use profgen::profile::{self, WriteOptions};
use profgen::recording::Source;

fn main() -> Result<()> {
    let paths: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [binary, recording, output] = &paths[..] else { bail!("usage: generate BINARY PERF_DATA OUTPUT") };
    let job =
        Job { binaries: vec![binary.clone()], recordings: vec![Source::PerfData(recording.clone())], ..Job::default() };
    let (profiles, report) = job::generate(&job, Observer::default())?;
    let bytes = profile::encode(&profiles[0].profile, &WriteOptions::default())?;
    std::fs::write(output, bytes).with_context(|| format!("cannot write {}", output.display()))?;

    let binary = &report.binaries[0];
    println!("{} functions from {} samples", binary.functions, binary.samples.used);
    Ok(())
}
