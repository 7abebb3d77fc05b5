//! x86-64, through iced.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Formatter, GasFormatter, IntelFormatter, Mnemonic};

use super::{Decoded, Flow, Syntax, apx};

pub(super) const LOCK: u8 = 0xf0;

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

pub(super) fn decode_one(bytes: &[u8], address: u64) -> iced_x86::Instruction {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode()
}

pub(super) fn flow_of(instruction: &iced_x86::Instruction) -> Flow {
    match (instruction.flow_control(), instruction.mnemonic()) {
        (_, Mnemonic::Nop | Mnemonic::Int3 | Mnemonic::Ud2 | Mnemonic::Hlt) => Flow::Padding,
        (FlowControl::ConditionalBranch, _) => Flow::Conditional,
        (FlowControl::UnconditionalBranch, _) => Flow::Jump,
        (FlowControl::IndirectBranch, _) => Flow::IndirectJump,
        // iced counts `syscall` as a call, but user code goes on after it without a branch record.
        (FlowControl::Call, Mnemonic::Call) => Flow::Call,
        (FlowControl::IndirectCall, _) => Flow::IndirectCall,
        (FlowControl::Return, _) => Flow::Return,
        _ => Flow::Next,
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
