//! The errors of any input file.

use std::io;
use std::path::PathBuf;

use thiserror::Error;

/// What can go wrong with any input file.
#[derive(Debug, Error)]
pub enum FileError {
    #[error("cannot read {path}: {error}")]
    Unreadable { path: PathBuf, error: io::Error },
    #[error("it changed while it was being read")]
    Changed,
}
