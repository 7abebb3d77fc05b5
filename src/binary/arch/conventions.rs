//! All that the rest of the program knows about an architecture, other than how its instructions are decoded.
//!
//! Code outside this folder reads [`Conventions`] and never asks which architecture it has. A new architecture thus
//! has to answer every question here, and cannot get another one's answer by default.

use object::elf::RelocationType;

pub struct Conventions {
    /// Whether all instructions have one width, so that any aligned address looks like the start of one.
    pub has_fixed_width: bool,
    pub call_bytes: u32,
    pub return_bytes: u32,
    /// Whether the bytes, which are decoded as an instruction of their own, are really the start of the next one.
    pub is_prefix: fn(&[u8]) -> bool,
    pub frames: Frames,
    pub registers: Registers,
    pub(in crate::binary) linking: Linking,
    pub(in crate::binary) stubs: Stubs,
}

/// How functions set up their stack frames.
pub struct Frames {
    /// The instruction that sets the frame pointer starts at most this far into a usual prologue.
    pub prologue_bytes: u32,
    /// Whether the bytes are an instruction that points the frame pointer at the stack.
    pub sets_frame_pointer: fn(&[u8]) -> bool,
    /// Whether the unwind tables of a function that has set the frame pointer always go by that register.
    pub tables_show_frame_pointer: bool,
    /// Code without effect that can start a function: the landing mark for indirect branches, and then a frame that is
    /// made and left at once.
    pub(in crate::binary) empty_prologue: [&'static [u8]; 2],
}

/// The numbers of the registers that unwinding needs.
pub struct Registers {
    /// These four are numbered as in the kernel's `asm/perf_regs.h`.
    pub program_counter: u32,
    pub stack_pointer: u32,
    pub frame_pointer: u32,
    /// `None` if a call puts the return address on the stack.
    pub link: Option<u32>,
    /// The stack pointer and the frame pointer, as DWARF numbers them.
    pub(in crate::binary) dwarf: [gimli::Register; 2],
    pub(in crate::binary) dwarf_vendor: gimli::Vendor,
}

/// What the linker and the loader do.
pub(in crate::binary) struct Linking {
    /// The relocation of a pointer into the binary itself.
    pub relative: RelocationType,
    /// The relocations of a slot that gets a symbol's address.
    pub slots: [RelocationType; 2],
    /// Whether a branch's distance counts from the end of the instruction, and not from its start.
    pub branches_from_end: bool,
    /// Whether the kernel's loader enlarges a module's `.plt` sections to hold stubs for far calls.
    pub has_module_stubs: bool,
}

/// How to recognize the stubs that have no symbol.
pub(in crate::binary) struct Stubs {
    /// Whether code that ends in an indirect jump is a linker's veneer.
    pub is_veneer: fn(&[u8]) -> bool,
    /// Recognizes the code that a retpoline calls.
    pub retpoline_end: fn(&[u8]) -> Option<RetpolineEnd>,
    /// Whether the bytes hold the loop in which a retpoline traps speculation.
    pub has_speculation_trap: fn(&[u8]) -> bool,
}

pub(in crate::binary) struct RetpolineEnd {
    /// It drops the return address, as a return thunk does. Otherwise it replaces it with the branch's target.
    pub drops_return_address: bool,
    /// A plain return instruction follows.
    pub returns: bool,
}
