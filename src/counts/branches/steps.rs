//! Steps: a taken branch together with the straight run of code that followed it.
//!
//! A recording has millions of branch entries but only thousands of distinct steps, so all checking against
//! the code happens here, once for each.

use crate::binary::{Binary, Code, CodeAddress, Flow, Instruction};
use crate::collections::{Table, TableKey};
use crate::counts::Edge;
use crate::counts::placement::{Window, translate};
use crate::counts::stacks::reachability::call_before;
use crate::recording::BranchEntry;

const OUTSIDE: CodeAddress = CodeAddress::OUTSIDE;
/// Stands for the end of a step whose branch is the newest, so that what ran after it is unknown.
const NEWEST: CodeAddress = CodeAddress(u32::MAX - 1);
/// Stands for the end of a step whose branch entry is the same as the next one.
const REPEATED: CodeAddress = CodeAddress(u32::MAX - 2);

/// A step's index, and in the low bits what the hot loops need to know of it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct StepId(pub u32);

impl StepId {
    /// It touches the binary.
    pub const INSIDE: u32 = 1;
    /// The code has no such branch.
    pub const MISMATCH: u32 = 2;
    /// Its run cannot have happened, so the history is interrupted between it and the newer step.
    pub const GAP: u32 = 4;
    pub const CALL: u32 = 8;
    pub const RETURN: u32 = 16;
    /// It leads to a stub, so that the next branch completes it.
    const TO_STUB: u32 = 32;
    const FROM_STUB: u32 = 64;
    const FLAG_BITS: u32 = 7;

    #[inline]
    pub fn has(self, flags: u32) -> bool {
        self.0 & flags != 0
    }

    #[inline]
    pub fn index(self) -> usize {
        (self.0 >> Self::FLAG_BITS) as usize
    }
}

#[derive(Clone, Copy, Default)]
pub struct Step {
    pub range: Option<Edge>,
    pub branch: Option<Edge>,
}

/// The call that a step makes or returns from.
#[derive(Clone, Copy, Default)]
pub struct Call {
    /// The call instruction.
    pub site: CodeAddress,
    pub return_address: CodeAddress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(Rust, packed(4))]
struct Key {
    /// The source in the low half, and the target in the high one.
    branch: u64,
    /// The source of the next branch.
    end: CodeAddress,
}

impl TableKey for Key {
    const UNUSED: Self = Self { branch: 0, end: CodeAddress(u32::MAX - 3) };

    #[inline]
    fn word(self) -> u64 {
        self.branch ^ u64::from(self.end.0) << 16
    }
}

pub struct Steps<'b, 'a> {
    code: &'b Code<'a>,
    is_patched: bool,
    ids: Table<Key, StepId>,
    /// By [`StepId::index`].
    pub steps: Vec<Step>,
    pub calls: Vec<Call>,
    /// The entries of the current sample, without the branches within stubs.
    joined: Vec<BranchEntry>,
}

impl<'b, 'a> Steps<'b, 'a> {
    pub fn new(binary: &'b Binary<'a>) -> Self {
        let is_patched = binary.kind.is_patched();
        Self {
            code: &binary.code,
            is_patched,
            ids: Table::default(),
            steps: Vec::new(),
            calls: Vec::new(),
            joined: Vec::new(),
        }
    }

    /// Puts the step of each entry in `ids`, and returns the union of their flags. The branches that lead through a
    /// stub make one step.
    #[inline]
    pub fn identify(&mut self, entries: &[BranchEntry], windows: &[Window], ids: &mut Vec<StepId>) -> StepId {
        let flags = match *windows {
            // The usual case. With a known length the window stays in registers.
            [window] => self.identify_in(entries, &[window], ids),
            _ => self.identify_in(entries, windows, ids),
        };
        if flags.has(StepId::TO_STUB | StepId::FROM_STUB) { self.skip_stubs(entries, windows, ids) } else { flags }
    }

    #[inline(never)]
    fn skip_stubs(&mut self, entries: &[BranchEntry], windows: &[Window], ids: &mut Vec<StepId>) -> StepId {
        /// How far a stub runs before it branches.
        const MAX_RUN_BYTES: u64 = 32;
        /// The code of some stubs cannot be read: a module knows only the addresses of the kernel's stubs, and the
        /// kernel makes some at boot. They branch at once, or after one instruction and to a place nearby.
        const MAX_UNKNOWN_RUN_BYTES: u64 = 5;
        let mut joined = std::mem::take(&mut self.joined);
        joined.clear();
        // Where the part of the history that began within a stub ends.
        let start = ids.iter().rposition(|id| !id.has(StepId::FROM_STUB)).unwrap_or(0);
        let mut max_run = None;
        for (&entry, id) in entries[..=start].iter().zip(&ids[..=start]).rev() {
            let continues = |last: &&mut BranchEntry| Some(entry.from.get().wrapping_sub(last.to.get())) <= max_run;
            let last = joined.last_mut().filter(continues).map(|last| last.to = entry.to);
            joined.extend(last.is_none().then_some(entry));
            let is_unknown = self.is_patched && translate(windows, entry.to.get()) == OUTSIDE;
            let stays = last.is_some() && entry.to.get().wrapping_sub(entry.from.get()) <= MAX_RUN_BYTES;
            max_run = match (is_unknown, id.has(StepId::TO_STUB)) {
                (true, _) if stays => Some(MAX_UNKNOWN_RUN_BYTES),
                (true, true) => Some(0),
                (false, true) => Some(MAX_RUN_BYTES),
                (_, false) => None,
            };
        }
        joined.reverse();
        let flags = self.identify_in(&joined, windows, ids);
        self.joined = joined;
        flags
    }

    #[inline(always)]
    fn identify_in(&mut self, entries: &[BranchEntry], windows: &[Window], ids: &mut Vec<StepId>) -> StepId {
        ids.resize(entries.len(), StepId::default());
        let (mut newer, mut flags) = (u64::from(NEWEST.0), 0);
        for (entry, id) in entries.iter().zip(ids) {
            let (from, to) = (translate(windows, entry.from.get()), translate(windows, entry.to.get()));
            let branch = u64::from(from.0) | u64::from(to.0) << 32;
            let end = std::hint::select_unpredictable(branch == newer, REPEATED, CodeAddress(newer as u32));
            let key = Key { branch, end };
            *id = match self.ids.get_mut(key) {
                Some(id) => *id,
                None => self.add(key),
            };
            flags |= id.0;
            newer = branch;
        }
        StepId(flags)
    }

    #[cold]
    fn add(&mut self, key: Key) -> StepId {
        let (step, call, mut flags) = self.examine(key);
        let (from, to) = (CodeAddress(key.branch as u32), CodeAddress((key.branch >> 32) as u32));
        let source = self.code.instruction_around(from);
        let may_be_unknown_stub = self.is_patched && to == OUTSIDE && source.is_some_and(|it| it.is_forwarded);
        flags |= if may_be_unknown_stub || self.code.leads_to_stub(source, to) { StepId::TO_STUB } else { 0 };
        flags |= if self.code.is_in_stub(from) { StepId::FROM_STUB } else { 0 };
        let id = StepId((self.steps.len() as u32) << StepId::FLAG_BITS | flags);
        self.steps.push(step);
        self.calls.push(call);
        self.ids.insert(key, id);
        id
    }

    fn examine(&self, Key { branch, end }: Key) -> (Step, Call, u32) {
        let (from, to) = (CodeAddress(branch as u32), CodeAddress((branch >> 32) as u32));
        let nothing = |flags| (Step::default(), Call::default(), flags);
        let (source, run) = (self.code.instruction_around(from), self.code.instructions_from(to));
        // The history ends within a stub, so where the branch leads is unknown.
        let run = run.filter(|_| !self.code.leads_to_stub(source, to));
        let target = run.map(|run| run[0]);
        let matches_code = |source| can_go(source, from, to);
        let lands_well = self.is_patched || target.is_none_or(|target| target.address == to);
        let run = run.filter(|_| lands_well);

        let last = if end == REPEATED { from } else { end };
        let range = run.filter(|_| end != NEWEST).and_then(|run| self.range(run, to, last, end == REPEATED));
        if !lands_well || !(self.is_patched || source.is_none_or(matches_code)) {
            let gap = if range.is_some() { 0 } else { StepId::GAP };
            return (Step { range, branch: None }, Call::default(), StepId::INSIDE | StepId::MISMATCH | gap);
        }
        if end == REPEATED && range.is_none() {
            // The code has no loop here, so the hardware wrote one branch twice.
            return nothing(0);
        }
        let is_elsewhere = || target.is_none() && self.code.span_at(end).is_none();
        let gap = if range.is_some() || end == NEWEST || is_elsewhere() { 0 } else { StepId::GAP };
        if source.is_none() && target.is_none() {
            return nothing(gap);
        }
        let [source_address, target_address] = [source, target].map(|end| end.map_or(OUTSIDE, |end| end.address));
        let step = Step { range, branch: Some(Edge::Branch { from: source_address, to: target_address }) };
        let (call, kind) = self.call_of(source, if target.is_some() { to } else { OUTSIDE });
        (step, call, StepId::INSIDE | gap | kind)
    }

    /// The range from `first`, which lies in `run[0]`, to the branch at `last`, if execution could have gone so.
    fn range(&self, run: &[Instruction], first: CodeAddress, last: CodeAddress, is_repeat: bool) -> Option<Edge> {
        if first > last {
            return None;
        }
        // Assembly can run on from one symbol into the next.
        let span_end = run[run.len() - 1].end();
        let beyond =
            std::iter::once_with(|| self.code.instructions_in(span_end..CodeAddress(last.0.saturating_add(1))));
        let mut start = None;
        for instruction in run.iter().chain(beyond.flatten()) {
            if last < instruction.end() {
                let is_branch = instruction.address == last && instruction.flow.can_branch();
                let first = start.unwrap_or(instruction.address);
                return (is_branch || (self.is_patched && instruction.address <= last))
                    .then_some(Edge::Range { first, last: instruction.address });
            }
            if instruction.address < first {
                // A patch made this a shorter call, and its return landed in the rest.
                continue;
            }
            start.get_or_insert(instruction.address);
            // The kernel turns calls and jumps into no-ops: for tracing, static keys and CPU features.
            let may_be_patched_out = self.is_patched
                && !is_repeat
                && last < span_end
                && !matches!(instruction.flow, Flow::Return | Flow::IndirectJump);
            if instruction.flow.always_branches() && !may_be_patched_out {
                return None;
            }
        }
        None
    }

    /// Whether a branch is a call or a return, and of which frame. `source` is `None` outside the binary.
    fn call_of(&self, source: Option<Instruction>, to: CodeAddress) -> (Call, u32) {
        let is_symbol = || self.code.span_at(to).is_some_and(|span| self.code.span_range(span).start == to);
        let site = || {
            if to == OUTSIDE {
                Some(OUTSIDE)
            } else {
                call_before(self.code, to, self.is_patched).map(|call| call.address)
            }
        };
        // A return that follows no call gets a site that no call has, and so ends the known history.
        let returned = || (Call { site: site().unwrap_or(NEWEST), return_address: to }, StepId::RETURN);
        let is_patched_return = |jump: Instruction| {
            // The kernel may turn any jump into `ret`.
            let is_local = jump.target == to && self.code.span_at(jump.address) == self.code.span_at(to);
            self.is_patched && !is_local && to != OUTSIDE && !is_symbol() && site().is_some()
        };
        match source {
            Some(call) if call.flow.is_call() => {
                (Call { site: call.address, return_address: call.end() }, StepId::CALL)
            }
            Some(source) if source.flow == Flow::Return || self.code.returns_through_stub(source) => returned(),
            Some(jump) if jump.flow == Flow::Jump && is_patched_return(jump) => returned(),
            Some(_) => (Call::default(), 0),
            None if is_symbol() => (Call { site: OUTSIDE, return_address: OUTSIDE }, StepId::CALL),
            None => returned(),
        }
    }
}

/// Whether `source` is a branch that starts at `from` and can lead to `to`.
pub fn can_go(source: Instruction, from: CodeAddress, to: CodeAddress) -> bool {
    // A forwarded call goes to a stub first, and the loader may have pointed that at another object's function.
    let is_free = !source.flow.is_direct() || source.is_forwarded;
    source.address == from && source.flow.can_branch() && (is_free || source.target == to)
}
