//! The text that `perf script` prints.
//!
//! A sample is one line, or with a call stack several:
//!
//! ```text
//! 3                                          how many equal samples this stands for (optional)
//! app 71/72 [003] 5.250: 10007 cycles:u:     any of these columns, or an empty line
//!           4005dc leaf+0xc (/bin/app)       frames
//!           400634 main+0x24 (/bin/app)
//!  0x4005c8/0x4005dc/P/-/-/0  0x40062f/0x4005b0/P/-/-/0
//! ```
//!
//! A sample's time is its position in the text.

mod branches;
mod build_ids;
mod columns;
mod decoder;
mod file_offsets;
mod framer;
mod line;
pub(super) mod numbers;
pub(super) mod task_records;

use std::path::Path;

use anyhow::{Result, bail, ensure};

use self::decoder::{Decoder, Findings};
use self::framer::TextFramer;
use super::collector::{self, Request};
use super::input::{self, Input};
use super::{Overview, SampleSink, pipeline};
use crate::error::RecordingError;

/// A hundred times the longest stack that the kernel can record, with long symbol names.
pub(super) const MAX_SAMPLE_LENGTH: usize = 16 << 20;
/// More frames or branches than fit into a sample record.
const MAX_FRAMES: usize = 8192;

pub(super) fn read<S: SampleSink>(path: &Path, request: &Request<'_, S>) -> Result<(Vec<S>, Overview)> {
    let file = input::open(path)?;
    ensure!(!file.metadata()?.is_dir(), RecordingError::DirectoryAsScript);
    let input = Input::rest_of(file, 0)?;
    let mut framer = TextFramer::new(request.options);
    let decoders =
        pipeline::run(&input, &mut framer, request.options.progress, || Decoder::new(request), Decoder::decode)?;

    let findings = decoders.iter().map(|decoder| decoder.findings).fold(Findings::default(), Findings::merge);
    let (sinks, mut overview) = collector::finish(request, decoders.into_iter().map(Decoder::into_collector))?;
    ensure!(
        !findings.has_symbolic_branches || overview.events.iter().any(|event| event.has_branch_stacks),
        RecordingError::SymbolicBranches
    );
    if overview.samples == 0 && findings.unknown_lines > 0 {
        bail!(RecordingError::NoSampleLines);
    }
    overview.lost_samples = framer.lost_samples;
    findings.report(&mut overview);
    Ok((sinks, overview))
}

/// Fails unless a file that begins with `start` can be text.
pub(super) fn check_is_text(start: &[u8]) -> Result<()> {
    if let Some(error) = input::describe_foreign_file(start) {
        bail!(error);
    }
    let is_perf_data = start.starts_with(b"PERFILE2") || start.starts_with(b"2ELIFREP");
    ensure!(!is_perf_data, RecordingError::PerfDataAsScript);
    ensure!(!start.iter().take(1024).any(|&byte| byte == 0), RecordingError::NotUtf8);
    ensure!(start.contains(&b'\n') || !start.contains(&b'\r'), RecordingError::CarriageReturns);
    Ok(())
}
