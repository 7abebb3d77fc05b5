//! Which instructions would do the same in a function of their own, and when two of them are equal.

use iced_x86::{Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, Register};
use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Operand};

use super::effect::{self, Operation};
use super::{Architecture, EffectDecoder, aarch64, aarch64_effect};

const LINK_REGISTER: u16 = 30;
const STACK_POINTER: u16 = 31;

impl EffectDecoder {
    /// A number that only equal instructions share, for the one in `bytes` at the link-time `address`. It holds the
    /// address that an operand refers to, not the distance to it.
    ///
    /// `None` for a branch, a landing mark, and a use of the stack pointer or the link register.
    pub fn movable(&mut self, bytes: &[u8], address: u64) -> Option<u128> {
        match self.architecture {
            Architecture::X86_64 => movable_x86_64(bytes, address, &mut self.factory),
            Architecture::AArch64 => movable_aarch64(bytes, address),
        }
    }
}

fn movable_x86_64(bytes: &[u8], address: u64, factory: &mut InstructionInfoFactory) -> Option<u128> {
    let mut decoder = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE);
    let instruction = decoder.decode();
    // An invalid instruction, such as a lone `lock`, counts as an exception.
    if instruction.flow_control() != FlowControl::Next
        || instruction.mnemonic() == Mnemonic::Endbr64
        || factory.info(&instruction).used_registers().iter().any(|it| it.register().full_register() == Register::RSP)
    {
        return None;
    }
    // No instruction is the start of another, so the zeros after it are no ambiguity.
    let mut key = [0; 16];
    key.get_mut(..bytes.len())?.copy_from_slice(bytes);
    if instruction.is_ip_rel_memory_operand() {
        let start = decoder.get_constant_offsets(&instruction).displacement_offset();
        key[start..start + 4].copy_from_slice(&(instruction.ip_rel_memory_address() as u32).to_le_bytes());
    }
    Some(u128::from_le_bytes(key))
}

fn movable_aarch64(bytes: &[u8], address: u64) -> Option<u128> {
    let word = aarch64::word(bytes);
    let (is_branch_or_system, is_mrs) = (word & 0x1c00_0000 == 0x1400_0000, word & 0xfff0_0000 == 0xd530_0000);
    if is_branch_or_system && !is_mrs {
        return None;
    }
    let operands = InstDecoder::default().decode(&mut U8Reader::new(bytes)).ok()?.operands;
    if operands.iter().any(uses_stack_or_link) {
        return None;
    }
    let distance = operands.iter().find_map(|operand| match operand {
        Operand::PCOffset(distance) => Some(*distance),
        _ => None,
    });
    let (kept_bits, target) = match (distance, aarch64_effect::effect(word, address).operation) {
        (None, _) => (u32::MAX, 0),
        // ADR and ADRP.
        (Some(_), Operation::Assign { left: effect::Operand::Page(target), .. })
        | (
            Some(_),
            Operation::Assign { left: effect::Operand::Constant(0), right: effect::Operand::Constant(target), .. },
        ) => (0x9f00_001f, target),
        // A load of a literal.
        (Some(distance), _) => (0xff00_001f, address.wrapping_add_signed(distance)),
    };
    Some(u128::from(target) << 32 | u128::from(word & kept_bits))
}

fn uses_stack_or_link(operand: &Operand) -> bool {
    let is_reserved = |base| base == LINK_REGISTER || base == STACK_POINTER;
    match *operand {
        // Here 31 is the zero register.
        Operand::Register(_, register) | Operand::RegisterPair(_, register) | Operand::RegShift(_, _, _, register) => {
            register == LINK_REGISTER
        }
        Operand::RegisterOrSP(_, base) | Operand::RegPreIndex(base, ..) | Operand::RegPostIndex(base, _) => {
            is_reserved(base)
        }
        Operand::RegRegOffset(base, index, ..) | Operand::RegPostIndexReg(base, index) => {
            is_reserved(base) || index == LINK_REGISTER
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn x86(bytes: &[u8], address: u64) -> Option<u128> {
        Architecture::X86_64.effects().movable(bytes, address)
    }

    fn arm(word: u32, address: u64) -> Option<u128> {
        Architecture::AArch64.effects().movable(&word.to_le_bytes(), address)
    }

    #[test]
    fn the_stack_and_the_return_address_stay_put() {
        for (text, bytes, moves) in [
            ("mov -8(%rbp), %eax", &[0x8b, 0x45, 0xf8][..], true),
            ("mov 8(%rsp), %eax", &[0x8b, 0x44, 0x24, 0x08], false),
            ("push %rbx", &[0x53], false),
            ("leave", &[0xc9], false),
            ("endbr64", &[0xf3, 0x0f, 0x1e, 0xfa], false),
            ("lock", &[0xf0], false),
            ("ret", &[0xc3], false),
        ] {
            assert_eq!(x86(bytes, 0).is_some(), moves, "{text}");
        }
        for (text, word, moves) in [
            ("mov x0, xzr", 0xaa1f_03e0, true),
            ("mrs x0, tpidr_el0", 0xd53b_d040, true),
            ("mov x29, sp", 0x9100_03fd, false),
            ("ldr x0, [sp, #8]", 0xf940_07e0, false),
            ("mov x0, x30", 0xaa1e_03e0, false),
            ("ldp x29, x30, [x0]", 0xa940_781d, false),
            ("paciasp", 0xd503_233f, false),
            ("bl 16", 0x9400_0004, false),
        ] {
            assert_eq!(arm(word, 0).is_some(), moves, "{text}");
        }
    }

    #[test]
    fn operands_are_compared_by_their_targets() {
        let lea = |distance: u8, address| x86(&[0x48, 0x8d, 0x05, distance, 0, 0, 0], address).unwrap();
        assert_eq!(lea(0x20, 0x1000), lea(0x10, 0x1010));
        assert_ne!(lea(0x20, 0x1000), lea(0x20, 0x1010));
        // ADRP by pages, then ADR and LDR by words.
        for (near, far, step) in
            [(0xb000_0000, 0xd000_0000, 0x1000), (0x1000_0020, 0x1000_0040, 4), (0x5800_0020, 0x5800_0040, 4)]
        {
            assert_eq!(arm(far, 0x8000).unwrap(), arm(near, 0x8000 + step).unwrap());
            assert_ne!(arm(far, 0x8000), arm(far, 0x8000 + step));
        }
    }
}
