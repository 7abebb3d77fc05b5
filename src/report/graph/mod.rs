//! A profile's call graph and a function's control-flow graph, cut to a readable size, and as Graphviz DOT.

mod calls;
mod control_flow;
mod cut;
mod dot;

pub use calls::{Call, CallGraph, Function, call_graph};
pub use control_flow::{Arc, Block, BlockCall, ControlFlow, control_flow};

/// How far to cut a graph down.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The most functions or blocks to keep.
    pub top: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { top: 30 }
    }
}
