//! Control-flow graphs of single functions, recovered from machine code.

mod blocks;
mod body;
mod check;
mod guess;
mod jump_tables;
mod no_return;
mod parts;
mod registers;
mod tail_calls;
mod value;

use std::ops::Range;
use std::sync::Mutex;

use foldhash::HashMap;

use crate::binary::{Binary, Code, CodeAddress, Image};

pub use tail_calls::{TailCallSearch, is_direct_tail_call};

use body::Body;
use no_return::NoReturn;
use parts::Parts;

/// Builds the graphs of a binary's functions, and keeps what they share.
pub struct Graphs<'b, 'a> {
    binary: &'b Binary<'a>,
    parts: Parts<'b, 'a>,
    image: Image<'b, 'a>,
    never_returns: Mutex<HashMap<CodeAddress, bool>>,
}

impl<'b, 'a> Graphs<'b, 'a> {
    pub fn new(binary: &'b Binary<'a>) -> Self {
        let (parts, image) = (Parts::new(&binary.code), Image::new(binary));
        Self { binary, parts, image, never_returns: Mutex::default() }
    }

    /// The entry of the function that holds `address`. A `.cold` part belongs to the function that it was split from,
    /// and a stub belongs to none.
    pub fn function_at(&self, address: CodeAddress) -> Option<CodeAddress> {
        self.parts.function_at(address).filter(|_| !self.binary.code.is_in_stub(address))
    }

    /// The graph of the function at `entry`, which [`Self::function_at`] gave.
    ///
    /// The sorted addresses `sampled` are known to have run, so those that lie in the function's instructions lie
    /// in blocks, whatever the analysis says. The graph is empty if none that passes [`Graph::check`] can be made.
    pub fn build(&self, entry: CodeAddress, sampled: &[CodeAddress]) -> Graph {
        let (code, parts) = (&self.binary.code, self.parts.of(entry));
        let Some(mut body) = Body::new(code, entry, &parts) else { return Graph::default() };
        let stated = body.nodes.clone();
        self.add_landing_pads(&parts, &mut body);
        let no_return = NoReturn { code, image: &self.image, parts: &self.parts, known: &self.never_returns };
        // The target of a patched call is not the one that ran.
        for node in
            body.nodes.iter_mut().filter(|node| node.instruction.flow.is_call() && !self.binary.kind.is_patched())
        {
            node.falls = node.falls && !no_return.call(node.instruction);
        }
        jump_tables::resolve(code, &self.image, &mut body);

        let sampled: Vec<_> = sampled.iter().filter_map(|&address| body.index_around(address)).collect();
        let mut reached = body.reached();
        if sampled.iter().any(|&index| !reached[index as usize]) {
            // If a sample is reachable once the removed arcs are put back, the analysis has removed too much.
            let mut whole = body.clone();
            whole
                .nodes
                .iter_mut()
                .zip(stated)
                .for_each(|(node, stated)| (node.falls, node.taken) = (stated.falls, stated.taken));
            let more = whole.reached();
            if sampled.iter().any(|&index| more[index as usize] && !reached[index as usize]) {
                (body, reached) = (whole, more);
            }
        }
        guess::connect(&mut body, &sampled, &mut reached);
        let graph = blocks::cut(&body, &reached);
        let verdict = graph.check(code);
        debug_assert_eq!(verdict, Ok(()), "in the function at {:#x}", code.address_map.link_address(entry));
        if verdict.is_ok() { graph } else { Graph::default() }
    }

    fn add_landing_pads(&self, parts: &[Range<CodeAddress>], body: &mut Body) {
        for site in parts.iter().flat_map(|part| self.binary.call_sites(&self.image, part.start)) {
            let (Some(first), Some(pad)) = (body.index_around(site.calls.start), body.index_at(site.pad)) else {
                continue;
            };
            let nodes = (first..)
                .zip(&body.nodes[first as usize..])
                .take_while(|(_, node)| node.instruction.address < site.calls.end);
            let calls: Vec<_> =
                nodes.filter(|(_, node)| node.instruction.flow.is_call()).map(|(index, _)| index).collect();
            calls.into_iter().for_each(|call| body.link(call, ArcKind::Unwind, [pad]));
        }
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

    /// The calls and tail calls in the blocks, in address order.
    pub fn calls(&self, code: &Code<'_>) -> Vec<CallInstruction> {
        let mut calls = Vec::new();
        for &number in &self.by_address {
            let block = self.blocks[number as usize];
            for instruction in code.instructions_in(block.first..block.end).filter(|it| it.flow.can_branch()) {
                let is_tail_call = instruction.address == block.last && block.exit == Exit::TailCall;
                if is_tail_call || instruction.flow.is_call() {
                    let target = instruction.flow.is_direct().then_some(instruction.target);
                    calls.push(CallInstruction { address: instruction.address, block: number, target, is_tail_call });
                }
            }
        }
        calls
    }
}

/// A call or a tail call.
#[derive(Clone, Copy)]
pub struct CallInstruction {
    pub address: CodeAddress,
    pub block: u32,
    /// `None` if it is indirect.
    pub target: Option<CodeAddress>,
    pub is_tail_call: bool,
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
    /// Control stays in the function, and leaves the block only by its arcs.
    None,
    Return,
    /// A block that ends in a conditional tail call has arcs too.
    TailCall,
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
    /// To sampled code that nothing else reaches: from the unresolved jumps, or else from the entry.
    Guessed,
}
