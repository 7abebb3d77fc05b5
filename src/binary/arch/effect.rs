//! What an instruction does to the general registers, as far as finding jump tables needs to know.

/// A general register, by its number in the encoding.
pub type Register = u8;

#[derive(Clone, Copy, Debug, Default)]
pub struct Effect {
    pub operation: Operation,
    /// A bit for each register that gets a value that `operation` does not describe.
    pub clobbers: u32,
    pub changes_flags: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Operation {
    #[default]
    Other,
    /// Sets the low `bits` of `target`. With 32 bits the rest becomes zero, and with fewer it stays.
    Assign { target: Register, bits: u8, left: Operand, operator: Operator, right: Operand },
    /// Sets the flags from the low `bits` of `subject`.
    Compare { subject: Register, bits: u8, constant: u64 },
    /// A conditional branch, taken if the compared register stands so to the constant, both unsigned.
    BranchIf(Relation),
    /// An indirect jump or call.
    Go(Operand),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    And,
    ShiftRight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Equal,
    Unequal,
    Below,
    AtMost,
    Above,
    AtLeast,
}

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    /// Addresses are link-time ones.
    Constant(u64),
    /// The upper part of an address, from AArch64's `adrp`.
    Page(u64),
    Register(Scaled),
    /// Extended to 64 bits.
    Load {
        base: Option<Register>,
        index: Option<Scaled>,
        offset: u64,
        bytes: u8,
        is_signed: bool,
    },
}

/// The low `bits` of a register, extended to 64 and shifted left.
#[derive(Clone, Copy, Debug)]
pub struct Scaled {
    pub register: Register,
    pub bits: u8,
    pub is_signed: bool,
    pub shift: u8,
}

impl Effect {
    pub fn clobbered(&self) -> impl Iterator<Item = Register> {
        let mut rest = self.clobbers;
        std::iter::from_fn(move || {
            let register = rest.trailing_zeros() as Register;
            rest &= rest.checked_sub(1)?;
            Some(register)
        })
    }
}

impl Scaled {
    pub fn plain(register: Register, bits: u8) -> Self {
        Self { register, bits, is_signed: false, shift: 0 }
    }
}

impl Operation {
    pub(super) fn copy(target: Register, bits: u8, source: Operand) -> Self {
        Self::Assign { target, bits, left: source, operator: Operator::Add, right: Operand::Constant(0) }
    }
}

impl Relation {
    pub fn negated(self) -> Self {
        match self {
            Self::Equal => Self::Unequal,
            Self::Unequal => Self::Equal,
            Self::Below => Self::AtLeast,
            Self::AtLeast => Self::Below,
            Self::AtMost => Self::Above,
            Self::Above => Self::AtMost,
        }
    }
}
