//! The errors of counting, and of saved counts.

use std::path::PathBuf;

use thiserror::Error;

/// Why samples cannot be counted, or counts cannot be saved or added up. An `input` is a path, or "standard input".
#[derive(Debug, Error)]
pub enum CountsError {
    #[error("{input} has only {filter} branch records, which are not a history of all taken branches")]
    FilteredBranches { input: String, filter: String },
    #[error(
        "{input} has only the SPE samples that passed a filter on loads, stores, events or latency, which do not \
         tell how often code ran"
    )]
    FilteredSpe { input: String },
    #[error("{input} samples the event {event} without branch stacks, which does not tell how often code ran")]
    UnsuitableEvent { input: String, event: String },
    #[error("{input} has {method} and the inputs before it have {earlier}, which do not add up")]
    MixedMethods { input: String, method: &'static str, earlier: &'static str },
    #[error("{input} samples the event `{event}` and the inputs before it `{earlier}`, which do not add up")]
    MixedEvents { input: String, event: String, earlier: String },
    #[error("{path} holds no counts")]
    NotSavedCounts { path: PathBuf },
    #[error("{path} is damaged or cut short")]
    Damaged { path: PathBuf },
    #[error("{path} is from a newer profgen")]
    NewerVersion { path: PathBuf },
    #[error("{path} holds counts of another build ({}) than {binary} ({build})", .saved_builds.join(", "))]
    OtherBuild { path: PathBuf, saved_builds: Vec<String>, binary: PathBuf, build: String },
    #[error("{path} is not an unsymbolized profile")]
    NotUnsymbolized { path: PathBuf },
    #[error("the addresses in {path} do not fit the code of {binary}")]
    UnsymbolizedOfOtherCode { path: PathBuf, binary: PathBuf },
    #[error("the contexts would take {} GiB as text, over the limit of {} GiB", .bytes >> 30, .limit >> 30)]
    UnsymbolizedTooLarge { bytes: u64, limit: u64 },
    #[error("the name {name:?} would be misread in text")]
    NameMisreadInText { name: String },
}
