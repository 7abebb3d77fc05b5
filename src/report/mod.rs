//! Text for people to read, other than the profile itself.

pub mod check;
mod code;
mod counts;
pub mod diff;
pub mod disassembly;
pub mod explain;
pub mod graph;
pub mod heat;
pub mod outline;
mod overlap;
pub mod page;
pub mod size;
mod staleness;
