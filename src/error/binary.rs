//! The errors of binaries and their debug info.

use std::path::PathBuf;

use thiserror::Error;

/// Why a binary or its debug info cannot be used.
#[derive(Debug, Error)]
pub enum BinaryError {
    #[error("{path} is not an ELF file")]
    NotElf { path: PathBuf },
    #[error("{path} is a perf recording, not an ELF file")]
    IsRecording { path: PathBuf },
    #[error("{path} is a script, not an ELF file")]
    IsScript { path: PathBuf },
    #[error("{path} is a compressed file")]
    Compressed { path: PathBuf },
    #[error("{path} is a core dump")]
    CoreDump { path: PathBuf },
    #[error("{path} is a 32-bit or big-endian ELF file; only x86-64 and AArch64 binaries are supported")]
    UnsupportedClass { path: PathBuf },
    #[error("{path} is built for {architecture}; only x86-64 and AArch64 are supported")]
    UnsupportedArchitecture { path: PathBuf, architecture: String },
    #[error("{path} is a damaged or truncated ELF file ({detail})")]
    Damaged { path: PathBuf, detail: String },
    #[error("{path} is truncated")]
    Truncated { path: PathBuf },
    #[error("{path} has no section headers")]
    NoSectionHeaders { path: PathBuf },
    #[error("{path} holds no code")]
    NoCode { path: PathBuf },
    #[error("{path} has 4 GiB of code or more, which is over the limit")]
    TooMuchCode { path: PathBuf },
    #[error(
        "{path} was moved to other addresses after linking, as by prelink, and {debug_file} describes the old \
         ones"
    )]
    MovedAfterLinking { path: PathBuf, debug_file: PathBuf },
    #[error("BOLT rewrote {path} and did not keep its debug info")]
    RewrittenByBolt { path: PathBuf },
    #[error("{debug_file} has build id {debug_build_id} but {path} has {build_id}")]
    DebugFileOfOtherBuild { path: PathBuf, build_id: String, debug_file: PathBuf, debug_build_id: String },
    #[error("{debug_file} does not match the code or the debuglink of {path}")]
    DebugFileOfOtherCode { path: PathBuf, debug_file: PathBuf },
    #[error("{path} is stripped, and its debug file {debug_file} is missing or from another build")]
    DebugFileMissing { path: PathBuf, debug_file: PathBuf },
    #[error("its dwz file {dwz_file} is missing")]
    DwzFileMissing { dwz_file: PathBuf },
    #[error("cannot read the debug info of {path}: {detail}")]
    DamagedDebugInfo { path: PathBuf, detail: String },
    #[error("the pseudo probes are damaged")]
    DamagedProbes,
    #[error("it is damaged or cut short")]
    DamagedBlockMap,
    #[error("it has version {version}, and profgen reads 1 to {newest}")]
    UnknownBlockMapVersion { version: u8, newest: u8 },
    #[error("it has the feature {feature:#x}, which profgen does not know in version {version}")]
    UnknownBlockMapFeature { version: u8, feature: u16 },
}
