//! The rules that every graph keeps.

use std::fmt;

use super::{Arc, ArcKind, Block, Exit, Graph};
use crate::binary::{Code, Flow, Instruction};

/// A broken rule, with the block or arc that breaks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    NoBlocks,
    /// It is not a run of whole instructions with branches only at its end.
    MalformedBlock(u32),
    OverlappingBlock(u32),
    DanglingArc(Arc),
    UnsortedArc(Arc),
    DuplicateArc(Arc),
    /// The instructions of its source cannot go there.
    ImpossibleArc(Arc),
    /// The exit does not fit the last instruction, or there is neither an exit nor an arc.
    WrongExit(u32),
    /// No earlier block has an arc to it. Where this rule holds, the entry reaches every block.
    NoEarlierPredecessor(u32),
}

impl Graph {
    /// Names the first rule that the graph breaks.
    pub fn check(&self, code: &Code<'_>) -> Result<(), Violation> {
        require(!self.blocks.is_empty(), Violation::NoBlocks)?;
        let numbered = || self.blocks.iter().zip(0..);
        let lasts = numbered().map(|(block, id)| last_instruction(code, block).ok_or(Violation::MalformedBlock(id)));
        let lasts = lasts.collect::<Result<Vec<_>, _>>()?;
        let mut extents: Vec<_> = numbered().map(|(block, id)| (block.first, id, block.end)).collect();
        extents.sort_unstable();
        for [(_, _, end), (first, id, _)] in extents.array_windows() {
            require(end <= first, Violation::OverlappingBlock(*id))?;
        }

        let mut latest_source = vec![None; self.blocks.len()];
        let mut follows = vec![false; self.blocks.len()];
        let mut previous = 0;
        for &arc in &self.arcs {
            require((arc.from.max(arc.to) as usize) < self.blocks.len(), Violation::DanglingArc(arc))?;
            require(std::mem::replace(&mut previous, arc.from) <= arc.from, Violation::UnsortedArc(arc))?;
            require(latest_source[arc.to as usize].replace(arc.from) != Some(arc.from), Violation::DuplicateArc(arc))?;
            require(self.is_possible(code, arc, lasts[arc.from as usize]), Violation::ImpossibleArc(arc))?;
            follows[arc.to as usize] |= arc.from < arc.to;
        }
        for ((block, id), last) in numbered().zip(lasts) {
            let goes_on = self.arcs_from(id).iter().any(|arc| arc.kind != ArcKind::Unwind);
            let fits = match block.exit {
                Exit::None => goes_on && last.flow != Flow::Return,
                Exit::Return => last.flow == Flow::Return,
                Exit::TailCall => matches!(last.flow, Flow::Conditional | Flow::Jump | Flow::IndirectJump),
                Exit::NoReturn => !last.flow.can_branch() || last.flow.is_call(),
            };
            require(fits, Violation::WrongExit(id))?;
            require(id == 0 || follows[id as usize], Violation::NoEarlierPredecessor(id))?;
        }
        Ok(())
    }

    fn is_possible(&self, code: &Code<'_>, arc: Arc, last: Instruction) -> bool {
        let (from, to) = (self.blocks[arc.from as usize], self.blocks[arc.to as usize]);
        match arc.kind {
            ArcKind::FallThrough => {
                let stops = matches!(last.flow, Flow::Jump | Flow::IndirectJump | Flow::Return);
                from.end == to.first && !stops && from.exit != Exit::NoReturn
            }
            ArcKind::Taken => matches!(last.flow, Flow::Conditional | Flow::Jump) && last.target == to.first,
            ArcKind::Table => last.flow == Flow::IndirectJump,
            ArcKind::Unwind => code.instructions_in(from.first..from.end).any(|instruction| instruction.flow.is_call()),
            ArcKind::Guessed => last.flow == Flow::IndirectJump || arc.from == 0,
        }
    }
}

/// `None` if the block is malformed.
fn last_instruction(code: &Code<'_>, block: &Block) -> Option<Instruction> {
    let mut next = block.first;
    for instruction in code.instructions_in(block.first..block.last) {
        if instruction.address != next || instruction.flow.can_branch() && !instruction.flow.is_call() {
            return None;
        }
        next = instruction.end();
    }
    code.instruction_at(next).filter(|last| last.address == block.last && last.end() == block.end)
}

fn require(holds: bool, violation: Violation) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(violation) }
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut about_arc = |Arc { from, to, kind }, fault| write!(formatter, "{kind:?} arc {from} -> {to} {fault}");
        match *self {
            Self::DanglingArc(arc) => about_arc(arc, "names a block that does not exist"),
            Self::UnsortedArc(arc) => about_arc(arc, "is out of order"),
            Self::DuplicateArc(arc) => about_arc(arc, "is there twice"),
            Self::ImpossibleArc(arc) => about_arc(arc, "does not fit the instructions of its source"),
            Self::NoBlocks => write!(formatter, "the graph has no blocks"),
            Self::MalformedBlock(block) => write!(formatter, "block {block} is not a straight run of instructions"),
            Self::OverlappingBlock(block) => write!(formatter, "block {block} overlaps another"),
            Self::WrongExit(block) => write!(formatter, "the exit of block {block} does not fit its last instruction"),
            Self::NoEarlierPredecessor(block) => write!(formatter, "block {block} follows none of its predecessors"),
        }
    }
}

impl std::error::Error for Violation {}
