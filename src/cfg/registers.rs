//! What all registers may hold at one point, and how an instruction changes that.

use super::value::Value;
use crate::binary::{Effect, Image, Operand, Operation, Register, Relation, Scaled};

/// On AArch64 this number means the zero register or the stack pointer, so nothing is known of it.
const UNTRACKED: Register = 31;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Registers {
    values: [Value; 32],
    /// What the flags say: a register, how many of its bits, and the constant that they were compared with.
    compared: Option<(Register, u8, u64)>,
}

impl Registers {
    pub const UNKNOWN: Self = Self { values: [Value::ANY; 32], compared: None };

    pub fn execute(&mut self, effect: &Effect, image: &Image<'_, '_>) {
        if effect.changes_flags {
            self.compared = None;
        }
        match effect.operation {
            Operation::Assign { target, bits, left, operator, right } => {
                self.set(target, self.read(left, image).apply(operator, self.read(right, image)).stored(bits));
            }
            Operation::Compare { subject, bits, constant } => {
                self.compared = (subject != UNTRACKED).then_some((subject, bits, constant));
            }
            _ => {}
        }
        effect.clobbered().for_each(|register| self.set(register, Value::ANY));
    }

    pub fn read(&self, operand: Operand, image: &Image<'_, '_>) -> Value {
        let scaled = |Scaled { register, bits, is_signed, shift }| {
            self.values[usize::from(register)].extended(bits, is_signed).shifted_left(shift)
        };
        match operand {
            Operand::Constant(constant) | Operand::Page(constant) => Value::between(constant, constant),
            Operand::Register(register) => scaled(register),
            Operand::Load { base, index, offset, bytes, is_signed } => {
                let [base, index] = [base.map(|base| Scaled::plain(base, 64)), index]
                    .map(|part| part.map_or(Value::between(0, 0), scaled));
                let entries = match (base.constant(), index.constant()) {
                    (Some(start), _) => index.as_index(start.wrapping_add(offset), bytes, is_signed),
                    (_, Some(start)) => base.as_index(start.wrapping_add(offset), bytes, is_signed),
                    (None, None) => None,
                };
                let entries = entries.filter(|entries| entries.count == 1 || image.bytes_from(entries.first).is_some());
                entries.map_or(Value::ANY.extended(8 * bytes, is_signed), Value::Entries)
            }
        }
    }

    /// Narrows the compared register to where `relation` holds. Returns whether it can.
    pub fn assume(&mut self, relation: Relation) -> bool {
        let Some((register, bits, constant)) = self.compared else { return true };
        let value = &mut self.values[usize::from(register)];
        value.narrowed(bits, relation, constant).map(|narrower| *value = narrower).is_some()
    }

    /// Makes this cover `other` too. Returns whether that changed it.
    pub fn join(&mut self, other: &Self, widen: bool) -> bool {
        let mut is_changed = self.compared.take_if(|ours| Some(*ours) != other.compared).is_some();
        for (ours, &theirs) in self.values.iter_mut().zip(&other.values).filter(|(ours, _)| **ours != Value::ANY) {
            let joined = ours.joined(theirs, widen);
            is_changed |= std::mem::replace(ours, joined) != joined;
        }
        is_changed
    }

    fn set(&mut self, register: Register, value: Value) {
        self.values[usize::from(register)] = value;
        self.compared.take_if(|(subject, ..)| *subject == register);
    }
}
