//! Decodes sample records, borrowing their stacks and branches in place.

use super::attribute::{Event, field};
use super::fields::Fields;
use super::records::{Origin, Record, kind};
use crate::recording::{BranchEntry, RuntimeAddress, Sample, StackCopy};

const CONTEXT_KERNEL: u64 = -128_i64 as u64;
const CONTEXT_USER: u64 = -512_i64 as u64;
const CONTEXT_USER_DEFERRED: u64 = -640_i64 as u64;

const MISC_EXACT_IP: u16 = 1 << 14;

pub(super) struct Decoded<'a> {
    pub sample: Sample<'a>,
    pub pid: Option<u32>,
    pub in_guest: bool,
    /// Names the record with the user frames, if they were deferred.
    pub cookie: Option<u64>,
}

/// Decodes the record at the start of `bytes`, with the deferred frames that follow it.
#[inline]
pub(super) fn decode<'a>(
    bytes: &'a [u8],
    event: &Event,
    time: u64,
    scratch: &'a mut Vec<BranchEntry>,
) -> Option<Decoded<'a>> {
    let record = Record::at_start_of(bytes).ok()?;
    let mut decoded = decode_alone(&record, event, time, scratch)?;
    if let Some(cookie) = decoded.cookie {
        decoded.sample.user_stack = deferred_frames(&bytes[record.size()..], cookie).unwrap_or_default();
    }
    Some(decoded)
}

/// `None` if the record is shorter than its fields say.
#[inline]
pub(super) fn decode_alone<'a>(
    record: &Record<'a>,
    event: &Event,
    time: u64,
    scratch: &'a mut Vec<BranchEntry>,
) -> Option<Decoded<'a>> {
    let mut fields = Fields(record.body);
    let mut sample = Sample { time, weight: 1, has_call_stack: event.has(field::CALLCHAIN), ..Sample::default() };

    fields.skip_words(event.has(field::IDENTIFIER).into())?;
    if event.has(field::IP) {
        sample.ip = RuntimeAddress::new(fields.u64()?);
        sample.is_exact = record.misc & MISC_EXACT_IP != 0;
    }
    let pid = if event.has(field::TID) { Some(fields.u64()? as u32) } else { None };
    fields.skip_words(event.count(field::TIME | field::ADDR | field::ID | field::STREAM_ID | field::CPU) as u64)?;
    sample.period = if event.has(field::PERIOD) { fields.u64()? } else { event.fixed_period };
    if event.has(field::READ) {
        skip_counter_values(&mut fields, event.read_format)?;
    }
    let mut cookie = None;
    if event.has(field::CALLCHAIN) {
        let count = fields.u64()?;
        cookie = split_call_chain(fields.slice(count)?, record.origin(), &mut sample);
    }
    if event.has(field::RAW) {
        let size = fields.u32()?;
        fields.bytes(size.into())?;
    }
    if event.has(field::BRANCH_STACK) {
        let count = fields.u64()?;
        // A kernel that has no branches for a sample may leave out the index too.
        fields.skip_words(event.has_branch_index.into()).or((count == 0).then_some(()))?;
        let entries = fields.slice(count)?;
        if event.info.has_branch_stacks {
            sample.branches = taken_branches(entries, scratch);
        }
        // The kernel leaves the counters out where the hardware has none, so only a stack copy depends on them.
        fields.skip_words(if event.has_branch_counters { count } else { 0 });
    }
    if event.count(field::USER_REGISTERS | field::USER_STACK) == 2 {
        sample.stack_copy = stack_copy(fields, event.user_registers);
    }
    Some(Decoded { sample, pid, in_guest: record.origin() == Origin::Guest, cookie })
}

/// `None` for a kernel thread or a 32-bit process.
fn stack_copy(mut fields: Fields<'_>, register_mask: u64) -> Option<StackCopy<'_>> {
    const ABI_64: u64 = 2;
    const ABI_SIMD: u64 = 4;
    let abi = fields.u64().filter(|&abi| abi & !ABI_SIMD == ABI_64)?;
    let registers = fields.slice(register_mask.count_ones().into())?;
    if abi & ABI_SIMD != 0 {
        // The number and the width in words of the vector registers, then of the predicate registers.
        let [vectors, vector_width, predicates, predicate_width] =
            [fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?];
        fields.skip_words(vectors.checked_mul(vector_width)?)?;
        fields.skip_words(predicates.checked_mul(predicate_width)?)?;
    }
    let room = fields.u64()?;
    let mut stack = Fields(fields.bytes(room)?);
    let used = if room == 0 { 0 } else { fields.u64()? };
    Some(StackCopy { bytes: stack.bytes(used)?, register_mask, registers })
}

fn deferred_frames(bytes: &[u8], cookie: u64) -> Option<&[RuntimeAddress]> {
    let record = Record::at_start_of(bytes).ok().filter(|record| record.kind == kind::CALLCHAIN_DEFERRED)?;
    let mut fields = Fields(record.body);
    fields.u64().filter(|&own| own == cookie)?;
    let count = fields.u64()?;
    fields.slice(count)
}

fn skip_counter_values(fields: &mut Fields<'_>, format: u64) -> Option<()> {
    const TIMES: u64 = 1 << 0 | 1 << 1;
    const GROUP: u64 = 1 << 3;
    const ID_AND_LOST: u64 = 1 << 2 | 1 << 4;
    let counters = if format & GROUP != 0 { fields.u64()? } else { 1 };
    fields.skip_words((format & TIMES).count_ones().into())?;
    fields.skip_words(counters.checked_mul(1 + u64::from((format & ID_AND_LOST).count_ones()))?)
}

/// Returns the cookie that stands in for deferred user frames.
#[inline]
fn split_call_chain<'a>(mut chain: &'a [RuntimeAddress], origin: Origin, sample: &mut Sample<'a>) -> Option<u64> {
    let mut context = if origin == Origin::Kernel { CONTEXT_KERNEL } else { CONTEXT_USER };
    loop {
        let length = chain.iter().position(|frame| frame.is_context_marker()).unwrap_or(chain.len());
        let (frames, rest) = chain.split_at(length);
        match context {
            CONTEXT_KERNEL => sample.kernel_stack = frames,
            CONTEXT_USER => sample.user_stack = frames,
            CONTEXT_USER_DEFERRED => return Some(chain.first()?.get()),
            _ => {}
        }
        let (marker, rest) = rest.split_first()?;
        (context, chain) = (marker.get(), rest);
    }
}

/// Leaves out branches that were not taken (Arm SPE) or were only speculated (AMD LbrExtV2).
#[inline]
fn taken_branches<'a>(entries: &'a [BranchEntry], scratch: &'a mut Vec<BranchEntry>) -> &'a [BranchEntry] {
    const SPECULATION: u64 = 3 << 24;
    const WRONG_PATH: u64 = 1 << 24;
    const NOT_TAKEN: u64 = 1 << 33;
    if entries.iter().fold(0, |all, entry| all | entry.flags.get()) & (WRONG_PATH | NOT_TAKEN) == 0 {
        return entries;
    }
    let was_taken = |flags: u64| flags & NOT_TAKEN == 0 && flags & SPECULATION != WRONG_PATH;
    scratch.clear();
    scratch.extend(entries.iter().filter(|entry| was_taken(entry.flags.get())));
    scratch
}
