//! The lengths of Intel APX instructions, which iced does not know.
//!
//! APX reaches 16 more registers through a two-byte prefix, REX2, and through bits of EVEX that were reserved, and it
//! gives integer instructions EVEX forms in opcode map 4. None of that changes how operands are laid out.

use iced_x86::{FlowControl, Instruction};

use super::Flow;
use super::iced::{decode_one, flow_of};

const REX2: u8 = 0xd5;
const EVEX: u8 = 0x62;
const MAX_LENGTH: usize = 15;

/// The length and flow of the instruction at the start of `bytes`, which iced has rejected. No direct branch has
/// these prefixes.
#[cold]
pub(super) fn decode(bytes: &[u8]) -> Option<(usize, Flow)> {
    let bytes = &bytes[..bytes.len().min(MAX_LENGTH)];
    let is_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf2 | 0xf3);
    let (prefixes, rest) = bytes.split_at(bytes.iter().take_while(is_prefix).count());
    let (length, flow) = match *rest {
        // `jmpabs` goes to a runtime address, which is as unknown as a register's.
        [REX2, 0, 0xa1, ..] => (prefixes.len() + 11, Flow::IndirectJump),
        [REX2, payload, ref opcode @ ..] => with_rex2(prefixes, payload, opcode)?,
        [EVEX, first, second, _, opcode, ref operands @ ..] => {
            (prefixes.len() + 5 + evex_operands_length([first, second], opcode, operands)?, Flow::Next)
        }
        _ => return None,
    };
    (length <= bytes.len()).then_some((length, flow))
}

/// Decodes the same instruction on the old registers, with REX.
fn with_rex2(prefixes: &[u8], payload: u8, opcode: &[u8]) -> Option<(usize, Flow)> {
    let escape: &[u8] = if payload & 0x80 != 0 { &[0x0f] } else { &[] };
    let twin = valid(&[prefixes, &[0x40 | payload & 0x0f], escape, opcode].concat())?;
    let flow = flow_of(&twin);
    (!flow.is_direct() && twin.flow_control() != FlowControl::Interrupt).then(|| (twin.len() + 1 - escape.len(), flow))
}

/// The bytes after the opcode: ModRM, SIB, displacement and immediate.
fn evex_operands_length([first, second]: [u8; 2], opcode: u8, operands: &[u8]) -> Option<usize> {
    const ADD: u8 = 0x03;
    let address = valid(&[&[ADD], operands].concat())?.len() - 1;
    let is_16_bit = second & 0x83 == 0x01;
    let is_test = operands[0] >> 3 & 7 < 2;
    let word = if is_16_bit { 2 } else { 4 };
    let immediate = match (first & 7, opcode) {
        (0, _) => return None,
        (1, 0x70..=0x73 | 0xc2 | 0xc4..=0xc6) | (3, _) | (4, 0x24 | 0x2c | 0x6b | 0x80 | 0x83 | 0xc0 | 0xc1) => 1,
        (4, 0xf6) if is_test => 1,
        (4, 0x69 | 0x81) => word,
        (4, 0xf7) if is_test => word,
        (7, _) => 4,
        _ => 0,
    };
    Some(address + immediate)
}

fn valid(bytes: &[u8]) -> Option<Instruction> {
    Some(decode_one(bytes, 0)).filter(|instruction| !instruction.is_invalid())
}
