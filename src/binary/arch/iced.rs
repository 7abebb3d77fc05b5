//! What the modules for x86-64 all ask of the iced decoder.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};

use super::Flow;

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
