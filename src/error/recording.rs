//! The errors of recordings.

use thiserror::Error;

/// Why a recording cannot be read. The message of the [`Error`](super::Error) names the file.
#[derive(Debug, Error)]
pub enum RecordingError {
    #[error("it is empty")]
    Empty,
    #[error("it is an ELF file, not a recording")]
    IsElf,
    #[error("it is a compressed file")]
    Compressed,
    #[error("it is a directory, but not one that `perf record --threads` wrote")]
    PlainDirectory,
    #[error("cannot copy it to a temporary file")]
    CannotSpool,
    #[error("its header is damaged or cut short")]
    DamagedHeader,
    #[error("it comes from a big-endian machine")]
    BigEndian,
    #[error("it is in the format of perf 2.6")]
    ObsoleteFormat,
    #[error("it is not a perf.data file")]
    TextAsPerfData,
    #[error("it is not a perf.data file")]
    NotPerfData,
    #[error("its directory has the unknown layout {version}")]
    UnknownDirectoryLayout { version: u64 },
    #[error("it has more than {limit} events")]
    TooManyEvents { limit: usize },
    #[error("a compressed record is too long for its size field, a fault of `perf record -z` that came with perf 6.16")]
    CompressedRecordTooLong,
    #[error("it does not name its events")]
    EventsUnnamed,
    #[error("it has no event `{wanted}`")]
    NoSuchEvent { wanted: String, recorded: Vec<String> },
    #[error("it is a directory")]
    DirectoryAsScript,
    #[error("it is a perf.data file, not text")]
    PerfDataAsScript,
    #[error("it is binary data or UTF-16")]
    NotUtf8,
    #[error("its lines end in CR alone")]
    CarriageReturns,
    #[error("no line of it is a sample")]
    NoSampleLines,
    #[error("it has {} MiB without the end of a sample", .limit >> 20)]
    EndlessSample { limit: usize },
    #[error("it names more than {limit} events")]
    TooManyEventNames { limit: usize },
    #[error("its branches are symbols, as `-F brstacksym` prints them")]
    SymbolicBranches,
    #[error("its addresses have build ids before them")]
    BuildIdPrefixes,
    #[error("it is a perf.data file")]
    PerfDataAsTrace,
    #[error("it has no PERF_RECORD_SAMPLE lines")]
    NoDataAccesses,
}
