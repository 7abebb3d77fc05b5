//! A function's instructions and the ways between them, which the analyses add to and take from.

use std::ops::Range;

use foldhash::HashMap;

use super::{ArcKind, Exit, is_direct_tail_call};
use crate::binary::{Code, CodeAddress, Flow, Instruction};

/// The position of an instruction in [`Body::nodes`].
pub(super) type Index = u32;

#[derive(Clone)]
pub(super) struct Body {
    /// In address order.
    pub nodes: Vec<Node>,
    pub entry: Index,
    /// The ways that the instructions do not state: tables, landing pads and guesses.
    links: HashMap<Index, Vec<(Index, ArcKind)>>,
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub instruction: Instruction,
    /// Whether control can go on to the next node.
    pub falls: bool,
    /// Where a direct jump can go within the function.
    pub taken: Option<Index>,
    /// Whether it leaves the function by a jump.
    pub leaves: bool,
    has_links: bool,
}

impl Body {
    /// `None` if no instruction starts at `entry`.
    pub fn new(code: &Code<'_>, entry: CodeAddress, parts: &[Range<CodeAddress>]) -> Option<Self> {
        let mut body = Self { nodes: Vec::new(), entry: 0, links: HashMap::default() };
        for span in parts.iter().flat_map(|part| code.spans_in(part.clone())) {
            let node = |&instruction| Node { instruction, falls: false, taken: None, leaves: false, has_links: false };
            body.nodes.extend(code.instructions(span).iter().map(node));
        }
        body.entry = body.index_at(entry)?;
        for index in 0..body.nodes.len() {
            let instruction = body.nodes[index].instruction;
            let is_jump = matches!(instruction.flow, Flow::Conditional | Flow::Jump);
            let taken = if is_jump { body.index_at(instruction.target) } else { None };
            let falls = match instruction.flow {
                Flow::Padding => !code.architecture.is_trap(code.bytes(instruction.address..instruction.end())),
                _ => true,
            };
            let falls = falls && body.could_fall(index as Index);
            let leaves =
                is_direct_tail_call(&instruction, |_| taken.is_some()) || instruction.flow == Flow::IndirectJump;
            body.nodes[index] = Node { instruction, falls, taken, leaves, has_links: false };
        }
        Some(body)
    }

    pub fn node(&self, index: Index) -> &Node {
        &self.nodes[index as usize]
    }

    /// Whether the instruction is of a kind that goes on, and has an instruction of the function right after it.
    pub fn could_fall(&self, index: Index) -> bool {
        let instruction = self.node(index).instruction;
        !matches!(instruction.flow, Flow::Jump | Flow::IndirectJump | Flow::Return)
            && self.nodes.get(index as usize + 1).is_some_and(|next| next.instruction.address == instruction.end())
    }

    pub fn index_around(&self, address: CodeAddress) -> Option<Index> {
        let index = self.nodes.partition_point(|node| node.instruction.address <= address).checked_sub(1)?;
        (address < self.nodes[index].instruction.end()).then_some(index as Index)
    }

    pub fn index_at(&self, address: CodeAddress) -> Option<Index> {
        self.index_around(address).filter(|&index| self.node(index).instruction.address == address)
    }

    pub fn link(&mut self, from: Index, kind: ArcKind, targets: impl IntoIterator<Item = Index>) {
        self.nodes[from as usize].has_links = true;
        self.links.entry(from).or_default().extend(targets.into_iter().map(|to| (to, kind)));
    }

    pub fn links(&self, from: Index) -> &[(Index, ArcKind)] {
        if self.node(from).has_links { &self.links[&from] } else { &[] }
    }

    /// Where control can go from a node, other than to the next one.
    pub fn jumps(&self, from: Index) -> impl Iterator<Item = (Index, ArcKind)> {
        self.node(from).taken.map(|to| (to, ArcKind::Taken)).into_iter().chain(self.links(from).iter().copied())
    }

    /// By node, whether control can get there from the entry.
    pub fn reached(&self) -> Vec<bool> {
        let mut reached = vec![false; self.nodes.len()];
        self.reach(self.entry, &mut reached);
        reached
    }

    /// Marks the nodes that control can get to from `start` without passing one that is marked already.
    pub fn reach(&self, start: Index, reached: &mut [bool]) {
        let mut pending = vec![start];
        while let Some(mut index) = pending.pop() {
            while !std::mem::replace(&mut reached[index as usize], true) {
                self.jumps(index).filter(|&(to, _)| !reached[to as usize]).for_each(|(to, _)| pending.push(to));
                if !self.node(index).falls {
                    break;
                }
                index += 1;
            }
        }
    }

    /// How a block that ends with this node leaves the function.
    pub fn exit(&self, index: Index) -> Exit {
        let Node { instruction, falls, taken, leaves, .. } = *self.node(index);
        match instruction.flow {
            Flow::Return => Exit::Return,
            _ if leaves => Exit::TailCall,
            Flow::IndirectJump => Exit::None,
            _ if falls || taken.is_some() => Exit::None,
            _ => Exit::NoReturn,
        }
    }
}
