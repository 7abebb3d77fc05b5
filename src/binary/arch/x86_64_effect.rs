//! The effects of x86-64 instructions.

use iced_x86::{ConditionCode, FlowControl, Instruction, InstructionInfoFactory, Mnemonic};
use iced_x86::{OpAccess, OpKind, Register as IcedRegister};

use super::effect::{Effect, Operand, Operation, Operator, Register, Relation, Scaled};

/// rax, rcx, rdx, rsi, rdi and r8 to r11.
const CALLER_SAVED: u32 = 0b1111_1100_0111;

pub(super) fn effect(bytes: &[u8], address: u64, factory: &mut InstructionInfoFactory) -> (Effect, usize) {
    let instruction = super::iced::decode_one(bytes, address);
    if instruction.is_invalid()
        && let Some((length, _)) = super::apx::decode(bytes)
    {
        return (Effect { operation: Operation::Other, clobbers: u16::MAX.into(), changes_flags: true }, length);
    }
    let is_call = matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
    let operation = operation(&instruction).unwrap_or_default();
    let mut clobbers = if is_call { CALLER_SAVED } else { 0 };
    if matches!(operation, Operation::Other) {
        let used = factory.info(&instruction).used_registers().iter().filter(|used| used.register().is_gpr());
        let written = used.filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead));
        clobbers = written.fold(clobbers, |all, used| all | 1 << used.register().full_register().number());
    }
    (Effect { operation, clobbers, changes_flags: is_call || instruction.rflags_modified() != 0 }, instruction.len())
}

fn operation(instruction: &Instruction) -> Option<Operation> {
    if instruction.is_jcc_short_or_near() {
        return Some(Operation::BranchIf(match instruction.condition_code() {
            ConditionCode::e => Relation::Equal,
            ConditionCode::ne => Relation::Unequal,
            ConditionCode::b => Relation::Below,
            ConditionCode::be => Relation::AtMost,
            ConditionCode::a => Relation::Above,
            ConditionCode::ae => Relation::AtLeast,
            _ => return None,
        }));
    }
    match instruction.mnemonic() {
        Mnemonic::Jmp | Mnemonic::Call => return operand(instruction, 0, false).map(Operation::Go),
        Mnemonic::Cdqe => {
            return Some(Operation::copy(0, 64, Operand::Register(Scaled { is_signed: true, ..Scaled::plain(0, 32) })));
        }
        _ if instruction.op_count() != 2 || instruction.op0_kind() != OpKind::Register => return None,
        _ => {}
    }
    let own @ Scaled { register: target, bits, .. } = register(instruction.op0_register())?;
    let assign = |operator, right| Operation::Assign { target, bits, left: Operand::Register(own), operator, right };
    let is_signed = matches!(instruction.mnemonic(), Mnemonic::Movsx | Mnemonic::Movsxd);
    Some(match (instruction.mnemonic(), operand(instruction, 1, is_signed)?) {
        (Mnemonic::Mov | Mnemonic::Movzx | Mnemonic::Movsx | Mnemonic::Movsxd, source) => {
            Operation::copy(target, bits, source)
        }
        (Mnemonic::Lea, Operand::Load { base, index, offset, .. }) => {
            let base = base.map(|base| Operand::Register(Scaled::plain(base, 64)));
            let (left, right) = match (base, index.map(Operand::Register)) {
                (Some(base), Some(index)) => (offset == 0).then_some((base, index))?,
                (base, index) => (base.or(index).unwrap_or(Operand::Constant(0)), Operand::Constant(offset)),
            };
            Operation::Assign { target, bits, left, operator: Operator::Add, right }
        }
        (Mnemonic::Xor, _) if instruction.op1_register() == instruction.op0_register() => {
            Operation::copy(target, bits, Operand::Constant(0))
        }
        (Mnemonic::Add, right) => assign(Operator::Add, right),
        (Mnemonic::Sub, Operand::Constant(amount)) => assign(Operator::Add, Operand::Constant(amount.wrapping_neg())),
        (Mnemonic::And, right) => assign(Operator::And, right),
        (Mnemonic::Shr, Operand::Constant(amount @ ..32)) => assign(Operator::ShiftRight, Operand::Constant(amount)),
        (Mnemonic::Shl, Operand::Constant(shift @ ..32)) => {
            Operation::copy(target, bits, Operand::Register(Scaled { shift: shift as u8, ..own }))
        }
        (Mnemonic::Cmp, Operand::Constant(constant)) => Operation::Compare { subject: target, bits, constant },
        _ => return None,
    })
}

fn operand(instruction: &Instruction, position: u32, is_signed: bool) -> Option<Operand> {
    match instruction.op_kind(position) {
        OpKind::Register => {
            register(instruction.op_register(position)).map(|scaled| Operand::Register(Scaled { is_signed, ..scaled }))
        }
        OpKind::Memory if !matches!(instruction.memory_segment(), IcedRegister::FS | IcedRegister::GS) => {
            let part = |name| match name {
                IcedRegister::None | IcedRegister::RIP => Some(None),
                _ => register(name).filter(|scaled| scaled.bits == 64).map(Some),
            };
            let shift = instruction.memory_index_scale().ilog2() as u8;
            Some(Operand::Load {
                base: part(instruction.memory_base())?.map(|base| base.register),
                index: part(instruction.memory_index())?.map(|index| Scaled { shift, ..index }),
                offset: instruction.memory_displacement64(),
                bytes: instruction.memory_size().size().clamp(1, 8) as u8,
                is_signed,
            })
        }
        _ => instruction.try_immediate(position).ok().map(Operand::Constant),
    }
}

fn register(name: IcedRegister) -> Option<Scaled> {
    let is_low =
        name.is_gpr() && !matches!(name, IcedRegister::AH | IcedRegister::BH | IcedRegister::CH | IcedRegister::DH);
    is_low.then(|| Scaled::plain(name.full_register().number() as Register, 8 * name.size() as u8))
}
