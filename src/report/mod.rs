//! Text for people to read, other than the profile itself.

pub mod check;
mod counts;
pub mod diff;
pub mod disassembly;
mod overlap;
pub mod page;
pub mod size;
mod staleness;
