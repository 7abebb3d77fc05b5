//! The JSON of `--stats`, which `docs/reference/command-line.md` describes.

use anyhow::Result;
use profgen::job::{BinaryReport, RecordingReport, Report};
use serde_json::{Value, json};

use super::output::Written;

pub fn encode(report: &Report, files: &[Written<'_>]) -> Result<Vec<u8>> {
    let stats = json!({
        "binaries": report.binaries.iter().map(binary).collect::<Value>(),
        "recordings": report.recordings.iter().map(recording).collect::<Value>(),
        "bytes_written": files.iter().map(|file| file.bytes.len()).sum::<usize>(),
        "budgets": files.iter().filter_map(|file| file.fit).collect::<Vec<_>>(),
        "phases": report.phases,
    });
    Ok(format!("{stats:#}\n").into_bytes())
}

fn recording(report: &RecordingReport) -> Value {
    let mut value = json!(report.overview);
    value["path"] = json!(report.path.to_string_lossy());
    value
}

fn binary(report: &BinaryReport) -> Value {
    let gaps = report.coverage.gaps.iter().map(|(gap, share)| json!({ "name": gap.to_string(), "share": share }));
    json!({
        "path": report.path.to_string_lossy(),
        "build_id": report.build_id,
        "mode": report.mode,
        "samples": report.samples,
        "without_debug_info": gaps.collect::<Value>(),
        "figures": report.figures,
        "functions": report.functions,
        "contexts_before": report.contexts_before,
        "contexts_after": report.contexts_after,
        "cut_calls": report.cut_calls,
        "preinliner": report.preinliner,
        "losses": report.losses,
        "density": report.density,
        "shortfall": report.shortfall,
        "tuning_flags": report.tuning_flags(),
    })
}
