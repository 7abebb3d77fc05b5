//! What a register may hold.

use crate::binary::{Operator, Relation};

/// No compiler makes a larger jump table.
const MAX_ENTRIES: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    /// The low `bits` are between `low` and `high`, in steps of `1 << step`. Any higher bits are unknown.
    Range { low: u64, high: u64, step: u8, bits: u8 },
    /// A set of constants, which stay in the binary until a jump needs them.
    Entries(Entries),
}

/// The entries of a read-only table, each shifted left and added to `addend`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Entries {
    pub first: u64,
    /// An upper bound. Where the index is not checked, the table ends sooner.
    pub count: u32,
    /// The entries are `1 << step` bytes apart.
    pub step: u8,
    pub bytes: u8,
    pub is_signed: bool,
    pub shift: u8,
    pub addend: u64,
}

fn mask(bits: u8) -> u64 {
    u64::MAX >> (64 - bits)
}

impl Value {
    pub const ANY: Self = Self::between(0, u64::MAX);

    pub const fn between(low: u64, high: u64) -> Self {
        Self::Range { low, high, step: 0, bits: 64 }
    }

    pub fn constant(self) -> Option<u64> {
        let (low, high, _) = self.bounds(64);
        (low == high).then_some(low)
    }

    /// The bounds and the step of the low `width` bits.
    pub fn bounds(self, width: u8) -> (u64, u64, u8) {
        match self {
            Self::Range { low, high, step, bits } if bits >= width && low & !mask(width) == high & !mask(width) => {
                (low & mask(width), high & mask(width), step)
            }
            Self::Entries(Entries { bytes, is_signed: false, shift, addend: 0, .. }) => {
                (0, mask(width.min(8 * bytes + shift)) >> shift << shift, shift)
            }
            _ => (0, mask(width), 0),
        }
    }

    /// The low `width` bits, extended to 64.
    pub fn extended(self, width: u8, is_signed: bool) -> Self {
        match (self, self.bounds(width)) {
            (Self::Entries(_), _) if width == 64 => self,
            (Self::Entries(entries @ Entries { shift: 0, addend: 0, .. }), _) if width == 8 * entries.bytes => {
                Self::Entries(Entries { is_signed, ..entries })
            }
            (Self::Entries(Entries { bytes, is_signed: false, shift: 0, addend: 0, .. }), _) if width > 8 * bytes => {
                self
            }
            (_, (_, high, _)) if is_signed && width < 64 && high > mask(width) >> 1 => Self::ANY,
            (_, (low, high, step)) => Self::Range { low, high, step, bits: 64 },
        }
    }

    /// A register after its low `width` bits were set to this.
    pub fn stored(self, width: u8) -> Self {
        let (low, high, step) = self.bounds(width);
        if width < 32 { Self::Range { low, high, step, bits: width } } else { self.extended(width, false) }
    }

    pub fn shifted_left(self, shift: u8) -> Self {
        match (self, self.bounds(64)) {
            _ if shift == 0 => self,
            (Self::Entries(entries @ Entries { shift: 0, addend: 0, .. }), _) => {
                Self::Entries(Entries { shift, ..entries })
            }
            (_, (low, high, step)) if high.leading_zeros() >= shift.into() => {
                Self::Range { low: low << shift, high: high << shift, step: (step + shift).min(63), bits: 64 }
            }
            _ => Self::Range { low: 0, high: u64::MAX << shift, step: shift, bits: 64 },
        }
    }

    pub fn apply(self, operator: Operator, other: Self) -> Self {
        let (low, high, step) = self.bounds(64);
        match (operator, self, other.constant()) {
            (Operator::Add, _, None) if self.constant().is_some() => other.apply(operator, self),
            (Operator::Add, Self::Entries(entries), Some(amount)) => {
                Self::Entries(Entries { addend: entries.addend.wrapping_add(amount), ..entries })
            }
            (Operator::Add, _, Some(amount)) if low.wrapping_add(amount) <= high.wrapping_add(amount) => {
                Self::Range { low: low.wrapping_add(amount), high: high.wrapping_add(amount), step, bits: 64 }
            }
            (Operator::And, ..) => Self::between(0, high.min(other.bounds(64).1)),
            (Operator::ShiftRight, _, Some(shift @ ..64)) => Self::between(low >> shift, high >> shift),
            _ => Self::ANY,
        }
    }

    /// The entries that a load reads, if its address is `offset` plus this.
    pub fn as_index(self, offset: u64, bytes: u8, is_signed: bool) -> Option<Entries> {
        let (low, high, step) = self.bounds(64);
        let count = ((high - low) >> step).min(MAX_ENTRIES - 1) as u32 + 1;
        let first = offset.wrapping_add(low);
        (count == 1 || 1 << step >= u64::from(bytes)).then_some(Entries {
            first,
            count,
            step,
            bytes,
            is_signed,
            shift: 0,
            addend: 0,
        })
    }

    /// Narrows the value to where its low `width` bits stand in `relation` to `constant`. Returns `None` if they
    /// cannot.
    pub fn narrowed(self, width: u8, relation: Relation, constant: u64) -> Option<Self> {
        let ((low, high, _), constant) = (self.bounds(width), constant & mask(width));
        let (new_low, new_high) = match relation {
            Relation::Equal => (low.max(constant), high.min(constant)),
            Relation::Unequal if low == constant => (low.checked_add(1)?, high),
            Relation::Unequal => (low, high - u64::from(high == constant)),
            Relation::Below => (low, high.min(constant.checked_sub(1)?)),
            Relation::AtMost => (low, high.min(constant)),
            Relation::Above => (low.max(constant.checked_add(1)?), high),
            Relation::AtLeast => (low.max(constant), high),
        };
        let bits = if self.bounds(64).1 <= mask(width) { 64 } else { width };
        let narrower = Self::Range { low: new_low, high: new_high, step: 0, bits };
        (new_low <= new_high).then_some(if (new_low, new_high) == (low, high) { self } else { narrower })
    }

    /// The least value that covers both. To `widen` is to go further, so that a loop is done in a few rounds.
    pub fn joined(self, other: Self, widen: bool) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Entries(a), Self::Entries(b))
                if (Entries { first: b.first, count: b.count, ..a }) == b
                    && let Some(both) = a.spanning(b, widen) =>
            {
                Self::Entries(both)
            }
            _ => {
                let known = |value| if let Self::Range { bits, .. } = value { bits } else { 64 };
                let bits = known(self).min(known(other));
                let (ours, theirs) = (self.bounds(bits), other.bounds(bits));
                let (mut low, mut high) = (ours.0.min(theirs.0), ours.1.max(theirs.1));
                if widen {
                    low = if low < ours.0 { 0 } else { low };
                    let limits = [8, 16, 32, 64].map(mask).into_iter();
                    high = limits.filter(|_| high > ours.1).find(|&limit| limit >= high).unwrap_or(high);
                }
                Self::Range { low, high, step: 0, bits }
            }
        }
    }
}

impl Entries {
    /// The entries from the first of either to the last, if they can be of one table.
    fn spanning(self, other: Self, widen: bool) -> Option<Self> {
        let distance = self.first.abs_diff(other.first);
        let (lower, upper) = if self.first <= other.first { (self, other) } else { (other, self) };
        let count =
            (distance >> self.step).saturating_add(upper.count.into()).max(lower.count.into()).min(MAX_ENTRIES) as u32;
        let is_one_table = distance.trailing_zeros() >= self.step.into() && distance >> self.step < MAX_ENTRIES;
        let count = if widen && count > self.count { MAX_ENTRIES as u32 } else { count };
        is_one_table.then_some(Self { count, ..lower })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(value: Value, number: u64) -> bool {
        let Value::Range { low, high, step, bits } = value else { unreachable!("no table is loaded") };
        (low..=high).contains(&(number & mask(bits))) && ((number & mask(bits)) - low).trailing_zeros() >= step.into()
    }

    /// Follows a number and its abstraction through random operations.
    #[test]
    fn operations_cover_what_can_happen() {
        let mut random = fastrand::Rng::with_seed(1);
        let number = |random: &mut fastrand::Rng| (random.u64(..) >> random.u32(0..64)).wrapping_sub(random.u64(0..3));
        for _ in 0..20_000 {
            let (mut actual, mut value) = (number(&mut random), Value::ANY);
            for _ in 0..8 {
                let (constant, width, shift) = (number(&mut random), 8 << random.u8(0..4), random.u8(0..6));
                let other = Value::between(constant, constant);
                let sign_extended = ((actual << (64 - width)) as i64 >> (64 - width)) as u64;
                let relation =
                    if actual & mask(width) > constant & mask(width) { Relation::Above } else { Relation::AtMost };
                (actual, value) = match random.u8(0..9) {
                    0 => (actual.wrapping_add(constant), value.apply(Operator::Add, other)),
                    1 => (actual & constant, value.apply(Operator::And, other)),
                    2 => {
                        (actual >> shift, value.apply(Operator::ShiftRight, Value::between(shift.into(), shift.into())))
                    }
                    3 => (actual << shift, value.shifted_left(shift)),
                    4 => (actual & mask(width), value.extended(width, false)),
                    5 => (sign_extended, value.extended(width, true)),
                    6 => (actual, value.narrowed(width, relation, constant).expect("it holds for the number")),
                    7 => (actual, other.joined(value, random.bool())),
                    _ => (constant, other),
                };
                assert!(holds(value, actual), "{value:?} lacks {actual}");
            }
        }
    }
}
