//! Turns Linux perf recordings into the sample profiles that clang, rustc and GCC optimize with.
//!
//! [`job`] makes profiles, with an inlining [`policy`] of your choice. [`profile`] reads, merges and writes their
//! files, and [`report`] tells what is in them. Nothing here prints or exits, and all work is done on the current
//! rayon pool. A function that fails returns an [`Error`], whose cause can be matched on.
//!
//! ```
//! use profgen::job::{self, Job, Observer, Source};
//!
//! let job = Job {
//!     binaries: vec!["testdata/demo".into()],
//!     recordings: vec![Source::PerfData("testdata/demo.perf.data".into())],
//!     ..Job::default()
//! };
//! let (profiles, report) = job::generate(&job, Observer::default())?;
//! assert!(report.binaries[0].samples.used > 0);
//! let bytes = profgen::profile::encode(&profiles[0].profile, &profiles[0].write_options)?;
//! assert!(!bytes.is_empty());
//! # anyhow::Ok(())
//! ```

#![warn(missing_docs, unnameable_types)]

pub mod error;
pub mod job;
pub mod policy;
pub mod profile;
#[expect(missing_docs, reason = "the fields that say nothing more than their names are the keys of the JSON")]
pub mod report;

mod binary;
mod cfg;
mod collections;
mod compiler;
mod context;
mod counts;
mod demangle;
mod flow;
mod guid;
mod hex;
mod machine;
mod matching;
mod preinline;
mod recording;
mod storage;
#[cfg(test)]
mod tests;

#[cfg(test)]
#[macro_use]
extern crate support;

pub use error::Error;
