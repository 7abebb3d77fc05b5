//! A rough class for each instruction, by which timer samples are weighed.

use std::ops::Range;

use iced_x86::{Mnemonic, OpKind};

use super::{Architecture, Flow, iced, x86_64};
use crate::binary::{Code, CodeAddress};

/// What takes the most time in an instruction: a division with an operand in memory is a [`Cost::Divide`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cost {
    NoOp,
    Simple,
    /// Reads memory, and may write it too.
    Load,
    Store,
    /// A push or a pop.
    Stack,
    Multiply,
    /// Integer or floating-point division, or a square root.
    Divide,
    /// Other floating-point and vector arithmetic.
    Float,
    /// A string, atomic or serializing instruction, or a system call.
    Slow,
    Call,
    Return,
    /// A direct jump, conditional or not.
    Branch,
    IndirectJump,
}

impl Code<'_> {
    /// The instructions that start in `range`, each with its class.
    pub fn costs(&self, range: Range<CodeAddress>) -> impl Iterator<Item = (CodeAddress, Cost)> {
        self.instructions_in(range).map(|instruction| {
            let cost = match instruction.flow {
                Flow::Padding => Cost::NoOp,
                Flow::Conditional | Flow::Jump => Cost::Branch,
                Flow::IndirectJump => Cost::IndirectJump,
                Flow::Call | Flow::IndirectCall => Cost::Call,
                Flow::Return => Cost::Return,
                Flow::Next => cost(self.architecture, self.bytes(instruction.address..instruction.end())),
            };
            (instruction.address, cost)
        })
    }
}

/// The class of an instruction that does not branch.
fn cost(architecture: Architecture, bytes: &[u8]) -> Cost {
    match architecture {
        Architecture::X86_64 => of_x86_64(bytes),
        Architecture::AArch64 => of_aarch64(super::aarch64::word(bytes)),
    }
}

fn of_x86_64(bytes: &[u8]) -> Cost {
    use Mnemonic::*;
    if bytes == [x86_64::LOCK] {
        return Cost::Slow;
    }
    let instruction = iced::decode_one(bytes, 0);
    let in_memory = instruction.op_kinds().position(|kind| kind == OpKind::Memory);
    let is_vector = || (0..instruction.op_count()).any(|operand| instruction.op_register(operand).is_vector_register());
    match instruction.mnemonic() {
        Endbr64 => Cost::NoOp,
        Lea => Cost::Simple,
        Push | Pop | Leave => Cost::Stack,
        Div | Idiv | Divss | Divsd | Divps | Divpd | Vdivss | Vdivsd | Vdivps | Vdivpd | Fdiv | Fdivp | Fdivr
        | Fdivrp | Sqrtss | Sqrtsd | Sqrtps | Sqrtpd | Vsqrtss | Vsqrtsd | Vsqrtps | Vsqrtpd | Fsqrt => Cost::Divide,
        Mfence | Lfence | Sfence | Cpuid | Pause | Rdtsc | Rdtscp | Rdrand | Syscall | Fprem | Fprem1 => Cost::Slow,
        Xchg if in_memory.is_some() => Cost::Slow,
        _ if instruction.is_string_instruction() => Cost::Slow,
        Mul | Imul | Mulx => Cost::Multiply,
        Mov if in_memory == Some(0) => Cost::Store,
        _ if in_memory == Some(0) && is_vector() => Cost::Store,
        _ if in_memory.is_some() => Cost::Load,
        Movaps | Movapd | Movdqa | Vmovaps | Vmovapd | Vmovdqa | Xorps | Xorpd | Pxor | Vxorps | Vpxor => Cost::Simple,
        _ if is_vector() || instruction.op0_register().is_st() => Cost::Float,
        _ => Cost::Simple,
    }
}

fn of_aarch64(word: u32) -> Cost {
    let is = |mask: u32, bits: u32| word & mask == bits;
    match word {
        // Hints, such as BTI and PACIASP.
        _ if is(0xffff_f01f, 0xd503_201f) => Cost::NoOp,
        // Barriers; SVC; exclusive accesses and CAS; atomic operations; CPY and SET.
        _ if is(0xffff_f01f, 0xd503_301f) || is(0xff00_0000, 0xd400_0000) => Cost::Slow,
        _ if is(0x3f80_0000, 0x0800_0000) || is(0x3fa0_0000, 0x08a0_0000) => Cost::Slow,
        _ if is(0x3f20_0c00, 0x3820_0000) || is(0x3b20_0c00, 0x1900_0400) => Cost::Slow,
        // Among loads and stores: literals, sign-extending loads, and all with the L bit.
        _ if is(0x3b00_0000, 0x1800_0000) || is(0x3e80_0000, 0x3880_0000) || is(0x0a40_0000, 0x0840_0000) => Cost::Load,
        _ if is(0x0a00_0000, 0x0800_0000) => Cost::Store,
        // UDIV and SDIV; scalar FDIV and FSQRT; vector FDIV.
        _ if is(0x7fe0_f800, 0x1ac0_0800) || is(0xff20_fc00, 0x1e20_1800) => Cost::Divide,
        _ if is(0xff3f_fc00, 0x1e21_c000) || is(0xbfa0_fc00, 0x2e20_fc00) => Cost::Divide,
        _ if is(0x1f00_0000, 0x1b00_0000) => Cost::Multiply,
        // Floating point and Advanced SIMD; SVE.
        _ if is(0x0e00_0000, 0x0e00_0000) || is(0x1e00_0000, 0x0400_0000) => Cost::Float,
        _ => Cost::Simple,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Encodings from `llvm-mc -triple=aarch64 -mattr=+all -show-encoding`.
    #[test]
    fn aarch64_instructions_are_classified() {
        for (text, word, expected) in [
            ("bti c", 0xd503_245f, Cost::NoOp),
            ("add x0, x1, x2", 0x8b02_0020, Cost::Simple),
            ("ldr x0, [x1]", 0xf940_0020, Cost::Load),
            ("ldrsw x0, [x1, x2]", 0xb8a2_6820, Cost::Load),
            ("ldp x0, x1, [sp]", 0xa940_07e0, Cost::Load),
            ("str x0, [x1]", 0xf900_0020, Cost::Store),
            ("stp x0, x1, [sp]", 0xa900_07e0, Cost::Store),
            ("madd x0, x1, x2, x3", 0x9b02_0c20, Cost::Multiply),
            ("udiv w0, w1, w2", 0x1ac2_0820, Cost::Divide),
            ("fdiv d0, d1, d2", 0x1e62_1820, Cost::Divide),
            ("fsqrt d0, d1", 0x1e61_c020, Cost::Divide),
            ("fadd d0, d1, d2", 0x1e62_2820, Cost::Float),
            ("dmb ish", 0xd503_3bbf, Cost::Slow),
            ("ldaxr x0, [x1]", 0xc85f_fc20, Cost::Slow),
            ("ldadd x0, x1, [x2]", 0xf820_0041, Cost::Slow),
        ] {
            assert_eq!(of_aarch64(word), expected, "{text}");
        }
    }
}
