//! Turns Linux perf recordings into sample profiles.

pub mod collections;
pub mod preinline;
pub mod profile;
pub mod recording;
