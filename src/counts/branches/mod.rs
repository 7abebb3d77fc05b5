//! Samples with a branch history: the ranges and branches that they show, and the call stack of each.

mod distance;
pub mod kernel_entries;
mod late_stack;
pub mod steps;
pub mod unwind;
