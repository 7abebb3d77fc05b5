//! Why a function of this library failed.
//!
//! An [`Error`] displays as a sentence that states the facts, and has a [`Cause`] to match on. It gives no advice,
//! because what to do about it depends on the interface that the caller offers.
//!
//! ```
//! use profgen::error::{BinaryError, Cause};
//! use profgen::job::{self, Job, Observer, Source};
//!
//! let job = Job {
//!     binaries: vec!["testdata/demo.perf.data".into()],
//!     recordings: vec![Source::PerfData("testdata/demo".into())],
//!     ..Job::default()
//! };
//! let error = job::generate(&job, Observer::default()).err().unwrap();
//! assert!(matches!(error.cause(), Cause::Binary(BinaryError::IsRecording { .. })));
//! assert_eq!(error.to_string(), "testdata/demo.perf.data is a perf recording, not an ELF file");
//! ```

#![expect(missing_docs, reason = "each variant's message describes it")]

// Inside the library a cause travels in an `anyhow::Error`, which gathers context such as the name of the file. A parser
// may raise plain text for damage that nobody could act on by its kind. Public functions convert both with `?`.

mod binary;
mod counts;
mod file;
mod job;
mod profile;
mod recording;
mod report;

use std::io;

pub use self::binary::BinaryError;
pub use self::counts::CountsError;
pub use self::file::FileError;
pub use self::job::{JobError, Whereabouts};
pub use self::profile::ProfileError;
pub use self::recording::RecordingError;
pub use self::report::ReportError;

/// What the library's functions return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its message is complete: it includes that of the cause, and names the file that was being read.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    cause: Box<Cause>,
}

impl Error {
    /// What went wrong.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }
}

/// What went wrong, by the layer that found it.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    /// An input file cannot be opened, or changed while it was read.
    #[error(transparent)]
    File(#[from] FileError),
    /// A recording cannot be read.
    #[error(transparent)]
    Recording(#[from] RecordingError),
    /// A binary or its debug info cannot be used.
    #[error(transparent)]
    Binary(#[from] BinaryError),
    /// Samples cannot be counted, or counts cannot be saved or added up.
    #[error(transparent)]
    Counts(#[from] CountsError),
    /// A profile cannot be read, merged or written.
    #[error(transparent)]
    Profile(#[from] ProfileError),
    /// A job is refused.
    #[error(transparent)]
    Job(#[from] JobError),
    /// A report cannot be made.
    #[error(transparent)]
    Report(#[from] ReportError),
    /// Reading or writing failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A parser met bytes that break its format. The text says where.
    #[error("{0}")]
    Malformed(String),
}

impl<C: Into<Cause>> From<C> for Error {
    fn from(cause: C) -> Self {
        let cause = Box::new(cause.into());
        Self { message: cause.to_string(), cause }
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        fn take<C: Into<Cause> + std::error::Error + Send + Sync + 'static>(
            error: anyhow::Error,
        ) -> anyhow::Result<Cause> {
            error.downcast::<C>().map(C::into)
        }
        let message = format!("{error:#}");
        // If there are several causes, that of the earliest layer is the most specific.
        let cause = (error.downcast::<Self>().map(|error| *error.cause))
            .or_else(take::<FileError>)
            .or_else(take::<RecordingError>)
            .or_else(take::<BinaryError>)
            .or_else(take::<CountsError>)
            .or_else(take::<ProfileError>)
            .or_else(take::<JobError>)
            .or_else(take::<ReportError>)
            .or_else(take::<io::Error>)
            .unwrap_or_else(|error| Cause::Malformed(error.root_cause().to_string()));
        Self { message, cause: Box::new(cause) }
    }
}
