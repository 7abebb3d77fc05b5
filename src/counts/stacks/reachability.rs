//! Whether the code allows one frame of a call stack to lie directly above another.

use foldhash::HashMap;

use crate::binary::{Code, CodeAddress, Flow, Instruction, SpanId, suffix};
use crate::cfg::{TailCallSearch, is_direct_tail_call};

/// If tail calls lead to this many functions, any destination is taken to be possible.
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
        if target == destination {
            return Reachability::Direct;
        }
        let (mut search, mut visited, mut anywhere) = (TailCallSearch::new([((), target)]), 0, false);
        while let Some((span, _)) = search.visit_next().filter(|_| visited < MAX_VISITED) {
            if span == destination {
                return Reachability::Direct;
            }
            let exits = self.exits(span);
            anywhere |= exits.anywhere;
            search.follow(exits.known.iter().map(|&exit| ((), exit)));
            visited += 1;
        }
        // A landing pad in a cold part is entered by the exception runtime, not by a jump.
        let is_part = || code.symbols.names_at(code.span_range(destination).start).any(suffix::is_split_part);
        if anywhere || visited == MAX_VISITED || is_part() { Reachability::Possible } else { Reachability::Impossible }
    }

    /// Whether `span` may end with a jump into another object.
    pub fn may_leave_binary(&mut self, span: SpanId) -> bool {
        self.exits(span).anywhere
    }

    fn exits(&mut self, span: SpanId) -> &Exits {
        self.exits.entry(span).or_insert_with(|| exits_of(self.code, span))
    }
}

/// The call that returns to `return_address`.
pub fn call_before(code: &Code<'_>, return_address: CodeAddress, is_patched: bool) -> Option<Instruction> {
    let call = code.instruction_around(CodeAddress(return_address.0.checked_sub(1)?))?;
    (call.flow.is_call() && (is_patched || call.end() == return_address)).then_some(call)
}

/// The calls in `caller` that may go straight to `callee`: the direct calls to it, and all indirect ones.
pub fn possible_calls(code: &Code<'_>, caller: SpanId, callee: SpanId) -> impl Iterator<Item = Instruction> {
    let entry = code.span_range(callee).start;
    let instructions = code.instructions(caller).iter().copied();
    instructions
        .filter(move |call| call.flow == Flow::IndirectCall || (call.flow == Flow::Call && call.target == entry))
}

/// The direct call from the function around `caller` to the one around `callee`, if no other call could go there.
pub fn only_call(code: &Code<'_>, caller: CodeAddress, callee: CodeAddress) -> Option<Instruction> {
    let mut calls = possible_calls(code, code.span_at(caller)?, code.span_at(callee)?);
    calls.next().filter(|call| call.flow == Flow::Call && calls.next().is_none())
}

fn exits_of(code: &Code<'_>, span: SpanId) -> Exits {
    let (range, instructions) = (code.span_range(span), code.instructions(span));
    let mut exits = Exits { known: Vec::new(), anywhere: false };
    for instruction in instructions {
        match instruction.flow {
            Flow::IndirectJump => exits.anywhere = true,
            _ if is_direct_tail_call(instruction, |target| range.contains(&target)) => {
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
