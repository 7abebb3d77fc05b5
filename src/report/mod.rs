//! What people want to know of profiles, binaries and recordings.
//!
//! Each module is one subcommand's work. Its result serializes to that subcommand's `--json`.

pub mod audit;
mod build;
pub mod check;
mod code;
mod counts;
pub mod diff;
pub mod disassembly;
pub mod explain;
pub mod graph;
mod heat;
pub mod inspect;
mod listing;
mod names;
pub mod outline;
mod overlap;
pub mod page;
mod rehashed;
pub mod size;
mod staleness;

pub use self::listing::Listing;
pub use self::names::{printable, shorten};
pub use crate::demangle::demangle;
