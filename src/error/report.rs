//! The errors of reports.

use std::path::PathBuf;

use thiserror::Error;

use crate::compiler::Compilers;

/// Why a report cannot be made.
#[derive(Debug, Error)]
pub enum ReportError {
    #[error("without the pre-inliner nothing is decided")]
    NoPreinliner,
    #[error("the profile of {binary} has no calling contexts, so the pre-inliner decides nothing")]
    NoContexts { binary: PathBuf },
    #[error("no sampled function of {binary} has {pattern:?} in its name")]
    NoSampledFunction { binary: PathBuf, pattern: String },
    #[error("{binary} has no function {name}")]
    NoSuchFunction { binary: PathBuf, name: String },
    #[error("{binary} has {count} functions named {name}")]
    AmbiguousFunction { binary: PathBuf, name: String, count: usize, examples: Vec<String> },
    #[error("the code of {function} forms no graph")]
    NoGraph { function: String },
    #[error("it has no counts")]
    NoCounts,
    #[error("it has no functions")]
    NoFunctions,
    #[error("{binary} is stripped, so its functions are unknown")]
    Stripped { binary: PathBuf },
    #[error("{binary} has no symbols to tell its functions by")]
    NoSymbols { binary: PathBuf },
    #[error("{binary} has 2^31 cold instructions or more, which is over the limit")]
    TooManyInstructions { binary: PathBuf },
    #[error("cannot lay {profile} over {binary}: {detail}")]
    ProfileOfOtherBinary { profile: PathBuf, binary: PathBuf, detail: String },
    #[error("the locations of {} ({}) and {} ({}) cannot be compared", .paths[0].display(), .kinds[0], .paths[1].display(), .kinds[1])]
    Incomparable { paths: [PathBuf; 2], kinds: [String; 2] },
    #[error(
        "cannot tell whether {profile} is stale: the split debug info {split_file} of {binary} is missing or from \
         another build"
    )]
    StalenessUnknown { profile: PathBuf, binary: PathBuf, split_file: PathBuf },
    #[error("{binary} has no {}block address map", if *.lacks_only_probabilities { "branch probabilities in its " } else { "" })]
    NoBlockMap { binary: PathBuf, lacks_only_probabilities: bool, compilers: Compilers },
    #[error("no sample lies in a function that has probabilities in the block address map of {binary}")]
    NoSampleInBlockMap { binary: PathBuf, compilers: Compilers },
    #[error("the profile is for GCC")]
    AuditOfGccProfile,
    #[error("the build used a profile, and the binary has almost none of the functions in this one")]
    AuditOfOtherProfile,
}
