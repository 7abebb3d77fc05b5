//! Reads recordings into borrowed samples, each with its process's address space at the time.

mod sample;

pub use sample::{BranchEntry, RuntimeAddress, Sample};
