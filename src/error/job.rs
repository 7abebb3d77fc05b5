//! The errors of a job as a whole.

use std::path::PathBuf;

use thiserror::Error;

use crate::compiler::Compilers;

/// Why a job is refused: its options contradict each other, or its profile would be empty or misleading.
#[derive(Debug, Error)]
pub enum JobError {
    #[error("no binary is given")]
    NoBinary,
    #[error("no input is given")]
    NoInput,
    #[error("unsymbolized profiles and sample profiles do not add up with other inputs")]
    ProfileAmongInputs,
    #[error("sample profiles and data access traces as input are for LLVM's formats")]
    InputNotForGcc,
    #[error("an event is chosen among the samples of recordings, and none is given")]
    EventWithoutRecordings,
    #[error("a process cannot be chosen among saved counts")]
    ProcessOfSavedCounts,
    #[error("a build id chooses the addresses of one binary")]
    BuildIdForSeveralBinaries,
    #[error("standard input can be read only once")]
    StandardInputTwice,
    #[error("a debug file, a split-DWARF package and a profile as input belong to one binary")]
    FileForSeveralBinaries,
    #[error("{result} is of one binary")]
    NeedsOneBinary { result: &'static str },
    #[error("saved counts cannot hold a profile or vtable counts")]
    CannotSaveCounts,
    #[error("a sample profile has no counts by address")]
    ProfileHasNoAddresses,
    #[error("{first} and {second} are the same binary")]
    RepeatedBinary { first: PathBuf, second: PathBuf },
    #[error("the samples in {inputs} are of another build of {binary}: the recorded build id is {}, and this file's \
         is {build_id}", .recorded_ids.join(", "))]
    OtherBuildId { inputs: String, binary: PathBuf, build_id: String, recorded_ids: Vec<String> },
    #[error("the addresses in {inputs} do not fit the code of {binary}, so they are of another build")]
    OtherCode { inputs: String, binary: PathBuf },
    #[error("no samples in {inputs} are in {binary}{}{instead}", if *.has_other_binaries { " or the other binaries" } else { "" })]
    NoSamples { inputs: String, binary: PathBuf, has_other_binaries: bool, instead: Whereabouts },
    #[error("{binary} has no symbols, which are needed to count call stacks")]
    NoSymbolsForStacks { binary: PathBuf },
    #[error("{binary} has debug info for almost none of the functions in {profile}, so their sizes are unknown")]
    SizesUnknown { binary: PathBuf, profile: PathBuf },
    #[error("the split debug info for {:.0}% of the sampled code in {binary} is missing or from another build: {}", 100.0 * .share, first_of(.files))]
    SplitDebugInfoMissing { binary: PathBuf, share: f64, files: Vec<PathBuf> },
    #[error("almost none of the sampled code in {binary} has debug info or pseudo probes")]
    NoDebugInfo { binary: PathBuf, compilers: Compilers },
    #[error("vtable counts need a flat profile by line")]
    VtablesNeedFlatLines,
    #[error("the profile of {binary} would be empty")]
    EmptyProfile { binary: PathBuf, was_trimmed: bool },
    #[error("GCC did not build most of the sampled code in {binary}, so the version of its format is unknown")]
    GcovVersionUnknown { binary: PathBuf },
    #[error("the binaries were built by GCCs that read different formats")]
    MixedGcovVersions,
    #[error("the binaries cannot share one profile: {conflict}")]
    CannotShareProfile { conflict: String },
}

/// Where the samples are, when none is in the binary.
#[derive(Debug, Error)]
pub enum Whereabouts {
    #[error("")]
    Unknown,
    #[error("")]
    OutsideUnsymbolizedProfile,
    #[error("; there are none at all")]
    NoneRecorded,
    #[error("; process {pid} has no usable samples")]
    OtherProcesses { pid: u32 },
    #[error("; no mapping of process {pid} covers their addresses")]
    UnmappedInProcess { pid: u32 },
    #[error("; no mapping covers their addresses")]
    Unmapped,
    #[error("; without build ids it is matched by file name, and the recorded programs are {}", .programs.join(", "))]
    OtherNames { programs: Vec<String> },
    #[error("; they are in {object}")]
    OtherFile { object: String },
    #[error("; most are in {object}")]
    OutsideFiles { object: String },
}

fn first_of(files: &[PathBuf]) -> String {
    match files {
        [] => String::new(),
        [only] => only.display().to_string(),
        [first, others @ ..] => format!("{} and {} more", first.display(), others.len()),
    }
}
