//! Turns Linux perf recordings into the sample profiles that clang, rustc and GCC optimize with.
//!
//! [`job`] is the entry point; the other modules are its stages, which `ARCHITECTURE.md` maps.
//!
//! ```
//! use profgen::job::{self, Job, Observer};
//! use profgen::profile::{self, WriteOptions};
//! use profgen::recording::Source;
//!
//! let job = Job {
//!     binaries: vec!["testdata/demo".into()],
//!     recordings: vec![Source::PerfData("testdata/demo.perf.data".into())],
//!     ..Job::default()
//! };
//! let (profiles, report) = job::generate(&job, Observer::default())?;
//! assert!(report.binaries[0].samples.used > 0);
//! let bytes = profile::encode(&profiles[0].profile, &WriteOptions::default())?;
//! assert!(!bytes.is_empty());
//! # anyhow::Ok(())
//! ```

pub mod binary;
pub mod collections;
pub mod context;
pub mod counts;
pub mod demangle;
pub mod flow;
pub mod guid;
mod hex;
pub mod job;
pub mod policy;
pub mod preinline;
pub mod profile;
pub mod recording;
pub mod report;
pub mod storage;
