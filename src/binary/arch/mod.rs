//! All that differs between architectures: how instructions are decoded, and the [`Conventions`] that code follows.

mod aarch64;
mod aarch64_effect;
mod apx;
mod conventions;
mod cost;
pub mod effect;
mod iced;
mod movable;
mod x86_64;
mod x86_64_effect;

use std::path::Path;

use anyhow::Result;

use super::{AddressMap, CodeAddress};
use crate::error::BinaryError;

use conventions::Conventions;
pub use cost::Cost;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    AArch64,
}

/// The assembly syntax for x86-64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    /// AT&T's, with the destination last.
    #[default]
    Att,
    /// Intel's, with the destination first.
    Intel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Goes on to the next instruction.
    Next,
    /// A no-op or a trap, as found between functions.
    Padding,
    /// A direct jump that may not be taken.
    Conditional,
    Jump,
    IndirectJump,
    Call,
    IndirectCall,
    Return,
}

impl Flow {
    pub fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::IndirectCall)
    }

    pub fn is_direct(self) -> bool {
        matches!(self, Self::Conditional | Self::Jump | Self::Call)
    }

    pub fn can_branch(self) -> bool {
        !matches!(self, Self::Next | Self::Padding)
    }

    /// Whether executing it always makes a branch record.
    pub fn always_branches(self) -> bool {
        self.can_branch() && self != Self::Conditional
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub address: CodeAddress,
    /// Of a direct branch.
    pub target: CodeAddress,
    pub length: u8,
    pub flow: Flow,
    /// It leads to a stub. `flow` and `target` tell what it does together with that.
    pub is_forwarded: bool,
}

impl Instruction {
    pub fn end(&self) -> CodeAddress {
        CodeAddress(self.address.0 + u32::from(self.length))
    }
}

/// Tells what instructions do to registers.
pub struct EffectDecoder {
    architecture: Architecture,
    factory: iced_x86::InstructionInfoFactory,
}

impl EffectDecoder {
    /// The effect and the length of the instruction at the start of `bytes`, which is at the link-time `address`.
    pub fn effect(&mut self, bytes: &[u8], address: u64) -> (effect::Effect, usize) {
        match self.architecture {
            Architecture::X86_64 => x86_64_effect::effect(bytes, address, &mut self.factory),
            Architecture::AArch64 => (aarch64_effect::effect(aarch64::word(bytes), address), 4),
        }
    }
}

/// One instruction as an architecture's decoder sees it.
struct Decoded {
    offset: usize,
    length: usize,
    flow: Flow,
    /// The link-time target of a direct branch.
    target: u64,
}

impl Architecture {
    pub(super) fn of(machine: object::Architecture, path: &Path) -> Result<Self> {
        let unsupported =
            || BinaryError::UnsupportedArchitecture { path: path.into(), architecture: format!("{machine:?}") };
        Ok(Self::supported(machine).ok_or_else(unsupported)?)
    }

    pub(super) fn supported(machine: object::Architecture) -> Option<Self> {
        match machine {
            object::Architecture::X86_64 => Some(Self::X86_64),
            object::Architecture::Aarch64 => Some(Self::AArch64),
            _ => None,
        }
    }

    pub fn conventions(self) -> &'static Conventions {
        match self {
            Self::X86_64 => &x86_64::CONVENTIONS,
            Self::AArch64 => &aarch64::CONVENTIONS,
        }
    }

    /// The bytes of a direct call, and of a return.
    pub fn call_and_return_bytes(self) -> (u32, u32) {
        (self.conventions().call_bytes, self.conventions().return_bytes)
    }

    /// Whether the instruction in `bytes` is really the start of the next one.
    pub fn is_prefix(self, bytes: &[u8]) -> bool {
        (self.conventions().is_prefix)(bytes)
    }

    /// Decodes linearly. Bytes that are no instruction are skipped.
    pub(super) fn decode(self, bytes: &[u8], start: CodeAddress, address_map: &AddressMap) -> Vec<Instruction> {
        let mut instructions = Vec::with_capacity(bytes.len() / 3);
        let add = |Decoded { offset, length, flow, target }| {
            let target = if flow.is_direct() { address_map.code_address(target) } else { CodeAddress::OUTSIDE };
            instructions.push(Instruction {
                address: CodeAddress(start.0 + offset as u32),
                target,
                length: length as u8,
                flow,
                is_forwarded: false,
            });
        };
        match self {
            Self::X86_64 => x86_64::decode(bytes, address_map.link_address(start), add),
            Self::AArch64 => aarch64::decode(bytes, address_map.link_address(start), add),
        }
        instructions
    }

    /// Whether the [`Flow::Padding`] instruction in `bytes` stops the program, unlike a no-op.
    pub fn is_trap(self, bytes: &[u8]) -> bool {
        match self {
            Self::X86_64 => x86_64::is_trap(bytes),
            Self::AArch64 => aarch64::is_trap(bytes),
        }
    }

    /// `bytes` after a landing pad for indirect branches, and after a frame that is made and left at once.
    pub(super) fn without_empty_frame(self, bytes: &[u8]) -> &[u8] {
        let prologue = self.conventions().frames.empty_prologue;
        prologue.iter().fold(bytes, |rest, code| rest.strip_prefix(*code).unwrap_or(rest))
    }

    pub fn effects(self) -> EffectDecoder {
        EffectDecoder { architecture: self, factory: iced_x86::InstructionInfoFactory::new() }
    }

    /// The assembly text of the instruction in `bytes`, which is at the link-time `address`.
    pub fn disassemble(self, bytes: &[u8], address: u64, syntax: Syntax) -> String {
        match self {
            Self::X86_64 => x86_64::disassemble(bytes, address, syntax),
            Self::AArch64 => aarch64::disassemble(bytes, address),
        }
    }
}
