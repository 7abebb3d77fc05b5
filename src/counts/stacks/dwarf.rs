//! Turns the registers and stack bytes of `--call-graph dwarf` into frames, with the binary's own unwind tables.
//!
//! A context begins after the last frame outside the binary, so the walk ends there and needs no other file. A sample
//! that is itself outside the binary has no unwind rule to start from, so the stack is searched for its caller. The
//! stack also holds return addresses of calls that finished long ago, so a candidate is accepted only if the whole walk
//! from it matches the code.

use foldhash::HashMap;

use super::reachability::{Reachability, TailJumps, call_before};
use crate::binary::{CodeAddress, Flow, FrameRule, Instruction};
use crate::counts::placement::{Identity, Window, translate};
use crate::recording::{AddressSpace, RuntimeAddress, Sample, StackCopy};

/// How many possible callers of an outside sample are tried, and how many frame pointers with each.
const MAX_CALLERS: usize = 8;
const MAX_FRAME_POINTERS: usize = 4;

pub struct StackWalker<'b, 'a> {
    identity: &'b Identity<'b, 'a>,
    rules: HashMap<CodeAddress, Option<FrameRule>>,
    tail_jumps: TailJumps<'b, 'a>,
    frames: Vec<RuntimeAddress>,
}

/// The registers of one frame.
#[derive(Clone, Copy)]
struct Frame {
    pc: u64,
    sp: u64,
    fp: u64,
    /// The link register, if there is one, which only the innermost frame can rely on.
    link: Option<u64>,
}

/// One sample's view of its process.
#[derive(Clone, Copy)]
struct Memory<'s> {
    stack: &'s [u8],
    stack_start: u64,
    /// The mask that removes the pointer authentication code from a return address.
    address_mask: u64,
    windows: &'s [Window],
}

impl Memory<'_> {
    fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.stack_start)?).ok()?;
        self.stack.get(offset..)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    /// The stack's words with their addresses, innermost first.
    fn words(&self) -> impl Iterator<Item = (u64, u64)> {
        let words = (0..).step_by(8).zip(self.stack.as_chunks().0);
        words.map(|(offset, &bytes)| (self.stack_start.wrapping_add(offset), u64::from_le_bytes(bytes)))
    }
}

impl<'b, 'a> StackWalker<'b, 'a> {
    pub fn new(identity: &'b Identity<'b, 'a>) -> Self {
        let tail_jumps = TailJumps::new(&identity.binary.code);
        Self { identity, rules: HashMap::default(), tail_jumps, frames: Vec::new() }
    }

    /// The process's frames, leaf first: as recorded, or else unwound from the copy of its stack.
    #[inline]
    pub fn user_stack<'s>(
        &'s mut self,
        sample: &Sample<'s>,
        windows: &[Window],
        space: &AddressSpace,
    ) -> &'s [RuntimeAddress] {
        let Some(copy) = &sample.stack_copy else { return sample.user_stack };
        self.frames.clear();
        self.unwind(copy, windows, |address| space.mapping_at(address, sample.time).is_some());
        &self.frames
    }

    fn unwind(
        &mut self,
        copy: &StackCopy<'_>,
        windows: &[Window],
        is_code: impl Fn(RuntimeAddress) -> bool,
    ) -> Option<()> {
        let numbers = &self.identity.binary.code.architecture.conventions().registers;
        let leaf = Frame {
            pc: copy.register(numbers.program_counter)?,
            sp: copy.register(numbers.stack_pointer)?,
            fp: copy.register(numbers.frame_pointer)?,
            link: numbers.link.and_then(|number| copy.register(number)),
        };
        // The signature takes the bits that the address space leaves free, and stacks lie near its top.
        let address_mask = u64::MAX >> leaf.link.map_or(0, |_| (leaf.sp | leaf.pc | 1).leading_zeros());
        let memory = Memory { stack: copy.bytes, stack_start: leaf.sp, address_mask, windows };

        self.frames.push(RuntimeAddress::new(leaf.pc));
        let address = translate(windows, leaf.pc);
        if self.identity.binary.code.span_at(address).is_some() {
            self.walk(leaf, address, &memory);
        } else if leaf.link.is_some() {
            self.follow_frame_records(leaf, &memory, is_code);
        } else {
            self.search_stack(leaf, &memory, is_code);
        }
        Some(())
    }

    /// Adds the return addresses above `frame`, which is at `address`, up to the first one outside.
    fn walk(&mut self, mut frame: Frame, mut address: CodeAddress, memory: &Memory<'_>) -> Option<()> {
        loop {
            let rule = self.rule_at(address)?;
            let base = if rule.uses_frame_pointer { frame.fp } else { frame.sp }.wrapping_add_signed(rule.base);
            let saved = |offset| memory.word(base.wrapping_add_signed(offset));
            // Each frame but a leaf takes room, so the walk cannot go in circles.
            let pc = rule.return_address.map_or(frame.link, |offset| saved(offset).filter(|_| base > frame.sp))?;
            let pc = Some(pc & memory.address_mask).filter(|&pc| pc != 0)?;
            // After `pop rbp`, the rule may still point below the stack pointer.
            let fp = rule.frame_pointer.and_then(saved).unwrap_or(frame.fp);
            frame = Frame { pc, sp: base.max(frame.sp), fp, link: None };
            self.frames.push(RuntimeAddress::new(pc));
            // A call that never returns can be its function's last instruction.
            address = translate(memory.windows, pc - 1);
        }
    }

    /// Without a link register, any word on the stack may be the return address into the binary.
    fn search_stack(&mut self, leaf: Frame, memory: &Memory<'_>, is_code: impl Fn(RuntimeAddress) -> bool) {
        let mut callers = 0;
        for (slot, pc) in memory.words() {
            let Some(call) = self.outward_call(pc, memory) else { continue };
            let Some(rule) = self.rule_at(call.address) else { continue };
            // The caller's frame pointer is still in its register, or was saved below the return address.
            let saved = memory.words().take_while(|&(address, _)| address < slot).map(|(_, word)| word);
            let mut pointers = vec![leaf.fp];
            if rule.uses_frame_pointer {
                pointers.extend(saved);
                // Most pointers into the caller's frame are to its variables, with no return address above them.
                let is_frame =
                    |fp: u64| memory.word(fp.wrapping_add(8)).is_some_and(|pc| is_code(RuntimeAddress::new(pc)));
                pointers.retain(|&fp| fp > slot && is_frame(fp));
                pointers.sort_unstable();
                pointers.dedup();
            }
            let caller = |fp| Frame { pc, sp: slot.wrapping_add(8), fp, link: None };
            callers += 1;
            if pointers.iter().take(MAX_FRAME_POINTERS).any(|&fp| self.try_caller(caller(fp), call, memory, &is_code))
                || callers == MAX_CALLERS
            {
                return;
            }
        }
    }

    /// With a link register, the return address is in that, or in the chain of frame records that libraries keep.
    fn follow_frame_records(&mut self, leaf: Frame, memory: &Memory<'_>, is_code: impl Fn(RuntimeAddress) -> bool) {
        let record_at = |fp: u64| Some((memory.word(fp.checked_add(8)?)? & memory.address_mask, memory.word(fp)?));
        let records = std::iter::successors(record_at(leaf.fp), |&(_, fp)| record_at(fp).filter(|outer| outer.1 > fp));
        let link = leaf.link.map(|link| link & memory.address_mask);
        let unsaved = link.filter(|&link| record_at(leaf.fp).is_none_or(|(saved, _)| saved != link));
        let mut callers = unsaved.map(|pc| (pc, leaf.fp)).into_iter().chain(records);
        let found = callers.find_map(|(pc, fp)| Some((pc, fp, self.outward_call(pc, memory)?)));
        let Some((pc, fp, call)) = found else { return };
        // The caller's stack pointer is unknown, but its frame pointer points at where it saved the one before.
        let sp = match self.rule_at(call.address) {
            Some(FrameRule { uses_frame_pointer: false, base, frame_pointer: Some(saved), .. }) => {
                fp.wrapping_sub(saved as u64).wrapping_sub(base as u64)
            }
            _ => leaf.sp,
        };
        self.try_caller(Frame { pc, sp: sp.max(leaf.sp), fp, link: None }, call, memory, is_code);
    }

    /// Keeps the frames from `caller` on if each could have called the one before.
    fn try_caller(
        &mut self,
        caller: Frame,
        call: Instruction,
        memory: &Memory<'_>,
        is_code: impl Fn(RuntimeAddress) -> bool,
    ) -> bool {
        self.frames.push(RuntimeAddress::new(caller.pc));
        self.walk(caller, call.address, memory);

        let code = &self.identity.binary.code;
        let mut inner = call;
        let is_credible = |&frame: &RuntimeAddress| match translate(memory.windows, frame.get()) {
            CodeAddress::OUTSIDE => is_code(frame),
            address => call_before(code, address, false).is_some_and(|outer| {
                let callee = std::mem::replace(&mut inner, outer).address;
                let leaves_binary = outer.flow == Flow::Call && code.span_at(outer.target).is_none();
                !leaves_binary && self.tail_jumps.reachability(outer.address, callee) != Reachability::Impossible
            }),
        };
        let matches_code = self.frames.len() > 2 && self.frames[2..].iter().all(is_credible);
        self.frames.truncate(if matches_code { self.frames.len() } else { 1 });
        matches_code
    }

    /// The call that returns to `return_address`, if it may have led out of the binary.
    fn outward_call(&mut self, return_address: u64, memory: &Memory<'_>) -> Option<Instruction> {
        let address = Some(translate(memory.windows, return_address)).filter(|&found| found != CodeAddress::OUTSIDE)?;
        let code = &self.identity.binary.code;
        let call = call_before(code, address, false)?;
        code.span_at(call.target).is_none_or(|callee| self.tail_jumps.may_leave_binary(callee)).then_some(call)
    }

    fn rule_at(&mut self, address: CodeAddress) -> Option<FrameRule> {
        let identity = self.identity;
        *self.rules.entry(address).or_insert_with(|| {
            identity.binary.code.span_at(address)?;
            identity.binary.call_frames().rule_at(identity.binary.code.address_map.link_address(address))
        })
    }
}
