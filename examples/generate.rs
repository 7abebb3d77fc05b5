//! Makes a profile through the library: `cargo run --example generate -- BINARY PERF_DATA OUTPUT`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use profgen::job::{self, Job, Observer, Source};
use profgen::profile;

fn main() -> Result<()> {
    let paths: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [binary, recording, output] = &paths[..] else { bail!("usage: generate BINARY PERF_DATA OUTPUT") };
    generate(binary, recording, output)
}

fn generate(binary: &Path, recording: &Path, output: &Path) -> Result<()> {
    let job =
        Job { binaries: vec![binary.into()], recordings: vec![Source::PerfData(recording.into())], ..Job::default() };
    let (profiles, report) = job::generate(&job, Observer::default())?;
    let bytes = profile::encode(&profiles[0].profile, &profiles[0].write_options)?;
    std::fs::write(output, bytes).with_context(|| format!("cannot write {}", output.display()))?;

    let binary = &report.binaries[0];
    println!("{} functions from {} samples", binary.functions, binary.samples.used);
    Ok(())
}

#[test]
fn the_demo_gives_a_profile() -> Result<()> {
    let output = tempfile::NamedTempFile::new()?;
    generate("testdata/demo".as_ref(), "testdata/demo.perf.data".as_ref(), output.path())?;
    assert!(profile::ProfileFile::read(output.path())?.profile.has_counts());
    Ok(())
}
