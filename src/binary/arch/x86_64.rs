//! x86-64, through iced.

use bstr::ByteSlice;
use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter, IntelFormatter};
use object::elf;

use super::conventions::{Conventions, Frames, Linking, Registers, RetpolineEnd, Stubs};
use super::iced::{decode_one, flow_of};
use super::{Decoded, Flow, Syntax, apx};

pub(super) const LOCK: u8 = 0xf0;

pub(super) static CONVENTIONS: Conventions = Conventions {
    has_fixed_width: false,
    call_bytes: 5,
    return_bytes: 1,
    is_prefix: |bytes| bytes == [LOCK],
    frames: Frames {
        // endbr64; push %rbp
        prologue_bytes: 5,
        // `mov %rsp, %rbp` in both encodings, and `lea N(%rsp), %rbp`.
        sets_frame_pointer: |bytes| {
            matches!(bytes, [0x48, 0x89, 0xe5] | [0x48, 0x8b, 0xec] | [0x48, 0x8d, 0x2c | 0x6c | 0xac, 0x24, ..])
        },
        tables_show_frame_pointer: true,
        // endbr64, and push %rbp; mov %rsp, %rbp; pop %rbp
        empty_prologue: [&[0xf3, 0x0f, 0x1e, 0xfa], &[0x55, 0x48, 0x89, 0xe5, 0x5d]],
    },
    registers: Registers {
        program_counter: 8,
        stack_pointer: 7,
        frame_pointer: 6,
        link: None,
        dwarf: [gimli::X86_64::RSP, gimli::X86_64::RBP],
        dwarf_vendor: gimli::Vendor::Default,
    },
    linking: Linking {
        relative: elf::R_X86_64_RELATIVE,
        slots: [elf::R_X86_64_GLOB_DAT, elf::R_X86_64_JUMP_SLOT],
        branches_from_end: true,
        has_module_stubs: false,
    },
    stubs: Stubs {
        is_veneer: |_| false,
        retpoline_end,
        // pause; lfence
        has_speculation_trap: |bytes| bytes.contains_str([0xf3, 0x90, 0x0f, 0xae, 0xe8]),
    },
};

fn retpoline_end(bytes: &[u8]) -> Option<RetpolineEnd> {
    const RET: u8 = 0xc3;
    let (drops_return_address, next) = match *bytes {
        // mov %reg, (%rsp)
        [0x48 | 0x4c, 0x89, operands, 0x24, next, ..] if operands & 0xc7 == 0x04 => (false, next),
        // lea 8(%rsp), %rsp
        [0x48, 0x8d, 0x64, 0x24, 0x08, next, ..] => (true, next),
        _ => return None,
    };
    Some(RetpolineEnd { drops_return_address, returns: next == RET })
}

pub(super) fn decode(bytes: &[u8], address: u64, mut add: impl FnMut(Decoded)) {
    let mut decoder = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE);
    let mut instruction = iced_x86::Instruction::default();
    while decoder.can_decode() {
        let offset = decoder.position();
        decoder.decode_out(&mut instruction);
        // glibc jumps over `lock` when there is one thread, so the prefix is an instruction of its own, as in LLVM.
        let is_lock = bytes[offset] == LOCK;
        if !is_lock && !instruction.is_invalid() {
            let (length, target) = (instruction.len(), instruction.near_branch64());
            add(Decoded { offset, length, flow: flow_of(&instruction), target });
            continue;
        }
        let other = if is_lock { Some((1, Flow::Next)) } else { apx::decode(&bytes[offset..]) };
        if let Some((length, flow)) = other {
            add(Decoded { offset, length, flow, target: 0 });
        }
        let next = offset + other.map_or(1, |(length, _)| length);
        decoder.set_position(next).expect("at most the length");
        decoder.set_ip(address.wrapping_add(next as u64));
    }
}

/// `int3`, `hlt` and `ud2`.
pub(super) fn is_trap(bytes: &[u8]) -> bool {
    matches!(bytes, [0xcc] | [0xf4] | [0x0f, 0x0b])
}

pub(super) fn disassemble(bytes: &[u8], address: u64, syntax: Syntax) -> String {
    if bytes == [LOCK] {
        return "lock".to_owned();
    }
    let instruction = decode_one(bytes, address);
    if instruction.is_invalid() {
        return format!("(APX) {}", crate::hex::Hex(bytes));
    }
    let mut formatter: Box<dyn Formatter> = match syntax {
        Syntax::Att => Box::new(GasFormatter::new()),
        Syntax::Intel => Box::new(IntelFormatter::new()),
    };
    let options = formatter.options_mut();
    options.set_gas_show_mnemonic_size_suffix(true);
    options.set_space_after_operand_separator(true);
    options.set_rip_relative_addresses(true);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_uppercase_hex(false);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    let mut text = String::new();
    formatter.format(&instruction, &mut text);
    text
}
