//! Whether the code allows one frame of a call stack to lie directly above another.

use foldhash::HashMap;

use crate::binary::{Code, CodeAddress, Flow, Instruction, SpanId, suffix};

/// Past so many functions joined by tail calls, any destination is believed.
const MAX_VISITED: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reachability {
    /// The call goes there, or direct jumps from its target do.
    Direct,
    /// It is an indirect call, or may lead to an indirect jump.
    Possible,
    /// A frame is missing in between, or one of the two is junk.
    Impossible,
}

/// Where the jumps of a span can leave it for.
struct Exits {
    known: Vec<SpanId>,
    anywhere: bool,
}

pub struct TailJumps<'b, 'a> {
    code: &'b Code<'a>,
    exits: HashMap<SpanId, Exits>,
}

impl<'b, 'a> TailJumps<'b, 'a> {
    pub fn new(code: &'b Code<'a>) -> Self {
        Self { code, exits: HashMap::default() }
    }

    /// Whether the call at `site` can lead to `destination` with no further call.
    pub fn reachability(&mut self, site: CodeAddress, destination: CodeAddress) -> Reachability {
        let code = self.code;
        let target = code.instruction_at(site).and_then(|call| code.span_at(call.target));
        let (Some(target), Some(destination)) = (target, code.span_at(destination)) else {
            return Reachability::Possible;
        };
        let (mut visited, mut next, mut anywhere) = (vec![target], 0, false);
        while let Some(&span) = visited.get(next).filter(|_| next < MAX_VISITED) {
            if span == destination {
                return Reachability::Direct;
            }
            let exits = self.exits(span);
            anywhere |= exits.anywhere;
            for exit in &exits.known {
                if !visited.contains(exit) {
                    visited.push(*exit);
                }
            }
            next += 1;
        }
        // A landing pad in a cold part is entered by the exception runtime, not by a jump.
        let is_part = || code.symbols.names_at(code.span_range(destination).start).any(suffix::is_split_part);
        if anywhere || next == MAX_VISITED || is_part() { Reachability::Possible } else { Reachability::Impossible }
    }

    /// Whether `span` may end with a jump into another object.
    pub fn may_leave_binary(&mut self, span: SpanId) -> bool {
        self.exits(span).anywhere
    }

    fn exits(&mut self, span: SpanId) -> &Exits {
        self.exits.entry(span).or_insert_with(|| exits_of(self.code, span))
    }
}

/// The call in the function at `caller` to the one that holds `destination`, if it can make no other call there.
pub fn only_call(code: &Code<'_>, caller: CodeAddress, destination: CodeAddress) -> Option<Instruction> {
    let entry = code.span_range(code.span_at(destination)?).start;
    let instructions = code.instructions(code.span_at(caller)?).iter();
    let mut calls = instructions
        .filter(|call| call.flow == Flow::IndirectCall || (call.flow == Flow::Call && call.target == entry));
    calls.next().filter(|call| call.flow == Flow::Call && calls.next().is_none()).copied()
}

fn exits_of(code: &Code<'_>, span: SpanId) -> Exits {
    let (range, instructions) = (code.span_range(span), code.instructions(span));
    let mut exits = Exits { known: Vec::new(), anywhere: false };
    for instruction in instructions {
        match instruction.flow {
            Flow::IndirectJump => exits.anywhere = true,
            Flow::Jump | Flow::Conditional if !range.contains(&instruction.target) => {
                match code.span_at(instruction.target) {
                    Some(target) => exits.known.push(target),
                    None => exits.anywhere = true,
                }
            }
            _ => {}
        }
    }
    let last = instructions.iter().rfind(|instruction| instruction.flow != Flow::Padding);
    if last.is_none_or(|last| !last.flow.always_branches()) {
        exits.known.extend(code.span_at(range.end));
    }
    exits.known.sort_unstable();
    exits.known.dedup();
    exits.known.truncate(MAX_VISITED + 1);
    exits
}
