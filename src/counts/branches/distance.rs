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
#[derive(Clone, Copy)]
struct Lookahead {
    /// Its position in [`Distances::reached`].
    reached: u32,
    /// The union of [`region_bits`] over those runs. It settles most questions without a look at them.
    regions: u64,
    /// The distance back to the caller, including the return.
    exit: Distance,
    /// A function, and the distance at which any of its instructions can be reached, as through a jump table.
    anywhere: Option<(SpanId, Distance)>,
    /// The distance to a tail call whose target is unknown.
    elsewhere: Distance,
}

/// A straight run of code, and the distance to it.
#[derive(Clone, Copy)]
struct Reached {
    start: CodeAddress,
    length: u32,
    distance: u8,
    ends_with_call: bool,
}

/// The code from an address to the next call or branch that is always taken.
#[derive(Clone)]
struct Run {
    span: SpanId,
    end: CodeAddress,
    /// Positions in [`Distances::branches`].
    branches: Range<u32>,
}

pub struct Distances<'b, 'a> {
    code: &'b Code<'a>,
    pub frame_pointers: FramePointers<'b, 'a>,
    lookahead: HashMap<CodeAddress, Lookahead>,
    /// The runs of each lookahead, nearest first. One growing array would leave its outgrown copies resident.
    reached: Vec<Box<[Reached]>>,
    /// By start. Searches from nearby addresses pass mostly the same runs.
    runs: HashMap<CodeAddress, Option<Run>>,
    branches: Vec<Instruction>,
    /// The distance in the high half, and the start of a run in the low one.
    queue: BinaryHeap<Reverse<u64>>,
}

impl<'b, 'a> Distances<'b, 'a> {
    pub fn new(binary: &'b Binary<'a>) -> Self {
        Self {
            code: &binary.code,
            frame_pointers: FramePointers::new(binary),
            lookahead: HashMap::default(),
            reached: Vec::new(),
            runs: HashMap::default(),
            branches: Vec::new(),
            queue: BinaryHeap::new(),
        }
    }

    /// The distance from `from` to `to` within one frame. Either may be outside the binary.
    pub fn between(&mut self, from: CodeAddress, to: CodeAddress) -> Distance {
        if from == to {
            return 0;
        }
        let lookahead = self.lookahead(from);
        match (self.to(&lookahead, to), lookahead.elsewhere) {
            (FAR, elsewhere @ ..FAR) => elsewhere + self.since_entry(to),
            (distance, _) => distance,
        }
    }

    /// The distance to `address` from the start of its function.
    pub fn since_entry(&mut self, address: CodeAddress) -> Distance {
        let Some(span) = self.code.span_at(address) else { return 0 };
        let lookahead = self.lookahead(self.code.span_range(span).start);
        self.to(&lookahead, address)
    }

    /// The distance from `from` back to the caller, including the return.
    pub fn until_exit(&mut self, from: CodeAddress) -> Distance {
        self.lookahead(from).exit
    }

    /// The distance from `from` up to the nearest call that may be a wanted one.
    pub fn until_call(&mut self, from: CodeAddress, mut is_wanted: impl FnMut(&Instruction) -> bool) -> Distance {
        let lookahead = self.lookahead(from);
        let call_of = |run: &Reached| self.code.instruction_around(CodeAddress(run.start.0 + run.length - 1));
        let mut with_calls = self.runs_of(&lookahead).iter().filter(|run| run.ends_with_call);
        let nearest = with_calls.find(|run| call_of(run).is_some_and(|call| is_wanted(&call)));
        nearest.map_or(FAR, |run| run.distance.into()).min(lookahead.anywhere.map_or(FAR, |anywhere| anywhere.1))
    }

    fn to(&self, lookahead: &Lookahead, address: CodeAddress) -> Distance {
        let runs = if lookahead.regions & region_bits(address, address) == 0 { &[] } else { self.runs_of(lookahead) };
        let straight = runs.iter().find(|run| run.contains(address)).map_or(FAR, |run| run.distance.into());
        let is_nearer = |&(span, distance): &_| distance < straight && self.code.span_range(span).contains(&address);
        lookahead.anywhere.filter(is_nearer).map_or(straight, |anywhere| anywhere.1)
    }

    fn runs_of(&self, lookahead: &Lookahead) -> &[Reached] {
        &self.reached[lookahead.reached as usize]
    }

    #[inline]
    fn lookahead(&mut self, from: CodeAddress) -> Lookahead {
        self.lookahead.get(&from).copied().unwrap_or_else(|| self.search(from))
    }

    /// Dijkstra's algorithm, over runs.
    #[inline(never)]
    fn search(&mut self, from: CodeAddress) -> Lookahead {
        let (code, mut reached) = (self.code, Vec::<Reached>::with_capacity(MAX_RUNS));
        let mut lookahead =
            Lookahead { reached: self.reached.len() as u32, regions: 0, exit: FAR, anywhere: None, elsewhere: FAR };
        let enqueue = |queue: &mut BinaryHeap<_>, distance: Distance, start: CodeAddress| {
            if distance <= HORIZON {
                queue.push(Reverse(u64::from(distance) << 32 | u64::from(start.0)));
            }
        };
        self.queue.clear();
        enqueue(&mut self.queue, 0, from);
        while let Some(Reverse(next)) = self.queue.pop() {
            let (distance, start) = ((next >> 32) as Distance, CodeAddress(next as u32));
            // Without branches, which could not be predicted here.
            let (mut is_reached, mut room) = (false, !start.0);
            for run in &reached {
                is_reached |= run.contains(start);
                room = room.min(run.start.0.wrapping_sub(start.0));
            }
            if is_reached {
                continue;
            }
            let Some(run) = self.run_from(start) else {
                lookahead.may_leave(distance);
                continue;
            };
            if reached.len() == MAX_RUNS {
                lookahead.may_go_anywhere(run.span, distance);
                break;
            }
            // It stops where it meets a run that is nearer.
            let known = CodeAddress(start.0 + room);
            let last = || {
                let rest = code.instructions_from(start)?;
                rest.iter().take_while(|instruction| instruction.address < known).last()
            };
            let end = if run.end <= known { run.end } else { last().map_or(known, |last| last.end()) };
            let mut ends_with_call = false;
            let branches = &self.branches[run.branches.start as usize..run.branches.end as usize];
            for branch in branches.iter().take_while(|branch| branch.address < known) {
                match branch.flow {
                    Flow::Next | Flow::Padding => {}
                    Flow::Conditional | Flow::Jump => enqueue(&mut self.queue, distance + 1, branch.target),
                    Flow::Call | Flow::IndirectCall => {
                        ends_with_call = true;
                        // A call at the very end does not return.
                        if end < code.span_range(run.span).end {
                            enqueue(&mut self.queue, distance + PASSED_CALL, end);
                        }
                    }
                    Flow::Return => lookahead.exit = lookahead.exit.min(distance + 1),
                    Flow::IndirectJump => {
                        lookahead.may_go_anywhere(run.span, distance + 2);
                        if self.frame_pointers.state(branch.address) != FrameState::Framed {
                            lookahead.may_leave(distance + 1);
                        }
                    }
                }
            }
            lookahead.regions |= region_bits(start, end);
            reached.push(Reached { start, length: end.0 - start.0, distance: distance as u8, ends_with_call });
        }
        self.reached.push(reached[..].into());
        self.lookahead.insert(from, lookahead);
        lookahead
    }

    /// `None` outside the code.
    fn run_from(&mut self, start: CodeAddress) -> Option<Run> {
        let read = || {
            let (span, rest) = (self.code.span_at(start)?, self.code.instructions_from(start)?);
            let run = rest.split_inclusive(|instruction| instruction.flow.always_branches()).next()?;
            let first = self.branches.len() as u32;
            self.branches.extend(run.iter().filter(|instruction| instruction.flow.can_branch()));
            Some(Run { span, end: run.last()?.end(), branches: first..self.branches.len() as u32 })
        };
        self.runs.entry(start).or_insert_with(read).clone()
    }
}

impl Reached {
    fn contains(&self, address: CodeAddress) -> bool {
        address.0.wrapping_sub(self.start.0) < self.length
    }
}

/// A bit for each 256 bytes from `first` to `last`. The bits repeat.
fn region_bits(first: CodeAddress, last: CodeAddress) -> u64 {
    let [first, last] = [first.0 >> 8, last.0 >> 8];
    (u64::MAX >> 63u32.saturating_sub(last - first)).rotate_left(first)
}

impl Lookahead {
    fn may_go_anywhere(&mut self, span: SpanId, distance: Distance) {
        self.anywhere.get_or_insert((span, distance));
        self.exit = self.exit.min(distance + 2);
    }

    fn may_leave(&mut self, distance: Distance) {
        self.elsewhere = self.elsewhere.min(distance);
        self.exit = self.exit.min(distance + 1);
    }
}
