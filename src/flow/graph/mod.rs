//! Control-flow graphs of single functions, recovered from machine code.

mod blocks;
mod body;
mod check;
mod parts;

use crate::binary::{Binary, CodeAddress};

pub use check::Violation;

use body::Body;
use parts::Parts;

/// Builds the graphs of a binary's functions, and keeps what they share.
pub struct Graphs<'b, 'a> {
    binary: &'b Binary<'a>,
    parts: Parts<'b, 'a>,
}

impl<'b, 'a> Graphs<'b, 'a> {
    pub fn new(binary: &'b Binary<'a>) -> Self {
        Self { binary, parts: Parts::new(&binary.code) }
    }

    /// The entry of the function that `address` lies in; a `.cold` part gives its function's.
    pub fn function_at(&self, address: CodeAddress) -> Option<CodeAddress> {
        self.parts.function_at(address)
    }

    /// The graph of the function at `entry`, which [`Self::function_at`] gave.
    ///
    /// The sorted addresses `sampled` are known to have run, so those that lie in the function's instructions lie
    /// in blocks, whatever the analysis says.
    pub fn build(&self, entry: CodeAddress, sampled: &[CodeAddress]) -> Graph {
        let Some(mut body) = Body::new(&self.binary.code, entry, &self.parts.of(entry)) else {
            return Graph::default();
        };
        let mut reached = vec![false; body.steps.len()];
        body.reach(body.entry, &mut reached);
        for index in sampled.iter().filter_map(|&address| body.index_around(address)).collect::<Vec<_>>() {
            if !reached[index as usize] {
                body.link(body.entry, ArcKind::Guessed, [index]);
                body.reach(index, &mut reached);
            }
        }
        blocks::cut(&self.binary.code, &body, &reached)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// The first is the entry, and each other follows one of its predecessors.
    pub blocks: Vec<Block>,
    /// Sorted by source. Two blocks have at most one arc in each direction.
    pub arcs: Vec<Arc>,
    /// The block numbers in address order.
    by_address: Vec<u32>,
}

impl Graph {
    /// The block that `address` lies in.
    pub fn block_at(&self, address: CodeAddress) -> Option<u32> {
        let after = self.by_address.partition_point(|&block| self.blocks[block as usize].first <= address);
        Some(self.by_address[after.checked_sub(1)?]).filter(|&block| address < self.blocks[block as usize].end)
    }

    pub fn arcs_from(&self, block: u32) -> &[Arc] {
        let rest = &self.arcs[self.arcs.partition_point(|arc| arc.from < block)..];
        &rest[..rest.partition_point(|arc| arc.from == block)]
    }
}

/// Instructions that run one after another. A call does not end a block, unless it never returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub first: CodeAddress,
    /// Its last instruction.
    pub last: CodeAddress,
    pub end: CodeAddress,
    pub exit: Exit,
}

/// How control leaves the function at the end of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It does not: the block has only its arcs.
    None,
    Return,
    /// The target is [`CodeAddress::OUTSIDE`] if it is unknown or in another object. A conditional one has arcs too.
    TailCall {
        target: CodeAddress,
    },
    /// A trap, or a call that never returns.
    NoReturn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arc {
    pub from: u32,
    pub to: u32,
    pub kind: ArcKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ArcKind {
    FallThrough,
    Taken,
    /// From an indirect jump to a target that the value analysis found.
    Table,
    /// From a call anywhere in the block to its landing pad.
    Unwind,
    /// To a block that nothing else reaches: from an unresolved jump or, if it was sampled, from the entry.
    Guessed,
}
