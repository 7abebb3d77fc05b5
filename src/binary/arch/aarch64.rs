//! AArch64. Instructions have one width, so bit masks tell all that we need.

use object::elf;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::InstDecoder;

use super::conventions::{Conventions, Frames, Linking, Registers, Stubs};
use super::{Decoded, Flow};

const NOP: u32 = 0xd503_201f;

pub(super) static CONVENTIONS: Conventions = Conventions {
    has_fixed_width: true,
    call_bytes: 4,
    return_bytes: 4,
    is_prefix: |_| false,
    frames: Frames {
        // paciasp; sub sp, sp, #N; stp x29, x30, [sp]
        prologue_bytes: 12,
        // `add x29, sp, #N` and `sub x29, sp, #N`.
        sets_frame_pointer: |bytes| word(bytes) & 0xbfc0_03ff == 0x9100_03fd,
        tables_show_frame_pointer: false,
        // bti c, and stp x29, x30, [sp, #-16]!; mov x29, sp; ldp x29, x30, [sp], #16
        empty_prologue: [
            &[0x5f, 0x24, 0x03, 0xd5],
            &[0xfd, 0x7b, 0xbf, 0xa9, 0xfd, 0x03, 0x00, 0x91, 0xfd, 0x7b, 0xc1, 0xa8],
        ],
    },
    registers: Registers {
        program_counter: 32,
        stack_pointer: 31,
        frame_pointer: 29,
        link: Some(30),
        dwarf: [gimli::AArch64::SP, gimli::AArch64::X29],
        dwarf_vendor: gimli::Vendor::AArch64,
    },
    linking: Linking {
        relative: elf::R_AARCH64_RELATIVE,
        slots: [elf::R_AARCH64_GLOB_DAT, elf::R_AARCH64_JUMP_SLOT],
        branches_from_end: false,
        has_module_stubs: true,
    },
    stubs: Stubs { is_veneer, retpoline_end: |_| None, has_speculation_trap: |_| false },
};

/// The ABI keeps x16 for veneers. They start by setting it, and end with `br x16`.
fn is_veneer(bytes: &[u8]) -> bool {
    const BR_X16: [u8; 4] = 0xd61f_0200_u32.to_le_bytes();
    word(bytes) & 0x1f == 16 && bytes.as_chunks().0.iter().take(4).any(|it| *it == BR_X16)
}

pub(super) fn decode(bytes: &[u8], address: u64, mut add: impl FnMut(Decoded)) {
    for (index, word) in bytes.as_chunks::<4>().0.iter().enumerate() {
        let (offset, (flow, distance)) = (4 * index, classify(u32::from_le_bytes(*word)));
        add(Decoded {
            offset,
            length: 4,
            flow,
            target: address.wrapping_add(offset as u64).wrapping_add_signed(distance),
        });
    }
}

/// The flow of an instruction and, if it is direct, the bytes to its target.
fn classify(word: u32) -> (Flow, i64) {
    let distance = |lowest: u32, width: u32| 4 * i64::from((word << (32 - lowest - width)) as i32 >> (32 - width));
    let is = |mask: u32, bits: u32| word & mask == bits;
    match word {
        _ if is(0xfc00_0000, 0x1400_0000) => (Flow::Jump, distance(0, 26)),
        _ if is(0xfc00_0000, 0x9400_0000) => (Flow::Call, distance(0, 26)),
        // B.cond and BC.cond; CBZ and CBNZ.
        _ if is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) => (Flow::Conditional, distance(5, 19)),
        // TBZ and TBNZ.
        _ if is(0x7e00_0000, 0x3600_0000) => (Flow::Conditional, distance(5, 14)),
        // CB<cc>, CBB<cc> and CBH<cc>.
        _ if is(0x7e00_0000, 0x7400_0000) => (Flow::Conditional, distance(5, 9)),
        // BR, BLR, RET and ERET, each with its pointer-authenticated forms.
        _ if is(0xfeff_0000, 0xd61f_0000) => (Flow::IndirectJump, 0),
        _ if is(0xfeff_0000, 0xd63f_0000) => (Flow::IndirectCall, 0),
        _ if is(0xffff_0000, 0xd65f_0000) || is(0xffff_0000, 0xd69f_0000) => (Flow::Return, 0),
        // RETAASPPC and RETABSPPC.
        _ if is(0xffc0_001f, 0x5500_001f) => (Flow::Return, 0),
        // NOP, UDF and BRK.
        NOP | ..=0xffff => (Flow::Padding, 0),
        _ if is(0xffe0_001f, 0xd420_0000) => (Flow::Padding, 0),
        _ => (Flow::Next, 0),
    }
}

pub(super) fn word(bytes: &[u8]) -> u32 {
    bytes.first_chunk().map_or(0, |word| u32::from_le_bytes(*word))
}

pub(super) fn is_trap(bytes: &[u8]) -> bool {
    bytes != NOP.to_le_bytes()
}

pub(super) fn disassemble(bytes: &[u8], address: u64) -> String {
    let word = word(bytes);
    let Ok(instruction) = InstDecoder::default().decode(&mut U8Reader::new(bytes)) else {
        return format!(".inst {word:#010x}");
    };
    let text = instruction.to_string();
    match (classify(word), text.split_once('$')) {
        ((flow, distance), Some((start, _))) if flow.is_direct() => {
            format!("{start}{:#x}", address.wrapping_add_signed(distance))
        }
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Encodings from `llvm-mc -triple=aarch64 -mattr=+all -show-encoding`.
    #[test]
    fn branches_are_classified() {
        for (text, word, expected) in [
            ("b -8", 0x17ff_fffe, (Flow::Jump, -8)),
            ("bl 16", 0x9400_0004, (Flow::Call, 16)),
            ("b.ne -4", 0x54ff_ffe1, (Flow::Conditional, -4)),
            ("cbz x1, 8", 0xb400_0041, (Flow::Conditional, 8)),
            ("tbnz w0, #1, -8", 0x370f_ffc0, (Flow::Conditional, -8)),
            ("cbgt w1, w2, -4", 0x7402_3fe1, (Flow::Conditional, -4)),
            ("braa x1, x2", 0xd71f_0822, (Flow::IndirectJump, 0)),
            ("blraaz x3", 0xd63f_087f, (Flow::IndirectCall, 0)),
            ("retaa", 0xd65f_0bff, (Flow::Return, 0)),
            ("svc #0", 0xd400_0001, (Flow::Next, 0)),
        ] {
            assert_eq!(classify(word), expected, "{text}");
        }
    }
}
