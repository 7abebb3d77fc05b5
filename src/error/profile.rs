//! The errors of profiles and their files.

use std::path::PathBuf;

use thiserror::Error;

/// Why a profile cannot be read, merged or written.
#[derive(Debug, Error)]
pub enum ProfileError {
    #[error("this is not an LLVM sample profile in the text (UTF-8), binary or extensible binary format")]
    UnknownFormat,
    #[error("it is version {version} of GCC's format, and profgen reads versions 1 to 3")]
    UnknownGcovVersion { version: u8 },
    #[error("the profile is damaged or cut short ({detail})")]
    Damaged { detail: String },
    #[error("the profile is damaged (its sections overlap)")]
    OverlappingSections,
    #[error("unpacked, it would take over {} MiB of memory, the limit for a file of its size", .limit >> 20)]
    UnpacksTooLarge { limit: u64 },
    #[error("it has version 105, for composite profiles, which profgen does not read")]
    Composite,
    #[error("it has version {version}, which profgen does not read")]
    UnknownVersion { version: u64 },
    #[error("it has a section of the unknown type {kind}")]
    UnknownSection { kind: u64 },
    #[error("its section of type {kind} has the unknown flags {flags:#x}")]
    UnknownSectionFlags { kind: u64, flags: u64 },
    #[error("it has indexed tables in the Eytzinger layout, which profgen does not read")]
    EytzingerTables,
    #[error("it has a symbol list of MD5 hashes, which profgen does not read")]
    HashedSymbolList,
    #[error("the profile {path} has a line offset above 65535, in {function}, which LLVM refuses")]
    LineOffsetTooLarge { path: PathBuf, function: String },
    #[error("the profile {path} has no counts")]
    NoCounts { path: PathBuf },
    #[error("the profile {path} is empty")]
    EmptyInput { path: PathBuf },
    #[error("no input has any counts")]
    NoInputHasCounts,
    #[error("there is no profile to merge")]
    NothingToMerge,
    #[error("{conflict}")]
    MixedKinds { conflict: String },
    #[error("{first} and {second} are of different kinds: {conflict}")]
    InputsOfMixedKinds { first: PathBuf, second: PathBuf, conflict: String, only_layouts_differ: bool },
    #[error("the profile was made for GCC, and LLVM would misread it")]
    MadeForGcc,
    #[error("the profile was made for LLVM, and GCC would misread it")]
    MadeForLlvm,
    #[error("the profile has MD5 hashes in place of names, which only the extensible binary format can hold")]
    HashesNeedExtBinary,
    #[error("the profile's inlinees are {depth} deep, and text is limited to {limit}")]
    TooDeepForText { depth: usize, limit: usize },
    #[error("the raw binary format cannot hold a pseudo-probe profile")]
    ProbesInRawBinary,
    #[error("the raw binary format cannot hold contexts")]
    ContextsInRawBinary,
    #[error("the name {quoted_name} would be misread in a text profile")]
    NameMisreadInText { quoted_name: String },
    #[error("the name {quoted_name} holds a NUL, so its profile is damaged")]
    NulInName { quoted_name: String },
    #[error("the profile was made for a GCC that reads another version of the format")]
    OtherGcovVersion,
    #[error("the profile has no counts, and does not fit in {max_bytes} bytes")]
    BudgetWithoutCounts { max_bytes: u64 },
    #[error("no profile fits in {max_bytes} bytes: one with a single function takes {needed_bytes}")]
    BudgetTooSmall { max_bytes: u64, needed_bytes: u64 },
}
