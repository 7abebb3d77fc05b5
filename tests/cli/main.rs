//! End-to-end tests. Each builds a small program from `tests/programs`, records it under QEMU, and runs
//! `profgen` on the recording or on an edited copy. `scripts/test` installs the tools that they need.

#[macro_use]
extern crate support;

mod against_llvm;
mod audit;
mod binaries;
mod budget;
mod comparing;
mod compatibility;
mod compiler;
mod contexts;
mod damage;
mod debug_info;
mod departures;
mod drawing;
mod drop_in;
mod errors;
mod explain;
mod figures;
mod gcc;
mod inflation;
mod installing;
mod kernel;
mod lost_counts;
mod machine_counts;
mod noise;
mod outline;
mod page;
mod partial_counts;
mod policies;
mod processes;
mod recipes;
mod recordings;
mod reports;
mod safety;
mod sizes;
mod spe;
mod stacks;
mod stubs;
mod timer;
mod tuning;
mod twins;
