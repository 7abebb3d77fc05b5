//! Text for people to read, other than the profile itself.

pub mod disassembly;
