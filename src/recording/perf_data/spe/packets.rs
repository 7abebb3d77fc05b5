//! The packets of Arm's Statistical Profiling Extension, put together into records.
//!
//! A record describes one sampled operation, and ends with a timestamp or an end packet. Every header gives its
//! packet's length, so those that we have no use for, or that a later architecture adds, can be passed over.

use crate::recording::{BranchEntry, RuntimeAddress};

const PADDING: u8 = 0x00;
const END: u8 = 0x01;
const TIMESTAMP: u8 = 0x71;
const INSTRUCTION_ADDRESS: u8 = 0xb0;
const TARGET_ADDRESS: u8 = 0xb1;
const PREVIOUS_TARGET_ADDRESS: u8 = 0xb4;
const CONTEXT_EL1: u8 = 0x64;
const CONTEXT_EL2: u8 = 0x65;
const BRANCH_OPERATION: u8 = 0x4a;
/// The first byte of a two-byte header, in the form that leaves the second byte's meaning unchanged.
const EXTENDED: u8 = 0x20;
const UNUSED: u8 = 0xff;

const EVENT_RETIRED: u64 = 1 << 1;
const EVENT_NOT_TAKEN: u64 = 1 << 6;

/// The most that an alignment packet asks for.
pub(super) const MAX_ALIGNMENT: usize = 16;

#[derive(Clone, Copy, Default)]
pub(super) struct Operation {
    pub address: RuntimeAddress,
    pub is_branch: bool,
    /// The id of the thread, if the kernel keeps it in `CONTEXTIDR`.
    pub context: Option<u32>,
    /// In ticks of the system counter.
    pub timestamp: Option<u64>,
    /// Where the taken branch before this operation led.
    pub previous_target: Option<RuntimeAddress>,
    target: Option<RuntimeAddress>,
    events: Option<u64>,
}

impl Operation {
    /// Operations are picked before it is known whether they lie on a mispredicted path.
    pub fn has_retired(&self) -> bool {
        self.events.is_none_or(|events| events & EVENT_RETIRED != 0)
    }

    /// Some cores give a target for a branch that was not taken, too.
    pub fn taken_branch(&self) -> Option<BranchEntry> {
        let is_taken = self.is_branch && self.events.is_none_or(|events| events & EVENT_NOT_TAKEN == 0);
        self.target.filter(|_| is_taken).map(|to| BranchEntry { from: self.address, to, ..BranchEntry::default() })
    }
}

/// The records of a buffer. `None` stands for one that lacks its start or its end.
pub(super) struct Records<'a> {
    bytes: &'a [u8],
    pub position: usize,
}

impl Iterator for Records<'_> {
    type Item = Option<Operation>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let mut operation = Operation::default();
        let mut has_address = false;
        while self.position < self.bytes.len() {
            let start = self.position;
            let (header, payload) = self.packet();
            match header {
                _ if self.position > self.bytes.len() => {
                    self.position = self.bytes.len();
                    return Some(None);
                }
                // The hardware stopped in the middle of a record, and began another.
                INSTRUCTION_ADDRESS if has_address => {
                    self.position = start;
                    return Some(None);
                }
                INSTRUCTION_ADDRESS => (operation.address, has_address) = (code_address(payload), true),
                TARGET_ADDRESS => operation.target = Some(code_address(payload)),
                PREVIOUS_TARGET_ADDRESS => {
                    operation.previous_target = Some(code_address(payload)).filter(|target| target.get() != 0)
                }
                CONTEXT_EL1 | CONTEXT_EL2 => operation.context = Some(payload as u32),
                BRANCH_OPERATION => operation.is_branch = true,
                // The events, in each of the four sizes.
                0x42 | 0x52 | 0x62 | 0x72 => operation.events = Some(payload),
                END | TIMESTAMP => {
                    operation.timestamp = Some(payload).filter(|&ticks| ticks != 0);
                    return Some(has_address.then_some(operation));
                }
                _ => {}
            }
        }
        has_address.then_some(None)
    }
}

impl<'a> Records<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    /// The next packet's header, in its one-byte form, and its payload. May move past the end.
    #[inline]
    fn packet(&mut self) -> (u8, u64) {
        let word = self.word();
        let [first, second, ..] = word.to_le_bytes();
        match first {
            PADDING => {
                self.position = self.bytes.len().min(self.position + word.trailing_zeros() as usize / 8);
                (PADDING, 0)
            }
            0x20..=0x23 if second == 0 => {
                self.position = self.bytes.len().min((self.position + 2).next_multiple_of(2 << (first & 3)));
                (PADDING, 0)
            }
            0x20..=0x3f => {
                self.position += 2;
                let is_used = first == EXTENDED
                    && matches!(second, INSTRUCTION_ADDRESS | TARGET_ADDRESS | PREVIOUS_TARGET_ADDRESS);
                (if is_used { second } else { UNUSED }, self.payload(second))
            }
            _ => {
                self.position += 1;
                (first, self.payload(first))
            }
        }
    }

    #[inline]
    fn payload(&mut self, header: u8) -> u64 {
        if header < 0x40 {
            return 0;
        }
        let size = 1 << (header >> 4 & 3);
        let payload = self.word() & u64::MAX >> (64 - 8 * size);
        self.position += size;
        payload
    }

    /// The next eight bytes, with zeros for those past the end.
    #[inline]
    fn word(&self) -> u64 {
        let rest = self.bytes.get(self.position..).unwrap_or_default();
        match rest.first_chunk() {
            Some(&bytes) => u64::from_le_bytes(bytes),
            None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
        }
    }
}

/// The top byte holds the security state and the exception level in place of address bits.
#[inline]
fn code_address(payload: u64) -> RuntimeAddress {
    const TOP_BYTE: u64 = 0xff << 56;
    let is_user = payload >> 61 & 3 == 0;
    RuntimeAddress::new(if is_user { payload & !TOP_BYTE } else { payload | TOP_BYTE })
}
