//! Call frame information: where each instruction's function keeps its return address.

use gimli::{BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EndianSlice, LittleEndian, Register};
use gimli::{RegisterRule, UnwindContext, UnwindSection};

use super::Binary;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// How to get from a frame to its caller's. The frame's base is the stack pointer before the call.
#[derive(Clone, Copy)]
pub struct FrameRule {
    /// Whether `base` is an offset from the frame pointer, and not from the stack pointer.
    pub uses_frame_pointer: bool,
    pub base: i64,
    /// Offsets from the base. `None` while the caller's value is still in its register.
    pub return_address: Option<i64>,
    pub frame_pointer: Option<i64>,
}

/// `.eh_frame`, and `.debug_frame` for code built with `-fno-asynchronous-unwind-tables`.
pub struct CallFrames<'a> {
    eh_frame: Table<EhFrame<Bytes<'a>>>,
    debug_frame: Table<DebugFrame<Bytes<'a>>>,
    /// The stack pointer and the frame pointer.
    registers: [Register; 2],
}

impl<'a> CallFrames<'a> {
    /// What is missing or damaged gives no rules: samples can be counted without their stacks.
    pub(super) fn of(binary: &Binary<'a>) -> Self {
        let numbers = &binary.code.architecture.conventions().registers;
        let (vendor, registers) = (numbers.dwarf_vendor, numbers.dwarf);
        let bytes = |name| binary.files().find_map(|elf| elf.section(name).ok().filter(|bytes| !bytes.is_empty()));
        let (address, loaded) = binary.loaded_section(".eh_frame").unwrap_or_default();
        let mut eh_frame = EhFrame::new(bytes(".eh_frame").unwrap_or(loaded), LittleEndian);
        let mut debug_frame = DebugFrame::new(bytes(".debug_frame").unwrap_or_default(), LittleEndian);
        eh_frame.set_vendor(vendor);
        debug_frame.set_vendor(vendor);
        Self { eh_frame: Table::new(eh_frame, address), debug_frame: Table::new(debug_frame, 0), registers }
    }

    /// For a link-time address. `None` for an outermost frame, and for one that only an expression describes.
    pub fn rule_at(&self, address: u64) -> Option<FrameRule> {
        self.eh_frame.rule_at(address, self.registers).or_else(|| self.debug_frame.rule_at(address, self.registers))
    }

    /// The link-time address of each function, or part of one, that has rules.
    pub(super) fn function_starts(&self) -> Vec<u64> {
        self.eh_frame.entries.iter().chain(&self.debug_frame.entries).map(|&(address, _)| address).collect()
    }

    /// The link-time range of the code around `address` that has an exception table, and that table's address.
    pub(super) fn exception_table(&self, address: u64) -> Option<(std::ops::Range<u64>, u64)> {
        let function = self.eh_frame.function_before(address).filter(|function| function.contains(address))?;
        Some((function.initial_address()..function.end_address(), function.lsda()?.direct().ok()?))
    }
}

struct Table<S> {
    section: S,
    bases: BaseAddresses,
    /// Each function's address and the offset of its entry, sorted. Static binaries may lack `.eh_frame_hdr`.
    entries: Vec<(u64, usize)>,
}

impl<'a, S: UnwindSection<Bytes<'a>>> Table<S> {
    fn new(section: S, address: u64) -> Self {
        let bases = BaseAddresses::default().set_eh_frame(address);
        let mut entries = Vec::new();
        let mut all = section.entries(&bases);
        while let Ok(Some(entry)) = all.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(function) = partial.parse(S::cie_from_offset)
                && function.len() > 0
            {
                entries.push((function.initial_address(), function.offset()));
            }
        }
        entries.sort_unstable();
        Self { section, bases, entries }
    }

    fn function_before(&self, address: u64) -> Option<gimli::FrameDescriptionEntry<Bytes<'a>>> {
        let &(_, offset) = self.entries[..self.entries.partition_point(|entry| entry.0 <= address)].last()?;
        self.section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()
    }

    fn rule_at(&self, address: u64, [stack_pointer, frame_pointer]: [Register; 2]) -> Option<FrameRule> {
        let function = self.function_before(address)?;
        let mut context = UnwindContext::new();
        let row = function.unwind_info_for_address(&self.section, &self.bases, &mut context, address).ok()?;
        let &CfaRule::RegisterAndOffset { register, offset: base } = row.cfa() else { return None };
        let saved_at = |register| match row.register(register) {
            None | Some(RegisterRule::SameValue) => Some(None),
            Some(RegisterRule::Offset(offset)) => Some(Some(offset)),
            Some(_) => None,
        };
        (register == stack_pointer || register == frame_pointer).then_some(FrameRule {
            uses_frame_pointer: register == frame_pointer,
            base,
            return_address: saved_at(function.cie().return_address_register())?,
            frame_pointer: saved_at(frame_pointer)?,
        })
    }
}
