//! Finds the shortest path between two instructions, measured in taken branches.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use foldhash::HashMap;

use crate::binary::{Binary, Code, CodeAddress, Flow, Instruction, SpanId};
use crate::counts::stacks::frame_pointers::{FramePointers, FrameState};

/// A number of taken branches.
pub type Distance = u32;

/// A distance of at least this means that there is no path. It is small, so sums of distances cannot overflow.
pub const FAR: Distance = 1000;
/// Paths longer than this are not followed.
pub const HORIZON: Distance = 16;
/// The cost of running through a call: the call, the return, and usually one branch in between.
pub const PASSED_CALL: Distance = 3;
/// After this many straight runs of code the search stops, and takes the rest of the function to be as near as the next
/// run.
const MAX_RUNS: usize = 48;

/// What can run soon after an instruction, in the same frame.
pub struct Lookahead {
    /// The straight runs of code that can be reached, with their distances, nearest first.
    runs: Vec<(Range<CodeAddress>, Distance)>,
    /// The calls that can be reached, each with the distance up to it.
    pub calls: Vec<(Instruction, Distance)>,
    /// The distance back to the caller, including the return.
    pub exit: Distance,
    /// A function, and the distance at which any of its instructions can be reached, as through a jump table.
    pub anywhere: Option<(SpanId, Distance)>,
    /// The distance to a tail call whose target is unknown.
    elsewhere: Distance,
}

pub struct Distances<'b, 'a> {
    code: &'b Code<'a>,
    pub frame_pointers: FramePointers<'b, 'a>,
    lookahead: HashMap<CodeAddress, Lookahead>,
}

impl<'b, 'a> Distances<'b, 'a> {
    pub fn new(binary: &'b Binary<'a>) -> Self {
        Self { code: &binary.code, frame_pointers: FramePointers::new(binary), lookahead: HashMap::default() }
    }

    /// The distance from `from` to `to` within one frame. Either may be outside the binary.
    pub fn between(&mut self, from: CodeAddress, to: CodeAddress) -> Distance {
        if from == to {
            return 0;
        }
        let code = self.code;
        let lookahead = self.lookahead(from);
        match (lookahead.to(to, || code.span_at(to)), lookahead.elsewhere) {
            (FAR, elsewhere @ ..FAR) => elsewhere + self.since_entry(to),
            (distance, _) => distance,
        }
    }

    /// The distance to `address` from the start of its function.
    pub fn since_entry(&mut self, address: CodeAddress) -> Distance {
        let code = self.code;
        code.span_at(address).map_or(0, |span| self.lookahead(code.span_range(span).start).to(address, || Some(span)))
    }

    pub fn lookahead(&mut self, from: CodeAddress) -> &Lookahead {
        self.lookahead.entry(from).or_insert_with(|| Lookahead::search(self.code, &mut self.frame_pointers, from))
    }
}

impl Lookahead {
    fn to(&self, address: CodeAddress, span: impl FnOnce() -> Option<SpanId>) -> Distance {
        let straight = self.runs.iter().find(|(run, _)| run.contains(&address)).map_or(FAR, |run| run.1);
        self.anywhere
            .filter(|anywhere| anywhere.1 < straight && Some(anywhere.0) == span())
            .map_or(straight, |anywhere| anywhere.1)
    }

    /// Dijkstra's algorithm, over runs that end at a call or at a branch that is always taken.
    #[cold]
    fn search(code: &Code<'_>, frame_pointers: &mut FramePointers<'_, '_>, from: CodeAddress) -> Self {
        let mut lookahead = Self { runs: Vec::new(), calls: Vec::new(), exit: FAR, anywhere: None, elsewhere: FAR };
        let mut queue = BinaryHeap::from([Reverse((0, from))]);
        while let Some(Reverse((distance, start))) = queue.pop().filter(|Reverse(next)| next.0 <= HORIZON) {
            if lookahead.runs.iter().any(|(run, _)| run.contains(&start)) {
                continue;
            }
            let (Some(span), Some(instructions)) = (code.span_at(start), code.instructions_from(start)) else {
                lookahead.may_leave(distance);
                continue;
            };
            if lookahead.runs.len() == MAX_RUNS {
                lookahead.may_go_anywhere(span, distance);
                break;
            }
            let later_runs = lookahead.runs.iter().map(|(run, _)| run.start).filter(|&other| other > start);
            let (known, mut end) = (later_runs.min().unwrap_or(CodeAddress::OUTSIDE), start);
            for &instruction in instructions.iter().take_while(|instruction| instruction.address < known) {
                end = instruction.end();
                match instruction.flow {
                    Flow::Next | Flow::Padding => {}
                    Flow::Conditional | Flow::Jump => queue.push(Reverse((distance + 1, instruction.target))),
                    Flow::Call | Flow::IndirectCall => {
                        lookahead.calls.push((instruction, distance));
                        // A call at the very end does not return.
                        queue.extend(
                            (end < code.span_range(span).end).then_some(Reverse((distance + PASSED_CALL, end))),
                        );
                    }
                    Flow::Return => lookahead.exit = lookahead.exit.min(distance + 1),
                    Flow::IndirectJump => {
                        lookahead.may_go_anywhere(span, distance + 2);
                        if frame_pointers.state(instruction.address) != FrameState::Framed {
                            lookahead.may_leave(distance + 1);
                        }
                    }
                }
                if instruction.flow.always_branches() {
                    break;
                }
            }
            lookahead.runs.push((start..end, distance));
        }
        lookahead
    }

    fn may_go_anywhere(&mut self, span: SpanId, distance: Distance) {
        self.anywhere.get_or_insert((span, distance));
        self.exit = self.exit.min(distance + 2);
    }

    fn may_leave(&mut self, distance: Distance) {
        self.elsewhere = self.elsewhere.min(distance);
        self.exit = self.exit.min(distance + 1);
    }
}
