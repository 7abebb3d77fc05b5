//! Stubs: code that only forwards control, and that no source function stands for.
//!
//! Retpolines, return thunks, linkers' veneers and PLT entries are all added after the compiler has read the profile.
//! So a branch to one is decoded as the branch that the compiler knew: `call __llvm_retpoline_r11` is an indirect call,
//! and a call to a veneer is a call to the function behind it.

use bstr::ByteSlice;
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, Relocation, RelocationTarget};

use super::Code;
use crate::binary::elf::Elf;
use crate::binary::{CodeAddress, Flow, Instruction, Operand, Operation, Operator};

/// No stub has more before its first branch.
const MAX_BYTES: u32 = 32;
/// No stub is longer. A generated function may have a name like a stub's, as Cython's all start with `__`.
const MAX_SIZE: u32 = 96;
/// Stubs may lead to stubs. The limit ends cycles.
const MAX_HOPS: usize = 8;

/// What a branch to a stub amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stub {
    To(CodeAddress),
    Indirect,
    Return,
}

/// In a module, the sorted fields of branches that the loader points at one of the kernel's stubs.
pub(super) fn imported(elf: &Elf<'_>) -> Vec<(u64, Stub)> {
    let stub_of = |relocation: Relocation| {
        let RelocationTarget::Symbol(index) = relocation.target() else { return None };
        let name = elf.file.symbol_by_index(index).ok().filter(ObjectSymbol::is_undefined)?.name_bytes().ok()?;
        is_stub_name(name, true).then(|| if name.ends_with(b"return_thunk") { Stub::Return } else { Stub::Indirect })
    };
    let mut all = Vec::new();
    for (address, section) in elf.code_sections().filter(|_| elf.file.kind() == ObjectKind::Relocatable) {
        let relocations = section.relocations();
        all.extend(relocations.filter_map(|(offset, it)| Some((address.wrapping_add(offset), stub_of(it)?))));
    }
    all.sort_by_key(|&(place, _)| place);
    all
}

impl Stub {
    pub(super) fn apply_to(self, branch: &mut Instruction) {
        branch.is_forwarded = true;
        (branch.flow, branch.target) = match (self, branch.flow) {
            (Self::To(target), flow) => (flow, target),
            (Self::Indirect, Flow::Call) => (Flow::IndirectCall, CodeAddress::OUTSIDE),
            (Self::Indirect, Flow::Jump) => (Flow::IndirectJump, CodeAddress::OUTSIDE),
            (Self::Return, Flow::Jump) => (Flow::Return, CodeAddress::OUTSIDE),
            _ => (branch.flow, branch.target),
        };
    }
}

/// A source function may only forward control too, and has a profile all the same. So code with a symbol is a stub only
/// if its name is one that compilers, linkers and the kernel keep for themselves.
fn is_stub_name(name: &[u8], is_kernel: bool) -> bool {
    const WORDS: [&str; 6] = ["thunk", "Thunk", "veneer", "retpoline", "call_indirect_x", STATIC_CALL];
    const KERNEL_ENDINGS: [&str; 2] = ["_return_thunk", "_safe_ret"];
    (name.starts_with(b"__") && WORDS.iter().any(|word| name.contains_str(word)))
        || name.ends_with(b"$thunk")
        || (is_kernel && KERNEL_ENDINGS.iter().any(|ending| name.ends_with_str(ending)))
}

/// The kernel points these trampolines elsewhere as it runs, so the jump in the file says nothing.
const STATIC_CALL: &str = "__SCT__";

impl Code<'_> {
    /// Makes a direct branch that leads to a stub the branch that it amounts to.
    pub(super) fn see_through_stub(&self, branch: &mut Instruction, is_local: bool) {
        if is_local && branch.flow != Flow::Call {
            return;
        }
        if is_local && let Some(stub) = self.end_of_retpoline(branch.target) {
            // The call with which a retpoline starts makes no frame.
            branch.flow = Flow::Jump;
            stub.apply_to(branch);
        } else if let Some(stub) = self.stub_at(branch.target) {
            stub.apply_to(branch);
        }
    }

    /// Whether a branch from `source`, which is `None` outside the code, has more to do when it arrives at `target`.
    pub fn leads_to_stub(&self, source: Option<Instruction>, target: CodeAddress) -> bool {
        let is_forwarded = source.is_some_and(|source| source.is_forwarded || self.is_in_named_stub(source.address));
        match self.is_in_plt(target) {
            true => is_forwarded || source.is_none(),
            false => self.is_in_named_stub(target) || (is_forwarded && self.stub_at(target).is_some()),
        }
    }

    /// Whether the instruction at `address` belongs to a stub, which may lie within a function.
    pub fn is_in_stub(&self, address: CodeAddress) -> bool {
        // The two instructions that come before a retpoline's `ret` have these lengths.
        let ends_retpoline = |back| self.end_of_retpoline(CodeAddress(address.0.saturating_sub(back))).is_some();
        self.is_in_named_stub(address) || [0, 4, 5].into_iter().any(ends_retpoline)
    }

    /// Whether it is a conditional jump to a return thunk, for which there is no [`Flow`].
    pub fn returns_through_stub(&self, branch: Instruction) -> bool {
        branch.flow == Flow::Conditional && branch.is_forwarded && self.stub_at(branch.target) == Some(Stub::Return)
    }

    /// The linker may have folded a stub and a function, which then keeps its counts.
    fn is_in_named_stub(&self, address: CodeAddress) -> bool {
        self.span_at(address).is_some_and(|span| {
            *self.spans.has_stub_name[span.index()].get_or_init(|| {
                let symbols = self.symbols.at(self.span_range(span).start);
                symbols.iter().all(|symbol| is_stub_name(self.symbols.name(symbol), self.is_kernel))
                    && symbols.iter().any(|symbol| symbol.function_size <= MAX_SIZE)
            })
        })
    }

    fn is_in_plt(&self, address: CodeAddress) -> bool {
        self.plt.iter().any(|section| section.range.contains(&address))
    }

    fn stub_at(&self, address: CodeAddress) -> Option<Stub> {
        let mut stub = self.first_hop(address)?;
        for _ in 0..MAX_HOPS {
            let Stub::To(next) = stub else { break };
            let Some(further) = self.first_hop(next) else { break };
            stub = further;
        }
        Some(stub)
    }

    fn first_hop(&self, address: CodeAddress) -> Option<Stub> {
        if self.is_in_plt(address) {
            return (!self.own_slots.is_empty()).then(|| self.computed_target(address)).flatten().map(Stub::To);
        }
        let is_named = !self.symbols.at(address).is_empty();
        if is_named && !self.is_in_named_stub(address) {
            return None;
        }
        if self.symbols.names_at(address).any(|name| name.starts_with_str(STATIC_CALL)) {
            return Some(Stub::Indirect);
        }
        let bytes = self.first_bytes(address)?;
        let instructions = self.architecture.decode(bytes, address, &self.address_map);
        let branch = instructions.iter().find(|instruction| instruction.flow.can_branch())?;
        let is_plain =
            instructions.iter().take_while(|it| it.address < branch.address).all(|it| it.flow == Flow::Padding);
        self.end_of_retpoline(address).or_else(|| match branch.flow {
            // The kernel's retpolines return through a thunk of their own.
            Flow::Call if is_named => self.end_of_retpoline(branch.target).or(Some(Stub::Indirect)),
            Flow::Call if is_plain => self.end_of_retpoline(branch.target),
            Flow::IndirectJump if is_named || (self.architecture.conventions().stubs.is_veneer)(bytes) => {
                Some(self.computed_target(address).map_or(Stub::Indirect, Stub::To))
            }
            Flow::Jump if is_named => Some(Stub::To(branch.target)),
            Flow::Return if is_named => Some(Stub::Return),
            _ => None,
        })
    }

    /// A retpoline calls code that replaces or drops the return address, and then returns.
    fn end_of_retpoline(&self, address: CodeAddress) -> Option<Stub> {
        let patterns = &self.architecture.conventions().stubs;
        let end = (patterns.retpoline_end)(self.first_bytes(address)?)?;
        // An epilogue may look the same, but does not follow the loop that catches speculation.
        let follows_trap = || {
            let start = self.span_at(address).map(|span| self.span_range(span).start.0);
            let start = start.map(|start| CodeAddress(start.max(address.0.saturating_sub(MAX_BYTES))));
            start.is_some_and(|start| (patterns.has_speculation_trap)(self.bytes(start..address)))
        };
        let stub = if end.drops_return_address { Stub::Return } else { Stub::Indirect };
        (self.is_in_named_stub(address) || (end.returns && follows_trap())).then_some(stub)
    }

    /// Where the code at `start` jumps to, if it computes that from constants or loads it from one of our own slots.
    fn computed_target(&self, start: CodeAddress) -> Option<CodeAddress> {
        let (mut bytes, mut address) = (self.first_bytes(start)?, self.address_map.link_address(start));
        let (mut registers, mut decoder) = ([None::<u64>; 32], self.architecture.effects());
        let first_branch =
            self.architecture.decode(bytes, start, &self.address_map).into_iter().find(|it| it.flow.can_branch());
        while !bytes.is_empty() && address <= self.address_map.link_address(first_branch?.address) {
            let (effect, length) = decoder.effect(bytes, address);
            let register = |number: u8| *registers.get(usize::from(number))?;
            let place = |operand| match operand {
                Operand::Load { base, index: None, offset, .. } => {
                    Some(base.map_or(Some(0), register)?.wrapping_add(offset))
                }
                _ => None,
            };
            let value = |operand| match operand {
                Operand::Constant(value) | Operand::Page(value) => Some(value),
                Operand::Register(scaled) => {
                    register(scaled.register).filter(|_| scaled.bits == 64 && scaled.shift == 0)
                }
                Operand::Load { .. } => {
                    let literal = self.first_bytes(self.address_map.code_address(place(operand)?))?;
                    Some(u64::from_le_bytes(*literal.first_chunk()?))
                }
            };
            if let Operation::Go(operand) | Operation::Assign { left: operand, .. } = effect.operation
                && let Some(&own) = place(operand).and_then(|slot| self.own_slots.get(&slot))
            {
                return Some(own);
            }
            match effect.operation {
                Operation::Go(operand) => {
                    return Some(self.address_map.code_address(value(operand)?))
                        .filter(|&to| to != CodeAddress::OUTSIDE);
                }
                Operation::Assign { target, left, operator, right, .. } => {
                    let sum = value(left).zip(value(right)).map(|(left, right)| left.wrapping_add(right));
                    *registers.get_mut(usize::from(target))? = sum.filter(|_| operator == Operator::Add);
                }
                _ => effect.clobbered().for_each(|number| registers[usize::from(number)] = None),
            }
            (bytes, address) = (bytes.get(length.max(1)..)?, address + length.max(1) as u64);
        }
        None
    }

    fn first_bytes(&self, address: CodeAddress) -> Option<&[u8]> {
        let next = self.sections.get(self.sections.partition_point(|section| section.range.end <= address));
        let section = next.into_iter().chain(&self.plt).find(|section| section.range.contains(&address))?;
        let rest = &section.bytes[(address.0 - section.range.start.0) as usize..];
        Some(&rest[..rest.len().min(MAX_BYTES as usize)])
    }
}
