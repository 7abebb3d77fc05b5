//! The effects of AArch64 instructions.

use super::effect::{Effect, Operand, Operation, Operator, Relation, Scaled};

/// x0 to x18, and the link register.
const CALLER_SAVED: u32 = 0x4007_ffff;
/// The zero register or the stack pointer, neither of which is followed.
const SPECIAL: u8 = 31;

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn is(self, mask: u32, bits: u32) -> bool {
        self.0 & mask == bits
    }

    fn field(self, lowest: u32, width: u32) -> u32 {
        self.0 >> lowest & ((1 << width) - 1)
    }

    fn register(self, lowest: u32) -> u8 {
        self.field(lowest, 5) as u8
    }

    /// The register at bit 16 with the extension that bits 13 to 15 name.
    fn extended(self, shift: u32) -> Scaled {
        Scaled {
            register: self.register(16),
            bits: 8 << self.field(13, 2),
            is_signed: self.field(15, 1) == 1,
            shift: shift as u8,
        }
    }
}

pub(super) fn effect(word: u32, address: u64) -> Effect {
    let word = Word(word);
    if word.is(0xfc00_0000, 0x9400_0000) || word.is(0xfeff_0000, 0xd63f_0000) || word.is(0xffe0_001f, 0xd400_0001) {
        return Effect { operation: Operation::Other, clobbers: CALLER_SAVED, changes_flags: true };
    }
    let is_memory = word.is(0x0a00_0000, 0x0800_0000);
    match operation(word, address) {
        Some(Operation::Assign { target: SPECIAL, .. }) | None => {
            Effect { operation: Operation::Other, clobbers: clobbers(word), changes_flags: !is_memory }
        }
        Some(operation) => Effect { operation, clobbers: 0, changes_flags: false },
    }
}

/// Of the instructions that set flags, only comparisons are described.
fn operation(word: Word, address: u64) -> Option<Operation> {
    let (target, source, bits) = (word.register(0), word.register(5), if word.field(31, 1) == 1 { 64 } else { 32 });
    let plain = Scaled::plain(source, bits);
    let assign = |operator, right| Operation::Assign { target, bits, left: Operand::Register(plain), operator, right };
    let immediate = u64::from(word.field(10, 12)) << (12 * word.field(22, 1));
    let (rotation, highest) = (word.field(16, 6) as u8, word.field(10, 6) as u8);
    let load = |index, offset| {
        let (bytes, kind) = (1 << word.field(30, 2), word.field(22, 2));
        let operand = Operand::Load { base: Some(source), index, offset, bytes, is_signed: kind > 1 };
        // The others store or prefetch.
        (kind == 1 || (kind > 1 && bytes < 8))
            .then(|| Operation::copy(target, if kind == 3 { 32 } else { 64 }, operand))
    };
    Some(match word {
        // ADR and ADRP.
        _ if word.is(0x1f00_0000, 0x1000_0000) => {
            let distance = i64::from(((word.field(5, 19) << 2 | word.field(29, 2)) << 11) as i32 >> 11);
            if bits == 64 {
                Operation::copy(target, 64, Operand::Page((address & !0xfff).wrapping_add_signed(distance << 12)))
            } else {
                // The form of x86's `lea`, which tells an address from a number.
                let right = Operand::Constant(address.wrapping_add_signed(distance));
                Operation::Assign { target, bits: 64, left: Operand::Constant(0), operator: Operator::Add, right }
            }
        }
        // LDR of a 64-bit literal.
        _ if word.is(0xff00_0000, 0x5800_0000) => {
            let offset = address.wrapping_add_signed(i64::from((word.field(5, 19) << 13) as i32 >> 11));
            Operation::copy(target, 64, Operand::Load { base: None, index: None, offset, bytes: 8, is_signed: false })
        }
        // ADD, SUB and CMP with a constant.
        _ if word.is(0x7f80_0000, 0x1100_0000) => assign(Operator::Add, Operand::Constant(immediate)),
        _ if word.is(0x7f80_0000, 0x5100_0000) => assign(Operator::Add, Operand::Constant(immediate.wrapping_neg())),
        _ if word.is(0x7f80_001f, 0x7100_001f) => Operation::Compare { subject: source, bits, constant: immediate },
        // ADD with a register, shifted left or extended.
        _ if word.is(0x7fe0_0000, 0x0b00_0000) => assign(
            Operator::Add,
            Operand::Register(Scaled { shift: highest, ..Scaled::plain(word.register(16), bits) }),
        ),
        _ if word.is(0x7fe0_0000, 0x0b20_0000) => {
            assign(Operator::Add, Operand::Register(word.extended(word.field(10, 3))))
        }
        // MOVZ, and MOV from a register.
        _ if word.is(0x7f80_0000, 0x5280_0000) => {
            Operation::copy(target, bits, Operand::Constant(u64::from(word.field(5, 16)) << (16 * word.field(21, 2))))
        }
        _ if word.is(0x7fe0_ffe0, 0x2a00_03e0) => {
            Operation::copy(target, bits, Operand::Register(Scaled::plain(word.register(16), bits)))
        }
        // AND with a mask of low bits.
        _ if word.is(0x7fbf_0000, 0x1200_0000) && word.field(22, 1) == u32::from(bits == 64) && highest < bits - 1 => {
            assign(Operator::And, Operand::Constant((2 << highest) - 1))
        }
        // SXTW, and UBFM as LSR or as UXTB and its like.
        _ if word.is(0xffff_fc00, 0x9340_7c00) => {
            Operation::copy(target, 64, Operand::Register(Scaled { bits: 32, is_signed: true, ..plain }))
        }
        _ if word.is(0x7f80_0000, 0x5300_0000) && highest == bits - 1 => {
            assign(Operator::ShiftRight, Operand::Constant(rotation.into()))
        }
        _ if word.is(0x7fbf_0000, 0x5300_0000) && highest < bits => {
            assign(Operator::And, Operand::Constant((2 << highest) - 1))
        }
        // Loads with a register offset, and with an unsigned one.
        _ if word.is(0x3f20_0c00, 0x3820_0800) => load(Some(word.extended(word.field(12, 1) * word.field(30, 2))), 0)?,
        _ if word.is(0x3f00_0000, 0x3900_0000) => load(None, u64::from(word.field(10, 12)) << word.field(30, 2))?,
        _ if word.is(0xffff_fc1f, 0xd61f_0000) => Operation::Go(Operand::Register(Scaled::plain(source, 64))),
        _ if word.is(0xff00_0000, 0x5400_0000) => Operation::BranchIf(match word.field(0, 4) {
            0 => Relation::Equal,
            1 => Relation::Unequal,
            2 => Relation::AtLeast,
            3 => Relation::Below,
            8 => Relation::Above,
            9 => Relation::AtMost,
            _ => return None,
        }),
        _ => return None,
    })
}

/// The registers that an instruction may write. Naming too many is safe.
fn clobbers(word: Word) -> u32 {
    let at = |lowest, is_written: bool| u32::from(is_written) << word.register(lowest);
    let is_general = word.field(26, 1) == 0;
    match word {
        // Branches and system instructions, of which MRS and its like have a result.
        _ if word.is(0x1c00_0000, 0x1400_0000) => at(0, word.is(0xffe0_0000, 0xd520_0000)),
        // Loads and stores of a pair.
        _ if word.is(0x3a00_0000, 0x2800_0000) => {
            let loads = is_general && word.field(22, 1) == 1;
            at(0, loads) | at(10, loads) | at(5, word.field(23, 1) == 1)
        }
        // Of one register, atomic operations included.
        _ if word.is(0x3a00_0000, 0x3800_0000) => {
            let is_atomic = word.is(0x0120_0000, 0x0020_0000) && word.field(10, 2) != 2;
            at(0, is_general && (word.field(22, 2) != 0 || is_atomic)) | at(5, word.is(0x0100_0400, 0x0000_0400))
        }
        // Other accesses to memory. CASP writes a pair.
        _ if word.is(0x0a00_0000, 0x0800_0000) => {
            at(0, is_general) | at(5, true) | at(10, is_general) | at(16, is_general).wrapping_mul(3)
        }
        // Floating point and SIMD write a general register only in conversions and in moves from a lane.
        _ if word.is(0x0e00_0000, 0x0e00_0000) => at(
            0,
            word.is(0x5f20_fc00, 0x1e20_0000) || word.is(0x5f20_0000, 0x1e00_0000) || word.is(0x9fe0_8400, 0x0e00_0400),
        ),
        _ => at(0, true),
    }
}
