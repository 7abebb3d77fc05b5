//! Which calls never return. The code after one belongs to some other path, and must not seem to follow it.

use std::sync::Mutex;

use foldhash::HashMap;

use super::is_direct_tail_call;
use super::parts::Parts;
use super::registers::Registers;
use super::value::{Entries, Value};
use crate::binary::{Code, CodeAddress, Flow, Image, Instruction, Operation, Pointee};

/// How many tail calls are followed before a function is taken to return.
const MAX_TAIL_CALLS: usize = 3;
/// Enough for any linker's PLT entry.
const MAX_STUB_INSTRUCTIONS: usize = 6;

const KNOWN_IMPORTS: [&str; 18] = [
    "abort",
    "exit",
    "_exit",
    "_Exit",
    "quick_exit",
    "pthread_exit",
    "longjmp",
    "_longjmp",
    "siglongjmp",
    "__longjmp_chk",
    "__assert_fail",
    "__stack_chk_fail",
    "__cxa_throw",
    "__cxa_rethrow",
    "__cxa_bad_cast",
    "__cxa_throw_bad_array_new_length",
    "_Unwind_Resume",
    "_ZSt9terminatev",
];

pub(super) struct NoReturn<'r, 'b, 'a> {
    pub code: &'r Code<'a>,
    pub image: &'r Image<'b, 'a>,
    pub parts: &'r Parts<'b, 'a>,
    /// By the target of a direct call.
    pub known: &'r Mutex<HashMap<CodeAddress, bool>>,
}

impl NoReturn<'_, '_, '_> {
    pub fn call(&self, call: Instruction) -> bool {
        if call.flow == Flow::IndirectCall {
            return self.through_pointer(self.code.address_map.link_address(call.address), 1, MAX_TAIL_CALLS);
        }
        let known = || self.known.lock().expect("no thread panics with it");
        let cached = known().get(&call.target).copied();
        cached.unwrap_or_else(|| {
            let verdict = self.function(call.target, MAX_TAIL_CALLS);
            known().insert(call.target, verdict);
            verdict
        })
    }

    /// A function never returns if it has no return instruction, and jumps only to others that never do.
    fn function(&self, entry: CodeAddress, tail_calls: usize) -> bool {
        let Some(tail_calls) = tail_calls.checked_sub(1).filter(|_| entry != CodeAddress::OUTSIDE) else {
            return false;
        };
        if self.code.span_at(entry).is_none() {
            return self.through_pointer(self.code.address_map.link_address(entry), MAX_STUB_INSTRUCTIONS, tail_calls);
        }
        let parts = self.parts.of(entry);
        let instructions = || parts.iter().flat_map(|part| self.code.instructions_in(part.clone()));
        let is_own = |target| parts.iter().any(|part| part.contains(&target));
        let mut leaving = instructions().filter(|instruction| is_direct_tail_call(instruction, is_own));
        // Assembly may run on into the next symbol.
        let last = instructions().filter(|instruction| instruction.flow != Flow::Padding).last();
        last.is_some_and(|last| last.flow.always_branches())
            && !instructions().any(|instruction| matches!(instruction.flow, Flow::Return | Flow::IndirectJump))
            && leaving.all(|jump| self.function(jump.target, tail_calls))
    }

    /// For code that goes on through a pointer that the loader fills in: a PLT entry, or a call through the GOT.
    fn through_pointer(&self, mut address: u64, instructions: usize, tail_calls: usize) -> bool {
        let (mut registers, mut decoder) = (Registers::UNKNOWN, self.code.architecture.effects());
        for _ in 0..instructions {
            let Some(bytes) = self.image.bytes_from(address) else { break };
            let (effect, length) = decoder.effect(bytes, address);
            if let Operation::Go(operand) = effect.operation {
                let Value::Entries(Entries { first, count: 1, .. }) = registers.read(operand, self.image) else {
                    break;
                };
                return match self.image.pointer(first) {
                    Some(Pointee::Own(target)) => self.function(self.code.address_map.code_address(target), tail_calls),
                    Some(Pointee::Imported(name)) => is_known_import(name),
                    None => false,
                };
            }
            registers.execute(&effect, self.image);
            address += length as u64;
        }
        false
    }
}

fn is_known_import(name: &[u8]) -> bool {
    let is_libstdcxx_throw =
        name.starts_with(b"_ZSt") && memchr::memmem::find(name, b"__throw_").is_some_and(|at| at <= 6);
    is_libstdcxx_throw || KNOWN_IMPORTS.iter().any(|known| known.as_bytes() == name)
}
