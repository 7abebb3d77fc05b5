//! Reads recordings into borrowed samples, each with its process's address space at the time.
//!
//! Both formats go through one [`pipeline`]: blocks of [`input`] are cut into chunks by a serial framer, which
//! also keeps the [`timeline`] of mappings, and chunks are decoded in parallel into a [`collector`] per worker.

mod address_space;
mod collector;
mod data_access;
mod event;
mod input;
mod inspection;
mod mapped_object;
mod perf_data;
mod pipeline;
mod sample;
mod script;
mod timeline;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

pub use address_space::{AddressSpace, Mapping};
use collector::Request;
pub use data_access::read_data_accesses;
pub use event::{EventInfo, EventKind};
pub use input::name_of;
pub use inspection::{Inspection, ObjectSamples, inspect};
pub use mapped_object::{BuildId, Object, ObjectKind, ObjectOrigin, prominence};
pub use sample::{BranchEntry, RuntimeAddress, Sample, StackCopy};

/// Decodes `source` on the current rayon pool, and hands the samples of one event to sinks.
///
/// A worker makes a sink when it first needs one. Only the returned sinks count: others may have been made and
/// dropped, for an event that lost to a better one or because the recording had to be read again.
pub fn read<S: SampleSink>(
    source: &Source,
    options: ReadOptions<'_>,
    new_sink: impl Fn() -> S + Sync,
) -> Result<(Vec<S>, Overview)> {
    source.read(Request { options, every_event: false, new_sink: &new_sink })
}

/// A recording: a file, a pipe, a `perf record --threads` directory, or `-` for standard input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// What `perf record` wrote.
    PerfData(PathBuf),
    /// The text of `perf script`.
    PerfScript(PathBuf),
}

impl Source {
    /// As it was given.
    pub fn path(&self) -> &Path {
        match self {
            Self::PerfData(path) | Self::PerfScript(path) => path,
        }
    }

    fn read<S: SampleSink>(&self, request: Request<'_, S>) -> Result<(Vec<S>, Overview)> {
        match self {
            Self::PerfData(path) => perf_data::read(path, &request),
            Self::PerfScript(path) => script::read(path, &request),
        }
        .with_context(|| input::cannot_read(self.path()))
    }
}

#[derive(Clone, Copy, Default)]
pub struct ReadOptions<'a> {
    /// The event to read, instead of the most suitable one.
    pub event: Option<&'a str>,
    /// The only process to read.
    pub pid: Option<u32>,
    /// In script text whose addresses have build ids before them, the one to read. Empty for those without.
    pub build_id: Option<&'a str>,
    /// Told how many more bytes of input have been read.
    pub progress: Option<&'a (dyn Fn(u64) + Sync)>,
}

pub trait SampleSink: Send {
    /// Samples arrive in no particular order.
    fn sample(&mut self, sample: &Sample<'_>, space: &AddressSpace);
}

/// What a recording holds. Each of `samples` reached a sink or is in one of the three counts after it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Overview {
    /// All that were recorded, chosen or not.
    pub events: Vec<EventInfo>,
    /// All sample records and sampled operations; in script text, the sum of their weights.
    pub samples: u64,
    /// Samples of events that were not chosen.
    pub other_event_samples: u64,
    /// Left out by [`Job::pid`](crate::job::Job::pid), or taken inside a virtual machine's guest.
    pub other_process_samples: u64,
    /// Samples that could not be parsed.
    pub malformed_samples: u64,
    /// Samples that the kernel reported as lost.
    pub lost_samples: u64,
    /// Arm SPE records that are not among `samples`: those of operations that never retired, and the loads and
    /// stores of a recording that is read for its branches.
    pub skipped_operations: u64,
    /// The kind of the chosen events, or `None` if the recording does not name them.
    pub kind: Option<EventKind>,
    /// The machine's architecture, as `uname -m` spells it.
    pub architecture: Option<String>,
    /// The file ends early, as when `perf record` is killed.
    pub cut_short: bool,
    /// Anything else that the user should be told, as sentences.
    pub notes: Vec<String>,
}
