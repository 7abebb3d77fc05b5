//! What people want to know of profiles, binaries and recordings.
//!
//! Each module is one subcommand's work. Its result serializes to the JSON that the subcommand prints.

pub mod audit;
pub mod check;
mod common;
pub mod diff;
pub mod disassembly;
pub mod explain;
pub mod graph;
mod heat;
pub mod inspect;
pub mod outline;
pub mod page;
pub mod size;

pub use self::common::listing::Listing;
pub use self::common::names::{printable, shorten};
pub use crate::demangle::demangle;
