//! End-to-end tests. Each builds a small program from `tests/programs`, records it under QEMU, and runs
//! `profgen` on the recording or on an edited copy. `scripts/test` installs the tools that they need.

#[macro_use]
mod support;
#[expect(dead_code, reason = "the tests of the reader use the rest")]
#[path = "../recording/builder.rs"]
mod builder;
#[path = "../recording/spe_builder.rs"]
mod spe_builder;

mod against_llvm;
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
mod dwarf_stacks;
mod errors;
mod explain;
mod gcc;
mod graphs;
mod installing;
mod kernel;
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
mod timer;
