//! Turns Linux perf recordings into sample profiles.

pub mod binary;
pub mod collections;
mod hex;
pub mod preinline;
pub mod profile;
pub mod recording;
