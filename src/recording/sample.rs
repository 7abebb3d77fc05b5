//! One sample, borrowed from the buffer that it was read into.

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// An address in a running process or kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(transparent)]
pub struct RuntimeAddress(U64);

impl RuntimeAddress {
    #[inline]
    pub fn new(address: u64) -> Self {
        Self(U64::new(address))
    }

    #[inline]
    pub fn get(self) -> u64 {
        self.0.get()
    }

    /// Whether this is one of the `PERF_CONTEXT_*` values that separate the parts of a call chain.
    pub(super) fn is_context_marker(self) -> bool {
        self.get() >= -4095_i64 as u64
    }
}

/// A taken branch, laid out as the kernel's `perf_branch_entry`.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct BranchEntry {
    pub from: RuntimeAddress,
    pub to: RuntimeAddress,
    pub flags: U64,
}

/// The state of a 64-bit process, from which its call stack can be worked out.
#[derive(Clone, Copy, Debug)]
pub struct StackCopy<'a> {
    /// The top of the stack, from the stack pointer on.
    pub bytes: &'a [u8],
    pub(super) register_mask: u64,
    pub(super) registers: &'a [U64],
}

impl StackCopy<'_> {
    /// `number` is the register's in the architecture's `asm/perf_regs.h`.
    pub fn register(&self, number: u32) -> Option<u64> {
        let bit = 1_u64.checked_shl(number).filter(|bit| self.register_mask & bit != 0)?;
        Some(self.registers[(self.register_mask & (bit - 1)).count_ones() as usize].get())
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sample<'a> {
    /// When it was taken, on the same clock as the mappings. Without timestamps, any value that grows along the
    /// recording.
    pub time: u64,
    /// The sampled instruction; 0 if not recorded.
    pub ip: RuntimeAddress,
    /// Whether the kernel vouches that `ip` is the very instruction that caused the event.
    pub is_exact: bool,
    /// How many equal samples this one stands for: 1, but for aggregated script text.
    pub weight: u64,
    /// How many events passed for this sample: its own figure, else the event's fixed period, else 0.
    pub period: u64,
    /// Whether call stacks were recorded, even if this one is empty.
    pub has_call_stack: bool,
    /// The kernel's frames, leaf first, then return addresses. Context markers are left out.
    pub kernel_stack: &'a [RuntimeAddress],
    /// The process's frames, in the same order.
    pub user_stack: &'a [RuntimeAddress],
    /// What `--call-graph dwarf` records in place of `user_stack`.
    pub stack_copy: Option<StackCopy<'a>>,
    /// Newest first, as recorded, noise included.
    pub branches: &'a [BranchEntry],
    /// Where single operations are sampled (Arm SPE): the instruction at `ip`, if it was a taken branch.
    pub sampled_branch: Option<BranchEntry>,
    /// Also for Arm SPE: the target of the last taken branch before `ip`, from which the code ran straight on.
    pub run_start: Option<RuntimeAddress>,
}

impl Sample<'_> {
    /// The sampled operation, if the history is too short to hold a range. perf prints Arm SPE samples so: the branch
    /// if it was taken, and then, with the source 0, the previous branch's target if the core gives it.
    #[inline]
    pub fn as_operation(&self) -> Option<Self> {
        let (branch, previous) = match *self.branches {
            [previous] if previous.from.get() == 0 => (None, Some(previous)),
            [branch] => (Some(branch), None),
            [branch, previous] if previous.from.get() == 0 && branch.from.get() != 0 => (Some(branch), Some(previous)),
            _ => return None,
        };
        Some(Self {
            time: self.time,
            ip: branch.map_or(self.ip, |branch| branch.from),
            weight: self.weight,
            period: self.period,
            sampled_branch: branch,
            run_start: previous.map(|previous| previous.to),
            ..Self::default()
        })
    }

    /// Where the program was: at `ip` if that was recorded, or else at the newest branch's target.
    #[inline]
    pub fn address(&self) -> RuntimeAddress {
        self.branches.first().filter(|_| self.ip.get() == 0).map_or(self.ip, |newest| newest.to)
    }
}
