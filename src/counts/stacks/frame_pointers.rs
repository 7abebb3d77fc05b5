//! What the frame pointer holds at each instruction, which decides what a walk of the stack from there is worth.

use foldhash::HashMap;

use crate::binary::{Binary, Code, CodeAddress, Detail, Flow, SpanId};
use crate::compiler::Compiler;
use crate::counts::model::{Edge, RawCounts};

/// The return address and the saved frame pointer.
const FRAME_RECORD_BYTES: i64 = 16;

/// What the frame pointer holds before an instruction runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrameState {
    /// This function's frame, as far as the binary tells.
    Framed,
    /// What the caller left in it: in a prologue, an epilogue or a function without a frame.
    Frameless,
    /// Anything, for it serves as an ordinary register.
    Repurposed,
}

pub struct FramePointers<'b, 'a> {
    binary: &'b Binary<'a>,
    states: HashMap<CodeAddress, FrameState>,
    may_skip: HashMap<CodeAddress, bool>,
    setters: HashMap<SpanId, Option<CodeAddress>>,
}

impl<'b, 'a> FramePointers<'b, 'a> {
    pub fn new(binary: &'b Binary<'a>) -> Self {
        Self { binary, states: HashMap::default(), may_skip: HashMap::default(), setters: HashMap::default() }
    }

    pub fn state(&mut self, address: CodeAddress) -> FrameState {
        if let Some(&known) = self.states.get(&address) {
            return known;
        }
        let (binary, code) = (self.binary, &self.binary.code);
        let is_described = address != CodeAddress::OUTSIDE && !binary.kind.is_patched();
        let rule = is_described.then(|| binary.call_frames().rule_at(code.address_map.link_address(address))).flatten();
        let state = match rule {
            None => FrameState::Framed,
            Some(rule) if rule.uses_frame_pointer => FrameState::Framed,
            // Go keeps frame pointers, and its tables do not mention them.
            Some(rule) if rule.frame_pointer.is_none() => {
                let has_room = rule.base >= FRAME_RECORD_BYTES;
                let is_set = has_room && self.setter(address).is_some_and(|setter| setter < address);
                if is_set { FrameState::Framed } else { FrameState::Frameless }
            }
            Some(_) if !code.architecture.conventions().frames.tables_show_frame_pointer => FrameState::Framed,
            Some(rule) if rule.base <= FRAME_RECORD_BYTES => FrameState::Frameless,
            Some(_) => FrameState::Repurposed,
        };
        self.states.insert(address, state);
        state
    }

    /// Whether a walk that begins at `address` can miss the caller.
    pub fn may_skip_caller(&mut self, address: CodeAddress) -> bool {
        if let Some(&known) = self.may_skip.get(&address) {
            return known;
        }
        let code = &self.binary.code;
        let may_skip = code.span_at(address).is_none()
            || is_at_edge_of_frame(code, address)
            || self.state(address) != FrameState::Framed;
        self.may_skip.insert(address, may_skip);
        may_skip
    }

    /// Whether `address` is where a function that keeps frame pointers has no frame, as in a loop that the compiler
    /// moved ahead of the prologue. If the C library called it, the walk finds nothing, and nothing is amiss.
    pub fn is_between_frames(&mut self, address: CodeAddress) -> bool {
        self.state(address) == FrameState::Frameless && self.setter(address).is_some()
    }

    /// The first instruction in the function around `address` that points the frame pointer at the stack.
    fn setter(&mut self, address: CodeAddress) -> Option<CodeAddress> {
        let code = &self.binary.code;
        let span = code.span_at(address)?;
        *self.setters.entry(span).or_insert_with(|| {
            let sets_frame_pointer = code.architecture.conventions().frames.sets_frame_pointer;
            let mut instructions = code.instructions(span).iter();
            let setter = instructions.find(|it| sets_frame_pointer(code.bytes(it.address..it.end())));
            setter.map(|instruction| instruction.address)
        })
    }

    /// Whether the function uses the frame pointer for something else, or calls without a frame record.
    fn omits(&mut self, span: SpanId) -> bool {
        let instructions = self.binary.code.instructions(span);
        match instructions.iter().find(|instruction| instruction.flow.is_call()) {
            Some(call) => self.state(call.address) != FrameState::Framed,
            None => instructions
                .get(instructions.len() / 2)
                .is_some_and(|it| self.state(it.address) == FrameState::Repurposed),
        }
    }
}

/// Whether the walk of a stack from `address` can miss the caller, whatever the unwind tables say.
fn is_at_edge_of_frame(code: &Code<'_>, address: CodeAddress) -> bool {
    let prologue_bytes = code.architecture.conventions().frames.prologue_bytes;
    code.span_at(address).is_some_and(|span| address.0 - code.span_range(span).start.0 <= prologue_bytes)
        || code.instruction_at(address).is_some_and(|instruction| instruction.flow == Flow::Return)
}

/// Whether a function that ran, and that the user can rebuild, was compiled without frame pointers.
pub fn are_omitted(binary: &Binary<'_>, summands: &[RawCounts]) -> bool {
    let code = &binary.code;
    // It has run, though all the samples may lie in a function that it calls.
    let main = binary.symbol_address(b"main").and_then(|main| code.span_at(code.address_map.code_address(main)));
    let mut spans = Vec::from_iter(main);
    for raw in summands {
        let ranges = raw.edges.iter().filter(|edge| matches!(edge, Edge::Range { .. }));
        spans.extend(ranges.filter_map(|range| code.span_at(range.ends()[0])));
    }
    spans.sort_unstable();
    spans.dedup();
    let mut frame_pointers = FramePointers::new(binary);
    spans.retain(|&span| frame_pointers.omits(span));
    let starts: Vec<_> = spans.iter().map(|&span| code.span_range(span).start).collect();
    // A static C library, assembly and a compiler's own library stay as they are, whatever the flags.
    binary.functions_at(&starts, Detail::Ranges).is_ok_and(|found| {
        let mut units = found.functions.iter().filter_map(|function| function.unit);
        units.any(|unit| !unit.is_precompiled && unit.compiler != Compiler::Unknown)
    })
}
