//! Control-flow graphs, and execution counts from timer samples.

pub mod graph;
